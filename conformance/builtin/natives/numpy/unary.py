"""NumPy's and SciPy's functions of one tensor."""

from __future__ import annotations

import numpy as np
import scipy.special

from opspec.conformance.natives import table

OPS = table(
    sqrt=lambda x: np.sqrt(x),
    reciprocal=lambda x: np.reciprocal(x),
    exp=lambda x: np.exp(x),
    expm1=lambda x: np.expm1(x),
    log=lambda x: np.log(x),
    log1p=lambda x: np.log1p(x),
    log2=lambda x: np.log2(x),
    sin=lambda x: np.sin(x),
    cos=lambda x: np.cos(x),
    tan=lambda x: np.tan(x),
    asin=lambda x: np.asin(x),
    acos=lambda x: np.acos(x),
    atan=lambda x: np.atan(x),
    sinh=lambda x: np.sinh(x),
    cosh=lambda x: np.cosh(x),
    tanh=lambda x: np.tanh(x),
    asinh=lambda x: np.asinh(x),
    acosh=lambda x: np.acosh(x),
    atanh=lambda x: np.atanh(x),
    erf=(lambda x: scipy.special.erf(x).astype(x.dtype), "Half precision gives a wider dtype."),
    sigmoid=(
        lambda x: scipy.special.expit(x).astype(x.dtype),
        "Half precision gives a wider dtype.",
    ),
    abs=lambda x: np.abs(x),
    negative=lambda x: np.negative(x),
    sign=lambda x: np.sign(x),
    relu=lambda x: np.maximum(x, x.dtype.type(0)),
    floor=lambda x: np.floor(x),
    ceil=lambda x: np.ceil(x),
    round=lambda x: np.round(x),
    trunc=lambda x: np.trunc(x),
    isnan=lambda x: np.isnan(x),
    isinf=lambda x: np.isinf(x),
    logical_not=lambda x: np.logical_not(x),
    bitwise_invert=lambda x: np.invert(x),
    astype=lambda x, dtype: x.astype(dtype),
)
