"""NumPy's own ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from opspec.conformance.natives import native, only_if


@native("gather", "np.take")
def gather(params: Any, indices: Any, axis: int | None = None, batch_dims: int = 0) -> Any:
    only_if(not batch_dims)
    return np.take(params, indices, axis or 0)


@native("gather_nd", "params[tuple]")
def gather_nd(params: Any, indices: Any, batch_dims: int = 0) -> Any:
    only_if(not batch_dims and indices.shape[-1])
    return params[tuple(np.moveaxis(indices, -1, 0))]


@native("scatter_nd_add", "np.add.at")
def scatter_nd_add(tensor: Any, indices: Any, updates: Any) -> Any:
    only_if(indices.shape[-1])
    output = tensor.copy()
    np.add.at(output, tuple(np.moveaxis(indices, -1, 0)), updates)
    return output


@native("segment_sum", "np.add.at")
def segment_sum(data: Any, segment_ids: Any, num_segments: int) -> Any:
    output = np.zeros((num_segments, *data.shape[segment_ids.ndim :]), data.dtype)
    np.add.at(output, segment_ids, data)
    return output


@native("bincount", "np.bincount")
def bincount(arr: Any, size: int, weights: Any = None) -> Any:
    only_if(weights is None and arr.max(initial=0) < 1 << 20)  # It would allocate that many bins.
    return np.bincount(arr.ravel(), minlength=size)


@native("unique", "np.unique")
def unique(x: Any) -> Any:
    values, first, inverse = np.unique(x, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return (
        np.pad(values[order], (0, len(x) - len(order))),
        np.argsort(order)[inverse],
        np.asarray(len(order)),
    )


@native("searchsorted", "np.searchsorted")
def searchsorted(sorted_sequence: Any, values: Any, side: Any = "left") -> Any:
    only_if(values.ndim == 1)
    return np.searchsorted(sorted_sequence, values, side)
