"""The standard's functions that search, sort and make sets. NaN is above every number, as in NumPy."""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.order_keys import nan_key, order_keys
from opspec.runtimes.tensorflow._algorithms.tensors import sizes
from opspec.runtimes.tensorflow._array_api.array import Array, Function, cast, lifted, promoted
from opspec.runtimes.tensorflow._array_api.manipulation import (
    moveaxis,
    reshape,
    take,
    take_along_axis,
)

__all__ = [
    *("argmax", "argmin", "argsort", "isin", "nonzero", "searchsorted", "sort"),
    *("unique_all", "unique_counts", "unique_inverse", "unique_values"),
]


def _first_extreme(find: Function, nan_is_least: bool) -> Function:
    @lifted
    def search(x: Tensor, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        keys = order_keys(x)
        if nan_is_least and x.dtype.is_floating:
            keys = tf.where(tf.equal(keys, nan_key(x.dtype)), -keys, keys)
        if axis is None:
            found = find(tf.reshape(keys, [-1]), 0)
            return found[(None,) * x.shape.rank] if keepdims and x.shape.rank else found
        return tf.expand_dims(find(keys, axis), axis) if keepdims else find(keys, axis)

    return search


argmax, argmin = _first_extreme(tf.argmax, False), _first_extreme(tf.argmin, True)


def argsort(x: Array, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Array:
    keys = order_keys(moveaxis(x, axis, -1).tensor)
    # `top_k` keeps ties in order. Inverting the bits reverses the keys, and cannot overflow.
    order = tf.math.top_k(keys if descending else tf.bitwise.invert(keys), sizes(keys)[-1]).indices
    return moveaxis(Array(tf.cast(order, tf.int64)), -1, axis)


def sort(x: Array, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Array:
    return take_along_axis(x, argsort(x, axis, descending=descending), axis)


@lifted
def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    return tuple(tf.unstack(tf.where(cast(x, tf.bool)), x.shape.rank, 1))


def searchsorted(x1: Array, x2: Any, /, *, side: str = "left", sorter: Any = None) -> Array:
    run, sought = map(order_keys, promoted(x1 if sorter is None else take(x1, sorter), x2))
    places = tf.searchsorted(run, tf.reshape(sought, [-1]), side, tf.int64)
    return reshape(Array(places), sizes(sought))


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Array:
    sought, among = promoted(x1, x2)
    found = tf.reduce_any(tf.equal(sought[..., None], tf.reshape(among, [-1])), -1)
    return Array(~found if invert else found)


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: Array, /) -> UniqueAll:
    flat = reshape(x, -1)
    order = argsort(flat)
    values, groups, counts = tf.unique_with_counts(take(flat, order).tensor, tf.int64)
    firsts = take(order, Array(tf.cumsum(counts, exclusive=True)))
    inverse = reshape(take(Array(groups), argsort(order)), x.shape)
    return UniqueAll(Array(values), firsts, inverse, Array(counts))


def unique_counts(x: Array, /) -> UniqueCounts:
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: Array, /) -> UniqueInverse:
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: Array, /) -> Array:
    return unique_all(x).values
