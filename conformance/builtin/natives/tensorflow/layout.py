"""TensorFlow's ops that rearrange, cut, pick and pad."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from opspec.conformance.builtin.natives.differences import has_subnormal
from opspec.conformance.builtin.natives.layout_differences import goes_round
from opspec.conformance.natives import differs, native, only_if, table

OPS = table(
    reshape=lambda x, shape: tf.reshape(x, np.array(shape, int)),
    permute_dims=lambda x, axes: tf.transpose(x, np.array(axes, int, ndmin=1)),
    broadcast_to=lambda x, shape: tf.broadcast_to(x, np.array(shape, int)),
    concat=(lambda arrays, axis: tf.concat(arrays, axis), "`axis` has no default."),
    split=lambda x, sizes, axis: tf.split(x, list(sizes), axis),
    nonzero=(
        lambda x: tf.unstack(tf.where(x), axis=1),
        "It gives one matrix, with a row for each element.",
        differs("TensorFlow takes a subnormal for zero.", lambda x: has_subnormal(x)),
    ),
)


@native("flip", "tf.reverse")
def flip(x: tf.Tensor, axis: Any) -> tf.Tensor:
    """`axis` is a list, and has no default."""
    return tf.reverse(x, np.array(range(x.shape.rank) if axis is None else axis, int, ndmin=1))


@native("strided_slice", "slicing")
def strided_slice(x: tf.Tensor, starts: Any, stops: Any, steps: Any) -> tf.Tensor:
    """It takes a slice for each axis, and calls `tf.strided_slice`."""
    only_if(starts)
    return x[tuple(map(slice, starts, stops, steps or [1] * len(starts)))]


@native("take_along_axis", "tf.experimental.numpy.take_along_axis")
def take_along_axis(x: tf.Tensor, indices: tf.Tensor, axis: int) -> tf.Tensor:
    """`axis` has no default."""
    return tf.experimental.numpy.take_along_axis(x, indices, axis)


@native("pad", "tf.pad")
@differs("A reflection must be narrower than its axis.", goes_round)
def pad(x: tf.Tensor, widths: Any, mode: str, value: float) -> tf.Tensor:
    """It has no `edge` and no `wrap`."""
    only_if(mode in ("constant", "reflect"))
    constant = tf.constant(np.array(value, x.dtype.as_numpy_dtype))
    return tf.pad(x, np.array(widths, int).reshape(-1, 2), mode, constant)
