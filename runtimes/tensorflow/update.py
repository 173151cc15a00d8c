"""The TensorFlow kernel that writes a cache."""

from __future__ import annotations

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.tensors import or_else, sizes
from opspec.runtimes.tensorflow._binding.tables import is_stored
from opspec.runtimes.tensorflow.gather import scatter_nd_update


def update_cache(
    cache: Tensor, values: Tensor, positions: Tensor, position_in_range: Tensor | None
) -> Tensor:
    (batch, tokens, *features), length = sizes(values), sizes(cache)[1]
    # A bad position becomes the slot past the last. XLA drops a write there, and outside XLA an
    # assertion has already failed.
    slots = tf.cast(or_else(position_in_range, positions, length), tf.int32)
    slots = tf.broadcast_to(slots, [batch, tokens])
    sequences = tf.broadcast_to(tf.range(batch)[:, None], [batch, tokens])
    pairs = tf.stack([sequences, slots], -1)
    if not is_stored(cache):
        valid = None if position_in_range is None else pairs < tf.stack([batch, length])
        return scatter_nd_update(tf.stop_gradient(cache), pairs, tf.stop_gradient(values), valid)
    if 0 in cache.shape or 0 in values.shape:
        return cache
    if values.shape[1] != 1:
        # Duplicates land in any order on a GPU or under XLA, so each carries the last one's values.
        keys, count = tf.reshape(sequences * (length + 1) + slots, [-1]), batch * tokens
        last = tf.gather(
            tf.math.unsorted_segment_max(tf.range(count), keys, batch * (length + 1)), keys
        )
        values = tf.gather(
            tf.reshape(values, [count, *features]), tf.reshape(last, [batch, tokens])
        )
    tf.raw_ops.ResourceScatterNdUpdate(ref=cache.handle, indices=pairs, updates=values)
    return cache
