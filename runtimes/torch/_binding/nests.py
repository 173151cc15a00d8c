"""Finds and replaces the tensors in a binding's arguments and results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import ParameterList

from opspec.runtimes.torch._sparse import SparseTable


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple | ParameterList):
        return [tensor for item in value for tensor in tensors_in(item)]
    return tensors_in(value.weight) if isinstance(value, SparseTable) else []


def with_tensors_mapped(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    """A `SparseTable` stays as it is, since only its own weight can get a sparse gradient."""
    if isinstance(value, list | tuple | ParameterList):
        items = [with_tensors_mapped(function, item) for item in value]
        return getattr(value, "_make", tuple if isinstance(value, tuple) else list)(items)
    return function(value) if isinstance(value, Tensor) else value
