"""TensorFlow kernels that read and write by index.

Most work on matrices, since TensorFlow's own kernels stop at rank 5 or at tuples of 7. Gradients are
written out: its own add halves in half precision, and reward dropped and overwritten updates.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import tensorflow as tf

from opspec.runtimes.tensorflow._rows import read_rows, sparse_gradients, with_gradient
from opspec.runtimes.tensorflow._slots import (
    as_matrix,
    as_tuples,
    full_gradient,
    or_else,
    reached_rows,
    row_gradient,
    slots_of,
    whole_tuples,
)
from opspec.runtimes.tensorflow._tensors import (
    EagerTensor,
    accumulator,
    known_sizes,
    sizes,
    under_xla,
)

_LONGEST_TUPLE = 7


def _spread(picks: Any, table: Any, axis: int, batch_dims: int) -> Any:
    """Indices or their mask, repeated so that every axis before `axis` is a batch axis."""
    if picks is None or axis == batch_dims:
        return picks
    leading, matrix = sizes(table)[:axis], as_matrix(picks, batch_dims)
    batches, count = sizes(matrix)
    repeated = tf.broadcast_to(matrix[:, None], [batches, math.prod(leading[batch_dims:]), count])
    return tf.reshape(repeated, leading + sizes(picks)[batch_dims:])


def _read_along(table: Any, indices: Any, valid: Any, axis: int, batch_dims: int) -> Any:
    may_lack_rows = table.shape[axis] == 0 or (table.shape[axis] is None and under_xla())
    # Along a later axis, tf.gather reads a variable whole.
    if axis == batch_dims or isinstance(table, tf.Variable) or may_lack_rows:
        ids, mask = (_spread(picks, table, axis, batch_dims) for picks in (indices, valid))
        return read_rows(table, ids, mask, axis)
    shape = sizes(table)
    parts = shape[:batch_dims], shape[batch_dims:axis], [shape[axis]], shape[axis + 1 :]
    grid = tf.reshape(table, [math.prod(part) for part in parts])
    ids = as_matrix(or_else(valid, indices, 0), batch_dims)
    found = tf.gather(grid, ids, axis=2, batch_dims=1)
    if valid is not None:
        mask = as_matrix(valid, batch_dims)[:, None, :, None]
        found = tf.where(mask, found, tf.zeros([], found.dtype))
    return tf.reshape(found, shape[:axis] + sizes(indices)[batch_dims:] + shape[axis + 1 :])


@functools.cache
def _first_axis() -> Any:
    with tf.init_scope():
        return tf.constant(0)


def _has_right_gradient(params: Any, indices: Any) -> bool:
    """Whether TensorFlow's own gather will do for valid indices along the first axis."""
    if params.dtype is tf.float16 or params.dtype is tf.bfloat16:
        return False
    return 0 not in known_sizes(params) and 0 not in known_sizes(indices)


def gather(params: Any, indices: Any, axis: int, batch_dims: int, index_in_range: Any) -> Any:
    if not axis and index_in_range is None and _has_right_gradient(params, indices):
        if type(params) is EagerTensor:  # `tf.gather`'s Python would take longer than the op.
            return tf.raw_ops.GatherV2(params=params, indices=indices, axis=_first_axis())
        return tf.gather(params, indices)
    found = _read_along(params, indices, index_in_range, axis, batch_dims)

    def gradient(incoming: Any) -> list[Any]:
        if not axis:
            return sparse_gradients([params], indices, "mod", index_in_range, incoming)
        ids, valid = (
            None if picks is None else as_matrix(_spread(picks, params, axis, batch_dims), axis)
            for picks in (tf.cast(indices, tf.int64), index_in_range)
        )
        batches = tf.range(tf.shape(ids, tf.int64)[0])[:, None]
        slots = batches * tf.shape(params, tf.int64)[axis] + ids
        return [full_gradient(params, axis + 1, slots, valid, incoming)]

    return with_gradient(found, [params], gradient)


def resource_gather(resource: Any, indices: Any, batch_dims: int, index_in_range: Any) -> Any:
    return gather(resource, indices, batch_dims, batch_dims, index_in_range)


def _read_tuples(table: Any, coordinates: list[Any], valid: Any, count: Any) -> Any:
    if isinstance(table, tf.Variable) and coordinates and not under_xla():
        if tf.executing_eagerly() and len(coordinates) <= _LONGEST_TUPLE and 0 not in table.shape:
            return table.gather_nd(tf.stack(coordinates, 1))
        # XLA has no ResourceGatherNd, and may yet compile this graph.
        rows, coordinates = reached_rows(table, coordinates, valid)
        table = read_rows(table, tf.maximum(rows, 0), None)
    slots = slots_of(coordinates, sizes(table), count)
    return read_rows(as_matrix(table, len(coordinates)), slots, valid)


def gather_nd(params: Any, indices: Any, batch_dims: int, index_in_range: Any) -> Any:
    shape, picks = sizes(params), sizes(indices)[:-1]
    if indices.shape[-1] == 1:
        mask = None if index_in_range is None else tf.squeeze(index_in_range, -1)
        return gather(params, tf.squeeze(indices, -1), batch_dims, batch_dims, mask)
    coordinates, valid = as_tuples(indices, batch_dims), whole_tuples(index_in_range)
    depth, count = len(coordinates), math.prod(picks)

    def gradient(incoming: Any) -> list[Any]:
        if isinstance(params, tf.Variable) and depth and not batch_dims:
            return [row_gradient(params, coordinates, valid, incoming)]
        return [full_gradient(params, depth, slots_of(coordinates, shape, count), valid, incoming)]

    found = tf.reshape(_read_tuples(params, coordinates, valid, count), picks + shape[depth:])
    return with_gradient(found, [params], gradient)


class _Writes:
    """Where updates go in a tensor seen as a matrix. A bad tuple gets the slot past the last row.

    XLA drops a write there; outside XLA its assertion has already failed.
    """

    def __init__(self, tensor: Any, indices: Any, index_in_range: Any) -> None:
        self.shape, self.depth = sizes(tensor), indices.shape[-1]
        self.rows = math.prod(self.shape[: self.depth])
        self.count = math.prod(sizes(indices)[:-1])
        self.valid = whole_tuples(index_in_range)
        slots = slots_of(as_tuples(indices), self.shape, self.count)
        self.slots = or_else(self.valid, slots, self.rows)

    def apply(self, scatter: Any, tensor: Any, values: Any) -> Any:
        """`tensor` after a scatter of `values`, which hold a row for each tuple."""
        matrix, slots = as_matrix(tensor, self.depth), self.slots[:, None]
        values = tf.reshape(values, [self.count, sizes(matrix)[1]])
        if not matrix.shape.num_elements():
            # TensorFlow refuses indices into an empty tensor, which an open shape may turn out to be.
            kept = self.count * tf.minimum(tf.size(matrix), 1)
            slots, values = slots[:kept], values[:kept]
        return tf.reshape(scatter(matrix, slots, values), self.shape)

    def read(self, tensor: Any, wanted: Any, updates: Any) -> Any:
        """What `tensor` holds where each of the `wanted` updates goes, and zeros for the others."""
        found = read_rows(as_matrix(tensor, self.depth), self.slots, wanted)
        return tf.reshape(found, sizes(updates))


def scatter_nd_add(tensor: Any, indices: Any, updates: Any, index_in_range: Any) -> Any:
    writes, wide = _Writes(tensor, indices, index_in_range), accumulator(tensor.dtype)
    sums = writes.apply(tf.tensor_scatter_nd_add, tf.cast(tensor, wide), tf.cast(updates, wide))
    return with_gradient(
        tf.cast(sums, tensor.dtype),
        [tensor, updates],
        lambda incoming: [incoming, writes.read(incoming, writes.valid, updates)],
    )


def scatter_nd_update(tensor: Any, indices: Any, updates: Any, index_in_range: Any) -> Any:
    writes = _Writes(tensor, indices, index_in_range)
    # Duplicates land in any order on a GPU or under XLA, so each carries the last one's values.
    turns = tf.range(writes.count)
    last = tf.gather(
        tf.math.unsorted_segment_max(turns, writes.slots, writes.rows + 1), writes.slots
    )
    values = read_rows(as_matrix(updates, indices.shape.rank - 1), last, None)

    def gradient(incoming: Any) -> list[Any]:
        wins = tf.equal(last, turns)
        wins = wins if writes.valid is None else wins & writes.valid
        return [
            writes.apply(tf.tensor_scatter_nd_update, incoming, tf.zeros_like(updates)),
            writes.read(incoming, wins, updates),
        ]

    written = writes.apply(tf.tensor_scatter_nd_update, tensor, values)
    return with_gradient(written, [tensor, updates], gradient)


def one_hot(indices: Any, depth: Any, axis: int, dtype: str) -> Any:
    # XLA counts positions in the indices' dtype, where they would wrap. The top half of uint64 turns
    # negative here, and so stays outside.
    wide = indices if indices.dtype == tf.int32 else tf.cast(indices, tf.int64)
    return tf.one_hot(wide, depth, tf.ones([], dtype), tf.zeros([], dtype), axis)
