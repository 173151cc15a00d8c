"""TensorFlow kernels that compare values."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.first_seen import dense_first_seen_codes
from opspec.runtimes.tensorflow._algorithms.order_keys import nan_key, order_keys
from opspec.runtimes.tensorflow._algorithms.slots import as_matrix
from opspec.runtimes.tensorflow._algorithms.tensors import sizes, tileable
from opspec.runtimes.tensorflow._private import under_xla


def _rows_of(tensor: Tensor) -> Tensor:
    return as_matrix(tensor, tensor.shape.rank - 1)


def _take_along_rows(matrix: Tensor, columns: Tensor) -> Tensor:
    """`tf.gather` with `batch_dims` fails on empty shapes, in its gradient and under XLA."""
    rows, length = sizes(matrix)
    starts = tf.range(rows, dtype=tf.int64)[:, None] * tf.cast(length, tf.int64)
    # For a matrix of places the gradient would be IndexedSlices, on which forward mode fails.
    places = (starts + tf.cast(columns, tf.int64))[:, :, None]
    return tf.gather_nd(tf.reshape(matrix, [-1]), places)


def unique(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    (length,), keys = sizes(x), order_keys(x)
    positions = tf.range(length)
    if x.dtype.is_floating:
        keys = tf.cast(keys, tf.int64)
        keys = tf.where(keys == nan_key(x.dtype), keys + tf.cast(positions, tf.int64), keys)
    idx = dense_first_seen_codes(keys)
    # A slot that no value takes gets the highest integer, and so reads the zero that is appended.
    first = tf.minimum(tf.math.unsorted_segment_min(positions, idx, length), length)
    if x.dtype == tf.bfloat16 and under_xla() and x.shape[0] != 0:
        # On a CPU, XLA flushes bfloat16's subnormals where it joins or selects, but not in a scatter.
        firsts = tf.gather(x, tf.gather(first, idx))
        y = tf.tensor_scatter_nd_update(tf.zeros_like(x), idx[:, None], firsts)
    else:
        wide = tileable(x.dtype)
        padded = tf.concat([tf.cast(x, wide), tf.zeros([1], wide)], 0)
        y = tf.cast(tf.gather(padded, first), x.dtype)
    return y, idx, tf.maximum(tf.reduce_max(idx), -1) + 1


def top_k(input: Tensor, k: int | Tensor) -> tuple[Tensor, Tensor]:
    matrix, shape = _rows_of(input), [*sizes(input)[:-1], k]
    indices = tf.math.top_k(order_keys(matrix), k).indices
    return tf.reshape(_take_along_rows(matrix, indices), shape), tf.reshape(indices, shape)


def _bisect(sequences: Tensor, queries: Tensor, side: str) -> Tensor:
    length = sizes(sequences)[1]
    precedes = tf.less if side == "left" else tf.less_equal
    padded = tf.pad(sequences, [[0, 0], [1, 0]])  # XLA cannot compile a read from an empty row.

    def advance(passed: Tensor, reach: Tensor) -> tuple[Tensor, Tensor]:
        further = tf.minimum(passed + (reach + 1) // 2, length)
        last = _take_along_rows(padded, further)
        return tf.where(precedes(last, queries), further, passed), reach // 2

    # The answer lies at most `reach` beyond what has been passed.
    start = tf.zeros_like(queries, tf.int32), tf.convert_to_tensor(length)
    return tf.while_loop(lambda _, reach: reach > 0, advance, start)[0]


def searchsorted(sorted_sequence: Tensor, values: Tensor, side: str) -> Tensor:
    sequences, queries = order_keys(_rows_of(sorted_sequence)), order_keys(_rows_of(values))
    if under_xla():  # XLA's own lowering compares every value with every element.
        found = _bisect(sequences, queries, side)
    else:
        search = tf.raw_ops.LowerBound if side == "left" else tf.raw_ops.UpperBound
        found = search(sorted_inputs=sequences, values=queries)
    return tf.reshape(found, sizes(values))


def _along_axis(function: Callable[[Tensor], Tensor], x: Tensor, axis: int) -> Tensor:
    """Apply a function of a matrix's rows to the slices of `x` along an axis."""
    order = list(range(x.shape.rank))
    if axis == order[-1]:
        return tf.reshape(function(_rows_of(x)), sizes(x))
    order[axis], order[-1] = order[-1], order[axis]
    return tf.transpose(_along_axis(function, tf.transpose(x, order), len(order) - 1), order)


def _order_of_rows(matrix: Tensor, descending: bool) -> Tensor:
    # `top_k` keeps ties in order. Inverting the bits reverses the keys, and cannot overflow.
    keys = order_keys(matrix)
    return tf.math.top_k(keys if descending else tf.bitwise.invert(keys), sizes(keys)[1]).indices


def argsort(x: Tensor, axis: int, descending: bool) -> Tensor:
    return _along_axis(lambda rows: _order_of_rows(rows, descending), x, axis)


def sort(x: Tensor, axis: int, descending: bool) -> Tensor:
    return _along_axis(
        lambda rows: _take_along_rows(rows, _order_of_rows(rows, descending)), x, axis
    )
