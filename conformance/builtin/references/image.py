"""References for resizing and normalizing images. Their bounds follow from these very steps."""

from __future__ import annotations

import math

import numpy as np

from opspec.conformance.tensors import Array
from opspec.testing import may_round


def _nearest(x: Array, m: int) -> Array:
    n, single = x.shape[-1], np.float32
    ratio, inverse, by_reciprocal = single(n / m), single(m / n), single(n) * single(1 / m)
    # The exact quotient, and the ways to find it in float32. They seldom differ.
    ways = [
        (i * n // m, single(i) * ratio, single(i) / inverse, single(i) * by_reciprocal)
        for i in range(m)
    ]
    first, last = (np.array([min(int(end(each)), n - 1) for each in ways]) for end in (min, max))
    # Where they do, the mark leaves this comparison open, so that either element is right.
    is_first = (first == last) | (may_round(np.arange(m) * n / m, "tfloat32") < last)
    return np.where(is_first, x[..., first], x[..., last])


def _linear(x: Array, m: int, align_corners: bool) -> Array:
    n = x.shape[-1]
    ratio, shift = ((n - 1) / max(m - 1, 1), 0) if align_corners else (n / m, 0.5)
    place = np.maximum((np.arange(m) + shift) * ratio - shift, 0)
    closest = np.array([round(max((i + shift) * ratio - shift, 0)) for i in range(m)])
    # A place that is rounded may fall on either side of the closest element, so three take part.
    # The mark leaves open whether one of weight zero does, which matters if it is not finite.
    terms = []
    for index in (closest - 1, closest, closest + 1):
        distance = abs(place - index)
        term = (1 - distance) * x[..., np.clip(index, 0, n - 1)]
        terms.append(np.where(may_round(distance, "float32") <= 1, term, 0))
    return terms[0] + terms[1] + terms[2]


def resize(x: Array, size: tuple[int, ...], method: str, align_corners: bool) -> Array:
    for m in size:
        x = np.moveaxis(x, 2, -1)
        x = _linear(x, m, align_corners) if method == "linear" else _nearest(x, m)
    return x


def _normalized(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, epsilon: float
) -> Array:
    """The channels are last. This form cancels more than `x - mean` does, but frameworks use it."""
    factor = scale / np.sqrt(variance + epsilon)
    return x * factor + (bias - mean * factor)


def batch_norm(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, epsilon: float
) -> Array:
    y = _normalized(np.moveaxis(x, 1, -1), scale, bias, mean, variance, epsilon)
    return np.moveaxis(y, -1, 1)


def group_norm(x: Array, scale: Array, bias: Array, groups: int, epsilon: float) -> Array:
    if not x.size:
        return x
    each = x.shape[1] // groups
    grouped = x.reshape(len(x), groups, each, math.prod(x.shape[2:])).swapaxes(2, 3)
    mean = grouped.mean((2, 3), keepdims=True)
    variance = ((grouped - mean) ** 2).mean((2, 3), keepdims=True)
    scale, bias = scale.reshape(groups, 1, each), bias.reshape(groups, 1, each)
    return (
        _normalized(grouped, scale, bias, mean, variance, epsilon).swapaxes(2, 3).reshape(x.shape)
    )
