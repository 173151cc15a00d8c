"""References for the linalg ops. Floating tensors arrive as float64."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nn_ops.kernels.common.linalg import is_equation, result_shape, sizes_agree, term_ranks

# The queries are the bindings' own. What np.einsum gives is a check on them.
__all__ = ["is_equation", "result_shape", "sizes_agree", "term_ranks"]

Array = NDArray[Any]


def einsum(equation: str, operands: tuple[Array, ...]) -> Any:
    return np.einsum(equation, *operands)


def rfft(x: Array) -> Array:
    return np.fft.rfft(x)


def cholesky(a: Array) -> Array:
    return np.linalg.cholesky(a)


def solve(a: Array, b: Array) -> Array:
    return np.linalg.solve(a, b)


def qr(a: Array) -> tuple[Array, Array]:
    return np.linalg.qr(a)


def is_qr(a: Array, q: Array, r: Array, T: str, rows: int, columns: int) -> None:
    """Householder's method is off by a few roundings for each row and column, of each column's length."""
    error = 4 * (rows + columns) * np.finfo(T).eps
    lengths = np.linalg.norm(a, axis=-2, keepdims=True)
    assert not np.tril(r, -1).any(), "r is not upper triangular"
    assert (abs(q.mT @ q - np.eye(q.shape[-1])) <= error).all(), "q is not orthonormal"
    assert (abs(q @ r - a) <= error * lengths).all(), "q @ r is not a"
