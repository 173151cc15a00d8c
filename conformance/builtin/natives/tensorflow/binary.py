"""TensorFlow's elementwise ops of several operands."""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec.conformance.builtin.natives import binary_differences as differences
from opspec.conformance.natives import differs, native, only_if, table

OPS = table(
    add=lambda x1, x2: tf.add(x1, x2),
    subtract=lambda x1, x2: tf.subtract(x1, x2),
    multiply=lambda x1, x2: tf.multiply(x1, x2),
    divide=lambda x1, x2: tf.divide(x1, x2),
    floor_divide=(
        lambda x1, x2: tf.math.floordiv(x1, x2),
        differs("An integer divisor of zero raises.", differences.divides_integers_by_zero),
        differs(
            "It floors the rounded quotient, and not the exact one.",
            differences.floors_otherwise_when_rounded,
        ),
    ),
    remainder=(
        lambda x1, x2: tf.math.floormod(x1, x2),
        differs("An integer divisor of zero raises.", differences.divides_integers_by_zero),
    ),
    pow=(
        lambda x1, x2: tf.pow(x1, x2),
        differs("A negative integer exponent raises.", differences.has_negative_integer_exponent),
    ),
    atan2=lambda x1, x2: tf.atan2(x1, x2),
    maximum=(lambda x1, x2: tf.maximum(x1, x2), "At a tie, `x1` gets the whole gradient."),
    minimum=(lambda x1, x2: tf.minimum(x1, x2), "At a tie, `x1` gets the whole gradient."),
    equal=lambda x1, x2: tf.equal(x1, x2),
    not_equal=lambda x1, x2: tf.not_equal(x1, x2),
    less=lambda x1, x2: tf.less(x1, x2),
    less_equal=lambda x1, x2: tf.less_equal(x1, x2),
    greater=lambda x1, x2: tf.greater(x1, x2),
    greater_equal=lambda x1, x2: tf.greater_equal(x1, x2),
    logical_and=lambda x1, x2: tf.logical_and(x1, x2),
    logical_or=lambda x1, x2: tf.logical_or(x1, x2),
    bitwise_and=lambda x1, x2: tf.bitwise.bitwise_and(x1, x2),
    bitwise_or=lambda x1, x2: tf.bitwise.bitwise_or(x1, x2),
    bitwise_xor=lambda x1, x2: tf.bitwise.bitwise_xor(x1, x2),
    where=lambda condition, x1, x2: tf.where(condition, x1, x2),
)


@native("clip", "tf.clip_by_value")
@differs("Where `min` is above `max`, it gives `min`.", differences.has_crossed_bounds)
def clip(x: Tensor, min: Tensor, max: Tensor) -> Tensor:
    """It needs both bounds, and they must broadcast to the shape of `x`."""
    only_if(min is not None and max is not None)
    only_if(x.shape == np.broadcast_shapes(x.shape, min.shape, max.shape))
    return tf.clip_by_value(x, min, max)
