"""Judges every element of a gradient by the bound that the reference's own steps give it."""

from __future__ import annotations

import numpy as np

from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.accuracy.bounds import Masked
from opspec.conformance.accuracy.numpy_bounds import DerivedBounds
from opspec.conformance.accuracy.verdict import judge
from opspec.conformance.expected.finite_differences import FiniteDifferences
from opspec.conformance.judging.comparison import UNDECIDED, outcome_from
from opspec.conformance.judging.outcome import Outcome
from opspec.conformance.tensors import Array, dtype_of

_TOO_WIDE = "the derived bound is too wide to show a wrong gradient"


def _may_be_infinite(slopes: FiniteDifferences, derived: DerivedBounds) -> bool:
    """A tangent has the dtype of its output, which may be narrower than the source's."""
    pairs = zip(derived.bounds, slopes.sources, strict=True)
    return any(
        bound.may_overflow(dtype).any()
        for bound, (*_, array) in pairs
        for dtype in set(map(dtype_of, (array, *slopes.cotangents)))
    )


def judge_derived(
    slopes: FiniteDifferences,
    source: int,
    found: Array,
    allowances: Allowances,
    by_tangents: bool,
    left_out: Array | None = None,
) -> Outcome:
    derived = slopes.derived(allowances, by_tangents)
    if derived.is_undecided:
        return Outcome(unchecked=UNDECIDED)
    # An infinite derivative turns a tangent of zero into NaN, which reaches every element.
    if by_tangents and not np.isfinite(found).all() and _may_be_infinite(slopes, derived):
        return Outcome(unchecked="forward mode has no gradient beside an infinite derivative")
    bound = derived.bounds[source]
    verdict = judge("the gradient", found, bound if left_out is None else Masked(bound, left_out))
    return outcome_from(verdict, "gradient", _TOO_WIDE)
