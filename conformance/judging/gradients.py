"""Judges a backend's gradients.

An op whose accuracy is derived has a bound on every element (see `derived_gradients`). A golden
vector may state the gradient. Any other is probed by finite differences of the reference: at its
largest element, at a few random ones, and along one direction through all of them. A probe that
disagrees is repeated with 8 times the step, to tell a fault from a discontinuity or from truncation
error.

Every tolerance comes from the case and the reference, so no gradient can widen its own.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from opspec._base import dtypes
from opspec.conformance.accuracy.allowances import NO_ALLOWANCES, Allowances
from opspec.conformance.accuracy.bounds import within
from opspec.conformance.accuracy.error_kinds import NAN
from opspec.conformance.accuracy.verdict import severity
from opspec.conformance.expected.finite_differences import (
    KINK,
    DirectionalDerivative,
    FiniteDifferences,
    Place,
)
from opspec.conformance.expected.reference import NoBound
from opspec.conformance.judging.derived_gradients import judge_derived
from opspec.conformance.judging.outcome import PASSED, Mismatch, Outcome, failed, most_severe
from opspec.conformance.tensors import (
    Array,
    arrays_in,
    dtype_of,
    exact,
    float_limits,
    place_text,
)

_PROBES_BY_SIZE = ((60, 8), (600, 3))
# Where the whole of a source has no derivative, this many of its elements must have one.
_LEAST_PROBES = 3
_NO_DERIVATIVE = Outcome(unchecked="the reference has no derivative at values that are not finite")
_AT_A_KINK = Outcome(unchecked="the reference has no derivative at a tie, a jump or a huge value")
_NO_SINGLE_VALUE = Outcome(unchecked="an output that a property judges has no single derivative")
_OF_COMPLEX = Outcome(
    unchecked="the gradient of a complex output is checked only in reverse mode, by a derived bound"
)
_OF_NOTHING = Outcome(unchecked="no output is floating, so there is no gradient to compare")
_THROUGH_UNSPECIFIED = Outcome(unchecked="the gradient is not finite beside unspecified elements")
_OVERFLOWS = Outcome(unchecked="the terms of the gradient overflow")
_TOO_WIDE = Outcome(unchecked="the error that the outputs may have leaves the gradient open")


def judge_gradients(
    differences: FiniteDifferences,
    gradients: list[Array],
    allowances: Allowances = NO_ALLOWANCES,
    by_tangents: bool = False,
) -> Outcome:
    """`by_tangents` says that the gradients were put together from forward-mode derivatives."""
    is_complex = any(
        expected.dtype in dtypes.COMPLEX for expected in differences.expectation.outputs
    )
    if not differences.outputs or (by_tangents and differences.is_complex):
        return _OF_COMPLEX if is_complex else _OF_NOTHING
    unchecked = _OF_COMPLEX.unchecked if is_complex and not differences.is_complex else ""
    mismatches = []
    for source, ((name, number, _), found) in enumerate(
        zip(differences.sources, gradients, strict=True)
    ):
        outcome = _judge_source(differences, source, found, allowances, by_tangents)
        if outcome.mismatch:
            listed = isinstance(differences.expectation.arguments[name], tuple)
            title = f"{name}[{number}]" if listed else name
            message = f"by {title}, {outcome.mismatch.message}"
            mismatches.append(replace(outcome.mismatch, message=message))
        unchecked = unchecked or outcome.unchecked
    return Outcome(most_severe(mismatches)) if mismatches else Outcome(unchecked=unchecked)


def recorded_gradients_mismatch(differences: FiniteDifferences) -> Mismatch | None:
    """Say where a golden vector's gradients are not those of the reference."""
    for source, (name, _, array) in enumerate(differences.sources):
        recorded = _recorded(differences, source)
        if (
            recorded is not None
            and array.size
            and not differences.is_complex
            and (mismatch := _by_differences(differences, source, recorded).mismatch)
            and not _is_within_derived_bound(differences, source, recorded)
        ):
            return Mismatch("gradient", f"by {name}, {mismatch.message}")
    return None


def _is_within_derived_bound(differences: FiniteDifferences, source: int, found: Array) -> bool:
    """Differences know only the outputs' sizes, so they miss the rounding of larger steps that cancel."""
    with contextlib.suppress(NoBound):
        if differences.expectation.is_derived:
            return judge_derived(differences, source, found, NO_ALLOWANCES, False) == PASSED
    return False


def _recorded(differences: FiniteDifferences, source: int) -> Array | None:
    recorded, (name, number, _) = differences.expectation.case.recorded, differences.sources[source]
    if recorded and recorded.gradients and name in recorded.gradients:
        if differences.has_unspecified:  # A vector's cotangents are ones at those elements too.
            return None
        return arrays_in(recorded.gradients[name])[number]
    return None


def _judge_source(
    differences: FiniteDifferences,
    source: int,
    found: Array,
    allowances: Allowances,
    by_tangents: bool,
) -> Outcome:
    array = differences.sources[source][2]
    if (found.shape, found.dtype) != (array.shape, array.dtype):
        forms = [f"{each.dtype}{list(each.shape)}" for each in (found, array)]
        return failed("gradient", f"the gradient is {forms[0]}, expected {forms[1]}")
    if array.size and any(
        differences.expectation.outputs[n].accuracy.property for n in differences.outputs
    ):
        return _NO_SINGLE_VALUE
    if differences.has_unspecified and not np.isfinite(found).all():
        return _judge_finite(differences, source, found, allowances, by_tangents)
    if array.size and differences.expectation.is_derived:
        if not differences.differentiable:
            return _NO_DERIVATIVE
        try:
            return judge_derived(differences, source, found, allowances, by_tangents)
        except NoBound as error:  # Finite differences need no rule, but take only real numbers.
            if differences.is_complex:
                return Outcome(unchecked=str(error))
    if (recorded := _recorded(differences, source)) is None:
        return _by_differences(differences, source, found) if array.size else PASSED
    expected, epsilon = exact(recorded), float(float_limits(dtype_of(array)).eps)
    if within(
        found, expected, 2 * differences.carried_error + 8 * epsilon * np.abs(expected)
    ).all():
        return PASSED
    return failed(
        "gradient",
        f"the gradient is {found.tolist()}, but the golden vector has {expected.tolist()}",
    )


def _judge_finite(
    differences: FiniteDifferences,
    source: int,
    found: Array,
    allowances: Allowances,
    by_tangents: bool,
) -> Outcome:
    """An unspecified element may have no derivative, and its zero cotangent then gives a NaN.

    Nothing says which elements that reaches. So the finite ones can fail the case, but not pass it.
    """
    if differences.expectation.is_derived and differences.differentiable:
        with contextlib.suppress(NoBound):
            left_out = np.asarray(~np.isfinite(found))
            outcome = judge_derived(differences, source, found, allowances, by_tangents, left_out)
            if outcome.mismatch:
                return outcome
    return _THROUGH_UNSPECIFIED


def _by_differences(differences: FiniteDifferences, source: int, found: Array) -> Outcome:
    """Probe the largest element, a few others, and one direction through the whole source."""
    if not differences.differentiable:
        return _NO_DERIVATIVE
    if not np.isfinite(exact(found)).all():
        # Terms near the end of the range overflow in some orders of summing, though their sum fits.
        most = float(float_limits(dtypes.accumulator(dtype_of(found))).max)
        if differences.gradient_size(source).terms > most / 2:
            return _OVERFLOWS
    if np.isnan(exact(found)).any():
        return failed("gradient", "the gradient holds NaN", NAN)
    found = differences.defined_part(source, found)
    size, count = differences.expectation.case.size, len(differences.sources)
    probes = -(-next((n for limit, n in _PROBES_BY_SIZE if size <= limit), 0) // count)
    others = np.random.RandomState(differences.seed).permutation(found.size)[:probes]
    flat = dict.fromkeys([np.abs(exact(found)).argmax(), *others])
    places = [tuple(map(int, np.unravel_index(index, found.shape))) for index in flat]
    outcomes = []
    with np.errstate(all="ignore"):
        for place in (*places, None):
            outcomes.append(_probe(differences, source, place, found))
    if mismatch := most_severe(outcome.mismatch for outcome in outcomes):
        return Outcome(mismatch)
    *singles, whole = outcomes
    is_enough = set(singles) == {PASSED} and len(singles) >= min(_LEAST_PROBES, found.size)
    return PASSED if is_enough else whole


def _tolerance(
    differences: FiniteDifferences, source: int, direction: Array, derivative: DirectionalDerivative
) -> float:
    """Return how far one element of the gradient may lie from `derivative`, before it is rounded.

    An output's error reaches the gradient divided by the scale of the input: a mean's gradient by a
    weight near 0.001 is a difference of terms 1,000 times the size of the mean.
    """
    array = differences.sources[source][2]
    sizes = np.abs(np.where(differences.direction(source, None), exact(array), 1))
    sizes = np.where(sizes, sizes, sizes.max() or 1)[direction != 0]
    scale = float(np.mean(np.maximum(sizes, 1e-30) ** -2.0) ** -0.5)
    terms = derivative.output_terms
    # An element may be what is left when terms as large as the gradient's largest cancel.
    cancelled = 4 * terms * differences.gradient_size(source).largest if terms else 0
    epsilon = float(float_limits(dtypes.accumulator(dtype_of(array))).eps)
    rounding = epsilon * ((derivative.terms + 4) * derivative.magnitude + cancelled)
    return derivative.error + derivative.carried_error / min(scale, 1) + rounding


def _probe(differences: FiniteDifferences, source: int, place: Place, found: Array) -> Outcome:
    """Compare one element, or with no `place` a weighted sum of them all."""
    if (derivative := differences.derivative(source, place)) is None:
        return _AT_A_KINK
    direction, gradient = differences.direction(source, place), exact(found)
    limits, margin = (
        float_limits(dtype_of(found)),
        _tolerance(differences, source, direction, derivative),
    )
    if place is None:
        if np.isinf(gradient).any():  # An overflow; single elements tell whether it is right.
            return _TOO_WIDE
        size = max(derivative.magnitude, differences.gradient_size(source).total)
        rounding = float(limits.eps) * size + found.size * float(limits.smallest_normal)
        total, margin = float((gradient * direction).sum()), margin * found.size**0.5 + rounding
        miss = abs(total - derivative.value)
        agrees = miss <= margin
        problem = f"a weighted sum of the gradient is {total:.7g}, expected {derivative.value:.7g}"
    else:
        size, miss = derivative.magnitude, abs(float(gradient[place]) - derivative.value)
        agrees = bool(
            within(np.asarray(found[place]), np.asarray(derivative.value), margin + 1e-37)
        )
        digits = max(7, limits.precision)
        problem = f"the gradient{place_text(place)} is {found[place]!s}, expected {derivative.value:.{digits}g} ± {margin:.2g}"
    if agrees:
        # Cotangents are near 1, so a margin of half that, and of half the derivative, shows nothing.
        return PASSED if margin < max(size, 1) / 2 else _TOO_WIDE
    # Across a jump, the derivative depends on the step.
    if (again := differences.derivative(source, place, 8)) is None:
        return _AT_A_KINK
    change = abs(again.value - derivative.value)
    if change > KINK * derivative.magnitude + derivative.error:
        return _AT_A_KINK
    # At an inflection the two sides agree, and so hide an error that grows as the step squared.
    # It is 1/63 of the change between these steps; twice that is allowed.
    if miss <= margin + change / 32:
        return PASSED
    # The steps grow with the value. Far from zero, both may span many stairs, which look like a slope.
    finer = differences.derivative(source, place, 2.0**-8)
    if finer is None or abs(finer.value - derivative.value) > miss / 2 + finer.error:
        return _AT_A_KINK
    got = np.array([total]) if place is None else found[place].reshape(1)
    return failed("gradient", problem, *severity(got, np.array([derivative.value]), margin)[:2])
