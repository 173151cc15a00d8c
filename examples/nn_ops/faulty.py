"""A plausible mistake in each op, for `opspec conform --impl faulty:<op>` to catch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from nn_ops.kernels.numpy import nn as right
from numpy.typing import NDArray

Array = NDArray[Any]


def _widened(x: Array) -> Array:
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def where(condition: Array, x: Array, y: Array) -> Array:
    """Multiplies by the mask, which lets a NaN through from the other side."""
    return np.asarray(condition * x + ~condition * y, x.dtype)


def conv1d(x: Array, filters: Array, stride: int = 1, padding: int = 0) -> Array:
    """Puts all the padding at the start."""
    return right.conv1d(np.pad(x, [(0, 0), (2 * padding, 0), (0, 0)]), filters, stride, 0)


def concat(values: Sequence[Array], axis: int = 0) -> Array:
    """Joins real numbers in a float64 buffer, which cannot hold every int64."""
    dtype = values[0].dtype
    buffer = dtype if dtype.kind == "c" else np.dtype(np.float64)
    return np.concatenate([value.astype(buffer) for value in values], axis).astype(dtype)


def nonzero(x: Array) -> Array:
    """Tests the magnitude, which misses NaN."""
    return np.argwhere(np.abs(x) > 0)


def transpose(x: Array, perm: Sequence[int]) -> Array:
    """Gives the elements their new shape, but does not move them."""
    return x.reshape([x.shape[axis] for axis in perm])


def reduce_sum(x: Array, axes: Sequence[int]) -> Array:
    """Sums one axis after another, and rounds in between."""
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = right.reduce_sum(x, (axis,))
    return x


def add(x: Array, y: Array) -> Array:
    """Keeps the dtype of the first operand."""
    return right.add(x, y, x.dtype.name)


def exp(x: Array) -> Array:
    """Flushes small results to zero."""
    y = right.exp(x)
    return np.where(y < 1e-7, np.zeros_like(y), y)


def dropout(x: Array, rate: float = 0.5, seed: int = 0) -> Array:
    """Drops every element."""
    return np.zeros_like(x)
