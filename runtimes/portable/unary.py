"""Portable kernels for the ops of one tensor. Most are the standard's function of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opspec.portable import unwidened
from opspec.runtimes.common.aliases import Tensor


def _standard(name: str) -> Callable[[Any, Tensor], Tensor]:
    def kernel(xp: Any, x: Tensor) -> Tensor:
        return getattr(xp, name)(x)

    kernel.__name__ = name
    return kernel


sqrt = _standard("sqrt")
reciprocal = _standard("reciprocal")
expm1 = _standard("expm1")
log = _standard("log")
log1p = _standard("log1p")
log2 = _standard("log2")
sin = _standard("sin")
cos = _standard("cos")
tan = _standard("tan")
asin = _standard("asin")
acos = _standard("acos")
atan = _standard("atan")
sinh = _standard("sinh")
cosh = _standard("cosh")
tanh = _standard("tanh")
asinh = _standard("asinh")
acosh = _standard("acosh")
atanh = _standard("atanh")
abs = _standard("abs")
negative = _standard("negative")
sign = _standard("sign")
floor = _standard("floor")
ceil = _standard("ceil")
round = _standard("round")
trunc = _standard("trunc")
isnan = _standard("isnan")
isinf = _standard("isinf")
logical_not = _standard("logical_not")
bitwise_invert = _standard("bitwise_invert")
# Its gradient is one product, so that rounds once too.
exp = unwidened(_standard("exp"))


def rsqrt(xp: Any, x: Tensor) -> Tensor:
    return 1 / xp.sqrt(x)
