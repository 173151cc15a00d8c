"""TensorFlow kernels that cut, pick and pad.

Many of its own stop at some rank, so past that these work on one axis at a time. Where elements are
repeated, the gradient in half precision is written out, since its own adds halves as they are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common.layout import Bounds, Widths, padding_sources, slices
from opspec.runtimes.tensorflow._algorithms.gradients import linear
from opspec.runtimes.tensorflow._algorithms.rows import read_rows
from opspec.runtimes.tensorflow._algorithms.slots import full_gradient
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator, sizes
from opspec.runtimes.tensorflow._array_api.array import unwrapped
from opspec.runtimes.tensorflow._array_api.manipulation import broadcast_shapes

_HIGHEST_RANK = 5


def _around(x: Tensor, axis: int) -> Tensor:
    """Return `x` with three axes: all before `axis`, that one, and all after it."""
    shape = sizes(x)
    return tf.reshape(x, [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])])


def _restored(grid: Tensor, x: Tensor, axis: int) -> Tensor:
    """Undo `_around(x, axis)`, for a grid whose middle axis may have a new length."""
    shape = sizes(x)
    return tf.reshape(grid, [*shape[:axis], sizes(grid)[1], *shape[axis + 1 :]])


def _spread(x: Tensor, shape: Sequence[int | Tensor]) -> Tensor:
    if len(shape) <= _HIGHEST_RANK:
        return tf.broadcast_to(x, list(shape) or tf.zeros([0], tf.int32))
    x = tf.reshape(x, [1] * (len(shape) - x.shape.rank) + sizes(x))
    for axis, size in enumerate(shape):
        if tf.is_tensor(size) or x.shape[axis] != size:
            outer, _, inner = sizes(grid := _around(x, axis))
            x = _restored(tf.broadcast_to(grid, [outer, size, inner]), x, axis)
    return x


def broadcast_to(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    def backward(incoming: Tensor) -> Tensor:
        own = tf.shape(x)
        _, axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.constant(shape, own.dtype), s1=own)
        return tf.cast(tf.reshape(tf.reduce_sum(tf.cast(incoming, tf.float32), axes), own), x.dtype)

    if accumulator(x.dtype) == x.dtype:
        return _spread(x, shape)
    return linear(lambda source: _spread(source, shape), x, backward)


def split(x: Tensor, sizes: tuple[int, ...], axis: int) -> tuple[Tensor, ...]:
    return tuple(tf.split(x, list(sizes), axis))


def flip(x: Tensor, axis: tuple[int, ...]) -> Tensor:
    if axis and x.shape.rank <= _HIGHEST_RANK:
        return tf.reverse(x, axis)
    for each in axis:
        x = _restored(tf.reverse(_around(x, each), [1]), x, each)
    return x


def _sliced(x: Tensor, parts: tuple[slice, ...]) -> Tensor:
    """Indexing takes no bound past 32 bits."""
    starts, stops, steps = zip(*((part.start, part.stop, part.step) for part in parts), strict=True)
    vectors = (tf.constant([n or 0 for n in each], tf.int64) for each in (starts, stops, steps))
    masks = (sum(1 << k for k, n in enumerate(each) if n is None) for each in (starts, stops))
    return tf.strided_slice(x, *vectors, *masks)


def strided_slice(x: Tensor, starts: Bounds, stops: Bounds, steps: Bounds | None) -> Tensor:
    parts = slices(starts, stops, steps)
    if parts and x.shape.rank <= _HIGHEST_RANK:
        return _sliced(x, parts)
    for axis, part in enumerate(parts):
        x = _restored(_sliced(_around(x, axis), (slice(None, None, 1), part)), x, axis)
    return x


def take_along_axis(x: Tensor, indices: Tensor, axis: int, index_in_range: Tensor | None) -> Tensor:
    shape = sizes(x)
    outer, length, inner = (tf.cast(size, tf.int64) for size in sizes(_around(x, axis)))
    firsts = tf.range(outer)[:, None] * (length * inner) + tf.range(inner)
    firsts = tf.reshape(firsts, [*shape[:axis], 1, *shape[axis + 1 :]])
    offsets = tf.cast(indices, tf.int64) * inner
    if x.shape.rank > _HIGHEST_RANK:
        both = unwrapped(broadcast_shapes(sizes(firsts), sizes(offsets)))
        firsts, offsets = _spread(firsts, both), _spread(offsets, both)
    grid = firsts + offsets
    slots, valid = tf.reshape(grid, [-1]), None
    if index_in_range is not None:
        valid = tf.reshape(_spread(index_in_range, sizes(grid)), [-1])
    return linear(
        lambda source: tf.reshape(read_rows(tf.reshape(source, [-1]), slots, valid), sizes(grid)),
        x,
        lambda incoming: full_gradient(x, x.shape.rank, slots, valid, incoming),
    )


def _is_nonzero(x: Tensor) -> Tensor:
    """Reads the bits of a float, since TensorFlow compares a subnormal as equal to zero."""
    if x.dtype.is_complex:
        return _is_nonzero(tf.math.real(x)) | _is_nonzero(tf.math.imag(x))
    if x.dtype.is_floating:
        integer = tf.as_dtype(f"int{8 * x.dtype.size}")
        x = tf.bitwise.bitwise_and(tf.bitcast(x, integer), integer.max)
    return tf.cast(x, tf.bool)


def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    mask = _is_nonzero(tf.stop_gradient(x))
    if x.shape.rank <= _HIGHEST_RANK:
        return tuple(tf.unstack(tf.where(mask), x.shape.rank, 1))
    places, found = tf.where(tf.reshape(mask, [-1]))[:, 0], []
    for size in reversed(tf.unstack(tf.maximum(tf.shape(x, tf.int64), 1))):
        found.append(places % size)
        places //= size
    return tuple(reversed(found))


def _pad_axis(x: Tensor, axis: int, widths: tuple[int, int], mode: str, value: Tensor) -> Tensor:
    outer, length, inner = sizes(grid := _around(x, axis))
    if mode == "constant":
        before, after = (tf.fill([outer, width, inner], value) for width in widths)
    else:
        before, after = (
            tf.gather(grid, padding_sources(tf, places, length, mode), axis=1)
            for places in (tf.range(widths[0]) - widths[0], tf.range(widths[1]) + length)
        )
    return _restored(tf.concat([before, grid, after], 1), x, axis)


def _padded(x: Tensor, widths: Widths, mode: str, value: Tensor) -> Tensor:
    padded = [axis for axis, pair in enumerate(widths) if any(pair)]
    if padded and x.shape.rank <= _HIGHEST_RANK:
        if mode == "constant":
            return tf.raw_ops.PadV2(input=x, paddings=widths, constant_values=value)
        fits = all(max(widths[axis]) < (x.shape[axis] or 0) for axis in padded)
        if mode == "reflect" and fits and x.dtype.is_floating and x.shape.num_elements():
            return tf.pad(x, widths, "REFLECT")
    for axis in padded:
        x = _pad_axis(x, axis, widths[axis], mode, value)
    return x


def pad(x: Tensor, widths: Widths, mode: str, value: float) -> Tensor:
    constant = tf.constant(np.array(value, x.dtype.as_numpy_dtype))

    def backward(incoming: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            tape.watch(wide := tf.zeros(sizes(x), tf.float32))
            padded = _padded(wide, widths, mode, constant)
        return tf.cast(tape.gradient(padded, wide, tf.cast(incoming, tf.float32)), x.dtype)

    if mode == "constant" or accumulator(x.dtype) == x.dtype or not any(map(any, widths)):
        return _padded(x, widths, mode, constant)
    return linear(lambda source: _padded(source, widths, mode, constant), x, backward)
