"""PyTorch's sorts."""

from __future__ import annotations

import torch
from torch import Tensor

from opspec.conformance.natives import native


@native("sort", "torch.sort")
def sort(x: Tensor, axis: int, descending: bool) -> Tensor:
    """It also returns the indices, and by default is not stable."""
    return torch.sort(x, dim=axis, descending=descending, stable=True).values


@native("argsort", "torch.argsort")
def argsort(x: Tensor, axis: int, descending: bool) -> Tensor:
    """By default it is not stable."""
    return torch.argsort(x, dim=axis, descending=descending, stable=True)
