"""TensorFlow kernels that reduce along axes. Half precision is computed in float32, and rounded once.

TensorFlow compares a subnormal as if it were zero, so truth and order are read from the bits.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable

import ml_dtypes
import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.order_keys import nan_key, order_keys
from opspec.runtimes.tensorflow._algorithms.slots import as_matrix
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator, sizes
from opspec.runtimes.tensorflow._private import under_xla

Axes = tuple[int, ...]
#: Takes a tensor, axes and `keepdims`, as `tf.reduce_sum` does.
Reduction = Callable[[Tensor, Axes, bool], Tensor]

# Kernels stop at rank 7, and broadcast over five runs of axes. `tf.vectorized_map` takes one of each.
_MOST_AXES, _MOST_RUNS = 6, 4


def _along(reduce: Reduction, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """Reduce `x` as it is, or as a matrix where the reduction or its gradient would have no kernel."""
    rank = x.shape.rank
    runs = len(list(itertools.groupby(each in axis for each in range(rank))))
    if axis and rank <= _MOST_AXES and runs <= _MOST_RUNS:
        return reduce(x, axis, keepdims)
    kept = [each for each in range(rank) if each not in axis]
    matrix = as_matrix(tf.transpose(x, [*kept, *axis]) if axis else x, len(kept))
    shape = [size if each in kept else 1 for each, size in enumerate(sizes(x))]
    return tf.reshape(reduce(matrix, (1,), False), shape if keepdims else [shape[i] for i in kept])


def _widely(reduce: Reduction, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return tf.cast(_along(reduce, tf.cast(x, accumulator(x.dtype)), axis, keepdims), x.dtype)


def _total(find: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Return a sum or a product in the spec's dtype. Signed integers have more kernels, and wrap alike."""
    if x.dtype.is_floating or x.dtype.is_complex:
        return tf.cast(find(tf.cast(x, accumulator(x.dtype))), x.dtype)
    signed, unsigned = (tf.int64, tf.uint64) if x.dtype.size == 8 else (tf.int32, tf.uint32)
    return tf.cast(find(tf.cast(x, signed)), unsigned if x.dtype.is_unsigned else signed)


def sum(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _total(lambda terms: _along(tf.reduce_sum, terms, axis, keepdims), x)


def prod(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _total(lambda factors: _along(tf.reduce_prod, factors, axis, keepdims), x)


def cumulative_sum(x: Tensor, axis: int) -> Tensor:
    return _total(lambda terms: tf.cumsum(terms, axis), x)


def mean(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _widely(tf.reduce_mean, x, axis, keepdims)


def _variance(correction: float, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    shape = sizes(x)
    count = math.prod(tf.cast(shape[each], tf.float64) for each in axis)
    divisor = tf.where(count > correction, count - correction, math.nan)
    squares = tf.square(x - tf.reduce_mean(x, axis, keepdims=True))
    return tf.reduce_sum(squares, axis, keepdims) / tf.cast(divisor, x.dtype)


def var(x: Tensor, axis: Axes, correction: float, keepdims: bool) -> Tensor:
    return _widely(functools.partial(_variance, correction), x, axis, keepdims)


def logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _widely(tf.reduce_logsumexp, x, axis, keepdims)


def log_softmax(x: Tensor, axis: int) -> Tensor:
    return tf.cast(tf.nn.log_softmax(tf.cast(x, accumulator(x.dtype)), axis), x.dtype)


def _extreme(reduce: Reduction, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    found = reduce(x, axis, keepdims)
    if tf.executing_eagerly() or not x.dtype.is_floating:
        return found
    # XLA, which may compile any graph later, may skip a NaN.
    has_nan = tf.reduce_any(tf.math.is_nan(x), axis, keepdims)
    return found * tf.where(has_nan, tf.constant(math.nan, x.dtype), 1)


def max(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    reduce = tf.reduce_any if x.dtype.is_bool else tf.reduce_max
    return _widely(functools.partial(_extreme, reduce), x, axis, keepdims)


def min(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    reduce = tf.reduce_all if x.dtype.is_bool else tf.reduce_min
    return _widely(functools.partial(_extreme, reduce), x, axis, keepdims)


def _truth(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return _truth(tf.math.real(x)) | _truth(tf.math.imag(x))
    return tf.cast(order_keys(x) if x.dtype.is_floating else x, tf.bool)


def any(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _along(tf.reduce_any, _truth(x), axis, keepdims)


def all(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _along(tf.reduce_all, _truth(x), axis, keepdims)


def _position(greatest: bool, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    find = functools.partial(
        tf.argmax if greatest else tf.argmin, axis=axis[0], output_type=tf.int32
    )

    def by_keys() -> Tensor:
        keys = order_keys(x)
        if x.dtype.is_floating and not greatest:
            keys = tf.where(tf.equal(keys, nan_key(x.dtype)), -keys, keys)
        return find(keys)

    if x.dtype.is_floating and not under_xla():
        # The keys take several passes, and matter only where the winner is NaN or looks like zero.
        x = tf.stop_gradient(x)
        winners = (tf.reduce_max if greatest else tf.reduce_min)(x, axis)
        tiny = float(ml_dtypes.finfo(x.dtype.as_numpy_dtype).tiny)
        is_plain = tf.reduce_all(tf.abs(winners) >= tiny)
        if not tf.executing_eagerly():  # Should XLA compile the graph later, a NaN may not win.
            is_plain &= ~tf.math.is_nan(tf.reduce_sum(x))
        found = tf.cond(is_plain, lambda: find(x), by_keys)
    else:
        found = by_keys()
    return tf.expand_dims(found, axis[0]) if keepdims else found


def argmax(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    return _along(functools.partial(_position, True), x, (axis,), keepdims)


def argmin(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    return _along(functools.partial(_position, False), x, (axis,), keepdims)
