"""Reading rows of a table, with zeros and no gradient for a bad id.

The forward pass and the gradient are written apart. The gradient is `IndexedSlices` with each valid
id once, summed in the accumulator's precision, so that a lazy optimizer touches no other row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from opspec.runtimes.common.partitioning import locate
from opspec.runtimes.tensorflow._first_seen import first_seen_codes
from opspec.runtimes.tensorflow._tensors import accumulator, select_rows, shape_of, sizes, under_xla


def with_gradient(result: Any, tables: Sequence[Any], gradient: Callable[[Any], list[Any]]) -> Any:
    """`result`, whose gradients by `tables` are what `gradient` makes of the incoming one."""
    if not (result.dtype.is_floating or result.dtype.is_complex):
        return result

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def attach(value: Any, *_: Any) -> Any:
        return tf.identity(value), lambda incoming: [
            None,
            *gradient(tf.convert_to_tensor(incoming)),
        ]

    # Given a variable, custom_gradient would read all of it. Its handle takes the same gradient.
    return attach(
        tf.stop_gradient(result), *(t.handle if isinstance(t, tf.Variable) else t for t in tables)
    )


def _watch(table: Any) -> None:
    """A tape watches only the variables that were read through their own methods."""
    if isinstance(table, tf.Variable):
        table.sparse_read(tf.zeros([0], tf.int32))


def read_rows(table: Any, ids: Any, valid: Any, batch_dims: int = 0) -> Any:
    """The forward pass alone. `valid` is a mask over `ids`, or None if all are valid."""
    if 0 in table.shape or 0 in ids.shape:
        _watch(table)
        return tf.zeros(sizes(ids) + sizes(table)[batch_dims + 1 :], table.dtype)
    if valid is not None:
        ids = ids * tf.cast(valid, ids.dtype)  # Faster than a `where` that broadcasts.
        if table.shape[batch_dims] is None and under_xla() and not isinstance(table, tf.Variable):
            # XLA gets the shape wrong for a table with no rows. Padding by nothing copies nothing.
            shape = sizes(table)
            shape[batch_dims] = tf.cast(shape[batch_dims] == 0, tf.int32)
            table = tf.concat([table, tf.zeros(shape, table.dtype)], batch_dims)
    if batch_dims and isinstance(table, tf.Variable):
        _watch(table)
        found = tf.raw_ops.ResourceGather(
            resource=table.handle, indices=ids, dtype=table.dtype, batch_dims=batch_dims
        )
    else:
        found = tf.gather(table, ids, axis=batch_dims, batch_dims=batch_dims)
    if valid is None:
        return found
    found = tf.stop_gradient(found)

    def masked() -> Any:
        return select_rows(valid, found, tf.zeros([], found.dtype))

    # Outside XLA a bad id has already failed its assertion, and masking would cost another pass.
    return masked() if under_xla() else tf.cond(tf.reduce_all(valid), lambda: found, masked)


def _locate(shards: Sequence[Any], ids: Any, strategy: str) -> tuple[Any, Any]:
    if len(shards) == 1:
        return tf.zeros_like(ids), ids
    rows = tf.add_n([shape_of(shard, tf.int64)[0] for shard in shards])
    return locate(tf.cast(ids, tf.int64), rows, len(shards), strategy, tf.maximum)


def _fetch_each_once(shards: Sequence[Any], ids: Any, strategy: str, valid: Any) -> Any:
    flat = tf.reshape(ids if valid is None else tf.where(valid, ids, tf.zeros([], ids.dtype)), [-1])
    distinct, places = tf.unique(flat)
    owner, local = _locate(shards, distinct, strategy)
    owner = tf.cast(owner, tf.int32)
    wanted = tf.dynamic_partition(local, owner, len(shards))
    origins = tf.dynamic_partition(tf.range(tf.size(distinct)), owner, len(shards))
    fetched = tf.concat(
        [tf.gather(shard, rows) for shard, rows in zip(shards, wanted, strict=True)], 0
    )
    origins = tf.concat(origins, 0)
    # Longer than it need be, since XLA must know this size if it compiles the graph later.
    slots = tf.scatter_nd(
        origins[:, None], tf.cumsum(tf.ones_like(origins), exclusive=True), tf.shape(flat)
    )
    return read_rows(fetched, tf.reshape(tf.gather(slots, places), sizes(ids)), valid)


def read_sharded(shards: Sequence[Any], ids: Any, strategy: str, valid: Any) -> Any:
    """The forward pass alone."""
    job = tf.DeviceSpec.from_string(shards[0].device).job
    if len(shards) == 1 and job in (None, "localhost"):
        return read_rows(shards[0], ids, valid)
    if not under_xla() and 0 not in ids.shape and 0 not in shards[0].shape:
        return _fetch_each_once(shards, ids, strategy, valid)
    owner, local = _locate(shards, ids, strategy)
    owner = owner if valid is None else tf.where(valid, owner, tf.constant(-1, owner.dtype))
    found = read_rows(shards[0], local, owner == 0)
    for number, shard in enumerate(shards[1:], 1):
        found = select_rows(owner == number, read_rows(shard, local, owner == number), found)
    return found


def sparse_gradients(
    shards: Sequence[Any], ids: Any, strategy: str, valid: Any, incoming: Any
) -> list[Any]:
    """Each shard's IndexedSlices, from a gradient for each id. `incoming` may be in a wider dtype."""
    ids = tf.cast(ids, tf.int64)
    flat = tf.reshape(
        ids if valid is None else tf.where(valid, ids, tf.constant(-1, tf.int64)), [-1]
    )
    count, dtype = tf.size(flat), shards[0].dtype
    codes = first_seen_codes(flat)
    # One slot more than there can be distinct ids, so that none of these tensors is empty.
    distinct = tf.math.unsorted_segment_max(flat, codes, count + 1)
    rows = tf.reshape(tf.cast(incoming, accumulator(dtype)), [count, *sizes(shards[0])[1:]])
    sums = tf.math.unsorted_segment_sum(rows, codes, count + 1)
    owner, local = _locate(shards, tf.maximum(distinct, 0), strategy)
    gradients = []
    for number, shard in enumerate(shards):
        (kept,) = tf.unstack(tf.where((distinct >= 0) & (owner == number)), axis=1)
        gradients.append(
            tf.IndexedSlices(
                tf.cast(tf.gather(sums, kept), dtype),
                tf.gather(local, kept),
                shape_of(shard, tf.int64),
            )
        )
    return gradients


def take_sharded(
    shards: Sequence[Any], ids: Any, strategy: str, valid: Any, widen: bool = False
) -> Any:
    """With `widen` the rows come in the accumulator's dtype, and their gradients go back unrounded."""
    found = read_sharded(shards, ids, strategy, valid)
    if widen:
        found = tf.cast(found, accumulator(found.dtype))
    return with_gradient(
        found, shards, lambda incoming: sparse_gradients(shards, ids, strategy, valid, incoming)
    )
