"""References for the nn ops. Floating tensors arrive as float64."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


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
