"""Faults of reductions and sorts. Each has a right twin.

A function's first parameter says whether to make the mistake. `<name>.wrong` and `<name>.right` fix it.
"""

import functools
from types import SimpleNamespace

import numpy as np

import opspec.numpy as ops

FAULTS = {}


def planted(op):
    def register(function):
        FAULTS[function.__name__] = op
        wrong, right = (functools.partial(function, flag) for flag in (True, False))
        return SimpleNamespace(wrong=wrong, right=right)

    return register


def wide(x):
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


@planted("var")
def always_biased(wrong, x, axis=None, correction=0, keepdims=False):
    return ops.var(x, axis, 0 if wrong else correction, keepdims)


@planted("var")
def mean_square_less_squared_mean(wrong, x, axis=None, correction=0, keepdims=False):
    """Only where nothing overflows, so that it is the cancellation that must be seen."""
    y = ops.var(x, axis, correction, keepdims)
    if not wrong or correction:
        return y
    at_once = ops.mean(wide(x) ** 2, axis, keepdims) - ops.mean(wide(x), axis, keepdims) ** 2
    return np.where(np.isfinite(at_once), np.maximum(at_once, 0).astype(x.dtype), y)


@planted("max")
def skips_nan_once_vectorized(wrong, x, axis=None, keepdims=False):
    if wrong and x.size >= 4096:
        x = np.where(x != x, -np.inf, x).astype(x.dtype) if x.dtype.kind in "fV" else x
    return ops.max(x, axis, keepdims)


@planted("argmax")
def last_of_a_tie(wrong, x, axis=-1, keepdims=False):
    if wrong:
        return np.asarray(x.shape[axis] - 1 - ops.argmax(np.flip(x, axis), axis, keepdims))
    return ops.argmax(x, axis, keepdims)


@planted("argsort")
def descends_by_flipping(wrong, x, axis=-1, descending=False):
    if wrong and descending:
        return np.flip(ops.argsort(x, axis), axis).copy()
    return ops.argsort(x, axis, descending)


@planted("logsumexp")
def without_the_shift(wrong, x, axis=None, keepdims=False):
    if wrong:
        return np.asarray(np.log(ops.sum(np.exp(wide(x)), axis, keepdims)), x.dtype)
    return ops.logsumexp(x, axis, keepdims)


@planted("logsumexp")
def shifts_by_minus_infinity(wrong, x, axis=None, keepdims=False):
    y = ops.logsumexp(x, axis, keepdims)
    return np.where(y == -np.inf, np.nan, y).astype(x.dtype) if wrong and x.size else y


@planted("sum")
def no_axes_mean_all(wrong, x, axis=None, keepdims=False):
    return ops.sum(x, None if wrong and axis in ((), []) else axis, keepdims)


@planted("cumulative_sum")
def exclusive(wrong, x, axis=-1):
    y = ops.cumulative_sum(x, axis)
    return y - x.astype(y.dtype) if wrong else y
