"""What a case must give: errors, dtypes and shapes from the model, and values from the reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec.conformance.case import Case, Stated
from opspec.conformance.expected.interpreter import Verdict, interpret
from opspec.conformance.expected.reference import Reference, ReferenceFault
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

# Leaves room for a kernel that scales its sum, or computes it by a transform.
_TERMS_OF_AN_EXACT_SUM = 8


@dataclass(frozen=True)
class Wanted:
    """One output tensor. `values` is None where they are unspecified; `terms` is None where exact."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]
    values: Array | None
    terms: float | None


class Expectation:
    """One case on a backend with 64-bit dtypes, or with `narrows` on one without."""

    def __init__(self, case: Case, reference: Reference, narrows: bool) -> None:
        self.case, self.reference, self.narrows = case, reference, narrows
        self.arguments = (
            map_arrays(_narrowed, dict(case.arguments)) if narrows else dict(case.arguments)
        )
        self.verdict: Verdict = interpret(case.op, self.arguments, reference.evaluator(narrows))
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
        rounded = [output.accuracy.kind == "rounded" for output in op.outputs]
        if not (any(rounded) and "subnormal" in self.case.kinds and self.verdict.runs):
            return False
        flushed = {
            t.name: map_arrays(lambda a: exact(without_subnormals(a)), self.verdict.names[t.name])
            for t in op.inputs
        }
        ways = (self.results, self.call(self.exact_names() | flushed))
        kept, lost = ([cast(a, "complex128") for a in self.reference.flat(way)] for way in ways)
        tiny = float(float_limits("float32").smallest_normal)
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
        for key in set(self.case.memo) - {False, True}:
            del self.case.memo[key]

    def as_stated(self) -> Stated:
        """Return what a golden vector would state for this call."""
        op, broken = self.case.op, self.verdict.broken
        outputs = None
        gives = self.verdict.runs and not self.unspecified and not (broken and op.effects)
        if gives and all(output.accuracy.kind != "opaque" for output in op.outputs):
            tensors = iter(cast(wanted.values, wanted.dtype) for wanted in self.wanted)
            outputs = dict(zip((output.name for output in op.outputs), self.results, strict=True))
            for output in (output for output in op.outputs if output.kind == "tensor"):
                listed = outputs[output.name]
                outputs[output.name] = (
                    tuple(next(tensors) for _ in listed) if output.loop else next(tensors)
                )
        if broken:
            return Stated(rule=broken[0].rule, error=broken[0].error, compiled=outputs)
        return Stated(outputs=outputs)

    def exact_names(self) -> dict[str, Any]:
        inputs = {
            tensor.name: map_arrays(exact, self.verdict.names[tensor.name])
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
                terms = output.accuracy.terms
                count = self.verdict.evaluator.evaluate(terms.expr, names) if terms else 0
                exactly = output.accuracy.kind == "exact" or not is_inexact(dtype)
                wanted.append(
                    Wanted(
                        name,
                        dtype,
                        shape if array is None else array.shape,
                        array,
                        None if exactly else count,
                    )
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
        return list(map(error_bound, self.wanted, self._magnitudes))

    def value_bound(self, number: int) -> Array:
        """Return one of `bounds`. But a sum of small whole numbers is exact in any order, however long."""
        wanted, magnitude = self.wanted[number], self._magnitudes[number]
        is_exact = (
            (wanted.terms or 0) > 2 * _TERMS_OF_AN_EXACT_SUM
            and _finite_size(magnitude).max(initial=0) < _greatest_whole(wanted.dtype)
            and self._adds_whole_numbers()
        )
        if is_exact:
            return error_bound(replace(wanted, terms=_TERMS_OF_AN_EXACT_SUM), magnitude)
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
            is_inexact = array.dtype != object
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
    return array if array.dtype == object else _finite_size(array).astype(array.dtype)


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
