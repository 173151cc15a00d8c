"""NumPy's kernel. The Array API has no random numbers, so each backend has its own."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def dropout(x: NDArray[Any], rate: float, seed: int) -> NDArray[Any]:
    is_kept = np.random.default_rng(seed).random(x.shape, np.float32) >= rate
    wide = x.astype(np.float32) if x.dtype.itemsize < 4 else x
    return np.where(is_kept, wide / (1 - rate), 0).astype(x.dtype)
