"""Steps on the bits of floats that the kernels of several backends share."""

from __future__ import annotations

from opspec.runtimes.common.aliases import Tensor

_BEYOND_FLOAT32 = 2**29 - 1


def rounded_to_odd(bits: Tensor) -> Tensor:
    """Cut a float64, given as an int64, to float32's digits. The last is set if any was lost.

    Most libraries reach float16 by way of float32, and that first rounding can make a tie. This
    one cannot, so the second gives what a single rounding would.
    """
    return (bits | ((bits & _BEYOND_FLOAT32) + _BEYOND_FLOAT32)) & ~_BEYOND_FLOAT32


def is_power_of_two(bits: Tensor, fraction_bits: int) -> Tensor:
    """Say which floats, given as integers, have no fraction. Zeros and infinities have none either."""
    return bits & (2**fraction_bits - 1) == 0
