"""The standard's functions that make arrays. They take a `device`, and leave placing to TensorFlow."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from opspec.runtimes.tensorflow._algorithms.tensors import sizes
from opspec.runtimes.tensorflow._array_api.array import (
    Array,
    cast,
    lifted,
    result_type,
    unwrapped,
    wrapped,
)

__all__ = [
    *("arange", "asarray", "empty", "empty_like", "eye", "from_dlpack", "full", "full_like"),
    *("linspace", "meshgrid", "ones", "ones_like", "tril", "triu", "zeros", "zeros_like"),
]


def asarray(obj: Any, /, *, dtype: Any = None, device: object = None, copy: object = None) -> Array:
    if not isinstance(obj, list | tuple | range):
        return Array(cast(obj, dtype or result_type(obj)))
    leaves = tf.nest.flatten(list(obj))
    dtype = dtype or result_type(*leaves or [0.0])
    if not any(isinstance(leaf, Array) for leaf in leaves):
        return Array(cast(obj, dtype))
    return Array(tf.stack([asarray(item, dtype=dtype).tensor for item in obj]))


def from_dlpack(x: Any, /, *, device: object = None, copy: object = None) -> Array:
    return asarray(x if isinstance(x, Array) else np.from_dlpack(x))


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: object = None
) -> Array:
    bounds = (0, start, step) if stop is None else (start, stop, step)
    own = result_type(*bounds)
    if not any(isinstance(bound, Array) for bound in bounds):
        first, last, step = bounds
        count = max(int(-((first - last) // step)), 0)
        wide = tf.int64 if own.is_integer else tf.float64
        return Array(cast(tf.range(count, dtype=wide) * step + first, dtype or own))
    first, last, step = (cast(bound, own if own.is_integer else tf.float64) for bound in bounds)
    # `tf.range` refuses a range that is empty because it runs the other way.
    last = tf.where(step > 0, tf.maximum(first, last), tf.minimum(first, last))
    return Array(cast(tf.range(first, last, step), dtype or own))


def linspace(
    start: Any,
    stop: Any,
    /,
    num: Any,
    *,
    dtype: Any = None,
    device: object = None,
    endpoint: bool = True,
) -> Array:
    ends = (cast(end, tf.float64) for end in (start, stop))
    points = tf.linspace(*ends, unwrapped(num + int(not endpoint)))
    return Array(cast(points if endpoint else points[:-1], dtype or tf.float32))


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: object = None) -> Array:
    listed = list(shape) if isinstance(shape, list | tuple) else [shape]
    value = asarray(fill_value, dtype=dtype).tensor
    return Array(tf.fill(unwrapped(listed), value) if listed else value)


def zeros(shape: Any, *, dtype: Any = None, device: object = None) -> Array:
    return full(shape, 0, dtype=dtype or tf.float32)


def ones(shape: Any, *, dtype: Any = None, device: object = None) -> Array:
    return full(shape, 1, dtype=dtype or tf.float32)


def full_like(x: Array, /, fill_value: Any, *, dtype: Any = None, device: object = None) -> Array:
    return full(x.shape, fill_value, dtype=dtype or x.dtype)


def zeros_like(x: Array, /, *, dtype: Any = None, device: object = None) -> Array:
    return full_like(x, 0, dtype=dtype)


def ones_like(x: Array, /, *, dtype: Any = None, device: object = None) -> Array:
    return full_like(x, 1, dtype=dtype)


empty, empty_like = zeros, zeros_like


def _diagonals(rows: Any, columns: Any) -> tf.Tensor:
    """Return for each element of a matrix how far it lies above the main diagonal."""
    return tf.range(columns) - tf.range(rows)[:, None]


@lifted
def eye(
    n_rows: Any, n_cols: Any = None, /, *, k: Any = 0, dtype: Any = None, device: object = None
) -> tf.Tensor:
    diagonals = _diagonals(n_rows, n_rows if n_cols is None else n_cols)
    return cast(tf.equal(diagonals, k), dtype or tf.float32)


@lifted
def tril(x: tf.Tensor, /, *, k: Any = 0) -> tf.Tensor:
    return tf.where(_diagonals(*sizes(x)[-2:]) <= k, x, cast(0, x.dtype))


@lifted
def triu(x: tf.Tensor, /, *, k: Any = 0) -> tf.Tensor:
    return tf.where(_diagonals(*sizes(x)[-2:]) >= k, x, cast(0, x.dtype))


def meshgrid(*arrays: Array, indexing: str = "xy") -> tuple[Array, ...]:
    return tuple(wrapped(tf.meshgrid(*unwrapped(arrays), indexing=indexing)))
