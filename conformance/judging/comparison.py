"""Compares a tensor with its expected output, and gives the judge's verdict as an outcome."""

from __future__ import annotations

from collections.abc import Callable

from opspec.conformance.accuracy.bounds import Bound, Exact
from opspec.conformance.accuracy.verdict import Status, Verdict, judge, judge_right
from opspec.conformance.expected.outputs import ExpectedOutput, shape_matches
from opspec.conformance.judging.outcome import PASSED, Outcome, failed
from opspec.conformance.tensors import Array, cast, dtype_of

UNDECIDED = "rounding could lead the reference down another path"
TOO_WIDE = "the bound is too wide to show a wrong result"


def outcome_from(verdict: Verdict, check: str, too_wide: str = TOO_WIDE) -> Outcome:
    if verdict.status is Status.FAIL:
        return failed(check, verdict.message, verdict.kind, verdict.excess)
    return Outcome(unchecked=too_wide) if verdict.status is Status.INCONCLUSIVE else PASSED


def compare(
    found: Array, expected: ExpectedOutput, bound: Callable[[], Bound], may_be_too_wide: bool = True
) -> Outcome:
    """Judge one output.

    A result with the reference's own bits needs no bound, unless the bound `may_be_too_wide` to
    show a wrong result. Then the case is unchecked, and not passed.
    """
    if dtype_of(found) != expected.dtype:
        problem = f"{expected.name} has dtype {dtype_of(found)}, expected {expected.dtype}"
        return failed("dtype", problem)
    if not shape_matches(found.shape, expected.shape):
        return failed(
            "shape", f"{expected.name} has shape {found.shape}, expected {expected.shape}"
        )
    if expected.values is None or not found.size:
        return PASSED
    found, values = expected.specified(found), expected.specified(expected.values)
    if found.tobytes() == cast(values, expected.dtype).tobytes():
        if not may_be_too_wide:
            return PASSED
        return outcome_from(judge_right(expected.name, found, bound()), "value")
    held_to = Exact(values, expected.accuracy.any_zero_sign) if expected.terms is None else bound()
    return outcome_from(judge(expected.name, found, held_to, expected.any_nonfinite), "value")
