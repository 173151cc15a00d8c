"""Where a native reduction or sort may differ from its spec, for the conditions that runtimes share."""

from __future__ import annotations

import math

import numpy as np

from opspec.conformance.natives import differs
from opspec.conformance.tensors import Array, without_subnormals

Axes = int | tuple[int, ...]


def reduces_nan(x: Array, axis: Axes, keepdims: bool) -> Array:
    return np.asarray(np.isnan(x).any(axis, keepdims=keepdims))


def sorts_nan(x: Array, axis: int) -> Array:
    return reduces_nan(x, axis, keepdims=True)


def reduces_subnormal(x: Array, axis: Axes, keepdims: bool) -> Array:
    return np.asarray(((without_subnormals(x) != x) & (x == x)).any(axis, keepdims=keepdims))


def sorts_subnormal(x: Array, axis: int) -> Array:
    return reduces_subnormal(x, axis, keepdims=True)


def count(x: Array, axis: tuple[int, ...]) -> int:
    return math.prod(x.shape[each] for each in axis)


FLUSHES = differs("It takes a subnormal for 0.", reduces_subnormal)
DIVIDES_BY_ZERO = differs(
    "Where the divisor is not positive it divides by 0, which may give infinity. Of no elements it gives NaN.",
    lambda x, axis, correction: count(x, axis) <= max(correction, 0),
)
