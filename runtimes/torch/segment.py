"""PyTorch kernels that reduce rows by segment."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from opspec.runtimes.torch._algorithms.dtypes import order_keys, widened
from opspec.runtimes.torch._algorithms.rows import add_rows, along_rows, or_zero
from opspec.runtimes.torch._binding.tracing import is_eager, may_be_differentiated


def _flat(
    data: Tensor, segment_ids: Tensor, num_segments: int, valid: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return the rows and their ids in one axis. A dropped row goes to one more segment."""
    ids = segment_ids.long().flatten()
    if valid is not None or not (is_eager(ids) and ids.numel() and ids.min() >= 0):
        kept = ids >= 0 if valid is None else (ids >= 0) & valid.flatten()
        ids = torch.where(kept, ids, num_segments)
    return data.reshape((ids.shape[0], *data.shape[segment_ids.ndim :])), ids


def _sums(rows: Tensor, ids: Tensor, num_segments: int) -> Tensor:
    """Return each segment's sum in the accumulator's dtype, and then that of the dropped rows."""
    terms = widened(rows)
    return add_rows(terms.new_zeros((num_segments + 1, *rows.shape[1:])), ids, terms)


def _means(rows: Tensor, counted: Tensor, ids: Tensor, num_segments: int) -> Tensor:
    """Divide each sum by how many of `counted`, a mask by row or by element, lie in its segment."""
    sums, counts = _sums(rows, ids, num_segments), _sums(counted.long(), ids, num_segments)
    return sums / along_rows(counts.clamp(min=1).to(sums.dtype), sums)


def _scattered(how: str, empty: float, rows: Tensor, ids: Tensor, num_segments: int) -> Tensor:
    start = rows.new_full((num_segments + 1, *rows.shape[1:]), empty)
    places = along_rows(ids, rows).expand(rows.shape)
    return start.scatter_reduce(0, places, rows, how, include_self=how != "mean")


def _extremes(how: str, rows: Tensor, ids: Tensor, num_segments: int) -> Tensor:
    if not rows.is_floating_point():
        keys = order_keys(rows)
        limits = torch.iinfo(keys.dtype)
        found = _scattered(
            how, limits.min if how == "amax" else limits.max, keys, ids, num_segments
        )
        # Taking the keys of integers a second time gives their bits back.
        return order_keys(found[:-1].to(rows.dtype)).to(rows.dtype)
    fixed = rows.detach()
    found = _scattered(how, -math.inf if how == "amax" else math.inf, fixed, ids, num_segments)
    if not may_be_differentiated(rows):
        return found[:-1]
    # PyTorch's own rule counts ties in the dtype of the rows, and gives NaN for a NaN. So the
    # derivative comes from a term that changes no value: it is 0, or the result's own infinity.
    tied = fixed == found.index_select(0, ids)
    change = or_zero(rows - or_zero(fixed, fixed.isfinite()), tied)
    return (found + _means(change, tied, ids, num_segments))[:-1].to(rows.dtype)


def segment_sum(
    data: Tensor, segment_ids: Tensor, num_segments: int, id_in_range: Tensor | None
) -> Tensor:
    rows, ids = _flat(data, segment_ids, num_segments, id_in_range)
    return _sums(rows, ids, num_segments)[:-1].to(data.dtype)


def segment_mean(
    data: Tensor, segment_ids: Tensor, num_segments: int, id_in_range: Tensor | None
) -> Tensor:
    rows, ids = _flat(data, segment_ids, num_segments, id_in_range)
    if is_eager(rows, ids) and rows.is_floating_point():
        return _scattered("mean", 0, widened(rows), ids, num_segments)[:-1].to(data.dtype)
    return _means(rows, torch.ones_like(ids), ids, num_segments)[:-1].to(data.dtype)


def segment_max(
    data: Tensor, segment_ids: Tensor, num_segments: int, id_in_range: Tensor | None
) -> Tensor:
    return _extremes("amax", *_flat(data, segment_ids, num_segments, id_in_range), num_segments)


def segment_min(
    data: Tensor, segment_ids: Tensor, num_segments: int, id_in_range: Tensor | None
) -> Tensor:
    return _extremes("amin", *_flat(data, segment_ids, num_segments, id_in_range), num_segments)


def bincount(
    arr: Tensor, size: int, weights: Tensor | None, value_in_range: Tensor | None
) -> Tensor:
    if weights is None and value_in_range is None and is_eager(arr):
        return torch.bincount(arr.flatten(), minlength=size).int()
    terms = torch.ones_like(arr, dtype=torch.int32) if weights is None else weights
    return segment_sum(terms, arr, size, value_in_range)
