"""A subtle mistake in each linalg op, for `opspec conform --impl faulty_linalg:<op>` to catch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from nn_ops.kernels.numpy import linalg as right
from numpy.typing import NDArray

Array = NDArray[Any]


def einsum(equation: str, operands: Sequence[Array]) -> Array:
    """Takes a shortcut for the trace of a product, and forgets to transpose if it is square."""
    if equation == "ij,ji->" and operands[0].shape == operands[1].shape:
        equation = "ij,ij->"
    return right.einsum(equation, tuple(operands))


def rfft(x: Array) -> Array:
    """Unpacks a transform of half the length, with the wrong sign in the Nyquist bin."""
    y = right.rfft(x)
    if x.shape[-1] % 2 == 0 and x.shape[-1] > 4:
        y[..., -1] *= -1
    return y


def by_columns(a: Array, pivot_dtype: Any) -> Array:
    """Cholesky's method, which is right if the pivots keep the matrix's dtype."""
    lower = np.tril(a)
    for k in range(a.shape[-1]):
        lower[..., k:, k] -= (lower[..., k:, :k] @ lower[..., k, :k, None])[..., 0]
        lower[..., k:, k] /= np.sqrt(lower[..., k, k, None].astype(pivot_dtype).astype(a.dtype))
    return lower


def cholesky(a: Array) -> Array:
    """Keeps each pivot in float16."""
    return by_columns(a, np.float16)


def by_elimination(a: Array, b: Array, block: int | None = None) -> Array:
    """Gauss and Jordan's method, which is right without a `block`."""
    n = a.shape[-1]
    x = np.concatenate([a, b], -1)
    for place in np.ndindex(a.shape[:-2]):
        rows = x[place]
        for k in range(n):
            pivot = k + abs(rows[k:, k]).argmax()
            rows[[k, pivot]] = rows[[pivot, k]]
            rows[k] /= rows[k, k]
            end = n - 1 if block and n > block and n % block == 1 else n
            others = np.arange(end)[np.arange(end) != k]
            rows[others] -= rows[others, k, None] * rows[k]
    return x[..., n:].copy()


def solve(a: Array, b: Array) -> Array:
    """Updates rows in blocks of eight, and misses a last block of one row."""
    return by_elimination(a, b, block=8)


def qr(a: Array) -> tuple[Array, Array]:
    """Divides each column by a length of zero."""
    q, r = right.qr(a)
    return q * np.nan, r * np.nan
