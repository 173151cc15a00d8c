"""Exact arithmetic that carries a bound on what float32 would have lost so far.

A table's error after many updates depends on every step before, through cancellation and division,
so no count of terms times the inputs' sizes bounds it. This is Wilkinson's running error analysis.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

_EPSILON = 2.0**-23


class Tracked:
    """A float32 computation of `value` is off by at most about `magnitude` times epsilon."""

    __array_ufunc__ = None

    def __init__(self, value: Any, magnitude: Any = 0.0) -> None:
        self.value = np.asarray(value, np.float64)
        self.magnitude = np.where(np.isfinite(self.value + magnitude), magnitude, 0.0)

    def __deepcopy__(self, _: Any) -> Tracked:
        return self

    def __add__(self, other: Any) -> Tracked:
        other = _tracked(other)
        return _rounded(self.value + other.value, self.magnitude + other.magnitude)

    def __sub__(self, other: Any) -> Tracked:
        other = _tracked(other)
        return self + Tracked(-other.value, other.magnitude)

    def __mul__(self, other: Any) -> Tracked:
        other = _tracked(other)
        carried = self.magnitude * abs(other.value) + other.magnitude * abs(self.value)
        return _rounded(self.value * other.value, carried)

    def __truediv__(self, other: Any) -> Tracked:
        other = _tracked(other)
        value = self.value / other.value
        return _rounded(value, (self.magnitude + other.magnitude * abs(value)) / abs(other.value))

    def __pow__(self, exponent: float) -> Tracked:
        # By a difference, because a root's derivative is infinite at 0.
        value, farthest = self.value**exponent, self.value + self.magnitude * _EPSILON
        return _rounded(value, abs(farthest**exponent - value) / _EPSILON)

    def clip(self, lower: Any, upper: Any) -> Tracked:
        lower, upper = _tracked(lower), _tracked(upper)
        clipped = np.clip(self.value, lower.value, upper.value)
        return Tracked(clipped, self.magnitude + lower.magnitude + upper.magnitude)


def total(terms: Iterable[Any]) -> Tracked:
    """A sum in any order."""
    items = [_tracked(term) for term in terms]
    carried = sum(item.magnitude + len(items) * abs(item.value) for item in items)
    return Tracked(sum(item.value for item in items), carried)


def _tracked(value: Any) -> Tracked:
    return value if isinstance(value, Tracked) else Tracked(value)


def _rounded(value: Any, carried: Any) -> Tracked:
    return Tracked(value, carried + abs(value))
