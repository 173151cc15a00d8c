"""PyTorch's ops of one tensor."""

from __future__ import annotations

import numpy as np
import torch

from opspec.conformance.builtin.natives.casts import is_rounded_twice_to_half
from opspec.conformance.natives import differs, table

OPS = table(
    sqrt=lambda x: torch.sqrt(x),
    rsqrt=lambda x: torch.rsqrt(x),
    reciprocal=lambda x: torch.reciprocal(x),
    exp=lambda x: torch.exp(x),
    expm1=lambda x: torch.expm1(x),
    log=lambda x: torch.log(x),
    log1p=lambda x: torch.log1p(x),
    log2=lambda x: torch.log2(x),
    sin=lambda x: torch.sin(x),
    cos=lambda x: torch.cos(x),
    tan=lambda x: torch.tan(x),
    asin=lambda x: torch.asin(x),
    acos=lambda x: torch.acos(x),
    atan=lambda x: torch.atan(x),
    sinh=lambda x: torch.sinh(x),
    cosh=lambda x: torch.cosh(x),
    tanh=lambda x: torch.tanh(x),
    asinh=lambda x: torch.asinh(x),
    acosh=lambda x: torch.acosh(x),
    atanh=lambda x: torch.atanh(x),
    erf=lambda x: torch.erf(x),
    sigmoid=lambda x: torch.sigmoid(x),
    silu=lambda x: torch.nn.functional.silu(x),
    abs=lambda x: torch.abs(x),
    negative=lambda x: torch.neg(x),
    sign=(lambda x: torch.sign(x), differs("The sign of NaN is 0.", lambda x: np.isnan(x))),
    relu=lambda x: torch.relu(x),
    floor=lambda x: torch.floor(x),
    ceil=lambda x: torch.ceil(x),
    round=lambda x: torch.round(x),
    trunc=lambda x: torch.trunc(x),
    isnan=lambda x: torch.isnan(x),
    isinf=lambda x: torch.isinf(x),
    logical_not=lambda x: torch.logical_not(x),
    bitwise_invert=lambda x: torch.bitwise_not(x),
    astype=(
        lambda x, dtype: x.to(getattr(torch, dtype), copy=True),
        differs("It goes from float64 to float16 by way of float32.", is_rounded_twice_to_half),
    ),
)
