"""What PyTorch bindings import."""

from collections.abc import Sequence
from typing import Any, ClassVar, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt
import torch

from opspec.runtimes.plugin import BaseCall
from opspec_torch.arrays import from_numpy, to_numpy

Tensor: TypeAlias = torch.Tensor
TensorLike: TypeAlias = torch.Tensor | npt.ArrayLike
DTypeLike: TypeAlias = torch.dtype | npt.DTypeLike
Size: TypeAlias = int | SupportsIndex


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Call(BaseCall):
    native = (torch.Tensor,)
    defaults: ClassVar[dict[type, str]] = BaseCall.defaults | {
        float: "float32",
        complex: "complex64",
    }

    def from_host(self, name: str, array: Any) -> Any:
        try:
            return from_numpy(array)
        except TypeError:  # The rule on its dtype will refuse it.
            return array

    def stack(self, items: Sequence[Any]) -> Any:
        return torch.stack(
            [self.stack(i) if isinstance(i, list | tuple) else torch.as_tensor(i) for i in items]
        )

    def constant(self, value: Any) -> Any:
        return to_numpy(value)

    def attr(self, name: str, value: Any, type_: str) -> Any:
        return super().attr(name, _name(value) if isinstance(value, torch.dtype) else value, type_)

    def dtype(self, tensor: Any) -> str:
        return super().dtype(tensor) if isinstance(tensor, np.ndarray) else _name(tensor.dtype)

    def shape(self, tensor: Any) -> Any:
        return tuple(tensor.shape)

    def values(self, tensor: Any) -> Any:
        return super().values(to_numpy(tensor))
