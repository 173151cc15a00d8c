"""Dtypes that stand in for those which PyTorch has few kernels for, or sums badly."""

from __future__ import annotations

import torch

from opspec._base import dtypes

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
WIDE_UNSIGNED = frozenset(_SIGNED)
_ACCUMULATORS = {
    getattr(torch, name): getattr(torch, dtypes.accumulator(name)) for name in dtypes.LOW_PRECISION
}
_BITS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """Return the dtype that sums of `dtype` are kept in."""
    return _ACCUMULATORS.get(dtype, dtype)


def signed(tensor: torch.Tensor) -> torch.Tensor:
    """Return wide unsigned integers as signed ones, which move, add and test for equality alike."""
    return tensor.to(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """Return a tensor in a dtype in which it can be summed."""
    return signed(tensor).to(accumulator(_SIGNED.get(tensor.dtype, tensor.dtype)))


def order_keys(values: torch.Tensor) -> torch.Tensor:
    """Return integers that compare as values do in the specs: NaN above infinity, and -0.0 as 0.0."""
    if values.dtype in _SIGNED:
        return signed(values) ^ torch.iinfo(_SIGNED[values.dtype]).min
    if not values.is_floating_point():
        return values
    wide = widened(values.detach())
    bits, most = wide.view(_BITS[wide.itemsize]), torch.iinfo(_BITS[wide.itemsize]).max
    return torch.where(wide.isnan(), most, torch.where(bits < 0, -(bits & most), bits))
