"""NumPy kernels for the ops of one tensor that the Array API standard lacks, and for the cast."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy._algorithms.rows import widened
from opspec.runtimes.numpy.support import Tensor

# NaN and the infinities are results like any other.
_quietly = np.errstate(all="ignore")


def erf(x: Tensor) -> Tensor:
    import scipy.special  # It takes longer to import than all the rest of the backend.

    return np.asarray(scipy.special.erf(widened(x)), x.dtype)


@_quietly
def sigmoid(x: Tensor) -> Tensor:
    return np.asarray(1 / (1 + np.exp(-widened(x))), x.dtype)


@_quietly
def silu(x: Tensor) -> Tensor:
    wide = widened(x)
    return np.asarray(wide / (1 + np.exp(-wide)), x.dtype)


@_quietly
def relu(x: Tensor) -> Tensor:
    return np.asarray(np.maximum(x, x.dtype.type(0)))


@_quietly
def astype(x: Tensor, dtype: str) -> Tensor:
    # ml_dtypes has no cast from one of its 8-bit floats to every other dtype.
    return (widened(x) if x.dtype.itemsize == 1 and x.dtype.kind not in "biu" else x).astype(dtype)
