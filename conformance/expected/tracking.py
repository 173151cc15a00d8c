"""Runs the reference of an op with `accuracy: derived` on values that track their own error."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.accuracy.bounds import root_mean_square
from opspec.conformance.accuracy.intervals.namespaces import rebound
from opspec.conformance.accuracy.numpy_bounds import DerivedBounds, Effort, NumPyBounds, TooCostly
from opspec.conformance.accuracy.precision import Precision, Unsupported
from opspec.conformance.accuracy.sampling.in_numpy.recorder import Differentiation
from opspec.conformance.expected.reference import NoBound, Reference, TooLarge
from opspec.conformance.tensors import Array, arrays_in, dtype_of, is_inexact, map_arrays


def scale_of(inputs: Sequence[Array]) -> float:
    """Return the size that stands in for that of a result which vanishes, or 1 if all inputs do too."""
    sizes = (root_mean_square(x) for x in inputs if is_inexact(dtype_of(x)))
    return max(sizes, default=0.0) or 1.0


class Tracked:
    """One call of a reference."""

    def __init__(
        self,
        reference: Reference,
        call: Callable[[Mapping[str, Any]], list[Any]],
        names: Mapping[str, Any],
        inputs: dict[str, Any],
        output_dtypes: list[str],
    ) -> None:
        self._reference, self._call, self._names = reference, call, names
        self._inputs, self._output_dtypes = inputs, output_dtypes
        self._arrays = arrays_in(inputs)
        self._precisions: dict[Allowances, Precision] = {}

    def precision(self, allowances: Allowances) -> Precision:
        if allowances not in self._precisions:
            given, made = map(dtype_of, self._arrays), self._output_dtypes
            level, arithmetic = allowances.intermediates, allowances.arithmetic
            self._precisions[allowances] = Precision.of(given, made, level, arithmetic)
        return self._precisions[allowances]

    def _function(self, arrays: list[Any]) -> list[Any]:
        given = iter(arrays)
        inputs = map_arrays(lambda _: next(given), self._inputs)
        try:
            with rebound(self._reference.namespaces()):
                return self._reference.tensors(self._call({**self._names, **inputs}))
        except NoBound as fault:  # Another method may have one.
            raise Unsupported(fault.step) from None

    def _bounds(
        self,
        precision: Precision,
        dtypes: Sequence[str],
        differentiation: Differentiation | None = None,
        results: Sequence[Array] | None = None,
    ) -> DerivedBounds:
        """Every derived bound of the suite, on a value or a gradient, is made here."""
        # A state's floats carry their intervals from one call to the next, which no tape can follow.
        effort = Effort.INTERVALS if self._reference.contract.has_state else Effort.THRIFTY
        derivation = NumPyBounds(self._function, self._arrays, effort, differentiation, results)
        try:
            return derivation.bounds(precision, dtypes, scale_of(self._arrays))
        except Unsupported as error:
            raise NoBound(str(error)) from None
        except TooCostly:
            name = self._reference.op.name
            raise TooLarge(
                f"the reference of {name} is too slow to sample for some cases"
            ) from None

    def values(self, precision: Precision, results: list[Any]) -> DerivedBounds:
        """`results` are what the reference gives for plain arrays."""
        return self._bounds(precision, self._output_dtypes, results=self._reference.flat(results))

    def gradients(
        self,
        precision: Precision,
        sources: Sequence[tuple[str, int]],
        cotangents: Sequence[Array | None],
        by_tangents: bool,
    ) -> DerivedBounds:
        """`sources` has each one's input and place in its list. Each output tensor has a cotangent."""
        places = [(n, k) for n, value in self._inputs.items() for k in range(len(arrays_in(value)))]
        numbers = list(map(places.index, sources))
        dtypes = [dtype_of(self._arrays[n]) for n in numbers]
        return self._bounds(precision, dtypes, Differentiation(numbers, cotangents, by_tangents))
