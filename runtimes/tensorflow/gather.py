"""TensorFlow kernels that read and write by index."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from opspec.runtimes.tensorflow._rows import read_rows, sparse_gradients, with_gradient
from opspec.runtimes.tensorflow._tensors import accumulator, sizes


def _batched_gradient(table: Any, indices: Any, batch_dims: int, valid: Any, incoming: Any) -> Any:
    """ResourceGather's own gradient fails with batch dimensions. Every batch is read, so all are listed."""
    shape = sizes(table)
    batches, rows = tf.reduce_prod(shape[:batch_dims]), shape[batch_dims]
    starts = tf.reshape(
        tf.range(batches) * rows, shape[:batch_dims] + [1] * (indices.shape.rank - batch_dims)
    )
    slots = tf.cast(indices, tf.int32) + starts
    slots = slots if valid is None else tf.where(valid, slots, -1)
    sums = tf.math.unsorted_segment_sum(
        tf.cast(incoming, accumulator(table.dtype)), slots, batches * rows
    )
    return tf.IndexedSlices(
        tf.reshape(tf.cast(sums, table.dtype), shape), tf.range(shape[0]), tf.shape(table)
    )


def resource_gather(resource: Any, indices: Any, batch_dims: int, index_in_range: Any) -> Any:
    found = read_rows(resource, indices, index_in_range, batch_dims)
    if batch_dims:
        return with_gradient(
            found,
            [resource],
            lambda g: [_batched_gradient(resource, indices, batch_dims, index_in_range, g)],
        )
    if index_in_range is None and accumulator(found.dtype) == found.dtype and 0 not in found.shape:
        return found  # TensorFlow's own gradient is right, and costs nothing to attach.
    return with_gradient(
        found, [resource], lambda g: sparse_gradients([resource], indices, "mod", index_in_range, g)
    )
