"""Runs the conformance suite on NumPy."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from opspec.backend import Adapter, Array, Memory, Mode
from opspec.runtimes.numpy._acceleration import LEAST_IDS, loops_for
from opspec.runtimes.numpy._suite.memory import NumPyMemory, intercept_allocations

_WITH_LOOPS = """from opspec.runtimes.numpy._acceleration import LEAST_IDS

LEAST_IDS.set(0)
prepare = lambda program: program.function
to_native = lambda array, variable: array
to_numpy = np.asarray
"""


class NumPyAdapter(Adapter):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        intercept_allocations()

    def memory(self, poison: bool = True) -> Memory:
        return NumPyMemory(poison)

    def versions(self) -> dict[str, str]:
        return {"numpy": np.__version__}

    @contextlib.contextmanager
    def context(self, mode: Mode) -> Iterator[None]:
        token = LEAST_IDS.set(0 if mode.requires else math.inf)
        try:
            if mode.requires and not loops_for(0):
                raise RuntimeError("Numba is installed, but its loops cannot be loaded")
            yield
        finally:
            LEAST_IDS.reset(token)

    def definitions(self, mode: Mode) -> str | None:
        return _WITH_LOOPS if mode.requires else None

    def to_native(self, array: Array, mode: Mode, variable: bool) -> Array:
        return array

    def is_mutable(self, tensor: object) -> bool:
        return True

    def to_numpy(self, tensor: object) -> Array:
        if not isinstance(tensor, np.ndarray | np.generic):
            raise TypeError
        return np.asarray(tensor)
