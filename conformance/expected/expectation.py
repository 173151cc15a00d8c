"""What a case must give: errors, dtypes and shapes from the model, and values from the reference.

An `Expectation` interprets the spec at once, and calls the reference only when values are needed.
The reference gets widened inputs, so its result stands for the exact one. An output's tolerance
depends on its accuracy: a number of ULPs, a bound derived from the reference's steps (see
`tracking`), or for a sum the usual forward error bound, `terms * eps * sum(abs(term))`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from opspec._base import dtypes
from opspec.codegen.model import AccuracyKind
from opspec.conformance.accuracy.allowances import NO_ALLOWANCES, Allowances
from opspec.conformance.accuracy.bounds import Bound, IntervalBound, Masked, Within
from opspec.conformance.accuracy.intervals.array import needs_uint64, plain
from opspec.conformance.accuracy.intervals.derivation import TERMS_OF_AN_EXACT_SUM, Interval
from opspec.conformance.accuracy.numpy_bounds import DerivedBounds
from opspec.conformance.accuracy.precision import Precision
from opspec.conformance.accuracy.ulps import interval_in_ulps
from opspec.conformance.case import ArgumentDict, Case, RecordedResult, Value
from opspec.conformance.expected.interpreter import CallAnalysis, Evaluator, interpret
from opspec.conformance.expected.outputs import (
    ExpectedOutput,
    error_bound,
    finite_size,
    shape_matches,
    unspecified_elements,
)
from opspec.conformance.expected.reference import BrokenReference, Reference
from opspec.conformance.expected.term_counts import count_terms, is_whole, refilled
from opspec.conformance.expected.tracking import Tracked, scale_of
from opspec.conformance.tensors import (
    Array,
    arrays_in,
    cast,
    dtype_of,
    exact,
    float_limits,
    is_inexact,
    map_arrays,
    narrow_dtype,
    without_subnormals,
)

T = TypeVar("T")
# Beside an element's counted terms, room for a kernel that scales its sum or starts from a constant.
_SPARE_TERMS = 2 * TERMS_OF_AN_EXACT_SUM


class Expectation:
    """One case on a backend with 64-bit dtypes, or with `narrows` on one without."""

    def __init__(self, case: Case, reference: Reference, narrows: bool) -> None:
        self.case, self.reference, self.narrows = case, reference, narrows
        self.arguments = (
            map_arrays(_narrowed, dict(case.arguments)) if narrows else dict(case.arguments)
        )
        self.analysis = self._analysed()
        #: Whether bounds come from the reference's own steps. Those of gradients do even in a call
        #: whose outputs are exact.
        self.is_derived = any(
            output.accuracy.kind == AccuracyKind.DERIVED for output in case.op.outputs
        )
        self._derived: dict[Precision, DerivedBounds] = {}
        #: The first input with an integer that the backend cannot hold.
        self.unfit = next(
            (
                n
                for n, v in self.arguments.items()
                if narrows and any(dtype_of(a) in dtypes.NARROWED for a in arrays_in(v))
            ),
            None,
        )

    @classmethod
    def of(cls, case: Case, reference: Reference, narrows: bool) -> Expectation:
        if (key := (Expectation, narrows)) not in case.memo:
            case.memo[key] = cls(case, reference, narrows)
        return case.memo[key]

    def kept(self, name: tuple[object, ...], compute: Callable[[], T], is_timed: bool = True) -> T:
        """Return what `compute` gives for this case, or has given in an earlier run."""
        case, store = self.case, self.reference.store
        if not store.has_admitted(case):
            return compute()
        return store.result((case.id, self.narrows, *name), compute, is_timed and case.is_large)

    def kept_bounds(
        self, name: tuple[object, ...], derive: Callable[[], DerivedBounds]
    ) -> DerivedBounds:
        """Like `kept`. A kept bound that was sampled must be derived again for some results."""
        if resampler := (bounds := self.kept(name, derive)).resampler:
            resampler.remake = lambda: derive().resampler
        return bounds

    def _analysed(self) -> CallAnalysis:
        evaluator, given = self.reference.evaluator(self.narrows), self.arguments

        def without_arguments() -> tuple[CallAnalysis, list[str]]:
            analysis = interpret(self.case.op, given, evaluator)
            same = [n for n, value in analysis.names.items() if n in given and value is given[n]]
            names = analysis.names | dict.fromkeys(same)
            return replace(analysis, evaluator=Evaluator(), names=names), same

        analysis, same = self.kept(("analysis",), without_arguments, is_timed=False)
        analysis.evaluator = evaluator
        analysis.names.update({name: given[name] for name in same})
        return analysis

    @property
    def unspecified(self) -> str:
        """Why the call's values have no single right answer, or "" if they have one."""
        if any(broken.compiled == "unspecified" for broken in self.analysis.broken):
            return "the spec leaves the values open where a rule is broken"
        if self._depends_on_subnormals:
            return "the values depend on whether subnormals are flushed"
        return ""

    @cached_property
    def _depends_on_subnormals(self) -> bool:
        """Whether a rounded result changes when subnormal inputs are flushed to zero, as they may be."""
        op = self.case.op
        rounded = [
            output.accuracy.kind in (AccuracyKind.ROUNDED, AccuracyKind.ULPS)
            for output in op.outputs
        ]
        if not (any(rounded) and "subnormal" in self.case.kinds and self.analysis.runs):
            return False
        return self.kept(("subnormals",), self._changes_when_flushed)

    def _changes_when_flushed(self) -> bool:
        op = self.case.op
        flushed = {
            t.name: map_arrays(
                lambda a: self.widened(without_subnormals(a)), self.analysis.names[t.name]
            )
            for t in op.inputs
        }
        ways = (self.results, self.call(self.exact_names() | flushed))
        kept, lost = ([cast(a, "complex128") for a in self.reference.flat(way)] for way in ways)
        made = {each[0] for o in op.outputs if o.dtype for each in self.analysis.describe(o, op)}
        # Each output may itself be flushed, in the dtype that it is computed in.
        widest = "float64" if made & {"float64", "complex128"} else "float32"
        tiny = float(float_limits(widest).smallest_normal)
        return not all(
            a.shape == b.shape and np.allclose(a, b, 0, tiny, equal_nan=True)
            for a, b in zip(kept, lost, strict=True)
        )

    def call(self, names: Mapping[str, Value], suffix: str = "") -> list[Value]:
        """Call the reference on this case's behalf. A call in a sequence has no id of its own."""
        case, is_whole = self.case, not self.reference.contract.has_state
        large = case.size + 1 if is_whole and case.is_large and not case.recorded else 0
        return self.reference.call(names, case.id if is_whole else "", suffix, large)

    def forget(self) -> None:
        """Free the results, and all that is cached from them. They are computed again if needed."""
        for name in ("results", "outputs", "_magnitudes", "term_counts", "radii"):
            vars(self).pop(name, None)
        self._derived.clear()
        self.case.memo.keep_only(Expectation)

    def as_recorded(self) -> RecordedResult:
        """Return what a golden vector would state for this call."""
        op, broken = self.case.op, self.analysis.broken
        outputs = None
        gives = self.analysis.runs and not self.unspecified and not (broken and op.effects)
        if gives and all(output.accuracy.kind != AccuracyKind.OPAQUE for output in op.outputs):
            outputs = self.by_output(
                [cast(expected.values, expected.dtype) for expected in self.outputs]
            )
        if broken:
            return RecordedResult(rule=broken[0].rule, error=broken[0].error, compiled=outputs)
        return RecordedResult(outputs=outputs)

    def by_output(self, tensors: list[Array]) -> dict[str, Value]:
        """Return the reference's outputs by name, with these in place of its tensors."""
        declared, given = self.case.op.outputs, iter(tensors)
        outputs = dict(zip((output.name for output in declared), self.results, strict=True))
        for output in (output for output in declared if output.kind == "tensor"):
            listed = outputs[output.name]
            outputs[output.name] = (
                tuple(next(given) for _ in listed) if output.loop else next(given)
            )
        return outputs

    def widened(self, array: Array) -> Array:
        """Return a tensor as the reference and the properties get it."""
        is_ordinary = self._is_vectorised and dtype_of(array) not in dtypes.COMPLEX
        return plain(array, self._keeps_uint64) if is_ordinary else exact(array)

    @cached_property
    def _keeps_uint64(self) -> bool:
        return needs_uint64(arrays_in(self.arguments))

    @cached_property
    def _is_vectorised(self) -> bool:
        """Whether integers are int64. Python's own never overflow, but much of NumPy refuses them.

        They also raise for a division by zero, where an element may be unspecified.
        """
        if any(output.accuracy.unspecified_where for output in self.case.op.outputs):
            return True
        kinds = {output.accuracy.kind for output in self.case.op.outputs}
        return bool(self.case.op.reference) or not kinds.isdisjoint(
            (AccuracyKind.DERIVED, AccuracyKind.ULPS, AccuracyKind.PROPERTY)
        )

    def exact_names(self) -> dict[str, Value]:
        inputs = {
            tensor.name: map_arrays(self.widened, self.analysis.names[tensor.name])
            for tensor in self.case.op.inputs
            if tensor.kind != "nested"
        }
        lets = {
            n: self.analysis.value(f.expr)
            for n, f in self.case.op.lets.items()
            if n not in self.analysis.names and n in self.reference.takes()
        }
        return self.analysis.names | lets | inputs

    @cached_property
    def results(self) -> list[Value]:
        return self.kept(("results",), lambda: self.call(self.exact_names()))

    @cached_property
    def outputs(self) -> list[ExpectedOutput]:
        """Every output tensor, in order."""
        op, expected = self.case.op, []
        for position, output in enumerate(op.outputs):
            if output.kind != "tensor":
                continue
            described = self.analysis.describe(output, op)
            values: list[object] = [None] * len(described)
            if not self.unspecified and output.accuracy.kind != AccuracyKind.OPAQUE:
                values = list(self.results[position]) if output.loop else [self.results[position]]
                if len(values) != len(described):
                    raise BrokenReference(
                        f"the reference gives {len(values)} tensors as {output.name}, but the spec says {len(described)}"
                    )
                # Further on, None stands for values that are unspecified, and so not compared.
                if any(map(_holds_none, values)):
                    raise BrokenReference(f"the reference leaves None in {output.name}")
            for number, ((dtype, shape, names), value) in enumerate(
                zip(described, values, strict=True)
            ):
                name = f"{output.name}[{number}]" if output.loop else output.name
                array = None if value is None else np.asarray(value)
                if array is not None and not shape_matches(array.shape, shape):
                    raise BrokenReference(
                        f"the reference gives {name} the shape {array.shape}, but the spec says {shape}"
                    )
                evaluate, accuracy = self.analysis.evaluator.evaluate, output.accuracy
                if accuracy.exact_if and evaluate(accuracy.exact_if.expr, names):
                    accuracy = replace(accuracy, kind=AccuracyKind.EXACT, terms=None, ulps=None)
                terms = evaluate(f.expr, names) if (f := accuracy.terms) else None
                ulps = evaluate(f.expr, names) if (f := accuracy.ulps) else None
                kind = accuracy.kind
                is_rounded = is_inexact(dtype) or kind == AccuracyKind.DERIVED
                if kind in (AccuracyKind.EXACT, AccuracyKind.PROPERTY) or not is_rounded:
                    terms = ulps = None
                elif not accuracy.terms:
                    terms = 0
                found = shape if array is None else array.shape
                each = ExpectedOutput(name, dtype, found, array, terms, accuracy, shape, ulps)
                if array is not None and (where := accuracy.unspecified_where):
                    evaluator = self.analysis.evaluator
                    mask = unspecified_elements(op, where.expr, evaluator, names, array.shape)
                    each = replace(each, unspecified=mask)
                    each = replace(each, values=each.specified(array))
                expected.append(each)
        return expected

    @cached_property
    def _magnitudes(self) -> list[Array]:
        """What the reference gives for the absolute values of the inputs.

        For a sum, that is the sum of its terms' sizes. For an op where it would be too small, it is
        what the family's `<op>_magnitude` gives.
        """
        if not any(expected.terms for expected in self.outputs):
            return [np.zeros(())] * len(self.outputs)
        return self.kept(("magnitudes",), self._find_magnitudes)

    def _find_magnitudes(self) -> list[Array]:
        op, names = self.case.op, self.exact_names()
        if self.reference.find(f"{op.name}_magnitude"):
            return self.reference.flat(self.call(names, "_magnitude"))
        sizes = {t.name: map_arrays(_sizes, names[t.name]) for t in op.inputs}
        return self.reference.flat(self.call(names | sizes))

    @cached_property
    def term_counts(self) -> list[Array | float]:
        """The number of terms in each element of each output, at most the spec's `terms`."""
        most = [expected.terms or 0 for expected in self.outputs]
        if not any(most) or self.unspecified:
            return list(most)
        return self.kept(("term counts",), lambda: self._find_term_counts(most))

    def _find_term_counts(self, most: list[float]) -> list[Array | float]:
        if self.reference.find(f"{self.case.op.name}_term_counts"):
            given = self.reference.flat(self.call(self.exact_names(), "_term_counts"))
            return [self._given_terms(*pair) for pair in zip(given, self.outputs, strict=True)]
        return [self._counted_terms(number, terms) for number, terms in enumerate(most)]

    def _given_terms(self, counts: Array, expected: ExpectedOutput) -> Array:
        if counts.ndim and counts.shape != expected.shape:
            raise BrokenReference(
                f"{self.case.op.name}_term_counts gives {expected.name} the shape {counts.shape}, not {expected.shape}"
            )
        return np.asarray(np.fmin(cast(counts, "float64"), expected.terms or 0))

    def _counted_terms(self, number: int, most: float) -> Array | float:
        if most <= 2 * _SPARE_TERMS or not self._may_be_plain_sum:
            return most
        inputs = self._exact_inputs()
        try:
            counts = count_terms(self._with_inputs, inputs, number)
        except BrokenReference:  # The op's rules may not allow those values.
            return most
        if counts is None or counts.shape != self.outputs[number].shape:
            return most
        # A spec that allows more terms than the call has numbers allows that much more for each.
        numbers = sum(array.size for array in arrays_in(inputs) if array.dtype.kind in "fc")
        return np.minimum((counts + _SPARE_TERMS) * max(most / max(numbers, 1), 1), most)

    @property
    def _may_be_plain_sum(self) -> bool:
        name = f"{self.case.op.name}_magnitude"
        return not (self.reference.contract.has_state or self.reference.find(name))

    def _exact_inputs(self) -> ArgumentDict:
        names = self.exact_names()
        return {tensor.name: names[tensor.name] for tensor in self.case.op.inputs}

    def _with_inputs(self, inputs: ArgumentDict) -> list[Array]:
        return self.reference.flat(self.call(self.exact_names() | inputs))

    @cached_property
    def radii(self) -> list[Array]:
        """How far each output may lie from the reference before it is rounded to its dtype."""
        intervals = (self._interval(n, NO_ALLOWANCES) for n in range(len(self.outputs)))
        sums = zip(self.outputs, self._magnitudes, self.term_counts, strict=True)
        return [
            interval.radius if interval else error_bound(*each)
            for interval, each in zip(intervals, sums, strict=True)
        ]

    @cached_property
    def tracked(self) -> Tracked:
        op, names = self.case.op, self.analysis.names
        inputs = {
            tensor.name: names[tensor.name] for tensor in op.inputs if tensor.kind != "nested"
        }
        others = {name: value for name, value in self.exact_names().items() if name not in inputs}
        return Tracked(
            self.reference, self.call, others, inputs, [each.dtype for each in self.outputs]
        )

    def derived(self, allowances: Allowances) -> DerivedBounds:
        """Return a bound for every output tensor, from the reference's own steps."""
        if (precision := self.tracked.precision(allowances)) not in self._derived:
            self._derived[precision] = self.kept_bounds(
                ("bounds", precision), lambda: self.tracked.values(precision, self.results)
            )
        return self._derived[precision]

    @property
    def has_derived_values(self) -> bool:
        return (
            self.is_derived
            and not self.unspecified
            and any(each.is_derived for each in self.outputs)
        )

    def is_undecided(self, allowances: Allowances) -> bool:
        return self.has_derived_values and self.derived(allowances).is_undecided

    def _interval(self, number: int, allowances: Allowances) -> Interval | None:
        expected = self.outputs[number]
        if expected.values is None:
            return None
        if expected.ulps is not None and expected.dtype in dtypes.FLOATING:
            return interval_in_ulps(expected.values, expected.dtype, expected.ulps)
        return self.derived(allowances).span(number) if expected.is_derived else None

    @cached_property
    def _scale(self) -> float:
        return scale_of(arrays_in(self.arguments))

    def bound(self, number: int, allowances: Allowances, slack: Array | None = None) -> Bound:
        """Return the bound on an inexact output tensor, widened by `slack`."""
        bound, mask = self._bound(number, allowances, slack), self.outputs[number].unspecified
        return bound if mask is None else Masked(bound, mask)

    def _bound(self, number: int, allowances: Allowances, slack: Array | None) -> Bound:
        expected = self.outputs[number]
        assert expected.values is not None
        if expected.is_derived and slack is None:
            return self.derived(allowances).bounds[number]
        if interval := self._interval(number, allowances):
            return IntervalBound(
                interval if slack is None else interval.widened(slack), self._scale
            )
        radius = self._radius(number) if slack is None else self.radii[number] + slack
        return Within(expected.values, radius, self._scale)

    def _radius(self, number: int) -> Array:
        """Return one of `radii`, or less for a sum of small integers, which is exact in any order."""
        expected, magnitude = self.outputs[number], self._magnitudes[number]
        is_exact = (
            (expected.terms or 0) > 2 * TERMS_OF_AN_EXACT_SUM
            and finite_size(magnitude).max(initial=0) < _greatest_whole(expected.dtype)
            and self.kept(("whole numbers",), self._adds_whole_numbers)
        )
        if is_exact:
            return error_bound(expected, magnitude, TERMS_OF_AN_EXACT_SUM)
        return self.radii[number]

    def _adds_whole_numbers(self) -> bool:
        """Say whether the inputs are whole, and the op gives whole results for those and for others."""
        if not self._may_be_plain_sum:
            return False
        inputs, rng = self._exact_inputs(), np.random.RandomState(0)
        if not all(map(is_whole, [*arrays_in(inputs), *self.reference.flat(self.results)])):
            return False
        try:
            others = (refilled(inputs, lambda shape: rng.randint(1, 8, shape)) for _ in range(2))
            return all(all(map(is_whole, self._with_inputs(each))) for each in others)
        except BrokenReference:  # The op's rules may not allow those values.
            return False


def _greatest_whole(dtype: str) -> float:
    """Return the number up to which the dtype's accumulator holds every whole one."""
    return 2 / float(float_limits(dtypes.accumulator(dtype)).eps)


def _holds_none(value: object) -> bool:
    array = np.asarray(value)
    return array.dtype == object and any(item is None for item in array.flat)


def _sizes(array: Array) -> Array:
    return finite_size(array).astype(array.dtype) if array.dtype.kind in "fc" else array


def _narrowed(array: Array) -> Array:
    """Return the array as a backend without 64-bit dtypes holds it, or as it is if its integers do not fit."""
    dtype = narrow_dtype(dtype_of(array))
    if dtype == dtype_of(array):
        return array
    narrow = cast(array, dtype)
    return narrow if is_inexact(dtype) or (narrow == array).all() else array
