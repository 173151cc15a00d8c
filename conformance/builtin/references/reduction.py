"""References for the reductions that NumPy and SciPy lack, or define otherwise."""

from __future__ import annotations

import math

import numpy as np

from opspec.conformance.tensors import Array

Axes = tuple[int, ...]


def _count(x: Array, axis: Axes) -> int:
    return math.prod(x.shape[each] for each in axis)


def mean(x: Array, axis: Axes, keepdims: bool) -> Array:
    return x.sum(axis, keepdims=keepdims) / _count(x, axis)


def var(x: Array, axis: Axes, correction: float, keepdims: bool) -> Array:
    squares = (x - mean(x, axis, keepdims=True)) ** 2
    divisor = _count(x, axis) - correction
    return squares.sum(axis, keepdims=keepdims) / (divisor if divisor > 0 else np.nan)


def logsumexp(x: Array, axis: Axes, keepdims: bool) -> Array:
    y = np.logaddexp.reduce(x, axis, keepdims=True)
    return y if keepdims else np.squeeze(y, axis)


def log_softmax(x: Array, axis: int) -> Array:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
