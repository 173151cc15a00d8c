"""References for the nn ops. Floating tensors arrive as float64."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Axes = tuple[int, ...]


def rms_norm(x: Array, scale: Array, epsilon: float, features: int) -> Array:
    return np.asarray(x / np.sqrt((x**2).sum(-1, keepdims=True) / features + epsilon) * scale)


def softmax(x: Array, axis: int) -> Array:
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(weights / weights.sum(axis, keepdims=True))


def softmax_magnitude(x: Array, axis: int) -> Array:
    """The exponential turns the rounding error of `x - max(x)` into a relative error.

    That happens once and not for each term, so it is divided by the spec's count of terms.
    """
    distance = x.max(axis, keepdims=True, initial=-np.inf) - x
    return np.asarray(softmax(x, axis) * (1 + distance / (x.shape[axis] + 4)))


def where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


def matmul(a: Array, b: Array) -> Array:
    return np.asarray(np.einsum("...ik,...kj->...ij", a, b))


def conv1d(x: Array, filters: Array, stride: int, padding: int, windows: int, taps: int) -> Array:
    padded = np.pad(x, [(0, 0), (padding, padding), (0, 0)])
    seen = padded[:, stride * np.arange(windows)[:, None] + np.arange(taps)]
    return np.asarray(np.einsum("bwtc,tcf->bwf", seen, filters))


def concat(values: tuple[Array, ...], axis: int) -> Array:
    return np.concatenate(values, axis)


def nonzero(x: Array) -> Array:
    return np.indices(x.shape)[:, x != 0].T


def transpose(x: Array, perm: Axes) -> Array:
    return np.moveaxis(x, perm, range(x.ndim))


def reduce_sum(x: Array, summed: Axes) -> Array:
    return np.asarray(x.sum(summed))


def add(x: Array, y: Array, promoted: str) -> Array:
    """Integers arrive as Python's own, and a float dtype may not hold them."""
    rounds = "float" in promoted
    x, y = (
        a.astype(int).astype(promoted).astype(float) if rounds and a.dtype == object else a
        for a in (x, y)
    )
    return np.asarray(x + y)
