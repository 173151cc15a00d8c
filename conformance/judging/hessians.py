"""Checks a backend's second derivatives against float64 second differences of the reference.

For a few random directions u and v, `u @ hessian @ v` is compared with a four-point central
difference of the outputs' weighted sum. That difference is taken again with a smaller step and at
two nearby points, and how much it varies goes into the tolerance.

A second difference keeps half the digits that a first one does. So this finds a term that is lost
or wrong, and not one that is rounded too early.
"""

from __future__ import annotations

import numpy as np

from opspec.conformance.expected.finite_differences import FiniteDifferences
from opspec.conformance.judging.outcome import PASSED, Outcome, failed
from opspec.conformance.tensors import Array, dtype_of, exact, float_limits

_STEP = 2.0**-12
_DIRECTIONS = 3
# A second derivative may go as an input's cube, or as its inverse. Past this, float32 cannot hold that.
_EXTREME = 2.0**40
_OUT_OF_REACH = Outcome(unchecked="second derivatives cannot be had at extreme values")


def _units(values: Array) -> Array:
    """Return each value's size. A zero takes the least of the others, and an infinity does not move."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    return np.where(values == 0, sizes[sizes > 0].min(initial=1), sizes)


class _Surface:
    """The reference's outputs, weighted by their cotangents, near the inputs as one flat vector."""

    def __init__(self, differences: FiniteDifferences) -> None:
        self._differences = differences
        arrays = [exact(array).ravel() for _, _, array in differences.sources]
        self._ends = np.cumsum([array.size for array in arrays])[:-1]
        #: The unit that each element moves in. A fixed one would step over all that a tiny input does.
        self.units = np.concatenate(list(map(_units, arrays)))

    def defined_part(self, move: Array) -> Array:
        parts = enumerate(np.split(move, self._ends))
        return np.concatenate([self._differences.defined_part(*part) for part in parts])

    def change(self, move: Array) -> Array:
        """Return how much each weighted output changes when the inputs move."""
        parts = dict(enumerate(np.split(move, self._ends)))
        return self._differences.weighted_change(parts)

    def second_difference(self, centre: Array, u: Array, v: Array, step: float) -> Array:
        """Return each weighted output's derivative along `u` and then `v`."""
        corners = (
            a * b * self.change(centre + step * (a * u + b * v)) for a in (1, -1) for b in (1, -1)
        )
        return sum(corners, np.zeros(())) / (4 * step**2)


def _along(
    differences: FiniteDifferences, surface: _Surface, hessian: Array, u: Array, v: Array
) -> str | None:
    here, aside = np.zeros(u.shape), 3 * _STEP * (u + v / 2)
    terms = surface.second_difference(here, u, v, _STEP)
    # At a kink the difference depends on the step, or on the side. How much it does is its error.
    others = ((here, _STEP / 4), (aside, _STEP), (-aside, _STEP))
    variation = max(
        float(np.abs(surface.second_difference(centre, u, v, step) - terms).sum())
        for centre, step in others
    )
    first_order = sum(float(np.abs(surface.change(_STEP * each)).sum()) for each in (u, v)) / _STEP
    epsilon = max(float(float_limits(dtype_of(array)).eps) for _, _, array in differences.sources)
    tolerance = (
        4 * variation
        # The reference's own rounding, which the difference divides by the step squared.
        + differences.weighted_size * 2.0**-50 / _STEP**2
        # A derivative's terms may cancel, and the first derivative stands for their size.
        + epsilon**0.5 * (float(np.abs(terms).sum()) + first_order)
        + differences.carried_error * len(u) * max(float(surface.units.max()), 1) ** 2
    )
    found, expected = float(u @ hessian @ v), float(terms.sum())
    if abs(found - expected) > tolerance:
        return f"a weighted sum of the second derivatives is {found:.7g}, expected {expected:.7g} ± {tolerance:.2g}"
    return None


def judge_hessian(differences: FiniteDifferences, hessian: Array) -> Outcome:
    """Compare the Hessian of the weighted outputs along a few pairs of directions."""
    if not hessian.size:
        return PASSED
    if not (differences.differentiable and np.isfinite(differences.carried_error)):
        return _OUT_OF_REACH
    surface, rng = _Surface(differences), np.random.RandomState(differences.seed)
    units = surface.units[surface.units > 0]
    if ((units < 1 / _EXTREME) | (units > _EXTREME)).any():
        return _OUT_OF_REACH
    if not np.isfinite(hessian).all():
        if differences.has_unspecified:
            return Outcome(unchecked="the Hessian is not finite beside unspecified elements")
        if not all(np.isfinite(surface.change(s * surface.units)).all() for s in (_STEP, -_STEP)):
            return Outcome(unchecked="the reference is not finite near the inputs")
        return failed("gradient", "the second derivatives are not finite")
    with np.errstate(all="ignore"):
        for _ in range(_DIRECTIONS):
            u, v = map(surface.defined_part, rng.uniform(-1, 1, (2, len(hessian))) * surface.units)
            if problem := _along(differences, surface, hessian, u, v):
                return failed("gradient", problem)
    return PASSED


def has_hessian(differences: FiniteDifferences) -> bool:
    """Say whether second derivatives that are all zero would fail."""
    if differences.is_complex:
        return False
    size = sum(array.size for _, _, array in differences.sources)
    return judge_hessian(differences, np.zeros((size, size))).mismatch is not None
