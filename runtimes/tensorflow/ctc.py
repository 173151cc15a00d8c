"""TensorFlow kernels for CTC."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from opspec.runtimes.tensorflow._first_seen import first_seen_codes
from opspec.runtimes.tensorflow._tensors import sizes


def ctc_unique_labels(labels: Any) -> tuple[Any, Any]:
    batch, length = sizes(labels)
    flat = tf.reshape(tf.cast(labels, tf.int64), [-1])
    row = tf.range(batch)[:, None]
    # Two passes, since a row's number and a 64-bit label do not fit one key.
    codes = tf.reshape(tf.cast(first_seen_codes(flat), tf.int64), [batch, length])
    pairs = first_seen_codes(
        tf.reshape(codes * tf.cast(batch, tf.int64) + tf.cast(row, tf.int64), [-1])
    )
    pairs = tf.reshape(pairs, [batch, length])
    idx = pairs - pairs[:, :1]
    y = tf.math.unsorted_segment_max(flat, tf.reshape(row * length + idx, [-1]), batch * length)
    used = tf.range(length) <= tf.reduce_max(idx, 1, keepdims=True)
    return tf.where(used, tf.reshape(y, [batch, length]), tf.zeros([], tf.int64)), idx
