"""The standard's statistical and utility functions."""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf

from opspec.runtimes.tensorflow._array_api.array import Array, Function, axes_of, cast
from opspec.runtimes.tensorflow._array_api.creation import full
from opspec.runtimes.tensorflow._array_api.elementwise import clip
from opspec.runtimes.tensorflow._array_api.manipulation import concat

__all__ = [
    *("all", "any", "count_nonzero", "cumulative_prod", "cumulative_sum", "diff"),
    *("max", "mean", "min", "prod", "std", "sum", "var"),
]


def _summed_in(dtype: tf.DType) -> tf.DType:
    if dtype.is_floating or dtype.is_complex:
        return dtype
    return tf.uint64 if dtype.is_unsigned else tf.int64


def _reduction(function: Function, default_dtype: Function = lambda dtype: dtype) -> Function:
    def reduce(
        x: Array, /, axis: Any = None, *, dtype: Any = None, keepdims: bool = False
    ) -> Array:
        tensor, axes = cast(x, dtype or default_dtype(x.dtype)), axes_of(axis, x.ndim)
        return Array(function(tensor, axes, keepdims=keepdims) if axes else tensor)

    return reduce


sum, prod = _reduction(tf.reduce_sum, _summed_in), _reduction(tf.reduce_prod, _summed_in)
max, min = _reduction(tf.reduce_max), _reduction(tf.reduce_min)
all = _reduction(tf.reduce_all, lambda _: tf.bool)
any = _reduction(tf.reduce_any, lambda _: tf.bool)
mean = _reduction(tf.reduce_mean, lambda d: d if d.is_floating or d.is_complex else tf.float32)


def count_nonzero(x: Array, /, axis: Any = None, *, keepdims: bool = False) -> Array:
    return sum(Array(cast(x, tf.bool)), axis, keepdims=keepdims)


def var(x: Array, /, axis: Any = None, *, correction: Any = 0, keepdims: bool = False) -> Array:
    squares = sum((x - mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    count = math.prod(x.shape[each] for each in axes_of(axis, x.ndim))
    return squares / clip(Array(cast(count - correction, squares.dtype)), 0)


def std(x: Array, /, axis: Any = None, *, correction: Any = 0, keepdims: bool = False) -> Array:
    return Array(tf.sqrt(var(x, axis, correction=correction, keepdims=keepdims).tensor))


def _cumulative(function: Function, initial: int) -> Function:
    def scan(
        x: Array, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
    ) -> Array:
        (axis,) = axes_of(axis, x.ndim)
        result = Array(function(cast(x, dtype or _summed_in(x.dtype)), axis))
        if not include_initial:
            return result
        first = full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), initial, dtype=result.dtype)
        return concat([first, result], axis)

    return scan


cumulative_sum, cumulative_prod = _cumulative(tf.cumsum, 0), _cumulative(tf.math.cumprod, 1)


def diff(
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None
) -> Array:
    x = concat([part for part in (prepend, x, append) if part is not None], axis)
    before = (slice(None),) * (axis % x.ndim)
    for _ in range(n):
        x = x[*before, 1:] - x[*before, :-1]
    return x
