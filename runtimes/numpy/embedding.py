"""NumPy kernels for embedding lookups."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from opspec.runtimes.common.literals import accumulator
from opspec.runtimes.numpy._acceleration import loops_for
from opspec.runtimes.numpy._algorithms.rows import sparse, take_sharded, widened
from opspec.runtimes.numpy.support import Tensor


def embedding_lookup_unique(
    params: Sequence[Tensor],
    ids: Tensor,
    partition_strategy: str,
    max_unique_ids: int | None,
    id_in_range: None,
) -> Tensor:
    return take_sharded(params, ids, partition_strategy)


def _clip_norms(rows: Tensor, max_norm: float) -> Tensor:
    # Each row is measured in units of its largest element, so that no square leaves the range.
    unit = np.abs(rows).max(1, keepdims=True, initial=np.finfo(rows.dtype).smallest_normal)
    unit = np.minimum(unit, np.finfo(rows.dtype).max)
    scaled = rows / unit
    norm = np.sqrt(np.vecdot(scaled, scaled))[:, None]
    return np.where(norm * unit <= max_norm, rows, scaled * (max_norm / norm))


def embedding_lookup(
    params: Sequence[Tensor],
    ids: Tensor,
    partition_strategy: str,
    max_norm: float | None,
    max_unique_ids: int | None,
    id_in_range: None,
) -> Tensor:
    found = take_sharded(params, ids, partition_strategy)
    if max_norm is None:
        return found
    rows = found.reshape(ids.size, math.prod(params[0].shape[1:]))
    with np.errstate(all="ignore"):
        clipped = _clip_norms(widened(rows), max_norm)
    return clipped.astype(found.dtype, copy=False).reshape(found.shape)


def _sequences(params: Sequence[Tensor], ids: Tensor, row_splits: Tensor, length: int) -> Tensor:
    places = row_splits[:-1, None] + np.arange(length)
    present = places < row_splits[1:, None]
    found = np.zeros(places.shape + params[0].shape[1:], params[0].dtype)
    found[present] = take_sharded(params, ids[places[present]], "mod")
    return found


def _weighted_sums(matrix: Tensor, rows: Tensor, row_splits: Tensor, weights: Tensor) -> Tensor:
    """A sparse product, since `add.reduceat` is slow, and wrong for an empty sample."""
    shape = len(row_splits) - 1, len(matrix)
    sums: Tensor = sparse().csr_array((weights, rows, row_splits), shape) @ matrix
    return sums


def _combine(
    params: Sequence[Tensor], ids: Tensor, row_splits: Tensor, weights: Tensor, combiner: str
) -> Tensor:
    table = params[0]
    # The product reads a table in place only if it need not convert it.
    if len(params) > 1 or table.dtype != weights.dtype or not table.flags.c_contiguous:
        table, ids = take_sharded(params, ids, "mod"), np.arange(len(ids))
    matrix = table.reshape(len(table), math.prod(table.shape[1:])).astype(weights.dtype, copy=False)
    if loops := loops_for(len(ids)):
        return loops.combined(matrix, ids, row_splits, weights, combiner)
    sums = _weighted_sums(matrix, ids, row_splits, weights)
    if combiner == "sum":
        return sums
    terms = weights if combiner == "sqrtn" else np.ones_like(weights)
    totals = _weighted_sums(terms[:, None], np.arange(len(ids)), row_splits, weights)
    return np.where(totals == 0, 0, sums / (np.sqrt(totals) if combiner == "sqrtn" else totals))


def embedding_lookup_ragged(
    params: Sequence[Tensor],
    ids: Tensor,
    row_splits: Tensor,
    weights: Tensor | None,
    combiner: str,
    max_sequence_length: int,
    max_unique_ids: int | None,
    id_in_range: None,
) -> Tensor:
    if max_sequence_length:
        return _sequences(params, ids, row_splits, max_sequence_length)
    dtype, row = params[0].dtype, params[0].shape[1:]
    wide = accumulator(dtype)
    with np.errstate(all="ignore"):
        weights = np.ones(len(ids), wide) if weights is None else weights.astype(wide, copy=False)
        combined = _combine(params, ids, row_splits, weights, combiner)
        return combined.astype(dtype, copy=False).reshape(len(combined), *row)
