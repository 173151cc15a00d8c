"""What a case must give: errors, dtypes and shapes from the model, and values from the reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec.codegen.model import Accuracy
from opspec.conformance.bounds.array import plain
from opspec.conformance.bounds.derivation import TERMS_OF_AN_EXACT_SUM, Derived, Span
from opspec.conformance.case import Case, Stated
from opspec.conformance.expected.interpreter import Verdict, interpret
from opspec.conformance.expected.reference import Reference, ReferenceFault
from opspec.conformance.expected.tracking import Tracked
from opspec.conformance.expected.ulps import span_in_ulps, ulp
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

_EXACT = Accuracy("exact")


@dataclass(frozen=True)
class Wanted:
    """One output tensor. `values` is None where they are unspecified; `terms` is None where exact."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]
    values: Array | None
    terms: float | None
    accuracy: Accuracy = _EXACT
    #: The shape as the spec has it, with None where the data decides.
    stated_shape: tuple[int | None, ...] = ()
    ulps: float | None = None

    @property
    def is_derived(self) -> bool:
        return self.accuracy.kind == "derived"

    @property
    def any_nonfinite(self) -> bool:
        return self.accuracy.any_nonfinite and is_inexact(self.dtype)


class Expectation:
    """One case on a backend with 64-bit dtypes, or with `narrows` on one without."""

    def __init__(self, case: Case, reference: Reference, narrows: bool) -> None:
        self.case, self.reference, self.narrows = case, reference, narrows
        self.arguments = (
            map_arrays(_narrowed, dict(case.arguments)) if narrows else dict(case.arguments)
        )
        self.verdict: Verdict = interpret(case.op, self.arguments, reference.evaluator(narrows))
        #: Whether some output's bound comes from the reference's own steps.
        self.is_derived = any(output.accuracy.kind == "derived" for output in case.op.outputs)
        self._derived: dict[str, Derived] = {}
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
        if narrows not in case.memo:
            case.memo[narrows] = cls(case, reference, narrows)
        return case.memo[narrows]

    @property
    def unspecified(self) -> str:
        """Why the call's values have no one right answer, or nothing if they have."""
        if any(broken.compiled == "unspecified" for broken in self.verdict.broken):
            return "the spec leaves the values open where a rule is broken"
        return "the values depend on whether subnormals are flushed" * self._hangs_on_subnormals

    @cached_property
    def _hangs_on_subnormals(self) -> bool:
        """Whether a rounded result changes when subnormal inputs are flushed to zero, as they may be."""
        op = self.case.op
        rounded = [output.accuracy.kind in ("rounded", "ulps") for output in op.outputs]
        if not (any(rounded) and "subnormal" in self.case.kinds and self.verdict.runs):
            return False
        flushed = {
            t.name: map_arrays(
                lambda a: self.widened(without_subnormals(a)), self.verdict.names[t.name]
            )
            for t in op.inputs
        }
        ways = (self.results, self.call(self.exact_names() | flushed))
        kept, lost = ([cast(a, "complex128") for a in self.reference.flat(way)] for way in ways)
        made = {each[0] for o in op.outputs if o.dtype for each in self.verdict.describe(o, op)}
        # Each output may itself be flushed, in the dtype that it is computed in.
        widest = "float64" if made & {"float64", "complex128"} else "float32"
        tiny = float(float_limits(widest).smallest_normal)
        return not all(
            a.shape == b.shape and np.allclose(a, b, 0, tiny, equal_nan=True)
            for a, b in zip(kept, lost, strict=True)
        )

    def call(self, names: Mapping[str, Any], suffix: str = "") -> list[Any]:
        """Call the reference on this case's behalf. A call in a sequence has no id of its own."""
        case, is_whole = self.case, not self.reference.contract.has_state
        large = case.size + 1 if is_whole and case.is_large and not case.stated else 0
        return self.reference.call(names, case.id if is_whole else "", suffix, large)

    def forget(self) -> None:
        """Free the results, and what else the case has kept that is derived from them."""
        for name in ("results", "wanted", "_magnitudes", "bounds"):
            vars(self).pop(name, None)
        self._derived.clear()
        for key in set(self.case.memo) - {False, True}:
            del self.case.memo[key]

    def as_stated(self) -> Stated:
        """Return what a golden vector would state for this call."""
        op, broken = self.case.op, self.verdict.broken
        outputs = None
        gives = self.verdict.runs and not self.unspecified and not (broken and op.effects)
        if gives and all(output.accuracy.kind != "opaque" for output in op.outputs):
            outputs = self.by_output([cast(wanted.values, wanted.dtype) for wanted in self.wanted])
        if broken:
            return Stated(rule=broken[0].rule, error=broken[0].error, compiled=outputs)
        return Stated(outputs=outputs)

    def by_output(self, tensors: list[Array]) -> dict[str, Any]:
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
        return plain(array) if is_ordinary else exact(array)

    @cached_property
    def _is_vectorised(self) -> bool:
        """Whether integers are int64. Python's own never overflow, but much of NumPy refuses them."""
        kinds = {output.accuracy.kind for output in self.case.op.outputs}
        return not kinds.isdisjoint(("derived", "ulps", "property"))

    def exact_names(self) -> dict[str, Any]:
        inputs = {
            tensor.name: map_arrays(self.widened, self.verdict.names[tensor.name])
            for tensor in self.case.op.inputs
            if tensor.kind != "nested"
        }
        lets = {
            n: self.verdict.value(f.expr)
            for n, f in self.case.op.lets.items()
            if n not in self.verdict.names and n in self.reference.takes()
        }
        return self.verdict.names | lets | inputs

    @cached_property
    def results(self) -> list[Any]:
        return self.call(self.exact_names())

    @cached_property
    def wanted(self) -> list[Wanted]:
        """Every output tensor, in order."""
        op, wanted = self.case.op, []
        for position, output in enumerate(op.outputs):
            if output.kind != "tensor":
                continue
            described = self.verdict.describe(output, op)
            values: list[Any] = [None] * len(described)
            if not self.unspecified and output.accuracy.kind != "opaque":
                values = list(self.results[position]) if output.loop else [self.results[position]]
                if len(values) != len(described):
                    raise ReferenceFault(
                        f"the reference gives {len(values)} tensors as {output.name}, but the spec says {len(described)}"
                    )
                # Further on, None stands for values that are unspecified, and so not compared.
                if any(map(_holds_none, values)):
                    raise ReferenceFault(f"the reference leaves None in {output.name}")
            for number, ((dtype, shape, names), value) in enumerate(
                zip(described, values, strict=True)
            ):
                name = f"{output.name}[{number}]" if output.loop else output.name
                array = None if value is None else np.asarray(value)
                if array is not None and not shape_matches(array.shape, shape):
                    raise ReferenceFault(
                        f"the reference gives {name} the shape {array.shape}, but the spec says {shape}"
                    )
                evaluate = self.verdict.evaluator.evaluate
                terms = evaluate(f.expr, names) if (f := output.accuracy.terms) else None
                ulps = evaluate(f.expr, names) if (f := output.accuracy.ulps) else None
                kind = output.accuracy.kind
                if kind in ("exact", "property") or not (is_inexact(dtype) or kind == "derived"):
                    terms = ulps = None
                elif not output.accuracy.terms:
                    terms = 0
                found = shape if array is None else array.shape
                wanted.append(
                    Wanted(name, dtype, found, array, terms, output.accuracy, shape, ulps)
                )
        return wanted

    @cached_property
    def _magnitudes(self) -> list[Array]:
        """What the reference gives for the absolute values of the inputs.

        For a sum, that is the sum of its terms' sizes. For an op where it would be too small, it is
        what the family's `<op>_magnitude` gives.
        """
        op, names = self.case.op, self.exact_names()
        if not any(wanted.terms for wanted in self.wanted):
            return [np.zeros(())] * len(self.wanted)
        if self.reference.find(f"{op.name}_magnitude"):
            return self.reference.flat(self.call(names, "_magnitude"))
        sizes = {t.name: map_arrays(_sizes, names[t.name]) for t in op.inputs}
        return self.reference.flat(self.call(names | sizes))

    @cached_property
    def bounds(self) -> list[Array]:
        """How far each output may lie from the reference before it is rounded to its dtype."""
        spans = (self._span(n, dtypes.DEFAULT_LEVEL) for n in range(len(self.wanted)))
        return [
            span.radius if span else error_bound(wanted, magnitude)
            for span, wanted, magnitude in zip(spans, self.wanted, self._magnitudes, strict=True)
        ]

    @cached_property
    def tracked(self) -> Tracked:
        op, names = self.case.op, self.verdict.names
        inputs = {
            tensor.name: names[tensor.name] for tensor in op.inputs if tensor.kind != "nested"
        }
        others = {name: value for name, value in self.exact_names().items() if name not in inputs}
        return Tracked(self.reference, self.call, others, inputs, [w.dtype for w in self.wanted])

    def derived(self, level: str) -> Derived:
        """Return a span for every output tensor, at a level of intermediates."""
        level = level if self.tracked.precision(level).is_narrow else dtypes.DEFAULT_LEVEL
        if level not in self._derived:
            self._derived[level] = self.tracked.values(level)
        return self._derived[level]

    def is_undecided(self, level: str) -> bool:
        return self.is_derived and not self.unspecified and self.derived(level).is_undecided

    def _span(self, number: int, level: str) -> Span | None:
        wanted = self.wanted[number]
        if wanted.values is None:
            return None
        if wanted.ulps is not None and wanted.dtype in dtypes.FLOATING:
            return span_in_ulps(wanted.values, wanted.dtype, wanted.ulps)
        return self.derived(level).spans[number] if wanted.is_derived else None

    def value_bound(self, number: int, level: str) -> Array | Span:
        """Return a span, or one of `bounds`. But a sum of small whole numbers is exact in any order."""
        if span := self._span(number, level):
            return span
        wanted, magnitude = self.wanted[number], self._magnitudes[number]
        is_exact = (
            (wanted.terms or 0) > 2 * TERMS_OF_AN_EXACT_SUM
            and _finite_size(magnitude).max(initial=0) < _greatest_whole(wanted.dtype)
            and self._adds_whole_numbers()
        )
        if is_exact:
            return error_bound(replace(wanted, terms=TERMS_OF_AN_EXACT_SUM), magnitude)
        return self.bounds[number]

    def _adds_whole_numbers(self) -> bool:
        """Say whether the inputs are whole, and the op gives whole results for those and for others."""
        op, names = self.case.op, self.exact_names()
        inputs = {tensor.name: names[tensor.name] for tensor in op.inputs}
        if self.reference.contract.has_state or self.reference.find(f"{op.name}_magnitude"):
            return False
        if not all(map(_is_whole, [*arrays_in(inputs), *self.reference.flat(self.results)])):
            return False
        rng = np.random.RandomState(0)

        def refill(array: Array) -> Array:
            is_inexact = array.dtype.kind in "fc"
            return np.array(rng.randint(1, 8, array.shape), array.dtype) if is_inexact else array

        try:
            others = (self.call(names | map_arrays(refill, inputs)) for _ in range(2))
            return all(all(map(_is_whole, self.reference.flat(each))) for each in others)
        except ReferenceFault:  # The op's rules may not allow those values.
            return False


def _is_whole(array: Array) -> bool:
    return array.dtype.kind not in "fc" or bool(
        (np.isfinite(array) & (array == array.round())).all()
    )


def _greatest_whole(dtype: str) -> float:
    """Return the number up to which the dtype's accumulator holds every whole one."""
    return 2 / float(float_limits(dtypes.accumulator(dtype)).eps)


def _holds_none(value: Any) -> bool:
    array = np.asarray(value)
    return array.dtype == object and any(item is None for item in array.flat)


def error_bound(wanted: Wanted, magnitude: Array) -> Array:
    if wanted.terms is None or wanted.values is None:
        return np.zeros(())
    if wanted.ulps is not None:  # The parts of a complex number are measured by its size.
        return (wanted.ulps + 1) * ulp(cast(wanted.values, "complex128"), wanted.dtype)
    limits = float_limits(dtypes.accumulator(wanted.dtype))
    with np.errstate(all="ignore"):
        size = np.fmax(_finite_size(magnitude), _finite_size(wanted.values))
        return np.asarray(
            wanted.terms * float(limits.eps) * size
            + (wanted.terms + 1) * float(limits.smallest_normal)
        )


def _finite_size(values: Array) -> Array:
    if values.dtype.kind == "f":
        return np.where(np.isfinite(values), np.abs(values, dtype=np.float64), 0)
    wide = cast(values, "complex128")
    return np.hypot(*(np.where(np.isfinite(part), part, 0) for part in (wide.real, wide.imag)))


def _sizes(array: Array) -> Array:
    return _finite_size(array).astype(array.dtype) if array.dtype.kind in "fc" else array


def _narrowed(array: Array) -> Array:
    """Return the array as a backend without 64-bit dtypes holds it, or as it is if its integers do not fit."""
    dtype = narrow_dtype(dtype_of(array))
    if dtype == dtype_of(array):
        return array
    narrow = cast(array, dtype)
    return narrow if is_inexact(dtype) or (narrow == array).all() else array


def shape_matches(shape: tuple[Any, ...], pattern: tuple[int | None, ...]) -> bool:
    return len(shape) == len(pattern) and all(
        size in (None, found) for found, size in zip(shape, pattern, strict=True)
    )
