"""References for the ops of one tensor that neither NumPy nor SciPy has as they are."""

from __future__ import annotations

import numpy as np
import scipy.special

from opspec.conformance.tensors import Array


def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


def silu(x: Array) -> Array:
    return x * scipy.special.expit(x)


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def astype(x: Array, dtype: str) -> Array:
    if dtype == "bool":
        return x != 0
    # Like any exact result, this one is then rounded to a floating dtype.
    return x.astype(dtype) if "int" in dtype else x
