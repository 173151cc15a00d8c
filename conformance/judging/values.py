"""Judges the values of a call's output tensors, each by its accuracy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opspec.codegen.model import AccuracyKind
from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.accuracy.error_kinds import NAN
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.outputs import ExpectedOutput
from opspec.conformance.judging.comparison import UNDECIDED, compare
from opspec.conformance.judging.outcome import Mismatch, Outcome, combined, most_severe
from opspec.conformance.tensors import Array, arrays_in, cast, dtype_of, is_inexact, place_text

_MOST_MEASURED = 10_000


def _stray_nan(expectation: Expectation, found: Array, expected: ExpectedOutput) -> Mismatch | None:
    """Find a NaN that comes from nowhere. A property might miss it, since it compares as false."""
    if expected.values is None or not is_inexact(expected.dtype) or not np.isnan(found).any():
        return None
    given = [*arrays_in(expectation.arguments), expected.values]
    if not all(np.isfinite(array).all() for array in given if is_inexact(dtype_of(array))):
        return None
    place = tuple(np.argwhere(np.isnan(found))[0])
    return Mismatch("value", f"{expected.name}{place_text(place)} is nan, expected a number", NAN)


def _by_properties(expectation: Expectation, tensors: list[Array]) -> Mismatch | None:
    pairs = [
        (t, each)
        for t, each in zip(tensors, expectation.outputs, strict=True)
        if each.accuracy.property
    ]
    if all(expected.values is None for _, expected in pairs):
        return None  # The reference may not even take a call whose values are open.
    if mismatch := most_severe(_stray_nan(expectation, *pair) for pair in pairs):
        return mismatch
    outputs = expectation.by_output(list(map(expectation.widened, tensors)))
    judged = (expected.accuracy.property for _, expected in pairs if expected.values is not None)
    for name in filter(None, dict.fromkeys(judged)):
        if failure := expectation.reference.property_failure(
            name, expectation.exact_names() | outputs
        ):
            return Mismatch("property", failure)
    return None


def _may_be_too_wide(expectation: Expectation, expected: ExpectedOutput) -> bool:
    # A call in a sequence cannot ask the reference again for its magnitudes: the state has moved on.
    if expectation.reference.contract.has_state and not expectation.has_derived_values:
        return False
    return bool(expected.is_derived or expected.terms or expected.ulps)


def judge_values(
    expectation: Expectation,
    tensors: list[Array],
    allowances: Allowances,
    recorded: list[Array] | None = None,
    slack: Callable[[Array], Array] | None = None,
) -> Outcome:
    """`recorded` overrides the reference for exact outputs. `slack` widens each tensor's bound."""
    outcomes, is_undecided = [], expectation.is_undecided(allowances)
    for number, (found, expected) in enumerate(zip(tensors, expectation.outputs, strict=True)):
        if expected.accuracy.property or is_undecided:
            expected = replace(expected, values=None, shape=expected.declared_shape)
        elif recorded and expected.terms is None and expected.values is not None:
            expected = replace(expected, values=recorded[number], shape=recorded[number].shape)
        more = slack(found) if slack else None
        bound = functools.partial(expectation.bound, number, allowances, more)
        outcomes.append(compare(found, expected, bound, _may_be_too_wide(expectation, expected)))
    if (outcome := combined(outcomes)).mismatch:
        return outcome
    if mismatch := _by_properties(expectation, tensors):
        return Outcome(mismatch)
    return Outcome(unchecked=_not_compared(expectation, is_undecided) or outcome.unchecked)


def _not_compared(expectation: Expectation, is_undecided: bool) -> str:
    """Say why a call's values cannot be compared, or nothing if they can or it has none."""
    outputs = expectation.case.op.outputs
    if all(o.kind == "tensor" for o in outputs) and all(
        0 in each.shape for each in expectation.outputs
    ):
        return ""
    if all(output.accuracy.kind == AccuracyKind.OPAQUE for output in outputs):
        return "every output is opaque"
    if any(each.is_hidden for each in expectation.outputs):
        return "nearly every element of an output is unspecified"
    return UNDECIDED if is_undecided else expectation.unspecified


def find_bounds(expectation: Expectation, allowances: Allowances) -> None:
    """Make the calls of the reference that judging will need. Raises BrokenReference."""
    for number, expected in enumerate(expectation.outputs):
        if expected.values is not None and _may_be_too_wide(expectation, expected):
            expectation.bound(number, allowances)


def nearness(
    expectation: Expectation, tensors: list[Array], allowances: Allowances
) -> float | None:
    """Return the largest share of its bound that an error takes. Large outputs are not measured."""
    shares = [
        expectation.bound(number, allowances).sharpness(found).share_of_bound
        if found.tobytes() != cast(expected.values, expected.dtype).tobytes()
        else 0.0
        for number, (found, expected) in enumerate(zip(tensors, expectation.outputs, strict=True))
        if expected.terms is not None
        and expected.values is not None
        and not expected.accuracy.property
        and is_inexact(expected.dtype)
        and 0 < found.size <= _MOST_MEASURED
    ]
    return max(shares, default=None)
