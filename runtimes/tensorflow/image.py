"""TensorFlow's kernel for resizing. It multiplies matrices several times as fast as it gathers.

Its own ops take only two spatial axes, give float32, and have no second derivative.
"""

from __future__ import annotations

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.portable import image as portable
from opspec.runtimes.tensorflow import _array_api as xp
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator
from opspec.runtimes.tensorflow._array_api.array import Array


def resize(x: Tensor, size: tuple[int, ...], method: str, align_corners: bool) -> Tensor:
    wide = Array(tf.cast(tf.convert_to_tensor(x), accumulator(x.dtype)))

    def by_gathers() -> Tensor:
        return portable.resize(xp, wide, size, method, align_corners).tensor

    def by_products() -> Tensor:
        return portable.resize_by_products(xp, wide, size, align_corners).tensor

    if portable.suits_products(x, size, method):
        is_finite = tf.reduce_all(tf.math.is_finite(wide.tensor))
        return tf.cast(tf.cond(is_finite, by_products, by_gathers), x.dtype)
    return tf.cast(by_gathers(), x.dtype)
