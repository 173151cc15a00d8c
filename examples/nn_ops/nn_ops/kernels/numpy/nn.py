"""NumPy kernels. The specs of the other ops name NumPy's own functions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]


def _widened(x: Array) -> Array:
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def conv1d(x: Array, filters: Array, stride: int, padding: int) -> Array:
    taps, channels, features = filters.shape
    padded = np.pad(_widened(x), [(0, 0), (padding, padding), (0, 0)])
    windows = sliding_window_view(padded, taps, axis=1)[:, ::stride].swapaxes(2, 3)
    rows = windows.reshape(*windows.shape[:2], taps * channels)
    # Not np.tensordot, which gives 0 for inf * 0 when the filters have one element.
    return np.asarray(rows @ _widened(filters).reshape(taps * channels, features), x.dtype)


def reduce_sum(x: Array, summed: tuple[int, ...]) -> Array:
    return np.asarray(_widened(x).sum(summed)).astype(x.dtype)


def add(x: Array, y: Array, promoted: str) -> Array:
    return np.asarray(x.astype(promoted) + y.astype(promoted))


def exp(x: Array) -> Array:
    return np.asarray(np.exp(_widened(x)), x.dtype)


def dropout(x: Array, rate: float, seed: int) -> Array:
    is_kept = np.random.default_rng(seed).random(x.shape, np.float32) >= rate
    return np.where(is_kept, _widened(x) / (1 - rate), 0).astype(x.dtype)
