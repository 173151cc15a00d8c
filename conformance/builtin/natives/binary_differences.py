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


def _overflows(function: np.ufunc, x1: Array, x2: Array) -> Array:
    if x1.dtype.kind not in "iu":
        return np.asarray(False)
    limits, result = np.iinfo(x1.dtype), function(x1.astype(float), x2.astype(float))
    return np.asarray((result < limits.min) | (result >= limits.max + 1))


def sum_overflows(x1: Array, x2: Array) -> Array:
    return _overflows(np.add, x1, x2)


def difference_overflows(x1: Array, x2: Array) -> Array:
    return _overflows(np.subtract, x1, x2)


def product_overflows(x1: Array, x2: Array) -> Array:
    return _overflows(np.multiply, x1, x2)


def power_overflows(x1: Array, x2: Array) -> Array:
    return _overflows(np.power, x1, x2)


def gives_nan(expected: Array) -> Array:
    return np.asarray(expected != expected)


def is_infinite_without_a_bound(min: Array | None, max: Array | None, expected: Array) -> Array:
    is_low, is_high = expected == -np.inf, expected == np.inf
    return np.asarray((is_low & (min is None)) | (is_high & (max is None)))


def is_complex_and_not_finite(x2: Array) -> Array:
    return ~np.isfinite(x2) if x2.dtype.kind == "c" else np.asarray(False)
