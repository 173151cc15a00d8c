"""A mistake in `dropout`, for `opspec conform --impl faulty:dropout` to catch."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def dropout(x: NDArray[Any], rate: float = 0.5, seed: int = 0) -> NDArray[Any]:
    """Does not scale up what it keeps."""
    is_kept = np.random.default_rng(seed).random(x.shape) >= rate
    return np.where(is_kept, x, np.zeros_like(x))
