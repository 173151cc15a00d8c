"""Where the native elementwise ops of several operands may differ from their specs."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def divides_integers_by_zero(x2: Array) -> Array:
    return np.asarray((x2 == 0) & (x2.dtype.kind in "iu"))


def has_negative_integer_exponent(x2: Array) -> Array:
    return np.asarray((x2 < 0) & (x2.dtype.kind == "i"))


def floors_otherwise_when_rounded(x1: Array, x2: Array, expected: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray((np.floor(x1 / x2) != expected) & (x1.dtype.kind not in "iu"))


def has_crossed_bounds(min: Array, max: Array) -> Array:
    return np.asarray(min > max)
