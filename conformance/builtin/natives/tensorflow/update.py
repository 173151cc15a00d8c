"""TensorFlow's way to write a cache."""

from __future__ import annotations

import tensorflow as tf

from opspec.conformance.builtin.natives.layout_differences import is_slot_written_twice
from opspec.conformance.natives import differs, native


@native("update_cache", "tf.tensor_scatter_nd_update")
@differs("Which of several updates to one place wins is not defined.", is_slot_written_twice)
@differs("It needs a tensor with elements.", lambda cache: not cache.size)
def update_cache(cache: tf.Tensor, values: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """It takes pairs of a sequence and a position. A variable has `scatter_nd_update` instead."""
    sequences = tf.range(cache.shape[0], dtype=positions.dtype)[:, None]
    pairs = tf.stack(
        [tf.broadcast_to(each, values.shape[:2]) for each in (sequences, positions)], -1
    )
    if isinstance(cache, tf.Variable):
        return cache.scatter_nd_update(pairs, values)
    return tf.tensor_scatter_nd_update(cache, pairs, values)
