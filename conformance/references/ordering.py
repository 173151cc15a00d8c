"""References for the ops that compare values."""

from __future__ import annotations

from typing import Any

import numpy as np

from opspec.conformance.tensors import Array


def rank(value: Any) -> tuple[bool, Any]:
    """Compares as the value does, with every NaN equal and above infinity."""
    return (True, 0) if value != value else (False, value)


def unique(x: Array) -> tuple[Array, Array, int]:
    y, idx = np.zeros_like(x), np.zeros(x.shape, object)
    seen: dict[Any, int] = {}
    for place, value in enumerate(x):
        key = value if value == value else ("NaN", place)
        if key not in seen:
            y[len(seen)] = value
            seen[key] = len(seen)
        idx[place] = seen[key]
    return y, idx, len(seen)


def top_k(input: Array, k: int) -> tuple[Array, Array]:
    shape = (*input.shape[:-1], k)
    values, indices = np.zeros(shape, input.dtype), np.zeros(shape, object)
    for row in np.ndindex(shape[:-1]):
        largest_first = sorted(enumerate(input[row]), key=lambda p: (rank(p[1]), -p[0]))[::-1]
        for n in range(k):
            indices[row][n], values[row][n] = largest_first[n]
    return values, indices


def searchsorted(sorted_sequence: Array, values: Array, side: str) -> Array:
    output = np.zeros(values.shape, object)
    for row in np.ndindex(values.shape[:-1]):
        ranks = [rank(item) for item in sorted_sequence[row].tolist()]
        for n, value in enumerate(map(rank, values[row].tolist())):
            output[row][n] = sum(r < value if side == "left" else r <= value for r in ranks)
    return output
