"""The NumPy kernel that writes a cache."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy.support import Tensor


def update_cache(
    cache: Tensor, values: Tensor, positions: Tensor, position_in_range: None
) -> Tensor:
    if values.size:  # NumPy assigns in the order of contiguous indices, so the last token stays.
        cache[np.arange(len(cache))[:, None], np.ascontiguousarray(positions)] = values
    return cache
