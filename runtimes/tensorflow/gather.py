"""TensorFlow kernels that read and write by index.

Most work on matrices, since TensorFlow's own kernels stop at rank 5 or at tuples of 7. The gradients
of reads are written out, since its own add halves in half precision.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.gradients import (
    is_differentiated,
    linear,
    may_lose_gradients,
    refusing_gradient,
    with_derivatives,
)
from opspec.runtimes.tensorflow._algorithms.rows import gather_rows, read_rows, take_rows
from opspec.runtimes.tensorflow._algorithms.shards import take_sharded
from opspec.runtimes.tensorflow._algorithms.slots import (
    as_matrix,
    as_tuples,
    full_gradient,
    reached_rows,
    slots_of,
    whole_tuples,
)
from opspec.runtimes.tensorflow._algorithms.tensors import (
    accumulator,
    or_else,
    select_rows,
    sizes,
    tileable,
)
from opspec.runtimes.tensorflow._binding.tables import Joined, is_stored, takes_any_table
from opspec.runtimes.tensorflow._private import may_differentiate, under_xla

_LONGEST_TUPLE = 7


def _spread(picks: Tensor, table: Tensor, axis: int, batch_dims: int) -> Tensor:
    """Indices or their mask, repeated so that every axis before `axis` is a batch axis."""
    if picks is None or axis == batch_dims:
        return picks
    leading, matrix = sizes(table)[:axis], as_matrix(picks, batch_dims)
    batches, count = sizes(matrix)
    repeated = tf.broadcast_to(matrix[:, None], [batches, math.prod(leading[batch_dims:]), count])
    return tf.reshape(repeated, leading + sizes(picks)[batch_dims:])


def _read_along(
    table: Tensor, indices: Tensor, valid: Tensor | None, axis: int, batch_dims: int
) -> Tensor:
    may_lack_rows = table.shape[axis] == 0 or (table.shape[axis] is None and under_xla())
    # Along a later axis, tf.gather reads a variable whole.
    if axis == batch_dims or is_stored(table) or may_lack_rows:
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


def _whole(table: Tensor) -> Tensor:
    """Return any table as a tensor. A variable's gradient stays `IndexedSlices`, which list all of it."""
    if not (is_stored(table) and table.shape.rank):
        return tf.convert_to_tensor(table)
    return gather_rows(table, tf.range(sizes(table)[0]))


@takes_any_table
def gather(
    params: Tensor, indices: Tensor, axis: int, batch_dims: int, index_in_range: Tensor | None
) -> Tensor:
    if not axis:
        if isinstance(params, Joined):
            return take_sharded([params], indices, "mod", index_in_range)
        return take_rows(params, indices, index_in_range)
    in_place = is_stored(params) and 0 not in params.shape and 0 not in indices.shape
    if in_place and not may_differentiate():
        return _read_along(params, indices, index_in_range, axis, batch_dims)
    # This read is for the gradient, which is as large. A graph that takes none leaves it out.
    table = _whole(params)

    def read(table: Tensor) -> Tensor:
        return _read_along(table, indices, index_in_range, axis, batch_dims)

    def compute() -> Tensor:
        if not in_place or may_lose_gradients():
            return read(table)
        found = read(params)
        return refusing_gradient(found, found, "gather")

    def gradient(incoming: Tensor) -> Tensor:
        ids, valid = (
            None if picks is None else as_matrix(_spread(picks, table, axis, batch_dims), axis)
            for picks in (tf.cast(indices, tf.int64), index_in_range)
        )
        batches = tf.range(tf.shape(ids, tf.int64)[0])[:, None]
        slots = batches * tf.cast(sizes(table)[axis], tf.int64) + ids
        return full_gradient(table, axis + 1, slots, valid, incoming)

    return with_derivatives(compute, table, gradient, read)


@takes_any_table
def resource_gather(
    resource: Tensor, indices: Tensor, batch_dims: int, index_in_range: Tensor | None
) -> Tensor:
    return gather(resource, indices, batch_dims, batch_dims, index_in_range)


def _read_tuples(
    table: Tensor, coordinates: list[Tensor], valid: Tensor | None, count: Tensor
) -> Tensor:
    if coordinates and not isinstance(table, tf.Tensor):
        is_plain = tf.executing_eagerly() and is_stored(table) and not is_differentiated(table)
        if is_plain and len(coordinates) <= _LONGEST_TUPLE and 0 not in table.shape:
            return tf.raw_ops.ResourceGatherNd(
                resource=table.handle, indices=tf.stack(coordinates, 1), dtype=table.dtype
            )
        # That op's gradient is dense, and XLA, which may yet compile this graph, does not have it.
        rows, coordinates = reached_rows(table, coordinates, valid)
        table = take_sharded([table], rows, "mod", rows >= 0)
    table, depth = tf.convert_to_tensor(table), len(coordinates)
    slots = slots_of(coordinates, sizes(table), count)
    return linear(
        lambda tensor: read_rows(as_matrix(tensor, depth), slots, valid),
        table,
        lambda incoming: full_gradient(table, depth, slots, valid, incoming),
    )


@takes_any_table
def gather_nd(
    params: Tensor, indices: Tensor, batch_dims: int, index_in_range: Tensor | None
) -> Tensor:
    shape, picks = sizes(params), sizes(indices)[:-1]
    if indices.shape[-1] == 1:
        mask = None if index_in_range is None else tf.squeeze(index_in_range, -1)
        return gather(params, tf.squeeze(indices, -1), batch_dims, batch_dims, mask)
    coordinates, valid = as_tuples(indices, batch_dims), whole_tuples(index_in_range)
    table = params if coordinates else _whole(params)
    found = _read_tuples(table, coordinates, valid, math.prod(picks))
    return tf.reshape(found, picks + shape[len(coordinates) :])


class _Writes:
    """Where updates go in a tensor seen as a matrix. A bad tuple gets the slot past the last row.

    XLA drops a write there; outside XLA its assertion has already failed.
    """

    def __init__(self, tensor: Tensor, indices: Tensor, index_in_range: Tensor | None) -> None:
        self.shape, self.depth = sizes(tensor), indices.shape[-1]
        self.rows = math.prod(self.shape[: self.depth])
        self.count = math.prod(sizes(indices)[:-1])
        self.valid = whole_tuples(index_in_range)
        slots = slots_of(as_tuples(indices), self.shape, self.count)
        self.slots = or_else(self.valid, slots, self.rows)

    def apply(self, scatter: Callable[..., Tensor], tensor: Tensor, values: Tensor) -> Tensor:
        """`tensor` after a scatter of `values`, which hold a row for each tuple."""
        matrix, slots = as_matrix(tensor, self.depth), self.slots[:, None]
        if tf.is_tensor(self.rows) or self.rows < 2**31:  # TensorFlow vectorizes no int64 scatter.
            slots = tf.cast(slots, tf.int32)
        if not matrix.shape.num_elements():
            # TensorFlow refuses indices into an empty tensor, which an open shape may turn out to be.
            kept = self.count * tf.minimum(tf.size(matrix), 1)
            slots, values = slots[:kept], values[:kept]
        wide = tileable(matrix.dtype)
        # For a matrix of slots the gradient's gradient is IndexedSlices, on which forward mode fails.
        written = scatter(tf.cast(matrix, wide), slots[None], tf.cast(values, wide)[None])
        return tf.reshape(tf.cast(written, matrix.dtype), self.shape)

    def kept(self, updates: Tensor) -> Tensor:
        """Return a row for each tuple. Under XLA a dropped update would get the last row's gradient."""
        rows = tf.reshape(updates, [self.count, math.prod(self.shape[self.depth :])])
        if self.valid is None or not is_differentiated(rows):
            return rows
        return select_rows(self.valid, rows, tf.zeros([], rows.dtype))


def scatter_nd_add(
    tensor: Tensor, indices: Tensor, updates: Tensor, index_in_range: Tensor | None
) -> Tensor:
    writes, wide = _Writes(tensor, indices, index_in_range), accumulator(tensor.dtype)
    terms = tf.cast(writes.kept(updates), wide)
    sums = writes.apply(tf.tensor_scatter_nd_add, tf.cast(tensor, wide), terms)
    return tf.cast(sums, tensor.dtype)


def scatter_nd_update(
    tensor: Tensor, indices: Tensor, updates: Tensor, index_in_range: Tensor | None
) -> Tensor:
    writes = _Writes(tensor, indices, index_in_range)
    # Duplicates land in any order on a GPU or under XLA, so each carries the last one's values.
    turns, rows = tf.range(writes.count), writes.kept(updates)
    last = tf.gather(
        tf.math.unsorted_segment_max(turns, writes.slots, writes.rows + 1), writes.slots
    )
    values = read_rows(rows, last, None)
    if is_differentiated(rows):  # Each write gets its slot's gradient, and the copies must drop it.
        values = select_rows(tf.equal(last, turns), rows, tf.stop_gradient(values))
    return writes.apply(tf.tensor_scatter_nd_update, tensor, values)


def one_hot(indices: Tensor, depth: int | Tensor, axis: int, dtype: str) -> Tensor:
    # XLA counts positions in the indices' dtype, where they would wrap. The top half of uint64 turns
    # negative here, and so stays outside.
    wide = indices if indices.dtype == tf.int32 else tf.cast(indices, tf.int64)
    return tf.one_hot(wide, depth, tf.ones([], dtype), tf.zeros([], dtype), axis)
