"""Runs the conformance suite on NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from opspec.backend import Adapter, Mode


class NumPyAdapter(Adapter):
    def versions(self) -> dict[str, str]:
        return {"numpy": np.__version__}

    def to_native(self, array: Any, mode: Mode, variable: bool) -> Any:
        return array

    def to_numpy(self, tensor: Any) -> Any:
        if not isinstance(tensor, np.ndarray | np.generic):
            raise TypeError
        return np.asarray(tensor)
