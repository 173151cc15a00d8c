"""Holds a result to its bound, and says pass, fail or inconclusive."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

import numpy as np

from opspec.conformance.accuracy.bounds import Bound, Exact
from opspec.conformance.accuracy.error_kinds import INFINITY, NAN, ROUNDING
from opspec.conformance.accuracy.ulps import ulp
from opspec.conformance.tensors import Array, cast, dtype_of, float_limits, is_inexact, place_text

# An error is gross from this many times what is allowed, if it is also this many units in the last place.
_GROSS_EXCESS, _GROSS_ULPS = 16, 32
# A pass means something if no more than this share of the elements is blind.
_MOST_BLIND = 0.01


class Status(enum.Enum):
    PASS = "pass"
    FAIL = "fail"
    #: Nothing is wrong, but the bound is too wide to have shown it.
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str = ""
    #: Of a failure, one of `error_kinds`, or nothing if the error is gross.
    kind: str = ""
    #: The error as a multiple of what is allowed, where it can be measured.
    excess: float = 0
    #: Of a failure, a mask of the wrong elements.
    wrong: Array | None = field(default=None, compare=False)


def judge(name: str, found: Array, bound: Bound, any_nonfinite: bool = False) -> Verdict:
    """Judge a tensor whose shape and dtype are right.

    With `any_nonfinite`, NaN and either infinity stand for each other.
    """
    is_right, allowed = bound.measure(found)
    if any_nonfinite and not is_right.all():
        is_right = is_right | (bound.may_overflow(dtype_of(found)) & ~np.isfinite(found))
    if not is_right.all():
        return _failure(name, found, bound, np.asarray(~is_right), allowed)
    del is_right, allowed  # They are as large as the tensor.
    if fault := bound.collective_fault(found):
        kind = "" if fault.excess > _GROSS_EXCESS else ROUNDING
        return Verdict(Status.FAIL, f"{name} {fault.text}", kind, fault.excess, fault.wrong)
    return judge_right(name, found, bound)


def judge_right(name: str, found: Array, bound: Bound) -> Verdict:
    """Judge a tensor that is within its bound. It passes only if the bound is tight enough to mean something."""
    judged = found.size - bound.left_out
    if (blind := np.count_nonzero(bound.blind(found))) > _MOST_BLIND * judged:
        share = f"{blind / judged:.0%} of its elements ({blind} of {judged})"
        return Verdict(Status.INCONCLUSIVE, f"{name} has a bound too wide to check {share}")
    return Verdict(Status.PASS)


def severity(found: Array, expected: Array, allowed: Array | float) -> tuple[str, float, int]:
    """Return the kind, the excess and the index of the worst among a flat array of wrong elements."""
    dtype = dtype_of(found)
    wide = _wide_dtype(found)
    actual, target = cast(found, wide), cast(expected, wide)
    with np.errstate(all="ignore"):
        miss, unit = np.abs(actual - target), np.ones(found.shape)
        is_gross = is_finite = np.isfinite(actual) & np.isfinite(target)
        if is_inexact(dtype):
            unit = ulp(target, dtype)
            least = _GROSS_ULPS * unit + float(float_limits(dtype).smallest_normal)
            is_gross = is_finite & (miss > least) & (miss > _GROSS_EXCESS * allowed)
        excess = np.where(is_finite, np.nan_to_num(miss / (allowed + unit / 2)), 0)
    is_nan = np.isnan(actual) | np.isnan(target)
    kinds = {"": is_gross, NAN: is_nan, INFINITY: ~is_finite, ROUNDING: is_finite}
    kind = next(kind for kind, among in kinds.items() if among.any())
    worst = int(np.where(kinds[kind], excess, -1).argmax())
    return kind, float(excess[worst]), worst


def _wide_dtype(found: Array) -> str:
    return "complex128" if found.dtype.kind == "c" else "float64"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e6 else f"{number:.3g}"


def _failure(name: str, found: Array, bound: Bound, wrong: Array, allowed: Array) -> Verdict:
    """Describe the worst of the wrong elements."""
    dtype, wide = dtype_of(found), _wide_dtype(found)
    actual, target, allowed = found[wrong], bound.value[wrong], allowed[wrong]
    rounded = cast(target, dtype)
    is_near = is_inexact(dtype) & np.isfinite(rounded)
    measured = np.where(is_near, cast(target, wide), cast(rounded, wide))
    kind, excess, worst = severity(actual, measured, allowed)
    place = np.unravel_index(np.flatnonzero(wrong)[worst], wrong.shape)
    message = f"{name}{place_text(place)} is {actual[worst]!s}, expected {rounded[worst]!s}"
    if 1e-30 < allowed[worst] < np.inf:
        message += f" ± {allowed[worst]:.2g}"
    if not isinstance(bound, Exact) and is_near[worst] and kind not in (NAN, INFINITY):
        with np.errstate(all="ignore"):
            miss = abs(complex(actual[worst]) - measured[worst]) / ulp(measured[worst], dtype)
        message += f": off by {_figure(float(miss))} ULPs, {_figure(excess)} times the bound"
    if wrong.size > 1:
        message += f" ({actual.size} of {wrong.size} differ)"
    return Verdict(Status.FAIL, message, kind, excess, wrong)
