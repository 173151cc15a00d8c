"""ONNX's nodes of one tensor."""

from __future__ import annotations

import numpy as np

from opspec.conformance.builtin.natives import casts
from opspec.conformance.natives import differs, table
from opspec.conformance.onnx.graph import element_type, op

OPS = table(
    sqrt=lambda x: op.Sqrt(x),
    reciprocal=lambda x: op.Reciprocal(x),
    exp=lambda x: op.Exp(x),
    log=lambda x: op.Log(x),
    sin=lambda x: op.Sin(x),
    cos=lambda x: op.Cos(x),
    tan=lambda x: op.Tan(x),
    asin=lambda x: op.Asin(x),
    acos=lambda x: op.Acos(x),
    atan=lambda x: op.Atan(x),
    sinh=lambda x: op.Sinh(x),
    cosh=lambda x: op.Cosh(x),
    tanh=lambda x: op.Tanh(x),
    asinh=lambda x: op.Asinh(x),
    acosh=lambda x: op.Acosh(x),
    atanh=lambda x: op.Atanh(x),
    erf=lambda x: op.Erf(x),
    sigmoid=lambda x: op.Sigmoid(x),
    silu=lambda x: op.Swish(x),
    abs=lambda x: op.Abs(x),
    negative=lambda x: op.Neg(x),
    sign=(lambda x: op.Sign(x), differs("The sign of NaN is left open.", lambda x: np.isnan(x))),
    relu=lambda x: op.Relu(x),
    floor=lambda x: op.Floor(x),
    ceil=lambda x: op.Ceil(x),
    round=lambda x: op.Round(x),
    isnan=lambda x: op.IsNaN(x),
    isinf=lambda x: op.IsInf(x),
    logical_not=lambda x: op.Not(x),
    bitwise_invert=lambda x: op.BitwiseNot(x),
    astype=(
        lambda x, dtype: op.Cast(x, to=element_type(dtype)),
        differs(casts.ONE_ROUNDING, casts.is_tipped_to_nearest),
        differs("A cast to float8 saturates by default.", casts.overflows_float8),
    ),
)
