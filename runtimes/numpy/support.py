"""What NumPy bindings import."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, ParamSpec, SupportsIndex, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
from numpy.typing import DTypeLike

from opspec.runtimes.common.call import BaseCall

__all__ = ["Call", "DTypeLike", "Size", "Tensor", "TensorLike"]

Tensor: TypeAlias = npt.NDArray[Any]
TensorLike: TypeAlias = npt.ArrayLike
Size: TypeAlias = int | SupportsIndex

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Call(BaseCall):
    plain_tensors: ClassVar[set[type]] = {np.ndarray}

    def tensor(
        self, name: str, value: Any, dtypes: Sequence[str], *peers: object, variable: bool = False
    ) -> Any:
        if type(value) is np.ndarray and value.dtype.isnative:
            return value
        return super().tensor(name, value, dtypes, *peers)

    def run(self, kernel: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        result: Any = kernel(*args, **kwargs)
        if isinstance(result, np.generic):  # NumPy turns results of rank 0 into scalars.
            result = np.asarray(result)
        elif type(result) is tuple:
            result = tuple(np.asarray(r) if isinstance(r, np.generic) else r for r in result)
        return result
