"""Reading rows of a table that may come in several shards."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.embedding_engine.partitioning import locate
from opspec.runtimes.tensorflow._algorithms.gradients import linear
from opspec.runtimes.tensorflow._algorithms.rows import gather_rows, take_rows
from opspec.runtimes.tensorflow._algorithms.slots import full_gradient
from opspec.runtimes.tensorflow._algorithms.tensors import (
    accumulator,
    or_else,
    select_rows,
    shape_of,
    sizes,
)
from opspec.runtimes.tensorflow._binding.tables import Joined, is_stored, values_of_tables
from opspec.runtimes.tensorflow._private import under_xla, vectorizing

#: From int64 ids, the shard of each and its row there.
Locate = Callable[[Tensor], tuple[Tensor, Tensor]]


def _by_strategy(shards: Sequence[Tensor], strategy: str) -> Locate:
    rows = tf.add_n([shape_of(shard, tf.int64)[0] for shard in shards])
    return lambda ids: locate(ids, rows, len(shards), strategy, tf.maximum)


def _in_order(parts: Sequence[Tensor]) -> Locate:
    ends = itertools.accumulate(part.shape[0] for part in parts[:-1])
    starts = tf.constant([0, *ends], tf.int64)

    def located(ids: Tensor) -> tuple[Tensor, Tensor]:
        owner = tf.reduce_sum(tf.cast(ids[..., None] >= starts[1:], tf.int64), -1)
        return owner, ids - tf.gather(starts, owner)

    return located


def _fetch_each_once(
    shards: Sequence[Tensor], ids: Tensor, located: Locate, valid: Tensor | None, widen: bool
) -> Tensor:
    flat = tf.reshape(or_else(valid, ids, -1), [-1])
    distinct, places = tf.unique(flat)
    owner, local = located(tf.maximum(distinct, 0))
    # The bad ids go to one more partition, which is not read.
    owner = tf.where(distinct < 0, len(shards), tf.cast(owner, tf.int32))
    local_ids = tf.dynamic_partition(local, owner, len(shards) + 1)[:-1]
    origins = tf.dynamic_partition(tf.range(tf.size(distinct)), owner, len(shards) + 1)[:-1]
    # Row 0 holds zeros, for the bad ids.
    zeros = tf.zeros([1, *sizes(shards[0])[1:]], shards[0].dtype)
    fetched = tf.concat([zeros, *map(gather_rows, shards, local_ids)], 0)
    origins = tf.concat(origins, 0)
    # Longer than it need be, since XLA must know this size if it compiles the graph later.
    slots = tf.scatter_nd(origins[:, None], tf.cumsum(tf.ones_like(origins)), tf.shape(flat))
    slots = tf.reshape(tf.gather(slots, places), sizes(ids))
    dtype = accumulator(fetched.dtype) if widen else fetched.dtype
    return linear(
        lambda rows: tf.cast(tf.gather(rows, slots), dtype),
        fetched,
        lambda incoming: full_gradient(fetched, 1, slots, None, incoming),
    )


def _select_from_each(
    shards: Sequence[Tensor], ids: Tensor, located: Locate, valid: Tensor | None, widen: bool
) -> Tensor:
    owner, local = located(ids)
    owner = or_else(valid, owner, -1)
    found = take_rows(shards[0], local, owner == 0, widen)
    for number, shard in enumerate(shards[1:], 1):
        found = select_rows(owner == number, take_rows(shard, local, owner == number, widen), found)
    return found


def _is_remote(table: Tensor) -> bool:
    device = getattr(table.handle, "device", "") if is_stored(table) else table.device
    return tf.DeviceSpec.from_string(device).job not in (None, "localhost")


def take_sharded(
    shards: Sequence[Tensor], ids: Tensor, strategy: str, valid: Tensor | None, widen: bool = False
) -> Tensor:
    """As `take_rows`. A sharded variable is one table, whatever `strategy` is."""
    if len(shards) == 1 and isinstance(shards[0], Joined):
        shards = shards[0].parts
        located = _in_order(shards)
    elif len(shards) == 1 and not _is_remote(shards[0]):
        return take_rows(shards[0], ids, valid, widen)
    else:
        shards = [values_of_tables(s) if isinstance(s, Joined) else s for s in shards]
        located = _by_strategy(shards, strategy)
    is_empty = 0 in ids.shape or 0 in shards[0].shape
    take = _select_from_each if under_xla() or vectorizing() or is_empty else _fetch_each_once
    return take(shards, tf.cast(ids, tf.int64), located, valid, widen)
