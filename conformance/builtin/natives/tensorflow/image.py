"""TensorFlow's ops for resizing and normalizing images."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec.conformance.natives import differs, native, only_if
from opspec.testing import implements


@native("resize", "tf.compat.v1.image.resize_bilinear")
@implements("resize", "tensorflow", where="rank(x) == 4")
@differs(
    "Its bilinear result is a float32, whatever the input.",
    lambda x, method: method == "linear" and x.dtype == np.float64,
)
def resize(x: Tensor, size: int | tuple[int, ...], method: str, align_corners: bool) -> Tensor:
    """It takes two spatial axes, with the channels last.
    `tf.image.resize` cannot align the corners, and its `nearest` takes element `floor((i + 0.5) * n / m)`.
    """
    only_if(x.shape.rank == 4 and x.shape[1] > 0)
    last, sizes = tf.transpose(x, [0, 2, 3, 1]), [size] * 2 if isinstance(size, int) else size
    if method == "nearest":
        y = tf.compat.v1.image.resize_nearest_neighbor(last, sizes)
    else:
        y = tf.compat.v1.image.resize_bilinear(
            last, sizes, align_corners, half_pixel_centers=not align_corners
        )
    return tf.cast(tf.transpose(y, [0, 3, 1, 2]), x.dtype)


@native("batch_norm", "tf.nn.batch_normalization")
def batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """The bias comes before the scale. All four broadcast against `x`, and `epsilon` has no default."""
    shape = [x.shape[1], *[1] * (x.shape.rank - 2)]
    shaped = [tf.reshape(each, shape) for each in (mean, variance, bias, scale)]
    return tf.nn.batch_normalization(x, *shaped, epsilon)
