"""PyTorch kernels that read and write by index."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from opspec import errors
from opspec.runtimes.torch._algorithms.dtypes import signed, widened
from opspec.runtimes.torch._algorithms.rows import add_rows, along_rows, or_zero, take_rows
from opspec.runtimes.torch._binding.tracing import is_eager
from opspec.runtimes.torch._sparse import wants_sparse_gradient


def _as_rows(tensor: Tensor, axes: int) -> Tensor:
    """Join the first `axes` axes into one."""
    return tensor.reshape((math.prod(tensor.shape[:axes]), *tensor.shape[axes:]))


def _take(
    op: str, table: Tensor, leading: int, axes: int, places: Tensor, valid: Tensor | None
) -> Tensor:
    """Read from `axes` axes, joined, that follow the `leading` axes with which `places` starts too."""
    if (leading, axes) == (0, 1):
        return take_rows(table, places, valid)
    if wants_sparse_gradient(table):
        message = "params cannot be a SparseTable unless only its first axis is indexed"
        raise errors.InvalidArgumentError(op, "params-array", message)
    lead, length = table.shape[:leading], math.prod(table.shape[leading : leading + axes])
    starts = torch.arange(math.prod(lead), device=places.device).reshape(lead) * length
    places = along_rows(starts, places) + places
    valid = None if valid is None else valid.expand(places.shape)
    return take_rows(_as_rows(table, leading + axes), places, valid)


def gather(
    params: Tensor, indices: Tensor, axis: int, batch_dims: int, index_in_range: Tensor | None
) -> Tensor:
    shape = (*indices.shape[:batch_dims], *[1] * (axis - batch_dims), *indices.shape[batch_dims:])
    valid = None if index_in_range is None else index_in_range.reshape(shape)
    return _take("gather", params, axis, 1, indices.reshape(shape), valid)


def resource_gather(
    resource: Tensor, indices: Tensor, batch_dims: int, index_in_range: Tensor | None
) -> Tensor:
    return _take("resource_gather", resource, batch_dims, 1, indices, index_in_range)


def _locate(
    indices: Tensor, sizes: torch.Size, in_range: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """Return each tuple's place in axes of these sizes once they are joined, and which are valid."""
    places = indices[..., 0].long() if sizes else indices.new_zeros(indices.shape[:-1]).long()
    for axis, size in enumerate(sizes[1:], 1):
        places = places * size + indices[..., axis]
    return places, None if in_range is None else in_range.all(-1)


def gather_nd(
    params: Tensor, indices: Tensor, batch_dims: int, index_in_range: Tensor | None
) -> Tensor:
    depth = int(indices.shape[-1])
    located = _locate(indices, params.shape[batch_dims : batch_dims + depth], index_in_range)
    return _take("gather_nd", params, batch_dims, depth, *located)


def scatter_nd_add(
    tensor: Tensor, indices: Tensor, updates: Tensor, index_in_range: Tensor | None
) -> Tensor:
    depth = int(indices.shape[-1])
    places, valid = _locate(indices, tensor.shape[:depth], index_in_range)
    sums = add_rows(_as_rows(widened(tensor), depth), places, widened(updates), valid)
    return sums.to(tensor.dtype).reshape(tensor.shape)


def _are_distinct(places: Tensor, count: int) -> bool:
    is_taken = np.zeros(count, bool)
    is_taken[places.numpy()] = True
    return bool(np.count_nonzero(is_taken) == places.numel())


def scatter_nd_update(
    tensor: Tensor, indices: Tensor, updates: Tensor, index_in_range: Tensor | None
) -> Tensor:
    depth = int(indices.shape[-1])
    places, valid = _locate(indices, tensor.shape[:depth], index_in_range)
    old, new = _as_rows(signed(tensor), depth), _as_rows(signed(updates), places.ndim)
    is_known = valid is None and is_eager(tensor, indices, updates)
    if is_known and _are_distinct(places, old.shape[0]):
        return old.index_copy(0, places.flatten(), new).to(tensor.dtype).reshape(tensor.shape)
    # PyTorch writes duplicates in any order, so each row reads its last update instead.
    turns = torch.arange(1, new.shape[0] + 1, device=places.device).reshape(places.shape)
    last = places.new_zeros(old.shape[0] + 1).scatter_reduce(
        0, or_zero(places, valid).flatten(), or_zero(turns, valid).flatten(), "amax"
    )[:-1]
    if is_known:
        is_last = (last[places] == turns).flatten()
        written = old.index_copy(0, places.flatten()[is_last], new[is_last])
    else:
        written = torch.where(along_rows(last > 0, old), take_rows(new, last - 1, last > 0), old)
    return written.to(tensor.dtype).reshape(tensor.shape)


def one_hot(indices: Tensor, depth: int, axis: int, dtype: str) -> Tensor:
    # A uint64 past the signed range becomes negative, and so matches nothing, as it should.
    if is_eager(indices) and depth and not dtype.startswith("uint"):
        places = indices.long().unsqueeze(axis)
        shape = (*indices.shape[:axis], depth, *indices.shape[axis:])
        ones = ((places >= 0) & (places < depth)).to(getattr(torch, dtype))
        return ones.new_zeros(shape).scatter_(axis, places.clamp(0, depth - 1), ones)
    positions = torch.arange(depth, device=indices.device)
    hot = indices.long().unsqueeze(axis) == positions[(..., *[None] * (indices.ndim - axis))]
    return hot.to(getattr(torch, dtype))
