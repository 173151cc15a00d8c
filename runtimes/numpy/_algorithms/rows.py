"""Reading rows of a table, and widening them for sums."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from opspec.runtimes.common.literals import accumulator
from opspec.runtimes.embedding_engine.partitioning import locate
from opspec.runtimes.numpy._acceleration import loops_for
from opspec.runtimes.numpy.support import Tensor

# Rows are fetched shard by shard and then put in order, so few at a time that they stay in the cache.
_IDS_A_SHARD = 400


def sparse() -> Any:
    """`scipy.sparse`, which takes longer to import than all the rest of the backend."""
    import scipy.sparse

    return scipy.sparse


def widened(tensor: Tensor) -> Tensor:
    return tensor.astype(accumulator(tensor.dtype), copy=False)


def take_rows(table: Tensor, ids: Tensor, out: Tensor | None = None) -> Tensor:
    if not table.flags.c_contiguous:  # `take` is the faster, but it would copy such a table.
        table, ids = table[ids.ravel()], np.arange(ids.size).reshape(ids.shape)
    # To be able to raise, `take` would fill a buffer and then copy it to `out`.
    return table.take(ids, 0, out, "raise" if out is None else "clip")


def put_rows(table: Tensor, ids: Tensor, rows: Tensor) -> None:
    """For contiguous matrices. NumPy assigns single elements faster than rows, however large they are."""
    if loops := loops_for(len(ids)):
        loops.put_rows(table, ids, rows)
        return
    row = np.dtype((np.void, table.strides[0]))
    table.view(row)[:, 0][ids] = rows.view(row)[:, 0]


def take_sharded(shards: Sequence[Tensor], ids: Tensor, strategy: str) -> Tensor:
    count = len(shards)
    if all(shard.flags.c_contiguous for shard in shards) and (loops := loops_for(ids.size)):
        return loops.take_rows(shards, ids, strategy)
    if count == 1:
        return take_rows(shards[0], ids)
    rows = sum(map(len, shards))
    wide = ids.ravel().astype(
        np.promote_types(ids.dtype, np.min_scalar_type(-rows - 2)), copy=False
    )
    owner, local = locate(wide, rows, count, strategy, np.maximum)
    owner = owner.astype(np.min_scalar_type(count))  # A stable sort of bytes is a radix sort.
    found = np.empty_like(shards[0], shape=(ids.size, *shards[0].shape[1:]), order="C")
    step = _IDS_A_SHARD * count
    fetched, places = np.empty_like(found[:step]), np.empty(step, np.intp)
    for start in range(0, ids.size, step):
        part = slice(start, start + step)
        order = owner[part].argsort(kind="stable")
        local_ids, ends = local[part].take(order), np.bincount(owner[part]).cumsum().tolist()
        for shard, (first, end) in zip(shards, itertools.pairwise([0, *ends]), strict=False):
            take_rows(shard, local_ids[first:end], fetched[first:end])
        places[order] = np.arange(len(order))
        take_rows(fetched, places[: len(order)], found[part])
    return found.reshape(ids.shape + found.shape[1:])
