"""References for embedding lookups."""

from __future__ import annotations

import numpy as np

from opspec.conformance.references.gather import resource_gather
from opspec.conformance.tensors import Array


def rows_by_id(params: tuple[Array, ...], partition_strategy: str) -> Array:
    table = np.concatenate(params)
    if partition_strategy == "mod":
        for number, shard in enumerate(params):
            table[number :: len(params)] = shard
    return table


def embedding_lookup_unique(
    params: tuple[Array, ...], ids: Array, partition_strategy: str, id_in_range: Array
) -> Array:
    return resource_gather(rows_by_id(params, partition_strategy), ids, 0, id_in_range)


def embedding_lookup(
    params: tuple[Array, ...],
    ids: Array,
    partition_strategy: str,
    max_norm: float | None,
    id_in_range: Array,
) -> Array:
    embeddings = embedding_lookup_unique(params, ids, partition_strategy, id_in_range)
    if max_norm is None:
        return embeddings
    row = tuple(range(ids.ndim, embeddings.ndim))
    norm = np.hypot.reduce(embeddings, row, keepdims=True, initial=0)
    norm = np.where(np.isnan(embeddings).any(row, keepdims=True), np.nan, norm)
    return np.where(norm <= max_norm, embeddings, embeddings / norm * max_norm)


def _samples(row_splits: Array) -> Array:
    """Return the sample that each id belongs to."""
    return np.repeat(np.arange(len(row_splits) - 1), np.diff(row_splits).astype(int))


def _sums(terms: Array, row_splits: Array) -> Array:
    sums = np.zeros((len(row_splits) - 1, *terms.shape[1:]))
    np.add.at(sums, _samples(row_splits), terms)
    return sums


def _column(weights: Array | None, ids: Array, params: tuple[Array, ...]) -> Array:
    """Return the weights in a shape that broadcasts with the rows."""
    shape = (len(ids), *[1] * (params[0].ndim - 1))
    return np.ones(shape) if weights is None else weights.reshape(shape)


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
    if max_sequence_length:
        embeddings = np.zeros((len(row_splits) - 1, max_sequence_length, *rows.shape[1:]))
        samples = _samples(row_splits)
        steps = np.arange(len(ids)) - row_splits.astype(int)[samples]
        kept = steps < max_sequence_length
        embeddings[samples[kept], steps[kept]] = rows[kept]
        return embeddings
    weights = _column(weights, ids, params)
    divisor = {
        "sum": np.ones(()),
        "mean": _sums(weights, row_splits),
        "sqrtn": np.sqrt(_sums(weights**2, row_splits)),
    }[combiner]
    return np.where(divisor == 0, 0, _sums(weights * rows, row_splits) / divisor)


def embedding_lookup_ragged_magnitude(
    params: tuple[Array, ...],
    ids: Array,
    row_splits: Array,
    weights: Array | None,
    combiner: str,
    id_in_range: Array,
) -> Array:
    """Weights that cancel leave a mean with a small divisor, whose own error grows as they cancel.

    The bound is not derived, since the op is exact in sequence mode, and since it tests a sum of
    weights for zero, which intervals would leave open.
    """
    weights = _column(weights, ids, params)
    sizes = tuple(np.abs(shard) for shard in params)
    found = embedding_lookup_ragged(sizes, ids, row_splits, abs(weights), combiner, 0, id_in_range)
    if combiner != "mean":
        return found
    result = embedding_lookup_ragged(params, ids, row_splits, weights, combiner, 0, id_in_range)
    total = abs(_sums(weights, row_splits))
    grown = _sums(abs(weights), row_splits) / total * np.maximum(found, abs(result))
    return np.where(total == 0, found, grown)
