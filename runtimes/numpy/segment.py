"""NumPy kernels that reduce rows by segment.

Rows with a negative id go to a spare segment in front, which is cut off, so `data` is not copied to
leave them out.
"""

from __future__ import annotations

import math

import numpy as np

from opspec.runtimes.common.literals import accumulator
from opspec.runtimes.numpy._algorithms.rows import sparse
from opspec.runtimes.numpy.support import Tensor


def _widened_rows(data: Tensor, segment_ids: Tensor) -> Tensor:
    """`data` as a matrix with a row for each id, in the dtype that its sums are kept in."""
    width = math.prod(data.shape[segment_ids.ndim :])
    return np.ascontiguousarray(data, accumulator(data.dtype)).reshape(segment_ids.size, width)


def _slots(segment_ids: Tensor) -> Tensor:
    return np.maximum(segment_ids.ravel(), -1, dtype=np.intp) + 1


def _output(reduced: Tensor, data: Tensor, segment_ids: Tensor) -> Tensor:
    kept = reduced[1:]
    with np.errstate(over="ignore"):
        rounded = kept.astype(data.dtype, copy=False)
    return rounded.reshape(len(kept), *data.shape[segment_ids.ndim :])


def _sums(rows: Tensor, slots: Tensor, num_segments: int) -> Tensor:
    """A sparse product, which is several times as fast as `np.add.at` on rows."""
    # A complex product with 1 would turn an infinite part into NaN in the other.
    parts = rows.view(rows.real.dtype)
    members = sparse().csc_array(
        (np.ones_like(slots, parts.dtype), slots, np.arange(len(slots) + 1)),
        (num_segments + 1, len(slots)),
    )
    return np.asarray(members @ parts).view(rows.dtype)


def segment_sum(data: Tensor, segment_ids: Tensor, num_segments: int, id_in_range: None) -> Tensor:
    sums = _sums(_widened_rows(data, segment_ids), _slots(segment_ids), num_segments)
    return _output(sums, data, segment_ids)


def segment_mean(data: Tensor, segment_ids: Tensor, num_segments: int, id_in_range: None) -> Tensor:
    slots = _slots(segment_ids)
    sums = _sums(_widened_rows(data, segment_ids), slots, num_segments)
    sums /= np.maximum(np.bincount(slots, minlength=len(sums)), 1)[:, None]
    return _output(sums, data, segment_ids)


def _extremes(
    pick: np.ufunc, empty: float, data: Tensor, segment_ids: Tensor, num_segments: int
) -> Tensor:
    rows = _widened_rows(data, segment_ids)
    width = rows.shape[1]
    extremes = np.full((num_segments + 1, width), empty, rows.dtype)
    # `ufunc.at` has a fast loop only for single elements of a vector. It warns of each NaN.
    places = _slots(segment_ids)[:, None] * width + np.arange(width)
    with np.errstate(invalid="ignore"):
        pick.at(extremes.ravel(), places.ravel(), rows.ravel())
    return _output(extremes, data, segment_ids)


def segment_max(data: Tensor, segment_ids: Tensor, num_segments: int, id_in_range: None) -> Tensor:
    lowest = np.iinfo(data.dtype).min if data.dtype.kind in "iu" else -np.inf
    return _extremes(np.maximum, lowest, data, segment_ids, num_segments)


def segment_min(data: Tensor, segment_ids: Tensor, num_segments: int, id_in_range: None) -> Tensor:
    highest = np.iinfo(data.dtype).max if data.dtype.kind in "iu" else np.inf
    return _extremes(np.minimum, highest, data, segment_ids, num_segments)


def bincount(arr: Tensor, size: int, weights: Tensor | None, value_in_range: None) -> Tensor:
    if weights is None:
        return np.bincount(arr.ravel(), minlength=size).astype(np.int32)
    # `np.bincount` would pass the weights through float64.
    return segment_sum(weights, arr, size, value_in_range)
