"""References for embedding lookups."""

from __future__ import annotations

import itertools
import math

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


def embedding_lookup(
    params: tuple[Array, ...],
    ids: Array,
    partition_strategy: str,
    max_norm: float | None,
    id_in_range: Array,
) -> Array:
    embeddings = embedding_lookup_unique(params, ids, partition_strategy, id_in_range)
    if max_norm is not None:
        for place in np.ndindex(ids.shape):
            row = np.ravel(embeddings[place])
            norm = math.nan if np.isnan(row).any() else math.hypot(*row)
            if not norm <= max_norm:
                embeddings[place] = embeddings[place] / norm * max_norm
    return embeddings


def divisor(weights: Array, combiner: str) -> float:
    return {"sum": 1.0, "mean": float(sum(weights)), "sqrtn": math.sqrt(sum(weights**2))}[combiner]


def embedding_lookup_ragged(
    params: tuple[Array, ...],
    ids: Array,
    row_splits: Array,
    weights: Array | None,
    combiner: str,
    max_sequence_length: int,
    id_in_range: Array,
) -> Array:
    rows = embedding_lookup_unique(params, ids, "mod", id_in_range)
    weights = np.ones(len(ids)) if weights is None else weights
    steps = (max_sequence_length,) if max_sequence_length else ()
    embeddings = np.zeros((len(row_splits) - 1, *steps, *rows.shape[1:]))
    for sample, (start, end) in enumerate(itertools.pairwise(row_splits)):
        if max_sequence_length:
            for step in range(min(end - start, max_sequence_length)):
                embeddings[sample, step] = rows[start + step]
        elif (total := divisor(weights[start:end], combiner)) != 0:
            embeddings[sample] = sum(weights[n] * rows[n] for n in range(start, end)) / total
    return embeddings


def embedding_lookup_ragged_magnitude(
    params: tuple[Array, ...],
    ids: Array,
    row_splits: Array,
    weights: Array | None,
    combiner: str,
    id_in_range: Array,
) -> Array:
    """Weights that cancel leave a mean with a small divisor, whose own error grows as they cancel."""
    weights = np.ones(len(ids)) if weights is None else weights
    sizes = tuple(np.abs(shard) for shard in params)
    found = embedding_lookup_ragged(sizes, ids, row_splits, abs(weights), combiner, 0, id_in_range)
    result = embedding_lookup_ragged(params, ids, row_splits, weights, combiner, 0, id_in_range)
    for sample, (start, end) in enumerate(itertools.pairwise(row_splits)):
        own = weights[start:end]
        if combiner == "mean" and sum(own) != 0:
            growth = sum(abs(own)) / abs(sum(own))
            found[sample] = growth * np.maximum(found[sample], abs(result[sample]))
    return found
