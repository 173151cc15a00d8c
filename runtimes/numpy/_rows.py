"""Reading rows of a table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opspec.runtimes.common.partitioning import locate
from opspec.runtimes.numpy.support import Tensor


def take_rows(table: Tensor, ids: Tensor) -> Tensor:
    # `take` is the faster, but it would copy a table that is not contiguous.
    return table.take(ids, 0) if table.flags.c_contiguous else table[ids[None]][0]


def take_sharded(shards: Sequence[Tensor], ids: Tensor, strategy: str) -> Tensor:
    if len(shards) == 1:
        return take_rows(shards[0], ids)
    rows = sum(map(len, shards))
    owner, local = locate(ids.ravel().astype(np.int64), rows, len(shards), strategy, np.maximum)
    found = np.empty_like(shards[0], shape=(ids.size, *shards[0].shape[1:]), order="C")
    for number, shard in enumerate(shards):
        places = np.flatnonzero(owner == number)
        found[places] = take_rows(shard, local[places])
    return found.reshape(ids.shape + found.shape[1:])
