"""Reading rows of one table, with zeros and no gradient for a bad id.

The gradient is `IndexedSlices`, made in two steps. The first sums each id's gradients in the
accumulator's precision into the place where the id first occurs; a SavedModel keeps it. The second
leaves out the other places, so that a lazy optimizer touches each valid row once and no other row.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.first_seen import first_seen_codes
from opspec.runtimes.tensorflow._algorithms.gradients import is_differentiated, linear
from opspec.runtimes.tensorflow._algorithms.tensors import (
    accumulator,
    or_else,
    select_rows,
    shape_of,
    sizes,
)
from opspec.runtimes.tensorflow._binding.tables import is_stored
from opspec.runtimes.tensorflow._private import (
    EagerTensor,
    known_sizes,
    may_differentiate,
    record,
    replace_gradient,
    under_xla,
    unrecorded,
    vectorizing,
    watch,
)


@functools.cache
def _first_axis() -> Tensor:
    with tf.init_scope():
        return tf.constant(0)


def _gather_op(table: Tensor, ids: Tensor, batch_dims: int = 0) -> Tensor:
    if is_stored(table):
        return tf.raw_ops.ResourceGather(
            resource=table.handle, indices=ids, dtype=table.dtype, batch_dims=batch_dims
        )
    # Making the axis a tensor on each eager call would take longer than the op.
    axis = _first_axis() if type(table) is EagerTensor and not batch_dims else batch_dims
    return tf.raw_ops.GatherV2(params=table, indices=ids, axis=axis, batch_dims=batch_dims)


def gather_rows(table: Tensor, ids: Tensor, listed: Callable[[], Tensor] | None = None) -> Tensor:
    """Do what `tf.gather` does. For a variable its op fails in forward mode, which this does not.

    `listed` gives a mask over the flat ids, of those that the gradient lists. By default it lists all.
    """
    if isinstance(table, tf.Variable) and may_differentiate():
        watch(table)
    if not is_differentiated(table):
        return _gather_op(table, ids)

    def backward(incoming: Tensor) -> Tensor | tf.IndexedSlices:
        flat = tf.reshape(ids, [-1])
        rows = tf.reshape(incoming, [tf.size(flat), *sizes(table)[1:]])
        if listed and not vectorizing():
            kept = tf.where(listed())[:, 0]
            rows, flat = tf.gather(rows, kept), tf.gather(flat, kept)
        return tf.IndexedSlices(rows, flat, shape_of(table, tf.int32))

    source = tf.convert_to_tensor(table.handle if is_stored(table) else table)
    with unrecorded():
        found = _gather_op(table, ids)
    replace_gradient(found, backward)
    record(found, [source], lambda incoming: [backward(incoming)], lambda t: tf.gather(t, ids))
    return found


def _readable(table: Tensor, ids: Tensor, valid: Tensor | None, axis: int) -> tuple[Tensor, Tensor]:
    """Return a table and ids with which each bad id reads row 0."""
    if valid is None:
        return table, ids
    if table.shape[axis] is None and under_xla() and not is_stored(table):
        # XLA gets the shape wrong for a table with no rows. Padding by nothing copies nothing.
        shape = sizes(table)
        shape[axis] = tf.cast(shape[axis] == 0, tf.int32)
        table = tf.concat([table, tf.zeros(shape, table.dtype)], axis)
    return table, ids * tf.cast(valid, ids.dtype)  # Faster than a `where` that broadcasts.


def _masked(found: Tensor, valid: Tensor | None) -> Tensor:
    def masked() -> Tensor:
        return select_rows(valid, found, tf.zeros([], found.dtype))

    if valid is None:
        return found
    if under_xla() or vectorizing():
        return masked()
    # Outside XLA a bad id has already failed its assertion, and masking would cost another pass.
    return tf.cond(tf.reduce_all(valid), lambda: found, masked)


def zeros_from(source: Tensor, shape: Sequence[int | Tensor]) -> Tensor:
    """Return zeros that depend on `source`, so that its gradient is zeros and not None."""
    nothing = tf.reshape(source, [-1])[:0]
    flat = tf.concat([nothing, tf.zeros([math.prod(shape)], source.dtype)], 0)
    return tf.reshape(flat, shape)


def read_rows(table: Tensor, ids: Tensor, valid: Tensor | None, batch_dims: int = 0) -> Tensor:
    """Read with TensorFlow's own gradient, which is wrong for a variable with `batch_dims`.

    `valid` is a mask over `ids`, or None if all are valid.
    """
    if 0 in table.shape or 0 in ids.shape:
        return zeros_from(table, sizes(ids) + sizes(table)[batch_dims + 1 :])
    return _masked(_gather_op(*_readable(table, ids, valid, batch_dims), batch_dims), valid)


def _first_places(ids: Tensor, valid: Tensor | None) -> Tensor:
    """For each id, in flat order, return the first place that holds it, or -1 if it is bad."""
    keys = tf.reshape(or_else(valid, ids, -1), [-1])
    codes, places = first_seen_codes(keys), tf.range(tf.size(keys))
    first = tf.gather(tf.math.unsorted_segment_min(places, codes, tf.size(keys) + 1), codes)
    return first if valid is None else tf.where(keys >= 0, first, -1)


def take_rows(table: Tensor, ids: Tensor, valid: Tensor | None, widen: bool = False) -> Tensor:
    """Read rows of a tensor or a variable.

    With `widen` the rows come in the accumulator's dtype, and their gradients go back unrounded.
    """
    dtype = accumulator(table.dtype) if widen else table.dtype
    if 0 in known_sizes(table) or 0 in known_sizes(ids):
        nothing = gather_rows(table, tf.zeros([0], ids.dtype))
        return tf.cast(zeros_from(nothing, sizes(ids) + sizes(table)[1:]), dtype)
    if valid is None and not (widen or is_differentiated(table)):
        return gather_rows(table, ids)
    first_places: Callable[[], Tensor] = functools.partial(_first_places, ids, valid)
    if tf.executing_eagerly():  # A graph's optimizer shares the work between the two steps itself.
        first_places = functools.cache(first_places)

    def is_first() -> Tensor:
        first = first_places()
        # To size the gradient, XLA's compiler evaluates this mask as far back as a scatter. Without
        # one at its end, that takes minutes for 10,000 ids.
        count = tf.size(first)
        return tf.math.unsorted_segment_sum(tf.ones_like(first), first, count + 1)[:count] > 0

    def merged(incoming: Tensor) -> Tensor | tf.IndexedSlices:
        count, row = math.prod(sizes(ids)), sizes(table)[1:]
        rows = tf.reshape(tf.cast(incoming, accumulator(dtype)), [count, *row])
        # XLA refuses to scatter into no rows.
        sums = tf.math.unsorted_segment_sum(rows, first_places(), tf.maximum(count, 1))[:count]
        return tf.reshape(tf.cast(sums, table.dtype), sizes(ids) + row)

    found = gather_rows(*_readable(table, ids, valid, 0), is_first)
    return linear(lambda rows: tf.cast(_masked(rows, valid), dtype), found, merged)
