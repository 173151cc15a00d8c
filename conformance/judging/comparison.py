"""Compares a tensor with what is wanted of it.

Exact: the same value, with the same sign if it is zero; any NaN for a NaN.
Within a bound: between the two ends of the bound, each rounded to the dtype. Zero's sign is free.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opspec._base import dtypes
from opspec.conformance.expected.expectation import Wanted, shape_matches
from opspec.conformance.judging.outcome import INFINITY, NAN, ROUNDING, Mismatch
from opspec.conformance.tensors import (
    Array,
    cast,
    dtype_of,
    exact,
    float_limits,
    is_inexact,
    place_text,
)

# An error is gross from this many times what is allowed, if it is also this many units in the last place.
_GROSS_EXCESS, _GROSS_ULPS = 16, 32


def _parts(array: Array) -> list[Array]:
    return [array.real, array.imag] if array.dtype.kind == "c" else [array]


def _identical(found: Array, wanted: Array) -> Array:
    if not is_inexact(dtype_of(found)):
        return np.asarray(found == wanted)
    same = [
        ((a == b) & (np.signbit(a) == np.signbit(b))) | (np.isnan(a) & np.isnan(b))
        for a, b in zip(_parts(exact(found)), _parts(exact(wanted)), strict=True)
    ]
    return np.asarray(np.logical_and.reduce(same))


def within(found: Array, wanted: Array, bound: Array | float) -> Array:
    dtype = dtype_of(found)
    part = dtypes.real_part(dtype)
    wanted = cast(wanted, "complex128" if dtype in dtypes.COMPLEX else "float64")
    close = []
    with np.errstate(all="ignore"):
        for a, b in zip(_parts(exact(found)), _parts(wanted), strict=True):
            low, high = (exact(cast(end, part)) for end in (b - bound, b + bound))
            close.append(((low <= a) & (a <= high)) | (a == b) | (np.isnan(a) & np.isnan(b)))
    return np.asarray(np.logical_and.reduce(close))


def severity(found: Array, wanted: Array, allowed: Array | float) -> tuple[str, float, int]:
    """Return the kind, the excess and the index of the worst among a flat array of wrong elements."""
    dtype = dtype_of(found)
    got, due = cast(found, "complex128"), cast(wanted, "complex128")
    with np.errstate(all="ignore"):
        miss, unit = np.abs(got - due), np.ones(found.shape)
        is_gross = is_finite = np.isfinite(got) & np.isfinite(due)
        if is_inexact(dtype):
            limits = float_limits(dtype)
            unit = float(limits.eps) * np.abs(due) + float(limits.smallest_normal) / _GROSS_ULPS
            is_gross = is_finite & (miss > _GROSS_ULPS * unit) & (miss > _GROSS_EXCESS * allowed)
        excess = np.where(is_finite, np.nan_to_num(miss / (allowed + unit / 2)), 0)
    is_nan = np.isnan(got) | np.isnan(due)
    kinds = {"": is_gross, NAN: is_nan, INFINITY: ~is_finite, ROUNDING: is_finite}
    kind = next(kind for kind, among in kinds.items() if among.any())
    worst = int(np.where(kinds[kind], excess, -1).argmax())
    return kind, float(excess[worst]), worst


def compare(found: Array, wanted: Wanted, bound: Callable[[], Array]) -> Mismatch | None:
    """Say how a tensor differs from what is wanted. `bound` is called only if they are not equal."""
    if dtype_of(found) != wanted.dtype:
        return Mismatch(
            "dtype", f"{wanted.name} has dtype {dtype_of(found)}, expected {wanted.dtype}"
        )
    if not shape_matches(found.shape, wanted.shape):
        return Mismatch("shape", f"{wanted.name} has shape {found.shape}, expected {wanted.shape}")
    if wanted.values is None:
        return None
    rounded = cast(wanted.values, wanted.dtype)
    if found.tobytes() == rounded.tobytes():
        return None
    allowed = None if wanted.terms is None else np.broadcast_to(bound(), found.shape)
    ok = _identical(found, rounded) if allowed is None else within(found, wanted.values, allowed)
    if ok.all():
        return None
    kind, excess, worst = severity(found[~ok], rounded[~ok], 0 if allowed is None else allowed[~ok])
    place = np.unravel_index(np.flatnonzero(~ok)[worst], ok.shape)
    margin = f" ± {allowed[place]:.2g}" if allowed is not None and allowed[place] > 1e-30 else ""
    count = f" ({np.count_nonzero(~ok)} of {ok.size} differ)" if ok.size > 1 else ""
    return Mismatch(
        "value",
        f"{wanted.name}{place_text(place)} is {found[place]!s}, expected {rounded[place]!s}{margin}{count}",
        kind,
        excess,
    )
