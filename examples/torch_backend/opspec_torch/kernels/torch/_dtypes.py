"""Dtypes that stand in for those which PyTorch has few kernels for, or sums badly."""

import torch

_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """Wide unsigned integers as signed ones, which move, add and test for equality alike."""
    return tensor.view(_SIGNED[tensor.dtype]) if tensor.dtype in _SIGNED else tensor


def like(result: torch.Tensor, original: torch.Tensor) -> torch.Tensor:
    """Undoes `as_bits` and `widened`."""
    return result.view(original.dtype) if original.dtype in _SIGNED else result.to(original.dtype)


def widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor
