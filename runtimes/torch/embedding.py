"""PyTorch kernels for embedding lookups."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from opspec.runtimes.torch._algorithms.dtypes import widened
from opspec.runtimes.torch._algorithms.rows import (
    add_rows,
    along_rows,
    or_zero,
    take_rows,
    take_sharded,
)
from opspec.runtimes.torch._binding.tracing import is_eager, may_be_differentiated


def _clip_norms(rows: Tensor, max_norm: float) -> Tensor:
    if rows.shape[1] == 0:
        return rows
    # Each row is measured in units of its largest element, so that no square leaves the range.
    limits = torch.finfo(rows.dtype)
    unit = rows.detach().abs().amax(1, keepdim=True).clamp(limits.tiny, 1 / limits.tiny)
    squares = (rows / unit).square().sum(1, keepdim=True)
    limit = math.inf if max_norm > limits.max else max_norm
    short = squares.detach().sqrt() * unit <= limit
    # The root has no gradient at 0. Under a limit of 0 the result is constant, even at a row of zeros.
    scale = min(limit, limits.max) / torch.where(short, 1, squares).sqrt()
    return rows / torch.where(short, 1, unit) * torch.where(short, float(limit > 0), scale)


def embedding_lookup(
    params: Sequence[Tensor],
    ids: Tensor,
    partition_strategy: str,
    max_norm: float | None,
    max_unique_ids: int | None,
    id_in_range: Tensor | None,
) -> Tensor:
    found = take_sharded(params, ids, partition_strategy, id_in_range, widen=max_norm is not None)
    if max_norm is None:
        return found
    rows = found.reshape((math.prod(ids.shape), math.prod(found.shape[ids.ndim :])))
    return _clip_norms(rows, max_norm).to(params[0].dtype).reshape(found.shape)


def embedding_lookup_unique(
    params: Sequence[Tensor],
    ids: Tensor,
    partition_strategy: str,
    max_unique_ids: int | None,
    id_in_range: Tensor | None,
) -> Tensor:
    return take_sharded(params, ids, partition_strategy, id_in_range)


def _sequences(
    params: Sequence[Tensor], ids: Tensor, row_splits: Tensor, length: int, valid: Tensor | None
) -> Tensor:
    places = row_splits[:-1, None] + torch.arange(length, device=ids.device)
    inside = (places < row_splits[1:, None]) & (places >= 0) & (places < ids.shape[0])
    valid = inside if valid is None else take_rows(valid, places, inside)
    return take_sharded(params, take_rows(ids, places, inside), "mod", valid)


def _fits_embedding_bag(
    params: Sequence[Tensor], ids: Tensor, row_splits: Tensor, weights: Tensor | None
) -> bool:
    """Say whether PyTorch's own op will do. It has no second derivative, and rounds half precision early."""
    table = params[0]
    return (
        is_eager(table, ids, row_splits, weights)
        and (len(params), table.ndim) == (1, 2)
        and table.itemsize >= 4
        and 0 not in (table.numel(), ids.numel())
        and not any(may_be_differentiated(x) for x in (table, weights) if x is not None)
    )


def _owners(row_splits: Tensor, count: int) -> Tensor:
    """Return each id's sample: the number of samples that end at or before it. There is a spare one."""
    ends = row_splits[1:].clamp(0, count)
    return add_rows(ends.new_zeros(count + 1), ends, torch.ones_like(ends)).cumsum(0)[:-1]


def _by_sample(terms: Tensor, owners: Tensor, row_splits: Tensor) -> Tensor:
    return add_rows(terms.new_zeros((row_splits.shape[0], *terms.shape[1:])), owners, terms)[:-1]


def embedding_lookup_ragged(
    params: Sequence[Tensor],
    ids: Tensor,
    row_splits: Tensor,
    weights: Tensor | None,
    combiner: str,
    max_sequence_length: int,
    max_unique_ids: int | None,
    id_in_range: Tensor | None,
) -> Tensor:
    row_splits = row_splits.long()
    if max_sequence_length != 0:
        found = _sequences(params, ids, row_splits, max_sequence_length, id_in_range)
        if weights is None or not may_be_differentiated(weights):
            return found
        # The weights have no effect, so their gradient is zeros, and not None.
        return torch.where(found.new_ones((), dtype=torch.bool), found, weights[:0].sum())
    weights = None if weights is None else widened(weights)
    is_bag = id_in_range is None and _fits_embedding_bag(params, ids, row_splits, weights)
    if is_bag:
        sums = embedding_bag(
            ids.contiguous(),
            params[0],
            row_splits.to(ids.dtype),
            mode="sum",
            per_sample_weights=weights,
            include_last_offset=True,
        )
    else:
        rows = take_sharded(params, ids, "mod", id_in_range, widen=True)
        owners = _owners(row_splits, ids.shape[0])
        sums = _by_sample(
            rows if weights is None else rows * along_rows(weights, rows), owners, row_splits
        )
    if combiner != "sum":
        if weights is None:
            totals = (row_splits[1:] - row_splits[:-1]).to(sums.dtype)
        else:
            parts = weights * weights if combiner == "sqrtn" else weights
            totals = (
                torch.segment_reduce(parts, "sum", offsets=row_splits)
                if is_bag
                else _by_sample(parts, owners, row_splits)
            )
        divisors = along_rows(torch.where(totals == 0, 1, totals), sums)
        sums = sums if is_bag and totals.all() else or_zero(sums, totals != 0)
        sums = sums / (divisors.sqrt() if combiner == "sqrtn" else divisors)
    return sums.to(params[0].dtype)
