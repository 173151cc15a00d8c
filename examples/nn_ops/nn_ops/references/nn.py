"""References for the nn ops. Floating tensors arrive as float64."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Place = tuple[int, ...]


def _broadcast_source(place: Place, shape: Place) -> Place:
    """The element of a tensor of this shape that broadcasting puts at `place`."""
    trailing = place[len(place) - len(shape) :]
    return tuple(0 if size == 1 else index for index, size in zip(trailing, shape, strict=True))


def rms_norm(x: Array, scale: Array, epsilon: float, batch: Place, features: int) -> Array:
    y = np.zeros(x.shape)
    for row in np.ndindex(batch):
        y[row] = x[row] / np.sqrt(np.sum(x[row] ** 2) / features + epsilon) * scale
    return y


def softmax(x: Array, axis: int) -> Array:
    logits = np.moveaxis(x, axis, -1)
    y = np.zeros(logits.shape)
    for row in np.ndindex(logits.shape[:-1]):
        weights = np.exp(logits[row] - logits[row].max(initial=-np.inf))
        y[row] = weights / weights.sum()
    return np.moveaxis(y, -1, axis)


def softmax_magnitude(x: Array, axis: int) -> Array:
    """The exponential turns the rounding error of `x - max(x)` into a relative error.

    That happens once and not for each term, so it is divided by the spec's count of terms.
    """
    distance = x.max(axis, keepdims=True, initial=-np.inf) - x
    return np.asarray(softmax(x, axis) * (1 + distance / (x.shape[axis] + 4)))


def where(condition: Array, x: Array, y: Array, dims: Place) -> Array:
    chosen = np.zeros(dims, x.dtype)
    for place in np.ndindex(dims):
        source = x if condition[_broadcast_source(place, condition.shape)] else y
        chosen[place] = source[_broadcast_source(place, source.shape)]
    return chosen


def matmul(a: Array, b: Array, batch: Place, rows: int, columns: int) -> Array:
    product = np.zeros((*batch, rows, columns))
    for item in np.ndindex(batch):
        left = a[_broadcast_source(item, a.shape[:-2])]
        right = b[_broadcast_source(item, b.shape[:-2])]
        for row in range(rows):
            product[item][row] = (left[row, :, None] * right).sum(axis=0)
    return product


def conv1d(x: Array, filters: Array, stride: int, padding: int, windows: int) -> Array:
    (batch, width, channels), (taps, _, features) = x.shape, filters.shape
    padded = np.zeros((batch, width + 2 * padding, channels))
    padded[:, padding : padding + width] = x
    y = np.zeros((batch, windows, features))
    for window in range(windows):
        seen = padded[:, window * stride : window * stride + taps]
        y[:, window] = (seen[..., None] * filters).sum(axis=(1, 2))
    return y


def concat(values: tuple[Array, ...], before: Place, length: Place, after: Place) -> Array:
    joined = np.zeros((*before, sum(length), *after), values[0].dtype)
    for place in np.ndindex(before):
        start = 0
        for value, size in zip(values, length, strict=True):
            joined[place][start : start + size] = value[place]
            start += size
    return joined


def nonzero(x: Array) -> Array:
    places = [place for place in np.ndindex(x.shape) if x[place] != 0]
    return np.array(places, object).reshape(len(places), x.ndim)
