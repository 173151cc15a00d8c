"""What TensorFlow kernels need to work alike with known shapes, open shapes and under XLA."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

EagerTensor = tf.__internal__.EagerTensor


def shape_of(tensor: Any, dtype: Any) -> Any:
    """`tf.shape` would read a variable, which copies a table that has been gathered from."""
    if tensor.shape.is_fully_defined():
        return tf.constant(tensor.shape.as_list(), dtype)
    if isinstance(tensor, tf.Variable):
        return tf.raw_ops.VariableShape(input=tensor.handle, out_type=dtype)
    return tf.shape(tensor, dtype)


def sizes(tensor: Any) -> list[Any]:
    """Each dimension as a Python int where it is known, and as an int32 tensor where it is open."""
    if tensor.shape.is_fully_defined():
        return list(tensor.shape)
    at_run_time = shape_of(tensor, tf.int32)
    return [at_run_time[axis] if size is None else size for axis, size in enumerate(tensor.shape)]


def accumulator(dtype: Any) -> Any:
    """The dtype that sums of `dtype` are kept in."""
    return tf.float32 if dtype in (tf.float16, tf.bfloat16) else dtype


def under_xla() -> bool:
    """Only for choosing the faster lowering: a graph traced outside XLA may be compiled by it later."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def select_rows(mask: Any, chosen: Any, other: Any) -> Any:
    """`tf.where` with a mask over the leading dimensions. It has no kernel for broadcasts past rank 8."""
    shape = sizes(chosen)
    grid = [
        tf.size(mask),
        tf.reduce_prod(
            tf.constant([], tf.int32) if mask.shape.rank == len(shape) else shape[mask.shape.rank :]
        ),
    ]
    other = tf.reshape(other, grid) if other.shape.rank else other
    return tf.reshape(
        tf.where(tf.reshape(mask, [grid[0], 1]), tf.reshape(chosen, grid), other), shape
    )
