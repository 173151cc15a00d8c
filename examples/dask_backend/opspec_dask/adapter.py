"""Runs the conformance suite on Dask."""

from typing import Any

import dask
import dask.array as da
import numpy as np

from opspec.backend import Adapter, Mode


class DaskAdapter(Adapter):
    def versions(self) -> dict[str, str]:
        return {"dask": dask.__version__}

    def to_native(self, array: Any, mode: Mode, variable: bool) -> Any:
        return da.from_array(array, chunks=-1)

    def to_numpy(self, tensor: Any) -> Any:
        if not isinstance(tensor, da.Array):
            raise TypeError
        return np.asarray(tensor)
