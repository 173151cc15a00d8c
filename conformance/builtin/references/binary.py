"""References for the elementwise ops of several operands, where no one function of NumPy's is right."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def pow(x1: Array, x2: Array) -> Array:
    if x1.dtype.kind == "f":
        return np.float_power(x1, x2)  # For one exponent of 0.5, `np.power` takes a root.
    return np.where(x2 >= 0, x1 ** np.maximum(x2, 0), np.where(abs(x1) == 1, x1 ** (x2 % 2), 0))


def clip(x: Array, min: Array | None, max: Array | None) -> Array:
    raised = x if min is None else np.maximum(x, min)
    return raised if max is None else np.minimum(raised, max)
