"""Where a native op may differ from a spec, for the conditions that several runtimes share."""

from __future__ import annotations

import numpy as np

from opspec._base import dtypes
from opspec.conformance.tensors import Array, dtype_of, without_subnormals


def is_written_twice(tensor: Array, indices: Array) -> Array:
    if not indices.shape[-1]:
        return np.asarray(np.prod(indices.shape[:-1]) > 1)
    writes = np.zeros(tensor.shape, int)
    np.add.at(writes, tuple(np.moveaxis(indices, -1, 0)), 1)
    return writes > 1


def is_in_row_with_nan(input: Array) -> Array:
    return np.asarray(np.isnan(input).any(-1, keepdims=True))


def is_tied(input: Array, expected: tuple[Array, Array]) -> tuple[Array, Array]:
    """Return which of `top_k`'s values and indices depend on the order of equal values."""
    values, tied = expected[0].astype(float), np.zeros(expected[0].shape, bool)
    for row in np.ndindex(input.shape[:-1]):
        distinct, counts = np.unique(input[row].astype(float), return_counts=True)
        tied[row] = counts[np.searchsorted(distinct, values[row])] > 1
    return tied & (values == 0), tied


def searches_with_nan(sorted_sequence: Array, values: Array) -> Array:
    return np.isnan(values) | is_in_row_with_nan(sorted_sequence)


def has_nan(x: Array) -> bool:
    return bool(np.isnan(x).any())


def has_negative_id(segment_ids: Array) -> bool:
    return bool((segment_ids < 0).any())


def has_nonfinite_logits(logits: Array) -> bool:
    return not np.isfinite(logits).all()


def has_subnormal(*arrays: Array) -> bool:
    return any(without_subnormals(array).tobytes() != array.tobytes() for array in arrays)


def is_past_scatter_limits(tensor: Array, indices: Array) -> bool:
    return indices.ndim < 2 or not tensor.size or not 1 <= indices.shape[-1] <= 7


def is_summed_in_half(tensor: Array, indices: Array) -> Array:
    return is_written_twice(tensor, indices) & (dtype_of(tensor) in dtypes.LOW_PRECISION)
