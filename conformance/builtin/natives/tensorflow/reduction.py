"""TensorFlow's reductions."""

from __future__ import annotations

import tensorflow as tf

from opspec.conformance.builtin.natives.reduction_differences import FLUSHES, reduces_nan
from opspec.conformance.natives import differs, table

_KEEPS = "It keeps the dtype of narrow integers, and takes no bools."
_BOOLS = "It takes only bools."
_SEARCH = (
    "By default it searches axis 0. It has no `keepdims`.",
    differs("NaN has no defined place in the order.", reduces_nan),
    FLUSHES,
)


def _widened(x: tf.Tensor) -> tf.Tensor:
    if x.dtype.is_floating or x.dtype.size >= 4:
        return x
    return tf.cast(x, tf.uint32 if x.dtype.is_unsigned else tf.int32)


OPS = table(
    sum=(lambda x, axis, keepdims: tf.reduce_sum(_widened(x), axis, keepdims), _KEEPS),
    prod=(lambda x, axis, keepdims: tf.reduce_prod(_widened(x), axis, keepdims), _KEEPS),
    mean=lambda x, axis, keepdims: tf.reduce_mean(x, axis, keepdims),
    var=(
        lambda x, axis, keepdims: tf.math.reduce_variance(x, axis, keepdims),
        "It has no `correction`.",
    ),
    max=lambda x, axis, keepdims: tf.reduce_max(x, axis, keepdims),
    min=lambda x, axis, keepdims: tf.reduce_min(x, axis, keepdims),
    any=(
        lambda x, axis, keepdims: tf.reduce_any(x != tf.zeros_like(x), axis, keepdims),
        _BOOLS,
        FLUSHES,
    ),
    all=(
        lambda x, axis, keepdims: tf.reduce_all(x != tf.zeros_like(x), axis, keepdims),
        _BOOLS,
        FLUSHES,
    ),
    logsumexp=lambda x, axis, keepdims: tf.reduce_logsumexp(x, axis, keepdims),
    argmax=(lambda x, axis: tf.argmax(x, axis), *_SEARCH),
    argmin=(lambda x, axis: tf.argmin(x, axis), *_SEARCH),
    cumulative_sum=(
        lambda x, axis: tf.cumsum(_widened(x), axis),
        "By default it sums along axis 0.",
        _KEEPS,
    ),
    log_softmax=lambda x, axis: tf.nn.log_softmax(x, axis),
)
