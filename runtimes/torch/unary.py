"""PyTorch kernels for the ops of one tensor, where the portable ones would be slower or wrong."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from opspec.runtimes.common import unary as common
from opspec.runtimes.torch._algorithms.dtypes import signed, widened
from opspec.runtimes.torch._binding.tracing import is_eager, is_recording, may_be_differentiated

_Function = Callable[[Tensor], Tensor]
_HALF = (torch.float16, torch.bfloat16)


def _with_wide_gradient(function: _Function) -> _Function:
    """Return a kernel for an op that rounds once, but whose derivative is several such ops."""

    def kernel(x: Tensor) -> Tensor:
        if x.dtype in _HALF and may_be_differentiated(x):
            return function(x.float()).to(x.dtype)
        return function(x)

    return kernel


sqrt = _with_wide_gradient(torch.sqrt)
reciprocal = _with_wide_gradient(torch.reciprocal)
_eager_expm1 = _with_wide_gradient(torch.expm1)
log1p = _with_wide_gradient(torch.log1p)
log2 = _with_wide_gradient(torch.log2)
sin = _with_wide_gradient(torch.sin)
cos = _with_wide_gradient(torch.cos)
tan = _with_wide_gradient(torch.tan)
asin = _with_wide_gradient(torch.asin)
acos = _with_wide_gradient(torch.acos)
atan = _with_wide_gradient(torch.atan)
asinh = _with_wide_gradient(torch.asinh)
acosh = _with_wide_gradient(torch.acosh)
atanh = _with_wide_gradient(torch.atanh)
log, tanh, sigmoid, silu = torch.log, torch.tanh, torch.sigmoid, functional.silu


def rsqrt(x: Tensor) -> Tensor:
    return widened(x).rsqrt().to(x.dtype)  # On a few bfloat16 elements it rounds the root too.


def expm1(x: Tensor) -> Tensor:
    if not is_recording():
        return _eager_expm1(x)
    # Inductor's vector code is `exp(x) - 1`, which cancels near 0. Its derivatives are right.
    wide = widened(x)
    y, fixed = wide.expm1(), wide.detach()
    better = torch.tanh(fixed / 2) * (fixed.exp() + 1)
    return torch.where(fixed.abs() < 1, y + (better - y.detach()), y).to(x.dtype)


def erf(x: Tensor) -> Tensor:
    return widened(x).erf().to(x.dtype)  # In half precision it loses small results.


def _hyperbolic(function: _Function, x: Tensor) -> Tensor:
    """On a CPU, `sinh` and `cosh` overflow where `exp` does, though they are half as large."""
    wide = widened(x)
    limit = math.floor(math.log(torch.finfo(wide.dtype).max))
    if not x.is_cpu or (is_eager(x) and _is_within(wide.detach(), limit)):
        return function(wide).to(x.dtype)
    is_large = wide.abs() > limit
    # An infinity in the branch that is not taken would make the gradient NaN.
    small, large = torch.where(is_large, 0, wide), torch.where(is_large, wide, 0)
    # Each factor halves for itself, or their gradients would overflow before they are halved.
    by_halves = 2 * function(large / 2) * torch.cosh(large / 2)
    return torch.where(is_large, by_halves, function(small)).to(x.dtype)


def _is_within(x: Tensor, limit: float) -> bool:
    return not x.numel() or all(-limit <= end.item() <= limit for end in x.aminmax())


def sinh(x: Tensor) -> Tensor:
    return _hyperbolic(torch.sinh, x)


def cosh(x: Tensor) -> Tensor:
    return _hyperbolic(torch.cosh, x)


# PyTorch has none of the next five for unsigned integers of over 8 bits.
def abs(x: Tensor) -> Tensor:
    return x.abs() if x.dtype.is_signed else x.clone()


def relu(x: Tensor) -> Tensor:
    return x.relu() if x.dtype.is_signed else x.clone()


def negative(x: Tensor) -> Tensor:
    return -x if x.dtype.is_signed else (-signed(x)).to(x.dtype)


def bitwise_invert(x: Tensor) -> Tensor:
    return ~x if x.dtype.is_signed else (~signed(x)).to(x.dtype)


def sign(x: Tensor) -> Tensor:
    if x.is_floating_point():
        if is_eager(x) and not math.isnan(x.detach().sum()):
            return x.sign()
        # PyTorch's sign of NaN is 0. This adds NaN there, and elsewhere zero.
        return x.sign() + x.detach().clamp(0, 0)
    return x.sign() if x.dtype.is_signed else (signed(x) != 0).to(x.dtype)


def astype(x: Tensor, dtype: str) -> Tensor:
    if x.dtype == torch.float64 and dtype == "float16":
        value = x.detach()
        step = common.rounded_to_odd(value.view(torch.int64)).view(x.dtype) - value
        x = torch.where(step.abs() > 0, x + step, x)
    return x.to(getattr(torch, dtype), copy=True)
