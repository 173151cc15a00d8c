"""NumPy kernels that read and write by index."""

from __future__ import annotations

import math

import numpy as np

from opspec.runtimes.common.literals import accumulator
from opspec.runtimes.numpy.support import Tensor


def gather(
    params: Tensor, indices: Tensor, axis: int, batch_dims: int, index_in_range: None
) -> Tensor:
    # `take` is the faster, but it would copy a table that is not contiguous.
    if not batch_dims and params.flags.c_contiguous:
        return params.take(indices, axis)
    indices = np.expand_dims(indices, tuple(range(batch_dims, axis)))
    leading = np.indices(params.shape[:axis] + indices.shape[axis:], sparse=True)[:axis]
    return params[(*leading, indices)]


def resource_gather(
    resource: Tensor, indices: Tensor, batch_dims: int, index_in_range: None
) -> Tensor:
    return gather(resource, indices, batch_dims, batch_dims, index_in_range)


def gather_nd(params: Tensor, indices: Tensor, batch_dims: int, index_in_range: None) -> Tensor:
    tuples = indices.shape[:-1]
    batches = np.indices(tuples, sparse=True)[:batch_dims]
    # Indexing one more axis gives the result its shape even when the tuples are empty.
    return params[None][(np.zeros(tuples, np.intp), *batches, *np.moveaxis(indices, -1, 0))]


def _as_rows(tensor: Tensor, indices: Tensor, dtype: np.dtype) -> tuple[Tensor, Tensor]:
    """A copy of `tensor` as a matrix with a row for each place that a tuple can name, and the rows named."""
    *picks, depth = indices.shape
    slots = np.zeros(picks, np.intp)
    for axis in range(depth):
        slots = slots * tensor.shape[axis] + indices[..., axis]
    grid = math.prod(tensor.shape[:depth]), math.prod(tensor.shape[depth:])
    return tensor.astype(dtype, order="C").reshape(grid), slots.ravel()


def scatter_nd_add(
    tensor: Tensor, indices: Tensor, updates: Tensor, index_in_range: None
) -> Tensor:
    sums, slots = _as_rows(tensor, indices, accumulator(tensor.dtype))
    width = sums.shape[1]
    # `add.at` is fast only on vectors of one dtype.
    elements = slots[:, None] * width + np.arange(width)
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(sums.ravel(), elements.ravel(), np.asarray(updates, sums.dtype).ravel())
        return np.asarray(sums, tensor.dtype).reshape(tensor.shape)


def scatter_nd_update(
    tensor: Tensor, indices: Tensor, updates: Tensor, index_in_range: None
) -> Tensor:
    rows, slots = _as_rows(tensor, indices, tensor.dtype)
    # NumPy assigns in the order of a vector of indices, so the last duplicate stays.
    rows[slots] = updates.reshape(slots.size, rows.shape[1])
    return rows.reshape(tensor.shape)


def one_hot(indices: Tensor, depth: int, axis: int, dtype: str) -> Tensor:
    before, after = indices.shape[:axis], indices.shape[axis:]
    grid = indices.reshape(math.prod(before), math.prod(after))
    outer, inner = np.nonzero((grid >= 0) & (grid < depth))
    output = np.zeros((len(grid), depth, grid.shape[1]), dtype)
    output[outer, grid[outer, inner], inner] = 1
    return output.reshape(*before, depth, *after)
