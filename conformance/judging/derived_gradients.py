"""Judges every element of a gradient by the span that the reference's own steps give it."""

from __future__ import annotations

from dataclasses import replace

from opspec.conformance.expected.expectation import Wanted
from opspec.conformance.expected.slopes import Slopes
from opspec.conformance.judging.comparison import compare, is_uninformative
from opspec.conformance.judging.outcome import Mismatch, Outcome
from opspec.conformance.judging.values import UNDECIDED, with_hint
from opspec.conformance.tensors import Array, dtype_of

_TOO_WIDE = "the gradient's derived bound is so wide that zeros would pass"


def judge_derived(
    slopes: Slopes, source: int, found: Array, level: str, by_tangents: bool
) -> Outcome:
    def at(level: str) -> Mismatch | None:
        derived = slopes.derived(level, by_tangents)
        if derived.is_undecided:
            return Mismatch("gradient", UNDECIDED)
        span = derived.spans[source]
        wanted = Wanted("the gradient", dtype_of(found), found.shape, span.value, 0)
        mismatch = compare(found, wanted, lambda: span)
        return mismatch and replace(mismatch, check="gradient")

    derived = slopes.derived(level, by_tangents)
    if derived.is_undecided:
        return Outcome(unchecked=UNDECIDED)
    if mismatch := with_hint(at, level):
        return Outcome(mismatch)
    return Outcome(unchecked=_TOO_WIDE * is_uninformative(derived.spans[source], dtype_of(found)))
