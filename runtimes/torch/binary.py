"""PyTorch kernels for the elementwise ops of several operands.

PyTorch sums a broadcast operand's gradient in float32, but rounds each step before that. So half
precision is widened only where a gradient has such steps.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from opspec.runtimes.portable.binary import safe_divisor
from opspec.runtimes.torch import _array_api as xp
from opspec.runtimes.torch._algorithms.dtypes import WIDE_UNSIGNED, order_keys, signed, widened
from opspec.runtimes.torch._binding.tracing import (
    is_eager,
    is_plain,
    is_recording,
    may_be_differentiated,
)

_HALF = (torch.float16, torch.bfloat16)
_Binary = Callable[[Tensor, Tensor], Tensor]

maximum, minimum, where = xp.maximum, xp.minimum, xp.where


def _in_float32(function: _Binary, x1: Tensor, x2: Tensor) -> Tensor:
    return function(widened(x1), widened(x2)).to(x1.dtype)


def _has_summed_gradient(x: Tensor, other: Tensor) -> bool:
    if not may_be_differentiated(x):
        return False
    if x.ndim < other.ndim or not is_plain(other):  # `vmap` hides an axis.
        return True
    pairs = zip(reversed(x.shape), reversed(other.shape), strict=False)
    return any(own == 1 and theirs != 1 for own, theirs in pairs)


def _is_number(x: Tensor) -> bool:
    """Say whether a tensor may be passed as a Python number, for which PyTorch has faster kernels."""
    return not x.ndim and not x.requires_grad and is_eager(x)


def _by_parts(function: _Binary, x1: Tensor, x2: Tensor) -> Tensor:
    """PyTorch first multiplies a complex `x2` by 1 + 0j, which makes a NaN beside an infinity."""
    return torch.complex(function(x1.real, x2.real), function(x1.imag, x2.imag))


def add(x1: Tensor, x2: Tensor) -> Tensor:
    return _by_parts(torch.add, x1, x2) if x1.is_complex() else xp.add(x1, x2)


def subtract(x1: Tensor, x2: Tensor) -> Tensor:
    return _by_parts(torch.sub, x1, x2) if x1.is_complex() else xp.subtract(x1, x2)


def multiply(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.dtype in _HALF and (_has_summed_gradient(x1, x2) or _has_summed_gradient(x2, x1)):
        return _in_float32(torch.mul, x1, x2)
    return xp.multiply(x1, x2)


def divide(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.dtype in _HALF and (_has_summed_gradient(x1, x2) or may_be_differentiated(x2)):
        return _in_float32(torch.div, x1, x2)
    return x1 / x2


def _unsigned_quotient(x1: Tensor, x2: Tensor) -> Tensor:
    """Divide 64 unsigned bits that are held as int64. Half of `x1` is positive, and loses one bit."""
    half = (x1 >> 1) & torch.iinfo(torch.int64).max
    quotient = torch.where(x2 < 0, 0, half // x2.clamp(min=1) * 2)
    left, divisor = (order_keys(each.to(torch.uint64)) for each in (x1 - quotient * x2, x2))
    return quotient + (left >= divisor)


def _of_integers(function: _Binary, x1: Tensor, x2: Tensor) -> Tensor:
    if x1.dtype in WIDE_UNSIGNED:
        return _of_integers(function, x1.long(), x2.long()).to(x1.dtype)
    is_safe = _is_number(x2) and x2.item() > 0
    return function(x1, x2 if is_safe else safe_divisor(xp, x1, x2))


def _floored_quotient(x1: Tensor, x2: Tensor) -> Tensor:
    """Floor the exact quotient, as eager PyTorch does. Inductor floors the rounded one."""
    rest, rounded = x1.fmod(x2), x1 / x2
    is_above = (rest != 0) & ((rest < 0) != (x2 < 0))
    floored = (((x1 - rest) / x2).round() - is_above.to(x1.dtype)).copysign(rounded)
    return torch.where((x2 == 0) | (rounded.isinf() & x1.isfinite()), rounded, floored)


def floor_divide(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.is_floating_point() and is_recording():
        return _in_float32(_floored_quotient, x1, x2)
    if x1.dtype is torch.uint64:
        return _unsigned_quotient(signed(x1), signed(x2)).to(x1.dtype)
    # The backward pass of `torch.floor_divide` raises.
    quotient = functools.partial(torch.div, rounding_mode="floor")
    return (_in_float32 if x1.is_floating_point() else _of_integers)(quotient, x1, x2)


def _floating_remainder(x1: Tensor, x2: Tensor) -> Tensor:
    """PyTorch's vector code gives NaN where `x1 / x2` overflows. There `x1` is reduced in stages."""
    if is_eager(x1, x2) and not (result := x1 % x2).isnan().any():
        return result
    step, divisor = 2.0 ** (768 if x1.dtype is torch.float64 else 96), x2.detach()
    reduced = x1.fmod(divisor * step * step).fmod(divisor * step)
    # Inductor's `%` is `x1 - x1 // x2 * x2`, which rounds. `fmod` is exact.
    rest = torch.where((x1 / x2).isinf(), reduced, x1).fmod(x2)
    return torch.where((rest != 0) & ((rest < 0) != (x2 < 0)), rest + x2, rest)


def remainder(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.is_floating_point():
        return _in_float32(_floating_remainder, x1, x2)
    if x1.dtype is torch.uint64:
        return subtract(x1, multiply(floor_divide(x1, x2), x2))
    return _of_integers(torch.remainder, x1, x2)


def pow(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.dtype in WIDE_UNSIGNED:
        # Modulo 2**64 the powers of an odd number repeat after 2**62, and those of an even one are 0.
        exponent = x2.long()
        exponent = torch.where(exponent < 0, exponent & (2**62 - 1) | 2**62, exponent)
        return torch.pow(x1.long(), exponent).to(x1.dtype)
    if not x1.is_floating_point():
        return torch.pow(x1, x2)
    # For some other numbers PyTorch takes a root, which is wrong for -inf and -0.0.
    if _is_number(x2) and (number := x2.item()) in (2, 3):
        return torch.pow(x1 if number == 2 else widened(x1), number).to(x1.dtype)
    return _in_float32(torch.pow, x1, x2)


def atan2(x1: Tensor, x2: Tensor) -> Tensor:
    return _in_float32(torch.atan2, x1, x2)


def clip(x: Tensor, min: Tensor | None, max: Tensor | None) -> Tensor:
    if min is None and max is None:
        return x.clone()
    if x.dtype in WIDE_UNSIGNED:
        raised = x if min is None else maximum(x, min)
        return raised if max is None else minimum(raised, max)
    if all(bound is None or _is_number(bound) for bound in (min, max)):
        return x.clamp(*(None if bound is None else bound.item() for bound in (min, max)))
    if min is not None and max is not None:  # The backward pass cannot broadcast `x` any further.
        x = torch.broadcast_tensors(x, min, max)[0]
    return x.clamp(min, max)
