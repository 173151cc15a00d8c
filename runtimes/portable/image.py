"""Portable kernels for resizing and normalizing images.

An image is resampled one axis at a time. Where its length is known, NumPy works out which elements
to read while the kernel is traced, so that a compiled program holds them as constants.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opspec.runtimes.common.aliases import Tensor

_LONGEST_PRODUCT = 256


def _nearest_indices(xp: Any, length: Any, size: int) -> Tensor:
    """Return `floor(i * length / size)` for each `i`, rounded in float32 as PyTorch rounds it."""
    ratio = xp.asarray(length, dtype=xp.float32) / size
    indices = xp.asarray(xp.arange(size, dtype=xp.float32) * ratio, dtype=xp.int32)
    return xp.minimum(indices, length - 1)


def _linear_places(
    xp: Any, length: Any, size: int, align_corners: bool, dtype: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the elements before and after each place, and the weight of the second.

    Place `i` is exactly `(i * step + start) / parts`. That numerator may overflow, so floats estimate
    the quotient. What is left of the numerator is small, and so is right though its terms wrap.
    """
    if align_corners:
        step, start, parts = length - 1, 0, max(size - 1, 1)
    else:
        step, start, parts = 2 * length, length - size, 2 * size
    ratio = xp.asarray(step, dtype=xp.float32) / parts
    estimate = xp.asarray(xp.arange(size, dtype=xp.float32) * ratio, dtype=xp.int32)
    left = xp.arange(size, dtype=xp.int32) * step + start - estimate * parts
    before = estimate + left // parts
    weight = xp.asarray(xp.where(before < 0, 0, left % parts), dtype=dtype) / parts
    before = xp.maximum(before, 0)
    return before, xp.minimum(before + 1, length - 1), weight


def _resampled(xp: Any, x: Tensor, axis: int, size: int, method: str, corners: bool) -> Tensor:
    length = x.shape[axis]
    is_known = isinstance(length, int)
    planner = np if is_known else xp

    def taken(indices: Tensor) -> Tensor:
        return xp.take(x, xp.asarray(indices), axis=axis)

    if method == "nearest":
        return taken(_nearest_indices(planner, length, size))
    dtype = np.float64 if is_known else x.dtype
    before, after, weight = _linear_places(planner, length, size, corners, dtype)
    shape = (size, *[1] * (x.ndim - axis - 1))
    first, second = (xp.reshape(xp.asarray(w, dtype=x.dtype), shape) for w in (1 - weight, weight))
    return taken(before) * first + taken(after) * second


def resize(xp: Any, x: Tensor, size: tuple[int, ...], method: str, align_corners: bool) -> Tensor:
    axes = range(2, x.ndim)
    kept = [a for a in axes if isinstance(x.shape[a], int) and x.shape[a] == size[a - 2]]
    if len(kept) == len(axes):
        return xp.asarray(x, copy=True)
    # Reading along the last axis costs the most for each element, so it goes before the others grow.
    for axis in reversed(axes):
        if axis not in kept:
            x = _resampled(xp, x, axis, size[axis - 2], method, align_corners)
    return x


def suits_products(x: Tensor, size: tuple[int, ...], method: str) -> bool:
    """Say whether `resize_by_products` is the faster way for a compiler whose gathers are slow."""
    lengths = tuple(x.shape[2:])
    are_short = all(isinstance(n, int) and n <= _LONGEST_PRODUCT for n in lengths)
    return method == "linear" and are_short and max(size) <= 4 * _LONGEST_PRODUCT


def resize_by_products(xp: Any, x: Tensor, size: tuple[int, ...], align_corners: bool) -> Tensor:
    """Multiply by a matrix of weights for each axis. Its zeros would spread what is not finite."""
    for axis in reversed(range(2, x.ndim)):
        outer, length, inner, new = (
            x.shape[:axis],
            x.shape[axis],
            x.shape[axis + 1 :],
            size[axis - 2],
        )
        before, after, weight = _linear_places(np, length, new, align_corners, np.float64)
        units = np.eye(length)
        matrix = xp.asarray(
            units[:, before] * (1 - weight) + units[:, after] * weight, dtype=x.dtype
        )
        if inner:
            y = matrix.T @ xp.reshape(x, (math.prod(outer), length, math.prod(inner)))
        else:
            y = xp.reshape(x, (math.prod(outer), length)) @ matrix
        x = xp.reshape(y, (*outer, new, *inner))
    return x


def batch_norm(
    xp: Any, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    factor, shape = scale / xp.sqrt(variance + epsilon), (x.shape[1], *[1] * (x.ndim - 2))
    return x * xp.reshape(factor, shape) + xp.reshape(bias - mean * factor, shape)


def group_norm(
    xp: Any, x: Tensor, scale: Tensor, bias: Tensor, groups: int, epsilon: float
) -> Tensor:
    batch, channels, *image = x.shape
    each, positions = channels // groups, math.prod(image)
    # One shape throughout, since XLA fuses no steps across a reshape.
    grouped = xp.reshape(x, (batch, groups, each, positions))
    scale, bias = (xp.reshape(vector, (groups, each, 1)) for vector in (scale, bias))
    centred = grouped - xp.sum(grouped, axis=(2, 3), keepdims=True) / (each * positions)
    variance = xp.sum(centred * centred, axis=(2, 3), keepdims=True) / (each * positions)
    return xp.reshape(centred * (1 / xp.sqrt(variance + epsilon)) * scale + bias, x.shape)
