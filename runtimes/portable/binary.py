"""Portable kernels for the elementwise ops of several operands.

The arithmetic is widened, so that the gradient of a broadcast operand is summed in float32. That is
free only where a compiler fuses the casts, so the other backends have their own.
"""

from __future__ import annotations

from typing import Any

from opspec.portable import unwidened
from opspec.runtimes.common.aliases import Tensor


def add(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.add(x1, x2)


def subtract(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.subtract(x1, x2)


def multiply(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.multiply(x1, x2)


def divide(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.divide(x1, x2)


def maximum(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.maximum(x1, x2)


def minimum(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.minimum(x1, x2)


def safe_divisor(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    """Return integers `x2`, with 1 where a processor would trap: at 0, and for the lowest over -1."""
    lowest = xp.iinfo(x1.dtype).min
    traps = (x2 == 0) | ((x2 == -1) & (x1 == lowest)) if lowest else x2 == 0
    return xp.where(traps, 1, x2)


def floor_divide(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    if xp.isdtype(x1.dtype, "integral"):
        return x1 // safe_divisor(xp, x1, x2)
    # A zero too has the sign of the quotient.
    return xp.copysign(x1 // x2, x1 / x2)


def remainder(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return x1 % (safe_divisor(xp, x1, x2) if xp.isdtype(x1.dtype, "integral") else x2)


def safe_powers(xp: Any, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    """Return operands with the same power, but no negative integer exponent and no `0.0 ** 0.0`.

    Frameworks refuse the first, and the gradient of the second is NaN.
    """
    if not xp.isdtype(x1.dtype, "integral"):
        return xp.where((x1 == 0) & (x2 == 0), 1, x1), x2
    return xp.where((x2 < 0) & (abs(x1) != 1), 0, x1), xp.where(x2 < 0, 2 + (x2 & 1), x2)


def atan2(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    # The origin, where the gradient is 0 / 0, becomes a constant point at the same angle.
    at_origin = (x1 == 0) & (x2 == 0)
    return xp.atan2(
        xp.where(at_origin, xp.copysign(0, x1), x1), xp.where(at_origin, xp.copysign(1, x2), x2)
    )


@unwidened
def equal(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.equal(x1, x2)


@unwidened
def not_equal(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.not_equal(x1, x2)


@unwidened
def less(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.less(x1, x2)


@unwidened
def less_equal(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.less_equal(x1, x2)


@unwidened
def greater(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.greater(x1, x2)


@unwidened
def greater_equal(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.greater_equal(x1, x2)


def logical_and(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.logical_and(x1, x2)


def logical_or(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.logical_or(x1, x2)


def bitwise_and(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.bitwise_and(x1, x2)


def bitwise_or(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.bitwise_or(x1, x2)


def bitwise_xor(xp: Any, x1: Tensor, x2: Tensor) -> Tensor:
    return xp.bitwise_xor(x1, x2)
