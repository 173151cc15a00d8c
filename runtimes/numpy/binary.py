"""NumPy kernels for the elementwise ops of several operands. Its ufuncs widen half precision themselves."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy.support import Tensor
from opspec.runtimes.portable.binary import safe_powers

_quietly = np.errstate(all="ignore")

add, subtract = _quietly(np.add), _quietly(np.subtract)
multiply, divide = _quietly(np.multiply), _quietly(np.divide)
floor_divide, remainder = _quietly(np.floor_divide), _quietly(np.remainder)
maximum, minimum = _quietly(np.maximum), _quietly(np.minimum)
atan2, where = _quietly(np.arctan2), np.where


@_quietly
def pow(x1: Tensor, x2: Tensor) -> Tensor:
    if x1.dtype.kind == "i" and (x2 < 0).any():
        x1, x2 = safe_powers(np, x1, x2)
    # For a broadcast exponent of 0.5 NumPy takes a root, which is wrong for -inf and -0.0.
    if x1.dtype.kind == "f" and (is_root := x2 == 0.5).any():
        x1 = np.where(is_root & (x1 == -np.inf), np.inf, np.where(is_root, x1 + 0, x1))
    return np.power(x1, x2)


@_quietly
def clip(x: Tensor, min: Tensor | None, max: Tensor | None) -> Tensor:
    return np.clip(x, min, max).astype(x.dtype, copy=False)  # bfloat16 comes back as float32.
