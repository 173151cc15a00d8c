"""What a right result is: one small class for each kind of accuracy.

A bound holds before the last rounding. So a result is right if it lies between the bound's two ends,
each rounded to the result's dtype. Zero's sign is free, except in an exact result.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from opspec._base import dtypes
from opspec.conformance.accuracy.intervals.derivation import Interval
from opspec.conformance.accuracy.precision import format_of
from opspec.conformance.accuracy.ulps import ulp
from opspec.conformance.tensors import Array, cast, dtype_of, exact, float_limits, is_inexact

# A bound says nothing once it is this share of the result's size.
_BLIND_SHARE = 1 / 4
# A float32 bound is about 2**-24 of the terms that cancelled, and float64 leaves about 2**-53 of them.
_VANISHING_SHARE = 2.0**-22


@dataclass(frozen=True)
class CollectiveFault:
    """An error that shows in many elements together, though each is within its own bound."""

    #: Follows the tensor's name and a space.
    text: str
    #: The error as a multiple of what is allowed.
    excess: float
    #: A mask of the elements that share the error.
    wrong: Array


@dataclass(frozen=True)
class Sharpness:
    """How sensitive a check was that passed."""

    #: How much of its bound the worst element takes, beyond the last rounding.
    share_of_bound: float
    #: The smallest relative error on all elements that would have failed, or inf if none would.
    smallest_error_caught: float


class Bound(ABC):
    """The tensors that are accepted for one exact result. `found` is a kernel's, of the same shape."""

    #: The exact result.
    value: Array
    #: How many elements are not judged.
    left_out = 0

    @abstractmethod
    def measure(self, found: Array) -> tuple[Array, Array]:
        """Return which elements are right, and how far from `value` each may lie on found's side."""

    def collective_fault(self, found: Array) -> CollectiveFault | None:
        """Apply the tests that look at many elements together."""
        return None

    @abstractmethod
    def blind(self, found: Array) -> Array:
        """Return a mask of the elements whose bound is so wide that a wrong value would pass too."""

    @abstractmethod
    def sharpness(self, found: Array) -> Sharpness:
        """Say how sharp the check of a right result was."""

    def may_overflow(self, dtype: str) -> Array:
        """Return a mask of the elements that need not be finite in this dtype."""
        return np.asarray(~np.isfinite(cast(self.value, dtype)))


class Exact(Bound):
    """The same value once it is rounded, with the same sign if it is zero; any NaN for a NaN."""

    def __init__(self, value: Array, any_zero_sign: bool = False) -> None:
        self.value, self._any_zero_sign = value, any_zero_sign

    def measure(self, found: Array) -> tuple[Array, Array]:
        is_right = identical(found, cast(self.value, dtype_of(found)), self._any_zero_sign)
        return is_right, np.broadcast_to(0.0, found.shape)

    def blind(self, found: Array) -> Array:
        return np.zeros(found.shape, bool)

    def sharpness(self, found: Array) -> Sharpness:
        return Sharpness(0.0, _smallest_error_caught(self.value, 0.0, dtype_of(found)))


class Within(Bound):
    """No further from a floating value than a radius, in each part if it is complex."""

    def __init__(self, value: Array, radius: Array | float, fallback_scale: float = 0.0) -> None:
        self.value, self.radius = value, np.broadcast_to(radius, value.shape)
        self.fallback_scale = fallback_scale

    def measure(self, found: Array) -> tuple[Array, Array]:
        return within(found, self.value, self.radius), self.radius

    def blind(self, found: Array) -> Array:
        return is_blind(self.value, self.radius, self.fallback_scale, dtype_of(found))

    def sharpness(self, found: Array) -> Sharpness:
        return Sharpness(
            _share_of_bound(found, self.value, self.radius),
            _smallest_error_caught(self.value, self.radius, dtype_of(found)),
        )


class IntervalBound(Bound):
    """Between the ends of an interval. `fallback_scale` is that of `is_blind`."""

    def __init__(self, interval: Interval, fallback_scale: float = 0.0) -> None:
        self.value, self.span, self.fallback_scale = interval.value, interval, fallback_scale

    def measure(self, found: Array) -> tuple[Array, Array]:
        return inside(found, self.span), self._allowed(found)

    def _allowed(self, found: Array) -> Array:
        if self.span.is_complex:
            return self.span.radius
        with np.errstate(all="ignore"):
            reach = np.where(found > self.value, self.span.high, self.span.low)
            reach -= self.value
        return np.asarray(np.abs(reach, out=reach))

    def blind(self, found: Array) -> Array:
        # Anything passes for a NaN. That is harmless only beside elements that are checked.
        if (is_open := self.span.is_open).all():
            return np.asarray(is_open)
        return is_blind(self.value, self.span.radius, self.fallback_scale, dtype_of(found))

    def sharpness(self, found: Array) -> Sharpness:
        return Sharpness(
            _share_of_bound(found, self.value, self._allowed(found)),
            _smallest_error_caught(self.value, self.span.radius, dtype_of(found)),
        )

    def may_overflow(self, dtype: str) -> Array:
        if self.span.is_complex:
            return super().may_overflow(dtype)
        return np.asarray(~np.isfinite(cast(np.maximum(self.span.high, -self.span.low), dtype)))


class Both(Bound):
    """Two bounds on the same exact result, each of which must be met."""

    def __init__(self, first: Bound, second: Bound) -> None:
        self.value, self.first, self.second = first.value, first, second

    def measure(self, found: Array) -> tuple[Array, Array]:
        is_right, allowed = self.first.measure(found)
        is_also_right, also_allowed = self.second.measure(found)
        return np.asarray(is_right & is_also_right), np.asarray(np.fmin(allowed, also_allowed))

    def collective_fault(self, found: Array) -> CollectiveFault | None:
        return self.first.collective_fault(found) or self.second.collective_fault(found)

    def blind(self, found: Array) -> Array:
        return np.asarray(self.first.blind(found) & self.second.blind(found))

    def sharpness(self, found: Array) -> Sharpness:
        first, second = self.first.sharpness(found), self.second.sharpness(found)
        return Sharpness(
            max(first.share_of_bound, second.share_of_bound),
            min(first.smallest_error_caught, second.smallest_error_caught),
        )

    def may_overflow(self, dtype: str) -> Array:
        return np.asarray(self.first.may_overflow(dtype) & self.second.may_overflow(dtype))


class Masked(Bound):
    """Another bound, but the elements of `mask` may hold anything."""

    def __init__(self, bound: Bound, mask: Array) -> None:
        self.value, self.left_out = bound.value, int(np.count_nonzero(mask))
        self._bound, self._mask = bound, mask
        self._latest: tuple[Array, Array] | None = None

    def _filled(self, found: Array) -> Array:
        """Give those elements their exact values, so that no test of many elements sees them.

        A sampled bound knows a result by its identity, so the same one is returned each time.
        """
        if self._latest is None or self._latest[0] is not found:
            self._latest = found, np.where(self._mask, cast(self.value, dtype_of(found)), found)
        return self._latest[1]

    def measure(self, found: Array) -> tuple[Array, Array]:
        is_right, allowed = self._bound.measure(self._filled(found))
        return np.asarray(is_right | self._mask), allowed

    def collective_fault(self, found: Array) -> CollectiveFault | None:
        return self._bound.collective_fault(self._filled(found))

    def blind(self, found: Array) -> Array:
        return np.asarray(self._bound.blind(self._filled(found)) & ~self._mask)

    def sharpness(self, found: Array) -> Sharpness:
        return self._bound.sharpness(self._filled(found))

    def may_overflow(self, dtype: str) -> Array:
        return self._bound.may_overflow(dtype)


def _parts(array: Array) -> list[Array]:
    return [array.real, array.imag] if array.dtype.kind == "c" else [array]


def _wide(array: Array) -> Array:
    """Return float64 or complex128, without a copy if the array is that already."""
    if array.dtype in (np.float64, np.complex128):
        return array
    is_complex = array.dtype.kind == "c" or (
        array.dtype == object and any(isinstance(item, complex) for item in array.flat)
    )
    return cast(array, "complex128" if is_complex else "float64")


def identical(found: Array, expected: Array, any_zero_sign: bool = False) -> Array:
    """Say which elements are equal, or are both NaN. Zeros have one sign, unless any will do."""
    if not is_inexact(dtype_of(found)):
        return np.asarray(found == expected)
    same = [
        ((a == b) & (any_zero_sign | (np.signbit(a) == np.signbit(b))))
        | (np.isnan(a) & np.isnan(b))
        for a, b in zip(_parts(exact(found)), _parts(exact(expected)), strict=True)
    ]
    return np.asarray(np.logical_and.reduce(same))


def is_between(found: Array, low: Array, high: Array) -> Array:
    """Say which real floats lie between float64 ends, once those are rounded to the same dtype.

    NaN is right where `low` is NaN.
    """
    dtype = dtype_of(found)
    with np.errstate(all="ignore"):
        may_be_nan = np.isnan(low)
        if not dtypes.TABLE[dtype].has_infinity:  # What is too large saturates, or becomes NaN.
            most = float(float_limits(dtype).max)
            may_be_nan |= (low < -most) | (high > most)
            low, high = np.clip(low, -most, most), np.clip(high, -most, most)
        is_inside = (cast(low, dtype) <= found) & (found <= cast(high, dtype))
        return np.asarray(is_inside | (may_be_nan & np.isnan(found)))


def within(found: Array, expected: Array, radius: Array | float) -> Array:
    """Say which floats lie within a radius of the exact values, but for their last rounding."""
    expected = cast(expected, "complex128") if found.dtype.kind == "c" else _wide(expected).real
    with np.errstate(all="ignore"):
        close = [
            is_between(a, b - radius, b + radius) | (a == b)
            for a, b in zip(_parts(found), _parts(expected), strict=True)
        ]
    return np.asarray(np.logical_and.reduce(close))


def inside(found: Array, interval: Interval) -> Array:
    """Say which elements lie in an interval, but for their last rounding."""
    if found.dtype.kind == "c":
        return np.asarray(np.logical_and(*map(inside, _parts(found), interval.parts)))
    dtype = dtype_of(found)
    if is_inexact(dtype):
        return np.asarray(is_between(found, interval.low, interval.high) | interval.is_open)
    wide = cast(found, "float64")
    is_near = (np.trunc(interval.low) <= wide) & (wide <= np.trunc(interval.high))
    is_certain = (interval.low == interval.high) & np.isfinite(interval.low)
    # No integer stands for a NaN or an infinity, so any will do.
    is_near |= ~np.isfinite(interval.value)
    return np.where(is_certain, found == cast(interval.value, dtype), is_near)


def root_mean_square(values: Array) -> float:
    """Return the RMS of the finite elements, or 0 if there are none."""
    sizes = np.abs(_wide(values)).ravel()
    if not (is_finite := np.isfinite(sizes)).all():
        sizes = sizes[is_finite]
    if not (largest := float(sizes.max(initial=0))):
        return 0.0
    with np.errstate(all="ignore"):
        sizes /= largest  # The squares themselves may overflow or underflow.
        return largest * math.sqrt(float(np.square(sizes, out=sizes).mean()))


def _underflow_floor(dtype: str) -> float:
    """Return the size below which an error may be no more than many underflows added up."""
    if not is_inexact(dtype):
        return 0.0
    real = dtypes.real_part(dtype)
    return max(each.floor / each.unit for each in map(format_of, (real, dtypes.accumulator(real))))


def is_blind(
    value: Array, radius: Array | float, fallback_scale: float, dtype: str = "float32"
) -> Array:
    """Say which finite values have a radius too large for a pass to mean anything.

    That is a quarter of the value itself, and of the RMS of all finite values. A result may be zero
    but for float64's own rounding, as is the gradient by a key's bias in attention. It then has no
    size of its own, and `fallback_scale`, such as the RMS of the inputs, stands in for its RMS.
    No radius is blind that is below the underflow floor of `dtype`, the result's.
    """
    with np.errstate(all="ignore"):
        sizes = np.abs(_wide(value))
        is_wide = np.isfinite(sizes) & ~(radius <= _BLIND_SHARE * sizes)
        if not is_wide.any():
            return np.asarray(is_wide)
        scale = root_mean_square(sizes)
        if scale < _VANISHING_SHARE * root_mean_square(np.asarray(radius)):
            scale = max(scale, fallback_scale)
        widest = max(_BLIND_SHARE * scale, _underflow_floor(dtype))
        return np.asarray(is_wide & ~np.less_equal(radius, widest))


def _spacing(value: Array, dtype: str) -> Array | float:
    return ulp(value, dtype) if is_inexact(dtype) else 1.0


def _share_of_bound(found: Array, value: Array, allowed: Array) -> float:
    """An element that may be zero, as after an underflow, would take all of it, and is left out."""
    value = _wide(value)
    with np.errstate(all="ignore"):
        shares = (np.abs(_wide(found) - value) - _spacing(value, dtype_of(found)) / 2) / allowed
        is_counted = np.isfinite(shares) & (found != 0)
    return float(np.max(shares, initial=0, where=is_counted).clip(0, 1))


def _smallest_error_caught(value: Array, radius: Array | float, dtype: str) -> float:
    """One element is enough to fail. It and the end of its bound may each round by half a spacing."""
    value = _wide(value)
    with np.errstate(all="ignore"):
        shares = (radius + _spacing(value, dtype)) / np.abs(value)
    return float(np.min(shares, initial=np.inf, where=shares > 0))
