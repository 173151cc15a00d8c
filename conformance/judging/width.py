"""Finds the outputs whose declared accuracy is too loose to show a wrong result.

On valid cases, each inexact output is replaced by zeros and judged. An output is reported if zeros
pass, or if the judge calls its bound too wide, in most cases or in every case of one dtype.
So is one that `unspecified_where` hides nearly all of.
"""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from opspec._base import dtypes
from opspec.codegen.model import AccuracyKind, Op, Output
from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.accuracy.bounds import within
from opspec.conformance.accuracy.verdict import Status, judge_right
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.outputs import error_bound
from opspec.conformance.expected.reference import BrokenReference
from opspec.conformance.judging.values import judge_values
from opspec.conformance.tensors import Array, cast, float_limits, is_inexact, map_arrays


def _is_visible(values: Array, dtype: str) -> Array:
    """Say which values are finite, and too large to be flushed to zero."""
    sizes = np.abs(cast(cast(values, dtype), "complex128"))
    least = 4 * float(float_limits(dtype).smallest_normal) if is_inexact(dtype) else 1
    return np.asarray(np.isfinite(sizes) & (sizes >= least))


def _with_floats(expectation: Expectation, number: int, change: Callable[[Array], Array]) -> Array:
    """Return what the reference gives for an output when each floating input is changed."""
    names = expectation.exact_names()
    inputs = {tensor.name: names[tensor.name] for tensor in expectation.case.op.inputs}
    with np.errstate(all="ignore"):
        inputs = map_arrays(lambda a: np.asarray(change(a)) if a.dtype.kind in "fc" else a, inputs)
    return expectation.reference.flat(expectation.call(names | inputs))[number]


def _scales_with_inputs(expectation: Expectation, number: int) -> bool:
    """Say whether doubling the inputs multiplies an output by a power of 2, as it does a sum of products."""
    before = cast(expectation.reference.flat(expectation.results)[number], "complex128")
    after = cast(_with_floats(expectation, number, lambda x: 2 * x), "complex128")
    with np.errstate(all="ignore"):
        return before.shape == after.shape and any(
            np.allclose(before * 2.0**degree, after, 1e-9, 1e-300, equal_nan=True)
            for degree in range(-2, 5)
        )


def _misuses_terms(expectation: Expectation, number: int) -> bool:
    """Say whether `terms` lets a zero pass for an element of an output that is not a sum.

    The bound of a sum assumes that `f(abs(x))` is the size of the terms of `f(x)`. For other
    functions the two diverge as x grows, so this scales the inputs up.
    """
    expected, op = expectation.outputs[number], expectation.case.op
    if expected.accuracy.kind != AccuracyKind.SUM or not expected.terms:
        return False
    if not is_inexact(expected.dtype) or expectation.reference.find(f"{op.name}_magnitude"):
        return False
    values = _with_floats(expectation, number, lambda x: 16 * x)
    sizes = _with_floats(expectation, number, lambda x: 16 * abs(x))
    if values.shape != sizes.shape:
        return False
    bound = error_bound(replace(expected, values=values), sizes)
    passes = within(np.zeros(values.shape, expected.dtype), values, bound)
    is_loose = expected.specified(np.asarray(passes & _is_visible(values, expected.dtype))).any()
    return bool(is_loose) and not _scales_with_inputs(expectation, number)


_ADVICE = {
    AccuracyKind.ULPS: "lower 'ulps', or use 'accuracy: derived'",
    AccuracyKind.SUM: "lower 'terms', or use 'accuracy: derived'",
    AccuracyKind.DERIVED: "write the reference so that its steps do not cancel, or allow fewer of them to round",
    AccuracyKind.PROPERTY: "make the property refuse a wrong result",
}
# One dtype alone is loose if all of its cases are, and it has at least this many.
_CASES_OF_A_DTYPE = 3


def _looseness(output: Output, trials: list[tuple[str, bool]]) -> str:
    """Say which cases are loose, if too many are. A trial is a dtype and whether its case is loose."""
    passed = sum(is_loose for _, is_loose in trials)
    # A random result may well be all zeros in a small case.
    if output.accuracy.property:
        return f"all {passed} cases" if trials and passed == len(trials) else ""
    if 2 * passed > len(trials):
        return f"{passed} of {len(trials)} cases"
    counts = Counter(trials)
    loose = [
        dtype
        for dtype in dtypes.ALL
        if counts[dtype, True] >= _CASES_OF_A_DTYPE and not counts[dtype, False]
    ]
    return f"every case of {dtypes.describe(tuple(loose))}" if loose else ""


def _passes_zeros(
    expectation: Expectation, number: int, right: list[Array], allowances: Allowances
) -> bool:
    # A NaN in its right place says nothing of the numbers beside it.
    is_finite = np.isfinite(cast(right[number], "complex128"))
    zeros = np.where(is_finite, np.zeros_like(right[number]), right[number])
    zeroed = [*right[:number], zeros, *right[number + 1 :]]
    return not judge_values(expectation, zeroed, allowances).mismatch


def _is_too_wide(
    expectation: Expectation, number: int, right: Array, allowances: Allowances
) -> bool:
    expected = expectation.outputs[number]
    if expected.accuracy.property:
        return False
    verdict = judge_right(expected.name, right, expectation.bound(number, allowances))
    return verdict.status is Status.INCONCLUSIVE


def hidden_outputs(op: Op, expectations: Iterable[Expectation]) -> list[str]:
    """Return a message for each output that is nearly all unspecified in too many of these valid calls."""
    outputs = [output for output in op.outputs if output.accuracy.unspecified_where]
    trials: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    for expectation in expectations if outputs else ():
        with contextlib.suppress(BrokenReference):  # The calls themselves report it.
            for each in expectation.outputs:
                if each.values is not None and each.values.size:
                    trials[each.name.partition("[")[0]].append((each.dtype, each.is_hidden))
    advice = "narrow the condition, or add hints that keep the drawn values clear of it"
    return [
        f"'unspecified_where' hides nearly all of {output.name} in {cases}; {advice}"
        for output in outputs
        if (cases := _looseness(output, trials[output.name]))
    ]


def loose_outputs(op: Op, expectations: Iterable[Expectation], allowances: Allowances) -> list[str]:
    """Return a message for each output whose check says nothing in too many of these valid calls."""
    by_zeros: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    by_width: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    misused: dict[str, None] = {}
    for expectation in expectations:
        with contextlib.suppress(BrokenReference):  # The calls themselves report it.
            if expectation.unspecified or any(each.values is None for each in expectation.outputs):
                continue
            right = [cast(expected.values, expected.dtype) for expected in expectation.outputs]
            for number, expected in enumerate(expectation.outputs):
                name, is_exact = expected.name.partition("[")[0], expected.terms is None
                if is_exact and not expected.accuracy.property:
                    continue
                if not _is_visible(right[number], expected.dtype).any():
                    continue
                passes = _passes_zeros(expectation, number, right, allowances)
                is_too_wide = passes or _is_too_wide(expectation, number, right[number], allowances)
                by_zeros[name].append((expected.dtype, passes))
                by_width[name].append((expected.dtype, is_too_wide))
                if name not in misused and _misuses_terms(expectation, number):
                    misused[name] = None
    messages = []
    for output in (output for output in op.outputs if output.accuracy.kind in _ADVICE):
        if cases := _looseness(output, by_zeros[output.name]):
            effect = f"zeros would pass in {cases}"
        elif cases := _looseness(output, by_width[output.name]):
            effect = f"a large error would pass in {cases}"
        else:
            continue
        advice = _ADVICE[output.accuracy.kind]
        messages.append(f"the accuracy of {output.name} is so loose that {effect}; {advice}")
    advice = "'terms' bounds only sums, so use 'accuracy: derived'"
    return messages + [f"zeros would pass for some elements of {n}; {advice}" for n in misused]
