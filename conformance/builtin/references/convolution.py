"""References for convolution and pooling. Each lists the elements of every window, and combines them."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opspec.conformance.tensors import Array

Sizes = tuple[int, ...]
Pairs = tuple[tuple[int, ...], ...]


def _pairs(padding: Pairs | str, image: Sizes, spans: Sizes, strides: Sizes) -> Pairs:
    if not isinstance(padding, str):
        return padding
    reaches = [
        (math.ceil(n / s) - 1) * s + k for n, k, s in zip(image, spans, strides, strict=True)
    ]
    totals = [max(reach - n, 0) for reach, n in zip(reaches, image, strict=True)]
    return tuple((total // 2, total - total // 2) for total in totals)


def _padded(x: Array, pairs: Pairs) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *pairs])


def _windows(x: Array, spans: Sizes, strides: Sizes, windows: Sizes) -> Array:
    """Return an array of shape `[batch, channels, *windows, *spans]`."""
    starts = [slice(0, count * s, s) for count, s in zip(windows, strides, strict=True)]
    return sliding_window_view(x, spans, tuple(range(2, x.ndim)))[:, :, *starts]


def conv(
    x: Array,
    filters: Array,
    bias: Array | None,
    strides: Sizes,
    padding: Pairs | str,
    dilations: Sizes,
    groups: int,
    spans: Sizes,
    windows: Sizes,
) -> Array:
    batch, features, count = len(x), len(filters), math.prod(windows)
    terms = math.prod(filters.shape[1:])
    padded = _padded(x, _pairs(padding, x.shape[2:], spans, strides))
    read = _windows(padded, spans, strides, windows)
    read = read[:, :, *[slice(None)] * len(windows), *(slice(0, None, d) for d in dilations)]
    read = np.moveaxis(read, 1, 1 + len(windows)).reshape(batch * count, groups, terms)
    weights = filters.reshape(features, terms)
    if bias is not None:  # It is one more term, since a kernel may start its sums from it.
        read = np.concatenate([read, np.ones((batch * count, groups, 1))], -1)
        weights = np.concatenate([weights, bias[:, None]], -1)
    y = weights.reshape(groups, features // groups, read.shape[-1]) @ read.transpose(1, 2, 0)
    y = y.reshape(features, batch, *windows).swapaxes(0, 1)
    if bias is None:
        return y
    # Or it may add the bias last, so the sum without it is a step too.
    shift = np.where(np.isfinite(bias), bias, 0).reshape(features, *[1] * len(windows))
    return (y - shift) + shift


def conv_transpose(
    x: Array,
    filters: Array,
    bias: Array | None,
    strides: Sizes,
    padding: Pairs,
    output_padding: Sizes,
    dilations: Sizes,
    groups: int,
    grown: Sizes,
) -> Array:
    """Convolve the image, with zeros between its elements, and the flipped filters."""
    channels, group_features, *taps = filters.shape
    spans = tuple((k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True))
    sizes = [(n - 1) * s + 1 for n, s in zip(x.shape[2:], strides, strict=True)]
    spread = np.zeros((len(x), channels, *sizes))
    spread[:, :, *(slice(0, None, s) for s in strides)] = x
    borders = tuple((k - 1, k - 1 + extra) for k, extra in zip(spans, output_padding, strict=True))
    flipped = np.flip(filters, tuple(range(2, x.ndim)))
    by_feature = flipped.reshape(groups, channels // groups, group_features, *taps).swapaxes(1, 2)
    by_feature = by_feature.reshape(groups * group_features, channels // groups, *taps)
    whole = tuple(n + p[0] + p[1] for n, p in zip(grown, padding, strict=True))
    y = conv(spread, by_feature, bias, (1,) * len(taps), borders, dilations, groups, spans, whole)
    return y[:, :, *(slice(p[0], p[0] + n) for n, p in zip(grown, padding, strict=True))]


def max_pool(x: Array, window: Sizes, padding: Pairs | str, steps: Sizes, windows: Sizes) -> Array:
    # A window that passes an edge holds the element there, so copies of it change no maximum.
    pairs = zip(_pairs(padding, x.shape[2:], window, steps), window, strict=True)
    padded = np.pad(x, [(0, 0), (0, 0), *((before, k) for (before, _), k in pairs)], "edge")
    return _windows(padded, window, steps, windows).max(tuple(range(-len(window), 0)))


def avg_pool(
    x: Array, window: Sizes, padding: Pairs | str, count_padding: bool, steps: Sizes, windows: Sizes
) -> Array:
    def sums(padded: Array) -> Array:
        longer = _padded(padded, tuple((0, k) for k in window))  # For `ceil_mode`.
        return _windows(longer, window, steps, windows).sum(tuple(range(-len(window), 0)))

    pairs = _pairs(padding, x.shape[2:], window, steps)
    counted = _padded(np.ones((1, 1, *x.shape[2:])), pairs)
    return sums(_padded(x, pairs)) / sums(np.ones(counted.shape) if count_padding else counted)
