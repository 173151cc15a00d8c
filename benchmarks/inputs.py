"""Ids as recommenders see them."""

from __future__ import annotations

import numpy as np


def draw_ids(rng: np.random.Generator, law: str, rows: int, shape: tuple[int, ...]) -> np.ndarray:
    """int32 ids below `rows`: "uniform", or "zipf" with exponent 1.1 and its ranks shuffled."""
    if law == "uniform":
        return rng.integers(0, rows, shape, np.int32)
    shares = np.cumsum(np.arange(1, rows + 1) ** -1.1)
    ranks = np.searchsorted(shares, rng.random(shape) * shares[-1])
    return rng.permutation(rows).astype(np.int32)[ranks]
