"""Portable kernels that reduce along axes."""

from __future__ import annotations

import math
from typing import Any

from opspec.runtimes.common.aliases import Tensor

Axes = tuple[int, ...]


def _count(xp: Any, x: Tensor, axis: Axes) -> Tensor:
    """Return how many elements each result stands for, as a float. A size may be symbolic."""
    return xp.asarray(math.prod(x.shape[each] for each in axis), dtype=xp.real(x).dtype)


def sum(xp: Any, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return xp.sum(x, axis=axis, keepdims=keepdims)


def prod(xp: Any, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return xp.prod(x, axis=axis, keepdims=keepdims)


def mean(xp: Any, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    # NumPy's own warns of an empty axis.
    return xp.sum(x, axis=axis, keepdims=keepdims) / _count(xp, x, axis)


def var(xp: Any, x: Tensor, axis: Axes, correction: float, keepdims: bool) -> Tensor:
    centred = x - mean(xp, x, axis, keepdims=True)
    # In two steps, so that a correction just below the count is not rounded before it cancels.
    whole = float(math.ceil(correction))
    divisor = _count(xp, x, axis) - whole + (whole - correction)
    return xp.sum(centred**2, axis=axis, keepdims=keepdims) / xp.where(divisor > 0, divisor, xp.nan)


def max(xp: Any, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return xp.max(x, axis=axis, keepdims=keepdims)


def min(xp: Any, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return xp.min(x, axis=axis, keepdims=keepdims)


def cumulative_sum(xp: Any, x: Tensor, axis: int) -> Tensor:
    return xp.cumulative_sum(x, axis=axis)
