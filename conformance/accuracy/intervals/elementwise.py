"""The table of elementwise steps, by the name of their ufunc in NumPy or SciPy.

A unit is one rounding, or half a unit in the last place (ULP). Addition and multiplication are
rounded correctly everywhere. The rest cover the greatest errors that CUDA, OpenCL, Eigen and
NumPy's vector code publish for their own: 2 ULPs for a division or a root, 4 for most functions
and 8 for those that are fitted by one rational function.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opspec.conformance.accuracy.intervals import intervals
from opspec.conformance.accuracy.intervals.array import Bounded, widest
from opspec.conformance.accuracy.intervals.intervals import Ends
from opspec.conformance.accuracy.intervals.run import current
from opspec.conformance.accuracy.intervals.steps import (
    Function,
    Rule,
    by_size,
    corners,
    extremes,
    falling,
    result_of,
    rising,
)
from opspec.conformance.tensors import Array

_DIVISION, _MOST, _FITTED = 4, 8, 16
_LN2, _ERF_DERIVATIVE_AT_0 = math.log(2), 2 / math.sqrt(math.pi)


def _exponential(exponent: Array) -> Array:
    """Return the units of e**x. It is often 2**(x * log2(e)), and that product is rounded."""
    return np.asarray(6 + 4 * np.minimum(np.abs(exponent), 1000))


def _by_exponent(function: Function, x: Bounded) -> Ends:
    """oneDNN scales by 2**(n - 1) and then doubles, so it flushes the lowest normal numbers too."""
    low, high = rising(function, x)
    return np.where(low < 2 * current().precision.working.smallest_normal, 0, low), high


def _from_one(function: Function, x: Bounded) -> Ends:
    """PyTorch and oneDNN subtract a fitted tail from 1, so erf's error does not shrink with it."""
    low, high = rising(function, x)
    error = _FITTED * current().precision.working.unit
    return low - error, high + error


def _both_rising(function: Function, a: Bounded, b: Bounded) -> Ends:
    return function(a.low, b.low), function(a.high, b.high)


def _difference(function: Function, a: Bounded, b: Bounded) -> Ends:
    return function(a.low, b.high), function(a.high, b.low)


def _divisor(x: Bounded) -> Bounded:
    """Give an end at zero its sign. One that positive numbers underflow to is positive."""
    zero = np.where(x.low < x.high, 0.0, np.copysign(0.0, x.value))
    return Bounded(x.value, *(np.where(end == 0, zero, end) for end in x.ends))


def _may_change_sign(x: Bounded) -> Array:
    return np.asarray((x.low < 0) & (x.high >= 0))


def _inverted(ends: Ends, x: Bounded) -> Ends:
    """Open the result of dividing by a number that may have either sign."""
    is_signless = (x.low == 0) & (x.high == 0) & np.isinf(ends[0]) & current().has_signless_zero
    return intervals.opened(*ends, _may_change_sign(x) | is_signless)


def _quotient(function: Function, a: Bounded, b: Bounded) -> Ends:
    low, high = _inverted(corners(function, a, _divisor(b)), b)
    # A kernel may multiply by the reciprocal, which may itself be stored, underflow or overflow.
    precision, working = current().precision, current().precision.working
    if precision.stores_steps:
        stored = intervals.rounded(*_reciprocal(np.reciprocal, b), precision.storage)
        products = corners(np.multiply, a, Bounded(1 / b.value, *stored))
        low, high = extremes([low, high, *products])
    size = np.abs(b.value)
    is_extreme = (size > 1 / working.smallest_normal) | ((size < 1 / working.largest) & (size > 0))
    if not (is_extreme & np.isfinite(size)).any():
        return low, high
    other = a.value * np.where(size > 1, 0, np.copysign(np.inf, b.value))
    other = np.where(is_extreme, other, low)
    return extremes([low, high, other])


def _reciprocal(function: Function, x: Bounded) -> Ends:
    return _inverted(falling(function, _divisor(x)), x)


def _power(function: Function, a: Bounded, b: Bounded) -> Ends:
    crosses = _may_change_sign(a)
    zeros = [np.where(crosses, zero, a.low) for zero in (0.0, -0.0)] if crosses.any() else []
    bases = [*_divisor(a).ends, *zeros]
    ends = extremes(function(base, exponent) for base in bases for exponent in b.ends)
    # A negative number has only whole powers.
    return intervals.opened(*ends, (a.low < 0) & (b.low < b.high))


def _is_small_and_whole(exponent: Array) -> Array:
    return np.asarray((exponent == np.rint(exponent)) & (np.abs(exponent) <= 4))


def _units_of_power(a: Array, b: Array) -> Array:
    """A small whole power is a few products. Any other is exp(b * log(a))."""
    exponent = np.where(a == 0, 0, b * np.log(np.abs(a)))
    return np.where(_is_small_and_whole(b), _MOST, _MOST + 2 * _exponential(exponent))


def _growth_of_power(a: Array, b: Array) -> Array:
    """The logarithm's error is multiplied by b. Of a small whole power only a reciprocal is inexact."""
    logarithm = np.where(a == 0, 0, np.abs(np.log(np.abs(a))))
    growth = np.maximum(np.abs(b) * np.maximum(logarithm, 1), 1)
    return np.where(_is_small_and_whole(b), b < 0, growth)


def _growth_of_wave(x: Array) -> Array:
    """A GPU multiplies the angle by 1 / 2π first, and that product's error grows with it."""
    return np.asarray(np.maximum(np.abs(x) / np.pi, 1))


def _growth_of_tangent(x: Array) -> Array:
    """It is a sine over a cosine, each with its own error."""
    return np.asarray(_growth_of_wave(x) * (1 + np.abs(np.tan(x))) / np.abs(np.cos(x)))


def _wave(function: Function, x: Bounded) -> Ends:
    """Bound a sine or a cosine. Reducing the angle may cost one rounding of it."""
    radius = np.maximum(x.high - x.value, x.value - x.low)
    radius = radius + np.abs(x.value) * current().precision.working.unit
    centre = function(x.value)
    derivative = np.abs(np.cos(x.value) if function is np.sin else np.sin(x.value))
    change = radius * np.minimum(derivative + radius, 1)
    low, high = np.maximum(centre - change, -1), np.minimum(centre + change, 1)
    return intervals.opened(low, high, ~intervals.is_finite(*x.ends) & (x.low < x.high))


def _tangent(function: Function, x: Bounded) -> Ends:
    start, end = intervals.widened(*x.ends, current().precision.working.unit)
    low, high = function(start), function(end)
    return intervals.opened(low, high, (end - start > 1) | (low > high))


def _angle(function: Function, y: Bounded, x: Bounded) -> Ends:
    low, high = corners(function, _divisor(y), _divisor(x))
    may_jump = (x.low <= 0) & (y.low <= 0) & (y.high >= 0) & ((y.low < y.high) | (x.low < x.high))
    return np.where(may_jump, -np.pi, low), np.where(may_jump, np.pi, high)


def _remainder(function: Function, a: Bounded, b: Bounded) -> Ends:
    low, high = corners(function, a, b)
    first, last = _quotient(np.divide, a, b)
    is_exact = (a.low == a.high) & (b.low == b.high)
    return intervals.opened(low, high, (np.floor(first) != np.floor(last)) & ~is_exact)


def _floored_quotient(function: Function, a: Bounded, b: Bounded) -> Ends:
    """NumPy first takes the remainder off, so an infinity gives NaN, and 1 // -inf is -1."""
    quotient = result_of(RULES["divide"], np.divide, [a, b])
    by_infinity = np.isinf(b.low) & (b.low == b.high)
    is_special = by_infinity | (np.isinf(a.low) & (a.low == a.high))
    low, high = (
        np.where(is_special, special, np.floor(end))
        for special, end in zip(corners(function, a, _divisor(b)), quotient.ends, strict=True)
    )
    return intervals.opened(low, high, ~intervals.is_finite(*a.ends) & (a.low < a.high))


def _chosen(a: Bounded, b: Bounded) -> Bounded:
    """Return the derivative of max(a, b) by `a`. At a tie, any share of the gradient is right."""
    is_more = (a.value > b.value) | np.isnan(b.value)
    is_certain = (a.low > b.high) | np.isnan(b.low)
    return Bounded.fresh(is_more * 1.0, is_certain, ~(a.high < b.low) & ~np.isnan(a.low))


def _partial_by_divisor(y: Bounded, a: Bounded, b: Bounded) -> Bounded:
    """Frameworks differ in which of these they compute, and so in where they overflow."""
    return widest(-y / b, -a * np.reciprocal(np.square(b)))


def _partial_by_base(y: Bounded, a: Bounded, b: Bounded) -> ArrayLike:
    is_whole = np.array_equal(b.low, np.rint(b.high))
    return np.where(b == 0, 0, b * a ** (b.value - 1 if is_whole else b - 1))


def _partial_by_exponent(y: Bounded, a: Bounded, b: Bounded) -> ArrayLike:
    """A negative power of zero is infinite, and has no derivative."""
    return np.where(a == 0, np.where(b < 0, np.nan, 0), y * np.log(a))


def _sigmoid_ends(function: Function, x: Bounded) -> Ends:
    """A sigmoid is often `1 / (1 + exp(-x))`, and then may store the results of its first two steps.

    It is 0 once that exponential overflows, as SciPy's is where the true value is still a subnormal.
    """
    precision, (low, high) = current().precision, _by_exponent(function, x)
    high = np.where(high == 0, np.exp(x.high), high)
    if not precision.stores_steps:
        return low, high
    low, high = intervals.widened(low, high, 2 * precision.storage.unit)
    return np.where(-x.low >= math.log(precision.storage.largest), 0, low), np.minimum(high, 1)


def _function(
    units: float | Callable[..., Array],
    derivative: Callable[..., ArrayLike],
    ends: Callable[..., Ends] = rising,
    **more: Any,
) -> Rule:
    return Rule(ends, units, (derivative,), **more)


_exact = functools.partial(Rule, units=0, keeps_whole=True)
_STAIRS = _exact(rising, partials=(0,))
_SIZE = _exact(by_size, partials=(lambda y, x: 2 * _chosen(x, -x) - 1,))
_SAME = _exact(rising, partials=(1,))
_GREATER = _exact(
    _both_rising, partials=(lambda y, a, b: _chosen(a, b), lambda y, a, b: _chosen(b, a))
)
_LESSER = _exact(
    _both_rising, partials=(lambda y, a, b: _chosen(-a, -b), lambda y, a, b: _chosen(-b, -a))
)
_POWER = Rule(
    _power,
    _units_of_power,
    (_partial_by_base, _partial_by_exponent),
    error_growth=_growth_of_power,
)
_TO_RADIANS = _function(_DIVISION, lambda y, x: math.pi / 180)
_TO_DEGREES = _function(_DIVISION, lambda y, x: 180 / math.pi)

RULES: dict[str, Rule] = {
    "add": Rule(_both_rising, 1, (1, 1), keeps_whole=True),
    "subtract": Rule(_difference, 1, (1, -1), keeps_whole=True),
    "multiply": Rule(corners, 1, (lambda y, a, b: b, lambda y, a, b: a), keeps_whole=True),
    "square": _function(1, lambda y, x: 2 * x, by_size, keeps_whole=True),
    "divide": Rule(_quotient, _DIVISION, (lambda y, a, b: 1 / b, _partial_by_divisor)),
    "reciprocal": _function(_DIVISION, lambda y, x: -np.square(y), _reciprocal),
    "remainder": Rule(_remainder, _DIVISION, (1, lambda y, a, b: -(a // b))),
    "floor_divide": Rule(_floored_quotient, 0, (0, 0)),
    "sqrt": _function(_DIVISION, lambda y, x: 0.5 / y),
    "cbrt": _function(lambda x: _units_of_power(x, np.array(1 / 3)), lambda y, x: y / (3 * x)),
    "hypot": Rule(by_size, _MOST, (lambda y, a, b: a / y, lambda y, a, b: b / y)),
    "power": _POWER,
    "float_power": _POWER,
    "negative": _exact(falling, partials=(-1,)),
    "positive": _SAME,
    "conjugate": _SAME,
    "absolute": _SIZE,
    "fabs": _SIZE,
    "maximum": _GREATER,
    "fmax": _GREATER,
    "minimum": _LESSER,
    "fmin": _LESSER,
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "sign"), _STAIRS),
    "exp": _function(_exponential, lambda y, x: y, _by_exponent),
    "exp2": _function(_exponential, lambda y, x: y * _LN2),
    "expm1": _function(lambda x: _MOST + _exponential(np.maximum(x, 0)), lambda y, x: y + 1),
    "log": _function(_MOST, lambda y, x: 1 / x),
    "log2": _function(_MOST, lambda y, x: 1 / (x * _LN2)),
    "log10": _function(_MOST, lambda y, x: 1 / (x * math.log(10))),
    "log1p": _function(_MOST, lambda y, x: 1 / (1 + x), has_poles=True),
    "sin": _function(_MOST, lambda y, x: np.cos(x), _wave, error_growth=_growth_of_wave),
    "cos": _function(_MOST, lambda y, x: -np.sin(x), _wave, error_growth=_growth_of_wave),
    "tan": _function(
        _FITTED, lambda y, x: 1 + np.square(y), _tangent, error_growth=_growth_of_tangent
    ),
    "arcsin": _function(_MOST, lambda y, x: 1 / np.sqrt(1 - np.square(x))),
    "arccos": _function(_MOST, lambda y, x: -1 / np.sqrt(1 - np.square(x)), falling),
    "arctan": _function(_FITTED, lambda y, x: 1 / (1 + np.square(x))),
    "arctan2": Rule(
        _angle,
        _FITTED,
        (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    ),
    "sinh": _function(lambda x: _MOST + _exponential(x), lambda y, x: np.cosh(x)),
    "cosh": _function(lambda x: _MOST + _exponential(x), lambda y, x: np.sinh(x), by_size),
    "tanh": _function(_FITTED, lambda y, x: 1 - np.square(y)),
    "arcsinh": _function(_FITTED, lambda y, x: 1 / np.sqrt(np.square(x) + 1)),
    "arccosh": _function(_FITTED, lambda y, x: 1 / np.sqrt(np.square(x) - 1)),
    "arctanh": _function(_FITTED, lambda y, x: 1 / (1 - np.square(x)), has_poles=True),
    **dict.fromkeys(("deg2rad", "radians"), _TO_RADIANS),
    **dict.fromkeys(("rad2deg", "degrees"), _TO_DEGREES),
    "erf": _function(1, lambda y, x: _ERF_DERIVATIVE_AT_0 * np.exp(-np.square(x)), _from_one),
    "erfc": _function(
        lambda x: _FITTED + _exponential(np.maximum(x, 0) ** 2),
        lambda y, x: -_ERF_DERIVATIVE_AT_0 * np.exp(-np.square(x)),
        falling,
    ),
    "ndtr": _function(
        lambda x: _FITTED + _exponential(np.minimum(x, 0) ** 2),
        lambda y, x: np.exp(-np.square(x) / 2) / math.sqrt(2 * math.pi),
    ),
    "expit": _function(
        lambda x: _MOST + _exponential(np.minimum(x, 0)), lambda y, x: y * (1 - y), _sigmoid_ends
    ),
}
