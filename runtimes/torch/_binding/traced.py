"""Rules on tensors whose values cannot be read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.torch._arrays import from_numpy, name_of


def _widest(tensor: torch.Tensor) -> torch.Tensor:
    """Return numbers as int64 or float64. A uint64 that is too large for that saturates."""
    if tensor.is_floating_point():
        return tensor.double()
    if tensor.dtype == torch.uint64:
        return torch.where(tensor.long() < 0, torch.iinfo(torch.int64).max, tensor.long())
    return tensor if tensor.is_complex() or tensor.dtype == torch.bool else tensor.long()


def _position(values: torch.Tensor, axis: int) -> torch.Tensor:
    along = torch.arange(values.shape[axis], device=values.device)
    return along[(..., *[None] * (values.ndim - 1 - axis % values.ndim))].expand(values.shape)


def _by_nonzero(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Return an integer division that gives 0 for a divisor of 0, as NumPy's does, and does not raise."""

    def divide(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        if a.is_floating_point() or b.is_floating_point():
            return function(a, b)
        return torch.where(b == 0, 0, function(a, torch.where(b == 0, 1, b)))

    return divide


#: The functions that PyTorch lacks, or that are not NumPy's under the same name.
_FUNCTIONS: dict[str, Callable[..., torch.Tensor]] = {
    "equal": torch.eq,
    "floor_divide": _by_nonzero(torch.floor_divide),
    "mod": _by_nonzero(torch.remainder),
    "true_divide": lambda a, b: a.double() / b,
    "sort": lambda x: x.sort().values,
    "stack": lambda *scalars: torch.stack(scalars),
    "widen": lambda x: x.long() if x.dtype == torch.bool else x,
}


class Traced(Deferred):
    def __init__(self, tensor: torch.Tensor) -> None:
        super().__init__(_widest(tensor.detach()))

    @property
    def dtype(self) -> str:
        return name_of(self.tensor.dtype)

    def _operand(self, value: RuleValue) -> Any:
        if isinstance(value, Deferred):
            return value.tensor
        if isinstance(value, np.ndarray | np.generic):
            return _widest(from_numpy(np.asarray(value), self.tensor.device))
        dtype = torch.bool if isinstance(value, bool | torch.SymBool) else torch.int64
        dtype = torch.float64 if isinstance(value, float | torch.SymFloat) else dtype
        return self.tensor.new_full((), value, dtype=dtype)

    def apply(self, function: str, *operands: RuleValue) -> Deferred:
        if function == "subscript":
            return Traced(self.tensor[operands[1]])
        if function == "position":
            return Traced(_position(self.tensor, operands[1]))
        step = _FUNCTIONS.get(function) or getattr(torch, function)
        return Traced(step(*map(self._operand, operands)))
