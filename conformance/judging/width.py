"""Checks the check: finds the outputs whose accuracy is so loose that zeros would pass."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from opspec.conformance.expected.expectation import Expectation, error_bound
from opspec.conformance.expected.reference import ReferenceFault
from opspec.conformance.judging.comparison import within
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
    """Say whether `terms` lets a zero pass for an element of an output that is no sum.

    A function's size for the inputs' absolute values parts from its own as they grow, so they are scaled up.
    """
    wanted, op = expectation.wanted[number], expectation.case.op
    if wanted.accuracy.kind != "sum" or not wanted.terms:
        return False
    if not is_inexact(wanted.dtype) or expectation.reference.find(f"{op.name}_magnitude"):
        return False
    values = _with_floats(expectation, number, lambda x: 16 * x)
    sizes = _with_floats(expectation, number, lambda x: 16 * abs(x))
    if values.shape != sizes.shape:
        return False
    bound = error_bound(replace(wanted, values=values), sizes)
    passes = within(np.zeros(values.shape, wanted.dtype), values, bound)
    is_loose = (passes & _is_visible(values, wanted.dtype)).any()
    return bool(is_loose) and not _scales_with_inputs(expectation, number)


def loose_outputs(expectations: Iterable[Expectation], level: str) -> list[str]:
    """Return a warning for each output that zeros would pass for, in most of these valid calls."""
    tried: Counter[str] = Counter()
    passed: Counter[str] = Counter()
    misused: dict[str, None] = {}
    by_property: set[str] = set()
    for expectation in expectations:
        with contextlib.suppress(ReferenceFault):  # The calls themselves report it.
            if expectation.unspecified or any(w.values is None for w in expectation.wanted):
                continue
            right = [cast(wanted.values, wanted.dtype) for wanted in expectation.wanted]
            for number, wanted in enumerate(expectation.wanted):
                name, is_exact = wanted.name.partition("[")[0], wanted.terms is None
                if is_exact and not wanted.accuracy.property:
                    continue
                if _is_visible(right[number], wanted.dtype).any():
                    zeroed = [*right[:number], np.zeros_like(right[number]), *right[number + 1 :]]
                    tried[name] += 1
                    by_property.update([name] * is_exact)
                    passed[name] += not judge_values(expectation, zeroed, level)
                    if name not in misused and _misuses_terms(expectation, number):
                        misused[name] = None
    warnings = [
        f"the accuracy of {name} is so loose that zeros would pass in {passed[name]} of {count} cases"
        for name, count in tried.items()
        # A random result may well be all zeros in a small case.
        if passed[name] == count or (2 * passed[name] > count and name not in by_property)
    ]
    advice = "'terms' bounds only sums, so use 'accuracy: derived'"
    return warnings + [f"zeros would pass for some elements of {n}; {advice}" for n in misused]
