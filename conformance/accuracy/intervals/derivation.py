"""Runs a function on bounded inputs, and returns where its results and its gradients may lie."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opspec._base import dtypes
from opspec.conformance.accuracy.intervals import dispatch, intervals
from opspec.conformance.accuracy.intervals.array import (
    Bounded,
    as_float,
    from_input,
    lifted,
    needs_uint64,
)
from opspec.conformance.accuracy.intervals.run import Run, running, untaped
from opspec.conformance.accuracy.intervals.tape import passed_on, taping
from opspec.conformance.accuracy.precision import Format, Precision, format_of
from opspec.conformance.tensors import Array, dtype_of, exact

#: From a bounded array for each input, a value for each output.
Function = Callable[[list[Bounded]], Sequence[ArrayLike]]

# Sums of small whole numbers are exact in any order. This leaves room for a kernel that scales its
# sum, or computes it by a transform.
TERMS_OF_AN_EXACT_SUM = 8


@dataclass(frozen=True)
class Interval:
    """For each element of a tensor, the exact value and the ends of what is right before rounding.

    The ends are float64. Between -inf and inf, NaN is right too. For a complex tensor all three are
    complex, and each part has its own ends.
    """

    value: Array
    low: Array
    high: Array

    @classmethod
    def of_parts(cls, real: Interval, imaginary: Interval) -> Interval:
        def joined(first: Array, second: Array) -> Array:
            both = np.array(first, np.complex128)
            both.imag = second  # A product with 1j would make NaN of an infinity.
            return both

        return cls(*map(joined, real.planes, imaginary.planes))

    @property
    def planes(self) -> tuple[Array, Array, Array]:
        return self.value, self.low, self.high

    @property
    def is_complex(self) -> bool:
        return self.value.dtype.kind == "c"

    @property
    def parts(self) -> tuple[Interval, Interval]:
        return Interval(*map(np.real, self.planes)), Interval(*map(np.imag, self.planes))

    def widened(self, slack: Array | float) -> Interval:
        if self.is_complex:
            return Interval.of_parts(*(part.widened(slack) for part in self.parts))
        return Interval(self.value, self.low - slack, self.high + slack)

    @property
    def radius(self) -> Array:
        """How far from each finite value the further end lies."""
        if self.is_complex:
            return np.asarray(np.hypot(*(part.radius for part in self.parts)))
        with np.errstate(all="ignore"):
            radius = np.maximum(self.high - self.value, self.value - self.low)
        return np.where(np.isfinite(self.value), radius, 0)

    @property
    def is_open(self) -> Array:
        if self.is_complex:
            return np.asarray(np.logical_and(*(part.is_open for part in self.parts)))
        return intervals.is_open(self.low, self.high)


@dataclass(frozen=True)
class Derived:
    #: One for each output, or for each gradient.
    spans: list[Interval]
    #: Whether the function took one path where rounding could have led it down another.
    is_undecided: bool


def _bounded(inputs: Sequence[Array]) -> list[Bounded]:
    keeps_uint64 = needs_uint64(inputs)
    return [from_input(array, keeps_uint64) for array in inputs]


def derive(function: Function, inputs: Sequence[Array], precision: Precision) -> Derived:
    """Return an interval for each of the function's outputs. Raises Unsupported.

    If every step made small whole numbers, long sums are exact, and a second run bounds them so.
    """

    def attempt(run: Run) -> Derived:
        with running(run), np.errstate(all="ignore"):
            outputs = list(map(lifted, function(_bounded(inputs))))
        return Derived([Interval(x.value, *x.ends) for x in outputs], run.is_undecided)

    derived = attempt(run := Run(precision, dispatch))
    if run.is_whole and run.longest_sum > 2 * TERMS_OF_AN_EXACT_SUM:
        return attempt(Run(precision, dispatch, most_terms=TERMS_OF_AN_EXACT_SUM))
    return derived


def _format_of_tangent(cotangent: Array, precision: Precision) -> Format:
    """An output may be narrower than the inputs, as a loss in half precision of float32 logits is."""
    own = format_of(dtypes.real_part(dtype_of(cotangent)))
    return own if own.unit > precision.storage.unit else precision.storage


def _seed(cotangent: Array, precision: Precision, by_tangents: bool) -> Bounded:
    """To round an output's tangent changes the gradient as it would to round its cotangent."""
    seed, format = passed_on(from_input(cotangent)), _format_of_tangent(cotangent, precision)
    if not by_tangents or format == precision.storage:
        return seed
    return Bounded(seed.value, *intervals.widened(*seed.ends, format.unit))


def derive_gradients(
    function: Function,
    inputs: Sequence[Array],
    precision: Precision,
    sources: Sequence[int],
    cotangents: Sequence[Array | None],
    by_tangents: bool = False,
) -> Derived:
    """Return an interval for the gradient by each of the inputs that `sources` numbers.

    There is a cotangent for each output, or None. `by_tangents` allows for a gradient that is put
    together from forward-mode derivatives, each of which is stored in its output's dtype.
    A cotangent has that dtype too.
    """
    run, storage = Run(precision, dispatch, by_tangents=by_tangents), precision.storage
    with running(run), taping() as tape, np.errstate(all="ignore"):
        arrays = _bounded(inputs)
        for source in sources:
            tape.number(arrays[source])
        with_ids = [arrays[source].each(np.copy) for source in sources]
        pairs = zip(function(arrays), cotangents, strict=True)
        given = [(as_float(output), each) for output, each in pairs if each is not None]
        with untaped():
            seeds = [(output, _seed(each, precision, by_tangents)) for output, each in given]
        found = tape.backward(seeds)
        gradients = list(map(found.of, with_ids))
    # A cotangent may underflow on its way, and in forward mode so may each output's tangent.
    floor = 4 * storage.floor
    for _, cotangent in given if by_tangents else ():
        floor += _format_of_tangent(cotangent, precision).floor * np.abs(exact(cotangent)).sum()
    results = []
    for gradient in gradients:
        ends = gradient.low - floor, gradient.high + floor
        results.append(
            Interval(gradient.value, *intervals.opened(*ends, ~np.isfinite(gradient.value)))
        )
    return Derived(results, run.is_undecided)
