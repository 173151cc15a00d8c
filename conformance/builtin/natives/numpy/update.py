"""NumPy's way to write a cache."""

from __future__ import annotations

import numpy as np

from opspec.conformance.natives import native
from opspec.conformance.tensors import Array


@native("update_cache", "assignment by index")
def update_cache(cache: Array, values: Array, positions: Array) -> Array:
    """It takes an index for the sequences too, and counts a negative position from the end."""
    cache[np.arange(len(cache))[:, None], positions] = values
    return cache
