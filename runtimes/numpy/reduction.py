"""NumPy kernels that reduce along axes. The arithmetic ones are portable."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy._algorithms.rows import widened
from opspec.runtimes.numpy.support import Tensor

Axes = tuple[int, ...]

# NaN and the infinities are results like any other.
_quietly = np.errstate(all="ignore")


@_quietly
def any(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return np.asarray(x.any(axis, keepdims=keepdims))


@_quietly
def all(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return np.asarray(x.all(axis, keepdims=keepdims))


@_quietly
def argmax(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    return widened(x).argmax(axis, keepdims=keepdims).astype(np.int32)


@_quietly
def argmin(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    return widened(x).argmin(axis, keepdims=keepdims).astype(np.int32)


@_quietly
def logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    wide = widened(x)
    peak = wide.max(axis, keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    weights = np.asarray(wide - shift)
    y = np.log(np.exp(weights, out=weights).sum(axis, keepdims=True)) + shift
    return (y if keepdims else y.squeeze(axis)).astype(x.dtype, copy=False)


@_quietly
def log_softmax(x: Tensor, axis: int) -> Tensor:
    wide = widened(x)
    shifted = wide - wide.max(axis, keepdims=True, initial=-np.inf)
    shifted -= np.log(np.exp(shifted).sum(axis, keepdims=True))
    return shifted.astype(x.dtype, copy=False)
