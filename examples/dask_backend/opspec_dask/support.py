"""What Dask bindings import."""

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

import dask.array as da
import numpy as np
import numpy.typing as npt

from opspec.runtimes.plugin import BaseCall

Tensor: TypeAlias = da.Array
TensorLike: TypeAlias = da.Array | npt.ArrayLike
DTypeLike: TypeAlias = npt.DTypeLike
Size: TypeAlias = int | SupportsIndex


class Call(BaseCall):
    """Dask's dtypes and shapes are NumPy's, so `BaseCall` reads them."""

    native = (da.Array,)

    def from_host(self, name: str, array: Any) -> Any:
        return da.from_array(array, chunks=-1)

    def stack(self, items: Sequence[Any]) -> Any:
        return da.stack(
            [self.stack(i) if isinstance(i, list | tuple) else da.asarray(i) for i in items]
        )

    def constant(self, value: Any) -> Any:
        return np.asarray(value)

    def values(self, tensor: Any) -> Any:
        return super().values(np.asarray(tensor))
