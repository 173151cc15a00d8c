"""Convolutions of images whose channels come last, with filters in PyTorch's layout.

On a CPU, TensorFlow's own ops have gradients only without dilation, and with one group or one for
each channel. A dilation without strides is made a batch. Whatever else they lack lists the elements
of every window and multiplies matrices, which works for open sizes and has every derivative.

No size here is 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common import convolution as common
from opspec.runtimes.common.convolution import Axis, Pairs, Size, Sizes
from opspec.runtimes.tensorflow._algorithms.tensors import sizes


def are_known(*numbers: Size) -> bool:
    return all(isinstance(number, int) for number in numbers)


def pad(x: Tensor, pairs: Sequence[tuple[Size, Size]], value: float = 0) -> Tensor:
    """With its value as a tensor this is PadV2. oneDNN aborts on merging some Pads into a convolution."""
    if all(are_known(*pair) and not any(pair) for pair in pairs):
        return x
    return tf.pad(x, pairs, constant_values=tf.constant(value, x.dtype))


def padded(x: Tensor, pairs: Sequence[tuple[Size, Size]], value: float = 0) -> Tensor:
    """Pad the spatial axes."""
    return pad(x, [(0, 0), *pairs, (0, 0)], value)


def _is_explicit(pairs: Sequence[tuple[Size, Size]], taps: Sequence[Size]) -> bool:
    """Say whether TensorFlow's ops take this padding as an attribute."""
    each = zip(pairs, taps, strict=True)
    return len(pairs) < 3 and all(are_known(*pair, k) and max(pair) < k for pair, k in each)


def _options(strides: Sizes, pairs: Sequence[tuple[int, int]] | None) -> dict[str, object]:
    """Return the attributes of an op with two or three spatial axes. A lone axis is the second of two."""
    lone = [1] if len(strides) == 1 else []
    options = {"strides": [1, *lone, *strides, 1], "padding": "VALID"}
    if pairs and any(map(any, pairs)):
        widths = [0, 0] * (1 + len(lone)) + [width for pair in pairs for width in pair] + [0, 0]
        options |= {"padding": "EXPLICIT", "explicit_paddings": widths}
    return dict(options)


def _taps_first(filters: Tensor) -> Tensor:
    moved = tf.transpose(filters, [*range(2, filters.shape.rank), 1, 0])
    return tf.expand_dims(moved, 0) if filters.shape.rank == 3 else moved


def _natively(
    x: Tensor, filters: Tensor, strides: Sizes, pairs: Sequence[tuple[Size, Size]], groups: int
) -> Tensor:
    rank, is_explicit = len(strides), _is_explicit(pairs, sizes(filters)[2:])
    x, kernel = x if is_explicit else padded(x, pairs), _taps_first(filters)
    op, options = tf.raw_ops.Conv2D, _options(strides, pairs if is_explicit else None)
    if rank == 3:
        op = tf.raw_ops.Conv3D
    elif groups > 1:
        op = tf.raw_ops.DepthwiseConv2dNative
        kernel = tf.reshape(kernel, [*sizes(kernel)[:2], groups, sizes(filters)[0] // groups])
        options["strides"] = [1, strides[0], strides[0], 1]
    y = op(input=tf.expand_dims(x, 1) if rank == 1 else x, filter=kernel, **options)
    return tf.squeeze(y, 1) if rank == 1 else y


def _places(
    image: Sequence[Size],
    windows: Sequence[Size],
    taps: Sequence[Size],
    strides: Sizes,
    dilations: Sizes,
) -> Tensor:
    """Return, for each window and each of its taps in turn, where that lies in the flat image."""

    def flat(counts: Sequence[Size], steps: Sizes) -> Tensor:
        places = tf.zeros([1], tf.int32)
        for size, count, step in zip(image, counts, steps, strict=True):
            places = tf.reshape(places[:, None] * size + tf.range(count) * step, [-1])
        return places

    return tf.reshape(flat(windows, strides)[:, None] + flat(taps, dilations), [-1])


def _by_group(x: Tensor, groups: int) -> Tensor:
    """Return images as `[groups, batch, positions, channels]`."""
    batch, *image, channels = sizes(x)
    split = tf.reshape(x, [batch, math.prod(image), groups, channels // groups])
    return tf.transpose(split, [2, 0, 1, 3])


def _by_listing(
    x: Tensor, filters: Tensor, axes: Sequence[Axis], dilations: Sizes, groups: int
) -> Tensor:
    batch, (features, group_channels, *taps) = sizes(x)[0], sizes(filters)
    windows, terms = [axis.windows for axis in axes], math.prod(taps) * group_channels
    x = padded(x, [(axis.before, axis.overhang) for axis in axes])
    places = _places(sizes(x)[1:-1], windows, taps, tuple(a.stride for a in axes), dilations)
    read = tf.gather(_by_group(x, groups), places, axis=2)
    weights = tf.transpose(filters, [0, *range(2, filters.shape.rank), 1])
    y = tf.matmul(
        tf.reshape(read, [groups, batch * math.prod(windows), terms]),
        tf.reshape(weights, [groups, features // groups, terms]),
        transpose_b=True,
    )
    return tf.reshape(tf.transpose(y, [1, 0, 2]), [batch, *windows, features])


def convolve(
    x: Tensor, filters: Tensor, axes: Sequence[Axis], dilations: Sizes, groups: int
) -> Tensor:
    strides, pairs = tuple(a.stride for a in axes), [(a.before, a.overhang) for a in axes]
    is_depthwise = filters.shape[1] == 1 and len(axes) < 3 and len(set(strides)) == 1
    if groups == 1 or is_depthwise:
        if max(dilations) == 1:
            return _natively(x, filters, strides, pairs, groups)
        # With fewer windows, an element could be read only by those that are cut off below.
        each = list(zip(axes, dilations, strict=True))
        if max(strides) == 1 and all(are_known(a.windows) and a.windows >= d for a, d in each):
            crops = [(0, -axis.windows % d) for axis, d in each]
            longer = [(a.before, a.overhang + -a.windows % d) for a, d in each]
            spread = tf.space_to_batch_nd(x, dilations, longer)
            y = _natively(spread, filters, strides, [(0, 0)] * len(axes), groups)
            return tf.batch_to_space(y, dilations, crops)
    return _by_listing(x, filters, axes, dilations, groups)


def _transposed_natively(
    x: Tensor, filters: Tensor, strides: Sizes, grown: Sequence[Size], pairs: Pairs | None
) -> Tensor:
    rank, kernel = len(strides), _taps_first(filters)
    shape = [sizes(x)[0], *([1] if rank == 1 else []), *grown, sizes(filters)[1]]
    op = tf.raw_ops.Conv3DBackpropInputV2 if rank == 3 else tf.raw_ops.Conv2DBackpropInput
    x = tf.expand_dims(x, 1) if rank == 1 else x
    y = op(input_sizes=shape, filter=kernel, out_backprop=x, **_options(strides, pairs))
    return tf.squeeze(y, 1) if rank == 1 else y


def _transposed_by_listing(
    x: Tensor, filters: Tensor, strides: Sizes, grown: Sequence[Size], dilations: Sizes, groups: int
) -> Tensor:
    (batch, *image, _), (channels, group_features, *taps) = sizes(x), sizes(filters)
    positions, tap_count = math.prod(image), math.prod(taps)
    weights = tf.transpose(filters, [0, *range(2, filters.shape.rank), 1])
    products = tf.matmul(
        tf.reshape(_by_group(x, groups), [groups, batch * positions, channels // groups]),
        tf.reshape(weights, [groups, channels // groups, tap_count * group_features]),
    )
    products = tf.reshape(products, [groups, batch, positions * tap_count, group_features])
    places = _places(grown, image, taps, strides, dilations)
    y = tf.math.unsorted_segment_sum(tf.transpose(products, [2, 1, 0, 3]), places, math.prod(grown))
    return tf.reshape(tf.transpose(y, [1, 0, 2, 3]), [batch, *grown, groups * group_features])


def convolve_transposed(
    x: Tensor,
    filters: Tensor,
    strides: Sizes,
    padding: Pairs,
    output_padding: Sizes,
    dilations: Sizes,
    groups: int,
) -> Tensor:
    taps = sizes(filters)[2:]
    uncut = common.uncut_sizes(sizes(x)[1:-1], taps, strides, dilations)
    kept = common.kept_slices(uncut, padding, output_padding)
    longer = [n + extra for n, extra in zip(uncut, output_padding, strict=True)]
    if groups > 1 or max(dilations) > 1:
        return _transposed_by_listing(x, filters, strides, longer, dilations, groups)[:, *kept]
    if _is_explicit(padding, taps):
        grown = [part.stop - part.start for part in kept]
        return _transposed_natively(x, filters, strides, grown, padding)
    return _transposed_natively(x, filters, strides, longer, None)[:, *kept]
