"""TensorFlow kernels for convolution and pooling. Half precision is computed in float32, and rounded once.

Channels come last inside, which is the only layout that every build has for a CPU.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common import convolution as common
from opspec.runtimes.common.convolution import Axis, Pairs, Size, Sizes
from opspec.runtimes.tensorflow._algorithms import windows
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator, product_dtype, sizes
from opspec.runtimes.tensorflow._algorithms.windows import are_known, padded
from opspec.runtimes.tensorflow._private import unrecorded, vectorizing


def _maximum(a: Size, b: Size) -> Size:
    return max(a, b) if are_known(a, b) else tf.maximum(a, b)


def _filled(x: Tensor, dtype: tf.DType, *least: int) -> Tensor:
    """Cast, and give empty leading axes these sizes. TensorFlow's ops raise or crash on some."""
    lacking = [_maximum(wanted - n, 0) for wanted, n in zip(least, sizes(x), strict=False)]
    others = x.shape[len(least) :]
    longer = windows.pad(tf.cast(x, dtype), [(0, n) for n in lacking] + [(0, 0)] * len(others))
    known = [None if n is None else max(n, m) for m, n in zip(least, x.shape, strict=False)]
    longer.set_shape([*known, *others])
    return longer


def _channels_last(x: Tensor, dtype: tf.DType, groups: int = 1) -> Tensor:
    return tf.transpose(_filled(x, dtype, 1, groups), [0, *range(2, x.shape.rank), 1])


def _result(y: Tensor, x: Tensor, features: Size) -> Tensor:
    """Undo `_channels_last`."""
    rank, batch = x.shape.rank, sizes(x)[0]
    y = tf.transpose(tf.cast(y, x.dtype), [0, rank - 1, *range(1, rank - 1)])
    return y if are_known(batch, features) and batch and features else y[:batch, :features]


def _biased(y: Tensor, bias: Tensor | None, groups: int) -> Tensor:
    return y if bias is None else tf.nn.bias_add(y, _filled(bias, y.dtype, groups))


def conv(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Sizes,
    padding: Pairs | str,
    dilations: Sizes,
    groups: int,
) -> Tensor:
    dtype, (features, _, *taps) = product_dtype(accumulator(x.dtype)), sizes(filters)
    spans = common.spans(taps, dilations)
    axes = common.spatial_axes(sizes(x)[2:], spans, strides, padding, maximum=_maximum)
    images, weights = _channels_last(x, dtype, groups), _filled(filters, dtype, groups, 1)
    y = windows.convolve(images, weights, axes, dilations, groups)
    return _result(_biased(y, bias, groups), x, features)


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
    dtype = product_dtype(accumulator(x.dtype))
    images, weights = _channels_last(x, dtype, groups), _filled(filters, dtype, groups, 1)
    y = windows.convolve_transposed(
        images, weights, strides, padding, output_padding, dilations, groups
    )
    return _result(_biased(y, bias, groups), x, groups * sizes(filters)[1])


def _pooled(x: Tensor, axes: Sequence[Axis], op: Callable[..., Tensor], fill: float) -> Tensor:
    """Pool with an op for two axes. Those for three lack dtypes, and give near ties the gradient too."""

    def pool(images: Tensor, spans: list[int], strides: list[int]) -> Tensor:
        return op(images, [1, *spans, 1], [1, *strides, 1], "VALID")

    x = padded(x, [(axis.before, axis.overhang) for axis in axes], fill)
    spans, strides = [axis.span for axis in axes], [axis.stride for axis in axes]
    if len(axes) == 1:
        return tf.squeeze(pool(tf.expand_dims(x, 1), [1, *spans], [1, *strides]), 1)
    if len(axes) == 2:
        return pool(x, spans, strides)
    (batch, depth, *plane, channels), counts = sizes(x), [axis.windows for axis in axes]
    planes = pool(tf.reshape(x, [batch * depth, *plane, channels]), spans[1:], strides[1:])
    stacks = tf.reshape(planes, [batch, depth, counts[1] * counts[2], channels])
    return tf.reshape(pool(stacks, [spans[0], 1], [strides[0], 1]), [batch, *counts, channels])


def _max_of_integers(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    # With its top bit flipped, a uint64 has the order of an int64.
    shift = tf.constant(tf.int64.min if x.dtype == tf.uint64 else 0, tf.int64)
    keys = tf.bitwise.bitwise_xor(_channels_last(x, tf.int64), shift)
    return tf.bitwise.bitwise_xor(_pooled(keys, axes, tf.nn.max_pool2d, tf.int64.min), shift)


def _max_of_floats(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """TensorFlow may skip a NaN, and starts from the lowest finite number. Adding NaN or -inf corrects that."""
    images = _channels_last(
        x, accumulator(x.dtype)
    )  # Where windows overlap, the gradient is a sum.
    y, values = _pooled(images, axes, tf.nn.max_pool2d, -math.inf), tf.stop_gradient(images)

    def lost() -> Tensor:
        ranks = tf.where(tf.math.is_nan(values), 2.0, tf.cast(values > -math.inf, tf.float32))
        top = _pooled(ranks, axes, tf.nn.max_pool2d, 0)
        return tf.cast(tf.where(top > 1, math.nan, tf.where(top < 1, -math.inf, 0.0)), y.dtype)

    if vectorizing():
        return y + lost()
    is_finite = tf.math.is_finite(tf.reduce_sum(values))
    if tf.executing_eagerly():
        return y if is_finite else y + lost()
    with (
        unrecorded()
    ):  # Under a tape, a branch keeps its intermediates, which cannot be vectorized.
        shape = tf.shape(y)
        correction = tf.cond(is_finite, lambda: tf.zeros(shape, y.dtype), lost)
    return y + tf.stop_gradient(correction)


def max_pool(
    x: Tensor, window: Sizes, strides: Sizes | None, padding: Pairs | str, ceil_mode: bool
) -> Tensor:
    axes = common.spatial_axes(sizes(x)[2:], window, strides, padding, ceil_mode, _maximum)
    y = _max_of_integers(x, axes) if x.dtype.is_integer else _max_of_floats(x, axes)
    return _result(y, x, sizes(x)[1])


def avg_pool(
    x: Tensor,
    window: Sizes,
    strides: Sizes | None,
    padding: Pairs | str,
    ceil_mode: bool,
    count_padding: bool,
) -> Tensor:
    axes = common.spatial_axes(sizes(x)[2:], window, strides, padding, ceil_mode, _maximum)
    y = _pooled(_channels_last(x, accumulator(x.dtype)), axes, tf.nn.avg_pool2d, 0)
    if not all(are_known(a.before, a.overhang) and not (a.before or a.overhang) for a in axes):
        counts = tf.cast(common.divisors(axes, count_padding, tf.range, tf.maximum), y.dtype)
        y *= math.prod(window) / counts[..., None]
    return _result(y, x, sizes(x)[1])
