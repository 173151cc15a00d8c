"""TensorFlow kernels."""

from __future__ import annotations

import tensorflow as tf


def einsum(equation: str, operands: tuple[tf.Tensor, ...]) -> tf.Tensor:
    wide = [tf.cast(x, tf.float32) if x.dtype.size < 4 else x for x in operands]
    return tf.cast(tf.einsum(equation, *wide), operands[0].dtype)


def rfft(x: tf.Tensor) -> tf.Tensor:
    return tf.signal.rfft(x)


def cholesky(a: tf.Tensor) -> tf.Tensor:
    return tf.linalg.cholesky(a)


def solve(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return tf.linalg.solve(a, b)


def qr(a: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    # In float32, a matrix of low rank can leave columns whose squares underflow, and a wrong `q`.
    q, r = tf.linalg.qr(tf.cast(a, tf.float64))
    return tf.cast(q, a.dtype), tf.cast(r, a.dtype)
