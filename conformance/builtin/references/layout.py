"""References for the ops that rearrange, cut and pad."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array

Bounds = tuple[int | None, ...]


def reshape(x: Array, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


def strided_slice(x: Array, starts: Bounds, stops: Bounds, by: tuple[int, ...]) -> Array:
    return x[tuple(map(slice, starts, stops, by))] if starts else x


def split(x: Array, sizes: tuple[int, ...], axis: int) -> list[Array]:
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def take_along_axis(x: Array, indices: Array, axis: int, index_in_range: Array) -> Array:
    """A bad index reads a zero that is put after the last element."""
    zero = np.zeros((*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.dtype)
    places = np.where(index_in_range, indices, -1).astype(int)
    return np.take_along_axis(np.concatenate([x, zero], axis), places, axis)


def nonzero(x: Array) -> list[Array]:
    return list(np.nonzero(x != 0))


def pad(x: Array, widths: tuple[tuple[int, int], ...], mode: str, value: float) -> Array:
    for axis, (before, after) in enumerate(widths):
        if before or after:
            x = np.moveaxis(_pad_rows(np.moveaxis(x, axis, 0), before, after, mode, value), 0, axis)
    return x


def _pad_rows(x: Array, before: int, after: int, mode: str, value: float) -> Array:
    places = np.arange(-before, len(x) + after)
    if mode == "constant":
        padded = np.full((len(places), *x.shape[1:]), value, x.dtype)
        padded[before : before + len(x)] = x
        return padded
    if mode == "edge":
        return x[np.clip(places, 0, len(x) - 1)]
    period = x if mode == "wrap" else np.concatenate([x, x[-2:0:-1]])
    return period[places % len(period)]
