"""What TensorFlow kernels need to work alike with known shapes, open shapes and under XLA."""

from __future__ import annotations

import tensorflow as tf
from tensorflow import Tensor

from opspec._base import dtypes
from opspec.runtimes.tensorflow._binding.tables import is_stored


def shape_of(tensor: Tensor, dtype: tf.DType) -> Tensor:
    """`tf.shape` would read a variable, which copies a table that has been gathered from."""
    if tensor.shape.is_fully_defined():
        return tf.constant(tensor.shape.as_list(), dtype)
    if is_stored(tensor):
        return tf.raw_ops.VariableShape(input=tensor.handle, out_type=dtype)
    return tf.shape(tensor, dtype)


def sizes(tensor: Tensor) -> list[int | Tensor]:
    """Each dimension as a Python int where it is known, and as an int32 tensor where it is open."""
    if tensor.shape.is_fully_defined():
        return list(tensor.shape)
    at_run_time = shape_of(tensor, tf.int32)
    return [at_run_time[axis] if size is None else size for axis, size in enumerate(tensor.shape)]


def accumulator(dtype: tf.DType) -> tf.DType:
    """The dtype that sums of `dtype` are kept in."""
    return tf.as_dtype(dtypes.accumulator(dtype.name))


def tileable(dtype: tf.DType) -> tf.DType:
    """A dtype to work in where `tf.vectorized_map` must copy a tensor for each lane.

    `tf.tile` has no kernel for uint16. A cast back from uint32 keeps the low bits, so sums wrap
    alike and the highest value stays the highest.
    """
    return tf.uint32 if dtype == tf.uint16 else dtype


def or_else(valid: Tensor | None, values: Tensor, otherwise: Tensor) -> Tensor:
    """Return `values`, with `otherwise` wherever the mask `valid` is false. It may be None."""
    return values if valid is None else tf.where(valid, values, tf.cast(otherwise, values.dtype))


def with_sizes_apart(tensor: Tensor) -> Tensor:
    """`tensor`, with open sizes that Grappler does not know to be those of the original.

    From a later op that needs some size, such as a reshape, Grappler infers that the open size is that
    one. It then folds a check on that size into a constant.
    """

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def reshaped(tensor: Tensor) -> Tensor:
        # With a single open size on each side, a reshape would show that they are equal.
        shape = tf.maximum(tf.pad(tf.shape(tensor), [[0, 1]], constant_values=1), 0)
        apart = tf.squeeze(tf.reshape(tensor, shape), -1)
        apart.set_shape(tensor.shape)
        return apart, lambda incoming: incoming  # A reshape's own would make IndexedSlices dense.

    return reshaped(tensor)


def select_rows(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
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


def product_dtype(dtype: tf.DType) -> tf.DType:
    """The dtype to multiply in. No single op can ask a GPU not to round float32 to TensorFloat-32."""
    rounds = dtype == tf.float32 and tf.config.experimental.tensor_float_32_execution_enabled()
    return tf.float64 if rounds and tf.config.get_visible_devices("GPU") else dtype


def product(a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
    """Multiply matrices, at their full precision."""
    dtype = product_dtype(a.dtype)
    return tf.cast(
        tf.matmul(tf.cast(a, dtype), tf.cast(b, dtype), transpose_b=transpose_b), a.dtype
    )
