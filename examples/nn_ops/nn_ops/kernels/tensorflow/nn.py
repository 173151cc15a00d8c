"""TensorFlow's kernel."""

from __future__ import annotations

import tensorflow as tf


def dropout(x: tf.Tensor, rate: float, seed: int) -> tf.Tensor:
    is_kept = tf.random.stateless_uniform(tf.shape(x), [seed, 0]) >= rate
    wide = tf.cast(x, tf.float32) if x.dtype.size < 4 else x
    return tf.cast(tf.where(is_kept, wide / (1 - rate), 0), x.dtype)
