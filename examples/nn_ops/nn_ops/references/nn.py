"""References for the nn ops. Floating tensors arrive as float64."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Axes = tuple[int, ...]


def exp(x: Array) -> Array:
    return np.asarray(np.exp(x))


def dropout(x: Array, rate: float, seed: int) -> Array:
    return np.where(np.random.default_rng(seed).random(x.shape) >= rate, x / (1 - rate), 0)


def is_dropout(x: Array, y: Array, rate: float, T: str) -> None:
    limits, scaled = ml_dtypes.finfo(T), x / (1 - rate)
    # The rate, the factor and the product are rounded. Subtracting from 1 magnifies the first.
    error = float(limits.eps) * (2 + 1 / (1 - rate))
    is_kept = np.isclose(y, scaled, error, float(limits.smallest_normal), equal_nan=True)
    is_kept |= np.isinf(y) & (y * scaled > 0) & (abs(scaled) * (1 + error) > float(limits.max))
    assert (is_kept | (y == 0)).all(), "an element is neither dropped nor scaled"
    # By Hoeffding's inequality, a right kernel fails this once in 10**12 calls at most.
    shows = abs(x) > float(limits.smallest_normal)
    count, dropped = shows.sum(), (shows & (y == 0)).sum()
    assert abs(dropped - rate * count) <= np.sqrt(15 * count), f"{dropped} of {count} are dropped"


def where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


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
