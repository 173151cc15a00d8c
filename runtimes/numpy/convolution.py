"""NumPy kernels for convolution and pooling. Half precision is computed in float32, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opspec.runtimes.common import convolution as common
from opspec.runtimes.common.convolution import Axis, Pairs, Sizes
from opspec.runtimes.numpy._algorithms.rows import widened
from opspec.runtimes.numpy.support import Tensor

# Windows are listed for a few images at a time, so that they take little memory beside the result.
_BLOCK_ELEMENTS = 2**20
# NaN and the infinities are results like any other.
_quietly = np.errstate(all="ignore")


def _blocks(batch: int, elements_an_image: int) -> Iterator[slice]:
    step = max(_BLOCK_ELEMENTS // max(elements_an_image, 1), 1)
    return (slice(start, start + step) for start in range(0, batch, step))


def _padded(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    if not any(axis.before or axis.overhang for axis in axes):
        return x
    padded = np.zeros((*x.shape[:2], *(a.before + a.size + a.overhang for a in axes)), x.dtype)
    padded[:, :, *(slice(a.before, a.before + a.size) for a in axes)] = x
    return padded


def _finished(y: Tensor, bias: Tensor | None, like: Tensor) -> Tensor:
    if bias is not None:
        y += widened(bias).reshape(len(bias), *[1] * (y.ndim - 2))
    return np.ascontiguousarray(y, like.dtype)


@_quietly
def conv(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Sizes,
    padding: Pairs | str,
    dilations: Sizes,
    groups: int,
) -> Tensor:
    rank, features, terms = len(strides), len(filters), math.prod(filters.shape[1:])
    spans = common.spans(filters.shape[2:], dilations)
    axes = common.spatial_axes(x.shape[2:], spans, strides, padding)
    shape = [axis.windows for axis in axes]
    count = math.prod(shape)
    view = sliding_window_view(_padded(widened(x), axes), spans, tuple(range(2, x.ndim)))
    view = view[:, :, *(slice(0, None, step) for step in strides + dilations)]
    view = np.moveaxis(view, range(-rank, 0), range(2, 2 + rank))
    weights = widened(filters).reshape(groups, features // groups, terms)
    y = np.empty((len(x), groups, features // groups, count), weights.dtype)
    for block in _blocks(len(x), groups * terms * count):
        np.matmul(weights, view[block].reshape(len(y[block]), groups, terms, count), out=y[block])
    return _finished(y.reshape(len(x), features, *shape), bias, x)


@_quietly
def conv_transpose(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Sizes,
    padding: Pairs,
    output_padding: Sizes,
    dilations: Sizes,
    groups: int,
) -> Tensor:
    (batch, channels, *image), (_, group_features, *taps) = x.shape, filters.shape
    features, rows = groups * group_features, group_features * math.prod(taps)
    uncut = common.uncut_sizes(image, taps, strides, dilations)
    weights = widened(filters).reshape(groups, channels // groups, rows).swapaxes(1, 2)
    columns = widened(x).reshape(batch, groups, channels // groups, math.prod(image))
    y = np.zeros((batch, features, *np.add(uncut, output_padding)), weights.dtype)
    for block in _blocks(batch, groups * rows * math.prod(image)):
        products = (weights @ columns[block]).reshape(len(y[block]), features, *taps, *image)
        for tap in np.ndindex(*taps):
            axes = zip(tap, dilations, image, strides, strict=True)
            places = [slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in axes]
            y[block, :, *places] += products[:, :, *tap]
    return _finished(y[:, :, *common.kept_slices(uncut, padding, output_padding)], bias, x)


def _pooled(x: Tensor, axes: Sequence[Axis], combine: np.ufunc, start: float) -> Tensor:
    """Combine the elements of each window, along one axis after another."""
    for number, axis in enumerate(axes, 2):
        lead = (slice(None),) * number
        y = np.full((*x.shape[:number], axis.windows, *x.shape[number + 1 :]), start, x.dtype)
        for offset in range(-axis.before, axis.span - axis.before):
            first = max(-(offset // axis.stride), 0)  # The first window in which it is no padding.
            read = x[*lead, first * axis.stride + offset :: axis.stride]
            count = max(min(read.shape[number], axis.windows - first), 0)
            part = y[*lead, first : first + count]
            combine(part, read[*lead, :count], out=part)
        x = y
    return x


@_quietly
def max_pool(
    x: Tensor, window: Sizes, strides: Sizes | None, padding: Pairs | str, ceil_mode: bool
) -> Tensor:
    axes = common.spatial_axes(x.shape[2:], window, strides, padding, ceil_mode)
    if x.dtype.kind in "iu":
        return _pooled(x, axes, np.maximum, np.iinfo(x.dtype).min)
    return _pooled(widened(x), axes, np.maximum, -np.inf).astype(x.dtype, copy=False)


@_quietly
def avg_pool(
    x: Tensor,
    window: Sizes,
    strides: Sizes | None,
    padding: Pairs | str,
    ceil_mode: bool,
    count_padding: bool,
) -> Tensor:
    axes = common.spatial_axes(x.shape[2:], window, strides, padding, ceil_mode)
    sums = _pooled(widened(x), axes, np.add, 0)
    sums /= common.divisors(axes, count_padding, np.arange, np.maximum).astype(sums.dtype)
    return sums.astype(x.dtype, copy=False)
