"""NumPy kernels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def einsum(equation: str, operands: tuple[Array, ...]) -> Array:
    wide = [x.astype(np.float32) if x.dtype.itemsize < 4 else x for x in operands]
    # With one operand, the result may be a view of it.
    return np.array(np.einsum(equation, *wide), operands[0].dtype)


def rfft(x: Array) -> Array:
    return np.fft.rfft(x)


def cholesky(a: Array) -> Array:
    return np.linalg.cholesky(a)


def solve(a: Array, b: Array) -> Array:
    return np.linalg.solve(a, b)


def qr(a: Array) -> tuple[Array, Array]:
    return np.linalg.qr(a)
