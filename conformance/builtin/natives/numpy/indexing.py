"""NumPy's ops that gather, scatter, group and order."""

from __future__ import annotations

from typing import Literal

import numpy as np

from opspec.conformance.builtin.natives import differences
from opspec.conformance.natives import differs, native, only_if
from opspec.conformance.tensors import Array


@native("gather", "np.take")
def gather(params: Array, indices: Array, axis: int | None = 0, batch_dims: int = 0) -> Array:
    """Without `axis` it flattens `params`, where the spec takes rows.
    It has no `batch_dims`.
    """
    only_if(not batch_dims)
    return np.take(params, indices, axis=axis or 0)


@native("gather_nd", "indexing by a tuple")
def gather_nd(params: Array, indices: Array, batch_dims: int = 0) -> Array:
    """It takes an array for each axis, where the spec has the coordinates along the last axis.
    It has no `batch_dims`.
    """
    only_if(not batch_dims and indices.shape[-1])
    return params[tuple(np.moveaxis(indices, -1, 0))]


@native("scatter_nd_add", "np.add.at")
@differs(
    "It adds one update at a time, so half precision is rounded after each.",
    differences.is_summed_in_half,
)
def scatter_nd_add(tensor: Array, indices: Array, updates: Array) -> Array:
    """It works in place, and takes an array of indices for each axis.
    `tensor[indices] += updates` would count a repeated index only once.
    """
    only_if(indices.shape[-1])
    output = tensor.copy()
    np.add.at(output, tuple(np.moveaxis(indices, -1, 0)), updates)
    return output


@native("scatter_nd_update", "assignment by a tuple")
def scatter_nd_update(tensor: Array, indices: Array, updates: Array) -> Array:
    """It works in place, and takes an array of indices for each axis."""
    only_if(indices.shape[-1])
    output = tensor.copy()
    output[tuple(np.moveaxis(indices, -1, 0))] = updates
    return output


@native("segment_sum", "np.add.at")
@differs("A negative id counts from the end.", differences.has_negative_id)
def segment_sum(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """It adds in place, in the output's dtype."""
    output = np.zeros((num_segments, *data.shape[segment_ids.ndim :]), data.dtype)
    np.add.at(output, segment_ids, data)
    return output


@native("bincount", "np.bincount")
def bincount(arr: Array, size: int, weights: Array | None = None) -> Array:
    """It takes only a vector, and has a least length in place of a size.
    With weights its result is always a float64.
    """
    only_if(weights is None and arr.max(initial=0) < 1 << 20)  # It would allocate that many bins.
    return np.bincount(arr.ravel(), minlength=size)


@native("unique", "np.unique")
@differs("By default all NaNs are one value.", differences.has_nan)
def unique(x: Array) -> tuple[Array, ...]:
    """It sorts the values, where the spec keeps the order in which they first occur.
    It does not pad them.
    """
    values, first, inverse = np.unique(x, return_index=True, return_inverse=True)
    order = np.argsort(first)
    padded = np.pad(values[order], (0, len(x) - len(order)))
    return padded, np.argsort(order)[inverse], np.asarray(len(order))


@native("searchsorted", "np.searchsorted")
@differs(
    "In bfloat16, NaN has no place in the order.",
    lambda sorted_sequence, values: (
        (values.dtype.kind == "V") & differences.searches_with_nan(sorted_sequence, values).any()
    ),
)
def searchsorted(
    sorted_sequence: Array, values: Array, side: Literal["left", "right"] = "left"
) -> Array:
    """It searches one sequence, not a batch of them."""
    only_if(values.ndim == 1)
    return np.searchsorted(sorted_sequence, values, side)
