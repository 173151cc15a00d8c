"""The standard's functions that move elements, and indexing."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.tensors import sizes
from opspec.runtimes.tensorflow._array_api.array import (
    Array,
    Size,
    axes_of,
    lifted,
    promoted,
    unwrapped,
    wrapped,
)

__all__ = [
    *("_indexed", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "concat", "expand_dims"),
    *("flip", "moveaxis", "permute_dims", "repeat", "reshape", "roll", "squeeze", "stack"),
    *("take", "take_along_axis", "tile", "unstack"),
]


def _vector(shape: Any) -> Any:
    listed = list(shape) if isinstance(shape, list | tuple) else [shape]
    return listed or tf.zeros([0], tf.int32)


def _broadcast(*shapes: Any) -> list[Any]:
    def joined(a: Any, b: Any) -> Any:
        if type(b) is int and b == 1:
            return a
        if type(a) is int:
            return b if a == 1 else a
        return b if type(b) is int else tf.where(tf.equal(a, 1), b, a)

    rank = max(map(len, shapes), default=0)
    padded = ([1] * (rank - len(shape)) + list(shape) for shape in shapes)
    return [functools.reduce(joined, column) for column in zip(*padded, strict=True)]


def broadcast_shapes(*shapes: Any) -> tuple[Any, ...]:
    return tuple(wrapped(_broadcast(*unwrapped(shapes)), Size))


@lifted
def broadcast_to(x: Tensor, /, shape: Any) -> Tensor:
    return tf.broadcast_to(x, _vector(shape))


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    shape = broadcast_shapes(*(each.shape for each in arrays))
    return tuple(broadcast_to(each, shape) for each in arrays)


def concat(arrays: Any, /, axis: int | None = 0) -> Array:
    parts = [tf.reshape(each, [-1]) if axis is None else each for each in promoted(*arrays)]
    return Array(tf.concat(parts, axis or 0))


def stack(arrays: Any, /, axis: int = 0) -> Array:
    return Array(tf.stack(promoted(*arrays), axis))


@lifted
def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(tf.unstack(x, axis=axis))


@lifted
def expand_dims(x: Tensor, /, axis: Any = 0) -> Tensor:
    added = len(axis) if isinstance(axis, list | tuple) else 1
    return functools.reduce(tf.expand_dims, sorted(axes_of(axis, x.shape.rank + added)), x)


@lifted
def squeeze(x: Tensor, /, axis: Any) -> Tensor:
    axes = axes_of(axis, x.shape.rank)
    return tf.squeeze(x, axes) if axes else x


@lifted
def flip(x: Tensor, /, axis: Any = None) -> Tensor:
    return tf.reverse(x, _vector(axes_of(axis, x.shape.rank)))


@lifted
def permute_dims(x: Tensor, /, axes: Any) -> Tensor:
    return tf.transpose(x, _vector(axes_of(axes, x.shape.rank)))


def moveaxis(x: Array, source: Any, destination: Any, /) -> Array:
    moved = axes_of(source, x.ndim)
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(axes_of(destination, x.ndim), moved, strict=True)):
        order.insert(place, axis)
    return permute_dims(x, order)


@lifted
def reshape(x: Tensor, /, shape: Any, *, copy: object = None) -> Tensor:
    return tf.reshape(x, _vector(shape))


@lifted
def repeat(x: Tensor, repeats: Any, /, axis: int | None = None) -> Tensor:
    return tf.repeat(x, repeats, axis)


@lifted
def tile(x: Tensor, repetitions: Any, /) -> Tensor:
    rank = max(x.shape.rank, len(repetitions))
    padded = tf.reshape(x, _vector([1] * (rank - x.shape.rank) + sizes(x)))
    return tf.tile(padded, _vector([1] * (rank - len(repetitions)) + list(repetitions)))


def roll(x: Array, /, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), x.shape)
    axes = axes_of(axis, x.ndim)
    shifts = shift if isinstance(shift, list | tuple) else [shift] * len(axes)
    return Array(tf.roll(x.tensor, _vector(unwrapped(shifts)), _vector(axes)))


def _from_start(indices: Any, size: Any) -> Tensor:
    wide = tf.cast(indices, tf.int64)
    return tf.where(wide < 0, wide + tf.cast(size, tf.int64), wide)


@lifted
def take(x: Tensor, indices: Tensor, /, axis: int | None = None) -> Tensor:
    if axis is None:
        x, axis = tf.reshape(x, [-1]), 0
    return tf.gather(x, _from_start(indices, sizes(x)[axis]), axis=axis % x.shape.rank)


def take_along_axis(x: Array, indices: Array, /, axis: int = -1) -> Array:
    x, indices = (moveaxis(each, axis, -1) for each in (x, indices))
    batch = broadcast_shapes(x.shape[:-1], indices.shape[:-1])
    rows, places = (broadcast_to(each, (*batch, each.shape[-1])).tensor for each in (x, indices))
    taken = tf.gather(rows, _from_start(places, sizes(rows)[-1]), batch_dims=len(batch))
    return moveaxis(Array(taken), -1, axis)


def _plain(item: Any) -> Any:
    """Return an item of a basic index as TensorFlow takes it, with every scalar an int32."""
    if isinstance(item, slice):
        return slice(*map(_plain, (item.start, item.stop, item.step)))
    return tf.cast(item.tensor, tf.int32) if isinstance(item, Array) else item


def _indexed(x: Array, key: Any) -> Array:
    items = list(key) if isinstance(key, tuple) else [key]
    if isinstance(key, Array) and key.dtype.is_bool:
        return Array(tf.boolean_mask(x.tensor[None], key.tensor[None]))
    if not any(isinstance(item, Array) and item.ndim for item in items):
        return Array(x.tensor[tuple(map(_plain, items))]) if items else x
    # Beside an array, an integer is an array too. The axes that those index are gathered together.
    places = [n for n, item in enumerate(items) if isinstance(item, Array | int)]
    if any(isinstance(items[n], Array) and items[n].dtype.is_bool for n in places):
        raise IndexError("an array of bools must be the only index")
    x = _indexed(x, tuple(slice(None) if n in places else item for n, item in enumerate(items)))
    ellipsis = next((n for n, item in enumerate(items) if item is ...), len(items))
    axes = [n if n < ellipsis else x.ndim - len(items) + n for n in places]
    columns = broadcast_arrays(
        *(
            Array(_from_start(unwrapped(items[n]), sizes(x.tensor)[axis]))
            for n, axis in zip(places, axes, strict=True)
        )
    )
    in_front = moveaxis(x, axes, list(range(len(axes))))
    taken = Array(tf.gather_nd(in_front.tensor, stack(columns, -1).tensor))
    first = axes[0] if places[-1] - places[0] < len(places) else 0
    new_axes = list(range(columns[0].ndim))
    return moveaxis(taken, new_axes, [first + axis for axis in new_axes])
