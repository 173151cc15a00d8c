"""One output tensor as a case must give it, and which of its elements are left open."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from opspec._base import dtypes
from opspec.codegen.language.expressions import Expr
from opspec.codegen.model import Accuracy, AccuracyKind, Op
from opspec.conformance.accuracy.ulps import ulp
from opspec.conformance.expected.closures import Names
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator
from opspec.conformance.expected.reference import BrokenReference
from opspec.conformance.tensors import Array, cast, float_limits, is_inexact

_EXACT = Accuracy(AccuracyKind.EXACT)
_MOST_UNSPECIFIED = 0.9


@dataclass(frozen=True)
class ExpectedOutput:
    """One output tensor. `values` is None where they are unspecified; `terms` is None where exact."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]
    values: Array | None
    terms: float | None
    accuracy: Accuracy = _EXACT
    #: The shape as the spec has it, with None where the data decides.
    declared_shape: tuple[int | None, ...] = ()
    ulps: float | None = None
    #: A mask of the elements that may hold anything, if there are any. `values` has zeros there.
    unspecified: Array | None = None

    @property
    def is_derived(self) -> bool:
        return self.accuracy.kind == AccuracyKind.DERIVED

    @property
    def any_nonfinite(self) -> bool:
        return self.accuracy.any_nonfinite and is_inexact(self.dtype)

    @property
    def is_hidden(self) -> bool:
        """Whether so many elements are unspecified that the rest show next to nothing."""
        return self.unspecified is not None and bool(self.unspecified.mean() > _MOST_UNSPECIFIED)

    def specified(self, array: Array) -> Array:
        """Return a tensor of the output's shape with zeros for the unspecified elements."""
        if self.unspecified is None or array.shape != self.unspecified.shape:
            return array
        array = array.copy()
        array[self.unspecified] = 0
        return array


def unspecified_elements(
    op: Op, condition: Expr, evaluator: Evaluator, names: Names, shape: tuple[int, ...]
) -> Array | None:
    """Return where an `unspecified_where` holds in an output of this shape, or None if nowhere."""
    needed, names = set(condition.names()), dict(names)
    for name in reversed(list(op.lets)):
        needed.update(op.lets[name].expr.names() if name in needed else ())
    try:
        for name in (name for name in op.lets if name in needed and name not in names):
            names[name] = evaluator.evaluate(op.lets[name].expr, names)
        holds = np.asarray(evaluator.evaluate(condition, names), bool)
    except UNEVALUABLE as error:
        raise BrokenReference(f"'unspecified_where' cannot be evaluated: {error}") from None
    try:
        mask = np.broadcast_to(holds, shape)
    except ValueError:
        raise BrokenReference(
            f"'unspecified_where' has the shape {holds.shape}, which does not broadcast to the output's {shape}"
        ) from None
    return mask if mask.any() else None


def error_bound(
    expected: ExpectedOutput, magnitude: Array, counts: Array | float | None = None
) -> Array:
    """Return each element's tolerance, for an output whose accuracy is a sum or in ULPs.

    `magnitude` is the sum of the terms' absolute values. `counts` has each element's own number of
    terms, in place of the most that the output may have.
    """
    if expected.terms is None or expected.values is None:
        return np.zeros(())
    if expected.ulps is not None:  # The parts of a complex number are measured by its size.
        return (expected.ulps + 1) * ulp(cast(expected.values, "complex128"), expected.dtype)
    limits = float_limits(dtypes.accumulator(expected.dtype))
    terms = expected.terms if counts is None else counts
    with np.errstate(all="ignore"):
        size = np.fmax(finite_size(magnitude), finite_size(expected.values))
        return np.asarray(
            terms * float(limits.eps) * size + (terms + 1) * float(limits.smallest_normal)
        )


def finite_size(values: Array) -> Array:
    if values.dtype.kind == "f":
        return np.where(np.isfinite(values), np.abs(values, dtype=np.float64), 0)
    wide = cast(values, "complex128")
    return np.hypot(*(np.where(np.isfinite(part), part, 0) for part in (wide.real, wide.imag)))


def shape_matches(shape: tuple[int | None, ...], pattern: tuple[int | None, ...]) -> bool:
    return len(shape) == len(pattern) and all(
        size in (None, found) for found, size in zip(shape, pattern, strict=True)
    )
