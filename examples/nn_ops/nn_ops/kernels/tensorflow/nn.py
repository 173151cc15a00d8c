"""TensorFlow kernels. The spec of `concat` names TensorFlow's own function."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf


def _widened(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(x, tf.float32) if x.dtype.size < 4 else x


def where(condition: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    if x.dtype not in (tf.float16, tf.bfloat16):
        return tf.where(condition, x, y)

    # The gradient of a broadcast is a sum. The values go as bits, since XLA may flush a subnormal.
    def choose(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, Callable[..., list[tf.Tensor]]]:
        def gradient(upstream: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                sources = [_widened(x), _widened(y)]
                tape.watch(sources)
                chosen = tf.where(condition, *sources)
            sums = tape.gradient(chosen, sources, _widened(upstream))
            return [tf.cast(each, x.dtype) for each in sums]

        bits = (tf.bitcast(each, tf.int16) for each in (x, y))
        return tf.bitcast(tf.where(condition, *bits), x.dtype), gradient

    return tf.custom_gradient(choose)(x, y)


def conv1d(x: tf.Tensor, filters: tf.Tensor, stride: int, padding: int) -> tf.Tensor:
    # Conv2D refuses an input with no channels. With oneDNN it also refuses no filters, and gives an
    # empty batch the wrong shape. So each of those gets one of zeros.
    batch, channels, count = tf.shape(x)[0], tf.shape(x)[2], tf.shape(filters)[2]
    spare_batch, spare_channel, spare_filter = (
        [0, tf.maximum(1 - size, 0)] for size in (batch, channels, count)
    )
    padded = tf.pad(_widened(x), [spare_batch, [padding, padding], spare_channel])
    filled = tf.pad(_widened(filters), [[0, 0], spare_channel, spare_filter])
    return tf.cast(tf.nn.conv1d(padded, filled, stride, "VALID")[:batch, :, :count], x.dtype)


def _is_nonzero(x: tf.Tensor) -> tf.Tensor:
    """Reads the bits of a float, since TensorFlow compares a subnormal as equal to zero."""
    if x.dtype.is_complex:
        return _is_nonzero(tf.math.real(x)) | _is_nonzero(tf.math.imag(x))
    if x.dtype.is_floating:
        integer = tf.as_dtype(f"int{8 * x.dtype.size}")
        x = tf.bitwise.bitwise_and(tf.bitcast(x, integer), integer.max)
    return tf.cast(x, tf.bool)


def nonzero(x: tf.Tensor) -> tf.Tensor:
    return tf.where(_is_nonzero(x))


def transpose(x: tf.Tensor, perm: tuple[int, ...]) -> tf.Tensor:
    return tf.transpose(x, tf.constant(perm, tf.int32))


def reduce_sum(x: tf.Tensor, summed: tuple[int, ...]) -> tf.Tensor:
    return tf.cast(tf.reduce_sum(_widened(x), tf.constant(summed, tf.int32)), x.dtype)


def add(x: tf.Tensor, y: tf.Tensor, promoted: str) -> tf.Tensor:
    x, y = tf.cast(x, promoted), tf.cast(y, promoted)
    # Half precision is added in float32, since the gradient of a broadcast is a sum.
    return tf.cast(_widened(x) + _widened(y), promoted) if x.dtype.is_floating else x + y


def exp(x: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.exp(_widened(x)), x.dtype)


def dropout(x: tf.Tensor, rate: float, seed: int) -> tf.Tensor:
    is_kept = tf.random.stateless_uniform(tf.shape(x), [seed, 0]) >= rate
    return tf.cast(tf.where(is_kept, _widened(x) / (1 - rate), 0), x.dtype)
