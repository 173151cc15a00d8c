"""References for embedding lookups."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def rows_by_id(params: tuple[Array, ...], partition_strategy: str) -> list[Array]:
    if partition_strategy == "div":
        return [row for shard in params for row in shard]
    return [shard[n] for n in range(len(params[0])) for shard in params if n < len(shard)]


def embedding_lookup_unique(
    params: tuple[Array, ...], ids: Array, partition_strategy: str, id_in_range: Array
) -> Array:
    table = rows_by_id(params, partition_strategy)
    embeddings = np.zeros(ids.shape + params[0].shape[1:], params[0].dtype)
    for place in np.ndindex(ids.shape):
        if id_in_range[place]:
            embeddings[place] = table[ids[place]]
    return embeddings
