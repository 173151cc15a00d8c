"""Derivatives of the reference, by finite differences in float64. No backend's result enters.

A backend's gradient is a vector-Jacobian product: the gradient of the scalar `sum(cotangent *
output)`. The cotangents are random, and seeded by the case's id. A *source* is an input tensor to
differentiate by. A full numerical gradient would call the reference twice for each element, so this
gives directional derivatives on demand: along one element, or along a random direction through a
whole source.

Each is a central difference, with a step of 2**-20 relative to the largest moved element. The gap
between the forward and the backward difference estimates the truncation error, and the outputs'
sizes over the step estimate the rounding error. A gap of more than `KINK` of the derivative's
magnitude marks a point with no derivative, such as a tie in a maximum. `judging.gradients` turns
these estimates into tolerances.

For an op whose accuracy is derived, `derived` gives bounds on the whole gradient from the
reference's own steps, and differences are the fallback.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opspec._base import dtypes
from opspec.codegen.model import AccuracyKind, Op
from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.accuracy.numpy_bounds import DerivedBounds
from opspec.conformance.accuracy.precision import Precision
from opspec.conformance.case import Value
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.layouts import for_cotangents, repeated_along
from opspec.conformance.tensors import (
    Array,
    arrays_in,
    cast,
    dtype_of,
    exact,
)

_STEP = 2.0**-20
#: One-sided differences that disagree by more than this share mark a kink, which has no derivative.
KINK = 1e-3
# No step of a useful size can move a value past this.
_HUGE = 1e30
_SIGN_DIRECTIONS = 3

#: An element of a source, or None for one direction through all of them.
Place = tuple[int, ...] | None


@dataclass(frozen=True)
class DirectionalDerivative:
    """A derivative of the outputs' weighted sum, with an estimate of its numerical error."""

    value: float
    error: float
    #: The sum of the sizes of the terms in `value`, and how many there are.
    magnitude: float
    terms: int
    #: The most terms that any output element behind it sums.
    output_terms: float
    #: How far those elements' tolerances may move it.
    carried_error: float


@dataclass(frozen=True)
class GradientSize:
    """Estimates of a gradient's size: its largest term, and the sum of its elements' sizes."""

    largest: float
    total: float
    #: The sum of the sizes of all its terms, which may be infinite.
    terms: float


def differentiable_dtypes(op: Op) -> tuple[str, ...]:
    """Complex gradients are checked where the reference's own steps give them."""
    is_derived = any(output.accuracy.kind == AccuracyKind.DERIVED for output in op.outputs)
    return (*dtypes.FLOATING, *dtypes.COMPLEX) if is_derived else dtypes.FLOATING


class FiniteDifferences:
    """The derivatives of one case's outputs, weighted by its cotangents."""

    def __init__(self, expectation: Expectation) -> None:
        self.expectation = expectation
        case = expectation.case
        self.seed = zlib.crc32(case.id.encode())
        self._derivatives: dict[tuple[int, Place, float], DirectionalDerivative | None] = {}
        self._derived: dict[tuple[Precision, bool], DerivedBounds] = {}
        self._gradient_sizes: dict[int, GradientSize] = {}
        self._dtypes = differentiable_dtypes(case.op)
        #: Each tensor to differentiate by: its input's name, its index in a list input, its values.
        self.sources = [
            (name, number, array)
            for name in case.op.arguments
            if name in case.op.gradient
            for number, array in enumerate(arrays_in(expectation.arguments.get(name)))
            if dtype_of(array) in self._dtypes
        ]

    @classmethod
    def of(cls, expectation: Expectation) -> FiniteDifferences:
        memo, key = expectation.case.memo, (FiniteDifferences, expectation.narrows)
        if key not in memo:
            memo[key] = cls(expectation)
        return memo[key]

    @cached_property
    def outputs(self) -> list[int]:
        """The indices of the differentiable tensors among the outputs."""
        return [
            n
            for n, expected in enumerate(self.expectation.outputs)
            if expected.dtype in self._dtypes
        ]

    @cached_property
    def is_complex(self) -> bool:
        """Whether a source or an output is complex. Then only a derived bound can judge."""
        return any(map(np.iscomplexobj, [*(array for *_, array in self.sources), *self.cotangents]))

    def suits(self, kind: str) -> bool:
        """Say whether the case can be checked by this kind of derivative, such as "reverse"."""
        return bool(self.outputs) and (kind == "reverse" or not self.is_complex)

    @cached_property
    def cotangents(self) -> list[Array]:
        """Random weights near 1, or ones where a golden vector has gradients.

        Half of the small cases get mixed signs. Otherwise all are positive, so that a sum in too
        few bits falls short.
        """
        rng, recorded = np.random.RandomState(self.seed), self.expectation.case.recorded
        found = []
        for expected in (self.expectation.outputs[n] for n in self.outputs):
            shape = tuple(size or 0 for size in expected.shape)
            signs = (
                rng.choice([-1, 1], shape)
                if self.seed % 2 and self.expectation.case.size < 200
                else 1
            )
            weights = rng.uniform(0.5, 1.5, shape) * signs
            if expected.dtype in dtypes.COMPLEX:
                weights = weights + 1j * rng.uniform(0.5, 1.5, shape)
            found.append(
                cast(np.ones(shape) if recorded and recorded.gradients else weights, expected.dtype)
            )
        pairs = zip(self.outputs, map(self._as_laid_out, found), strict=True)
        return [self.expectation.outputs[n].specified(cotangent) for n, cotangent in pairs]

    @cached_property
    def has_unspecified(self) -> bool:
        """Whether some differentiable element is unspecified. Its cotangent is zero."""
        return any(self.expectation.outputs[n].unspecified is not None for n in self.outputs)

    def _as_laid_out(self, cotangent: Array) -> Array:
        """Return a cotangent that repeats itself along the axes that the case's layout broadcasts."""
        layout = for_cotangents(self.expectation.case.layout)
        axes = [axis for axis, size in enumerate(cotangent.shape) if size > 1]
        if layout == "part-broadcast" and axes:
            axes = [axes[self.seed % len(axes)]]
        return repeated_along(cotangent, axes) if layout.endswith("broadcast") else cotangent

    def derived(self, allowances: Allowances, by_tangents: bool) -> DerivedBounds:
        """Return the bound on each source's gradient, for an op whose accuracy is derived."""
        expectation = self.expectation
        precision = expectation.tracked.precision(allowances)
        if (key := (precision, by_tangents)) not in self._derived:
            given = dict(zip(self.outputs, self.cotangents, strict=True))
            cotangents = list(map(given.get, range(len(expectation.outputs))))
            sources = [(name, number) for name, number, _ in self.sources]
            self._derived[key] = expectation.kept_bounds(
                ("gradient bounds", *key),
                lambda: expectation.tracked.gradients(precision, sources, cotangents, by_tangents),
            )
        return self._derived[key]

    def _floating(self, names: dict[str, Value]) -> Array:
        tensors = self.expectation.reference.flat(self.expectation.call(names))
        wide = "complex128" if self.is_complex else "float64"
        specified = (self.expectation.outputs[n].specified(tensors[n]) for n in self.outputs)
        return np.concatenate([cast(tensor, wide).ravel() for tensor in specified])

    @cached_property
    def _base(self) -> tuple[dict[str, Value], Array, Array]:
        """At the case's own inputs: the reference's arguments, and the flat outputs and cotangents."""
        names = self.expectation.exact_names()
        return (
            names,
            self._floating(names),
            np.concatenate([exact(c).ravel() for c in self.cotangents]),
        )

    @cached_property
    def differentiable(self) -> bool:
        """Whether the case has derivatives to compare.

        Skip gradients if an input is NaN or +inf. -inf is allowed, as in masked logits, if all
        outputs are finite. With finite inputs, skip them if an output is NaN or has overflowed. An
        infinite output counts as an overflow if an input is huge, or if the op's accuracy is in
        ULPs, as that of `exp` is. Otherwise it counts as a constant.
        """
        return self.expectation.kept(("differentiable",), self._is_differentiable)

    def _is_differentiable(self) -> bool:
        if self.expectation.unspecified or not self.outputs:
            return False
        outputs = self._base[1]
        inputs = [
            exact(a) for a in arrays_in(self.expectation.arguments) if dtype_of(a) in self._dtypes
        ]
        if all(np.isfinite(array).all() for array in inputs):
            grows = any(expected.ulps is not None for expected in self.expectation.outputs)
            may_overflow = grows or any((np.abs(a) > _HUGE).any() for a in inputs)
            overflows = may_overflow and np.isinf(outputs).any()
            return not (overflows or np.isnan(outputs).any())
        if self.is_complex:
            return False
        masks = (
            not self.expectation.analysis.broken and outputs.any() and np.isfinite(outputs).all()
        )
        return bool(masks) and not any((np.isnan(a) | (a == np.inf)).any() for a in inputs)

    @cached_property
    def weighted_size(self) -> float:
        """The sum of the sizes of the finite outputs, each times its cotangent."""
        _, base, weights = self._base
        return float(np.abs(weights * base)[np.isfinite(base)].sum())

    def weighted_change(self, moves: dict[int, Array]) -> Array:
        """Return each output's change times its cotangent when sources move, or NaN if shapes change."""
        names, base, weights = self._base
        for source, move in moves.items():
            name, number, array = self.sources[source]
            moved, listed = np.asarray(exact(array) + move.reshape(array.shape)), names[name]
            is_list = isinstance(listed, tuple)
            names = names | {
                name: (*listed[:number], moved, *listed[number + 1 :]) if is_list else moved
            }
        changed = self._floating(names)
        if changed.shape != base.shape:
            return np.full(base.shape, np.nan)
        with np.errstate(all="ignore"):
            return np.where(changed == base, 0, weights * (changed - base))

    @cached_property
    def _read_by_halves(self) -> set[int]:
        """The sources that hold symmetric matrices, of which the reference reads only one triangle."""
        found = set()
        for source, (_, _, array) in enumerate(self.sources):
            is_square = array.ndim > 1 and array.shape[-1] == array.shape[-2] > 1
            if is_square and np.array_equal(array, array.swapaxes(-1, -2)):
                moves = self._any_direction(source, None)
                moves *= self._step(source, moves)
                halves = np.triu(moves, 1), np.tril(moves, -1)
                if sum(self.weighted_change({source: half}).any() for half in halves) == 1:
                    found.add(source)
        return found

    def defined_part(self, source: int, values: Array) -> Array:
        """Return the part of a gradient, or of a move, on which the reference has a say.

        `np.linalg.cholesky` takes its matrix to be symmetric, and never reads the upper triangle.
        Its differences say nothing about a move that would make the matrix asymmetric.
        """
        if source not in self._read_by_halves:
            return values
        square = exact(values).reshape(self.sources[source][2].shape)
        mean = (square + square.swapaxes(-1, -2)) / 2
        return cast(mean, dtype_of(values)).reshape(values.shape)

    def direction(self, source: int, place: Place) -> Array:
        """Return how each element of a source moves. One that is huge or not finite stays."""
        return self.defined_part(source, self._any_direction(source, place))

    def _any_direction(self, source: int, place: Place) -> Array:
        values = exact(self.sources[source][2])
        if place is None:
            direction = np.asarray(np.random.RandomState(self.seed).uniform(0.5, 1, values.shape))
        else:
            direction = np.zeros(values.shape)
            direction[place] = 1
        return np.where(np.abs(values) < _HUGE, direction, 0)

    def _step(self, source: int, direction: Array) -> float:
        moved = exact(self.sources[source][2])[direction != 0]
        return _STEP * max(float(np.abs(moved).max(initial=0)), 2.0**-6)

    def derivative(
        self, source: int, place: Place, stretch: float = 1
    ) -> DirectionalDerivative | None:
        """Return the derivative over `stretch` times the usual step, or None at a kink."""
        if (key := (source, place, stretch)) not in self._derivatives:
            self._derivatives[key] = self.expectation.kept(
                ("derivative", *key), lambda: self._find_derivative(*key)
            )
        return self._derivatives[key]

    def _find_derivative(
        self, source: int, place: Place, stretch: float
    ) -> DirectionalDerivative | None:
        direction = self.direction(source, place)
        step = self._step(source, direction) * stretch
        return self._central_difference(source, direction, step) if direction.any() else None

    def gradient_size(self, source: int) -> GradientSize:
        """Estimate the gradient's size from derivatives along directions of random signs.

        Such a derivative is about the gradient's L2 norm, and the L1 norm of n elements is at most
        the root of n times that.
        """
        if source not in self._gradient_sizes:
            self._gradient_sizes[source] = self.expectation.kept(
                ("gradient size", source), lambda: self._find_gradient_size(source)
            )
        return self._gradient_sizes[source]

    def _find_gradient_size(self, source: int) -> GradientSize:
        moves, rng = self.direction(source, None) != 0, np.random.RandomState(self.seed)
        step = self._step(source, moves)
        signs = [rng.choice([-1.0, 1.0], moves.shape) * moves for _ in range(_SIGN_DIRECTIONS)]
        signs = [self.defined_part(source, each) for each in signs]
        with np.errstate(all="ignore"):
            terms = np.stack([self.weighted_change({source: step * s}) / step for s in signs])
            finite = np.where(np.isfinite(terms), terms, 0)
            return GradientSize(
                largest=float(np.abs(finite).max(initial=0)),
                total=float(np.abs(finite.sum(1)).max()) * moves.size**0.5,
                terms=float(np.nansum(np.abs(terms), 1).max()),
            )

    def _central_difference(
        self, source: int, direction: Array, step: float
    ) -> DirectionalDerivative | None:
        _, base, weights = self._base
        with np.errstate(all="ignore"):
            sides = [self.weighted_change({source: s * direction}) / s for s in (step, -step)]
        forward, backward = sides
        if not (np.isfinite(forward).all() and np.isfinite(backward).all()):
            return None
        magnitude, gap = float(np.abs(forward).sum()), float(np.abs(forward - backward).sum())
        touched = (forward != 0) | (backward != 0)
        noises = np.where(np.isfinite(base), np.abs(weights * base), 0) * (2.0**-48 / step)
        # A huge result that is rounded may swallow the step, and so seem untouched.
        swallows = (noises > _STEP) & any(
            each.terms is not None for each in self.expectation.outputs
        )
        noise = float(noises[touched | self._sums | swallows].sum())
        # The moved input is rounded, so the step is not quite `step`.
        noise += magnitude * 2.0**-30
        if gap > KINK * magnitude + noise or not np.isfinite(magnitude + gap + noise):
            return None
        value = float((forward / 2 + backward / 2).sum())
        return DirectionalDerivative(
            value, gap + noise, magnitude, int(touched.sum()), *self._output_error(touched)
        )

    def _output_error(self, touched: Array) -> tuple[float, float]:
        """Return a derivative's `output_terms` and `carried_error`, from the outputs that it moves."""
        expectation = self.expectation
        if not (touched.any() and all(expectation.outputs[n].terms for n in self.outputs)):
            return max(
                (each.terms or 0 for each in expectation.outputs), default=0
            ), self.carried_error

        def of_touched(by_output: Sequence[Array | float]) -> Array:
            pairs = zip(self.outputs, self.cotangents, strict=True)
            flat = [np.broadcast_to(by_output[n], c.shape).ravel() for n, c in pairs]
            return np.concatenate(flat)[touched]

        carried = np.abs(self._base[2][touched]) * of_touched(expectation.radii)
        return float(of_touched(expectation.term_counts).max()), 4 * float(carried.max())

    @cached_property
    def _sums(self) -> bool:
        return any(each.terms or each.is_derived for each in self.expectation.outputs)

    @cached_property
    def carried_error(self) -> float:
        """How far the outputs' tolerances may move any one element of a gradient."""
        radii = self.expectation.radii
        carried = [
            np.abs(exact(c)) * radii[n] for n, c in zip(self.outputs, self.cotangents, strict=True)
        ]
        return 4 * max((float(each.max()) for each in carried if each.size), default=0.0)
