"""Checks a backend's gradients against float64 finite differences of the reference."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.judging.comparison import Mismatch, within
from opspec.conformance.tensors import (
    Array,
    accumulator,
    arrays_in,
    cast,
    dtype_of,
    exact,
    float_limits,
    place_text,
)

_STEP = 2.0**-20
# One-sided differences that disagree by more than this share mark a kink, which has no derivative.
_KINK = 1e-3
_PROBES_BY_SIZE = ((60, 8), (600, 3))


@dataclass(frozen=True)
class _Slope:
    value: float
    error: float
    #: The sum of the sizes of the terms in `value`, and how many there are.
    magnitude: float
    terms: int


class GradientCheck:
    """Probes single elements, and one direction through the whole of each input."""

    def __init__(self, expectation: Expectation) -> None:
        self._expected = expectation
        case = expectation.case
        self.seed = zlib.crc32(case.id.encode())
        self._slopes: dict[Any, _Slope | None] = {}
        #: The input and the place in its list of each tensor to differentiate by.
        self.sources = [
            (name, number, array)
            for name in case.op.arguments
            if name in case.op.gradient
            for number, array in enumerate(arrays_in(expectation.arguments.get(name)))
            if dtype_of(array) in dtypes.FLOATING
        ]

    @classmethod
    def of(cls, expectation: Expectation) -> GradientCheck:
        key = (cls, expectation.narrows)
        return expectation.case.memo.setdefault(key, cls(expectation))

    @cached_property
    def outputs(self) -> list[int]:
        """The places of the floating ones among the output tensors."""
        return [
            n for n, wanted in enumerate(self._expected.wanted) if wanted.dtype in dtypes.FLOATING
        ]

    @cached_property
    def cotangents(self) -> list[Array]:
        """All of one sign for half of the cases, so that a sum in too few bits falls short."""
        rng, stated = np.random.RandomState(self.seed), self._expected.case.stated
        found = []
        for wanted in (self._expected.wanted[n] for n in self.outputs):
            shape = tuple(size or 0 for size in wanted.shape)
            signs = (
                rng.choice([-1, 1], shape)
                if self.seed % 2 and self._expected.case.size < 200
                else 1
            )
            found.append(
                cast(
                    np.ones(shape)
                    if stated and stated.gradients
                    else rng.uniform(0.5, 1.5, shape) * signs,
                    wanted.dtype,
                )
            )
        return found

    def _floating(self, names: dict[str, Any]) -> Array:
        tensors = self._expected.reference.flat(self._expected.reference.call(names))
        return np.concatenate([cast(tensors[n], "float64").ravel() for n in self.outputs])

    @cached_property
    def _base(self) -> tuple[dict[str, Any], Array, Array]:
        names = self._expected.exact_names()
        return (
            names,
            self._floating(names),
            np.concatenate([exact(c).ravel() for c in self.cotangents]),
        )

    @cached_property
    def differentiable(self) -> bool:
        """An infinite result of moderate inputs counts as a constant. Among inputs, only a -inf
        that masks something out of a finite result leaves a derivative to speak of."""
        if not self._expected.specified:
            return False
        outputs = self._base[1]
        inputs = [
            exact(a) for a in arrays_in(self._expected.arguments) if dtype_of(a) in dtypes.FLOATING
        ]
        if all(np.isfinite(array).all() for array in inputs):
            overflows = np.isinf(outputs).any() and any((np.abs(a) > 1e30).any() for a in inputs)
            return not (overflows or np.isnan(outputs).any())
        masks = not self._expected.verdict.broken and outputs.any() and np.isfinite(outputs).all()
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

    def _slope(self, source: int, direction: Array, step: float) -> _Slope | None:
        _, base, weights = self._base
        with np.errstate(all="ignore"):
            sides = [self.weighted_change({source: s * direction}) / s for s in (step, -step)]
        ahead, behind = sides
        if not (np.isfinite(ahead).all() and np.isfinite(behind).all()):
            return None
        magnitude, gap = float(np.abs(ahead).sum()), float(np.abs(ahead - behind).sum())
        touched = (ahead != 0) | (behind != 0)
        noise = (
            float(np.abs(weights * base)[np.isfinite(base) & (touched | self._sums)].sum())
            * 2.0**-48
            / step
        )
        # The moved input is rounded, so the step is not quite `step`.
        noise += magnitude * 2.0**-30
        if gap > _KINK * magnitude + noise:
            return None
        return _Slope(float((ahead + behind).sum()) / 2, gap + noise, magnitude, int(touched.sum()))

    @cached_property
    def _sums(self) -> bool:
        return any(wanted.terms for wanted in self._expected.wanted)

    @cached_property
    def carried_error(self) -> float:
        """What the error allowed in the outputs may do to any one element of a gradient."""
        bounds = self._expected.bounds
        carried = [
            np.abs(exact(c)) * bounds[n] for n, c in zip(self.outputs, self.cotangents, strict=True)
        ]
        return 4 * max((float(each.max()) for each in carried if each.size), default=0.0)

    def _allowed(self, slope: _Slope, dtype: str, largest: float, scale: float) -> float:
        """An output's error becomes a gradient's over the `scale` of the input: a mean's gradient by
        a weight near 0.001 is a difference of terms 1,000 times the size of the mean."""
        terms = max((wanted.terms or 0 for wanted in self._expected.wanted), default=0)
        epsilon = float(float_limits(accumulator(dtype)).eps)
        return (
            slope.error
            + self.carried_error / min(scale, 1)
            + epsilon * ((slope.terms + 4) * slope.magnitude + 4 * terms * largest)
        )

    def _probe(self, source: int, place: tuple[int, ...] | None, found: Array) -> str | None:
        """Compares one element, or with no `place` a weighted sum of them all."""
        array = self.sources[source][2]
        values, dtype, gradient = exact(array), dtype_of(array), exact(found)
        finite = np.isfinite(values) & (np.abs(values) < 1e30)
        if place is None:
            direction = np.where(
                finite, np.random.RandomState(self.seed).uniform(0.5, 1, array.shape), 0
            )
        elif finite[place]:
            direction = np.zeros(array.shape)
            direction[place] = 1
        else:
            return None
        step = _STEP * max(float(np.abs(values[direction != 0]).max(initial=0)), 2.0**-6)
        if (source, place) not in self._slopes:
            self._slopes[source, place] = self._slope(source, direction, step)
        slope = self._slopes[source, place]
        if slope is None:
            return None
        sizes = np.abs(np.where(finite, values, 1))
        sizes = np.where(sizes, sizes, sizes.max() or 1)[direction != 0]
        scale = float(np.mean(np.maximum(sizes, 1e-30) ** -2.0) ** -0.5) if sizes.size else 1
        allowed = self._allowed(
            slope, dtype, float(np.abs(gradient[np.isfinite(gradient)]).max(initial=0)), scale
        )
        if place is None:
            if np.isinf(gradient).any():  # An overflow; single elements tell whether it is right.
                return None
            total, limits = float((gradient * direction).sum()), float_limits(dtype)
            rounding = float(limits.eps) * float(np.abs(gradient).sum()) + array.size * float(
                limits.smallest_normal
            )
            miss, margin = abs(total - slope.value), allowed * array.size**0.5 + rounding
            agrees = miss <= margin
            problem = f"a weighted sum of the gradient is {total:.7g}, expected {slope.value:.7g}"
        else:
            miss, margin = abs(float(gradient[place]) - slope.value), allowed
            agrees = bool(
                within(np.asarray(found[place]), np.asarray(slope.value), allowed + 1e-37)
            )
            problem = f"the gradient{place_text(place)} is {found[place]!s}, expected {slope.value:.{7 + 8 * (dtype == 'float64')}g} ± {allowed:.2g}"
        if agrees:
            return None
        # Across a jump, the slope depends on the step.
        again = self._slope(source, direction, step * 8)
        # At an inflection the two sides agree, and so hide an error that grows as the step squared.
        # It is 1/63 of the change between these steps; twice that is allowed.
        if again and miss <= margin + abs(again.value - slope.value) / 32:
            return None
        return (
            problem
            if again and abs(again.value - slope.value) <= _KINK * slope.magnitude + slope.error
            else None
        )

    def mismatch(self, gradients: list[Array]) -> Mismatch | None:
        stated = self._expected.case.stated
        for source, ((name, number, array), found) in enumerate(
            zip(self.sources, gradients, strict=True)
        ):
            problem = None
            if (found.shape, found.dtype) != (array.shape, array.dtype):
                problem = f"the gradient is {found.dtype}{list(found.shape)}, expected {array.dtype}{list(array.shape)}"
            elif stated and stated.gradients and name in stated.gradients:
                recorded = exact(arrays_in(stated.gradients[name])[number])
                allowed = 2 * self.carried_error + 8 * float(
                    float_limits(dtype_of(array)).eps
                ) * np.abs(recorded)
                if not within(found, recorded, allowed).all():
                    problem = f"the gradient is {found.tolist()}, but the golden vector has {recorded.tolist()}"
            elif array.size and self.differentiable:
                with np.errstate(all="ignore"):
                    problem = self._finite_differences(source, found)
            if problem:
                listed = isinstance(self._expected.arguments[name], tuple)
                return Mismatch("gradient", f"by {name}{f'[{number}]' * listed}, {problem}")
        return None

    def stated_mismatch(self) -> Mismatch | None:
        """Whether a golden vector's gradients are those of the reference."""
        stated = self._expected.case.stated
        for source, (name, number, array) in enumerate(self.sources):
            if (
                stated
                and stated.gradients
                and name in stated.gradients
                and array.size
                and self.differentiable
            ):
                with np.errstate(all="ignore"):
                    problem = self._finite_differences(
                        source, arrays_in(stated.gradients[name])[number]
                    )
                if problem:
                    return Mismatch("gradient", f"by {name}, {problem}")
        return None

    def _finite_differences(self, source: int, found: Array) -> str | None:
        size, count = self._expected.case.size, len(self.sources)
        probes = -(-next((n for limit, n in _PROBES_BY_SIZE if size <= limit), 0) // count)
        if np.isnan(exact(found)).any():
            return "the gradient holds NaN"
        flat = [
            np.abs(exact(found)).argmax(),
            *np.random.RandomState(self.seed).permutation(found.size)[:probes],
        ]
        places = [tuple(map(int, np.unravel_index(index, found.shape))) for index in flat]
        return next(
            (
                problem
                for place in (*places, None)
                if (problem := self._probe(source, place, found))
            ),
            None,
        )
