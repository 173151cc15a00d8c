"""References for the ops that compare values."""

from __future__ import annotations

import bisect

import numpy as np

from opspec.conformance.tensors import Array


def rank(value: float) -> tuple[bool, float]:
    """Compares as the value does, with every NaN equal and above infinity."""
    return (True, 0) if value != value else (False, value)


def unique(x: Array) -> tuple[Array, Array, int]:
    firsts: dict[float, int] = {}
    # For each element, the place where its value is first seen. A NaN equals nothing.
    first = [
        firsts.setdefault(value, place) if value == value else place
        for place, value in enumerate(x.tolist())
    ]
    is_first = np.arange(len(x)) == first
    y, count = np.zeros_like(x), int(is_first.sum())
    y[:count] = x[is_first]
    return y, (np.cumsum(is_first) - 1)[first], count


def argsort(x: Array, axis: int, descending: bool) -> Array:
    # A stable sort puts NaN last and keeps ties in order. Mirrored, it has the largest and earliest first.
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def sort(x: Array, axis: int, descending: bool) -> Array:
    return np.take_along_axis(x, argsort(x, axis, descending), axis)


def top_k(input: Array, k: int) -> tuple[Array, Array]:
    indices = argsort(input, -1, descending=True)[..., :k]
    return np.take_along_axis(input, indices, -1), indices


def searchsorted(sorted_sequence: Array, values: Array, side: str) -> Array:
    search = bisect.bisect_left if side == "left" else bisect.bisect_right
    output = np.zeros(values.shape, int)
    for row in np.ndindex(values.shape[:-1]):
        items = sorted_sequence[row].tolist()
        output[row] = [search(items, rank(value), key=rank) for value in values[row].tolist()]
    return output
