"""NumPy's elementwise ops of several operands."""

from __future__ import annotations

import numpy as np

from opspec.conformance.builtin.natives import binary_differences as differences
from opspec.conformance.natives import differs, table

OPS = table(
    add=lambda x1, x2: np.add(x1, x2),
    subtract=lambda x1, x2: np.subtract(x1, x2),
    multiply=lambda x1, x2: np.multiply(x1, x2),
    divide=lambda x1, x2: np.divide(x1, x2),
    floor_divide=lambda x1, x2: np.floor_divide(x1, x2),
    remainder=lambda x1, x2: np.remainder(x1, x2),
    pow=(
        lambda x1, x2: np.power(x1, x2),
        differs("A negative integer exponent raises.", differences.has_negative_integer_exponent),
    ),
    atan2=lambda x1, x2: np.arctan2(x1, x2),
    maximum=lambda x1, x2: np.maximum(x1, x2),
    minimum=lambda x1, x2: np.minimum(x1, x2),
    equal=lambda x1, x2: np.equal(x1, x2),
    not_equal=lambda x1, x2: np.not_equal(x1, x2),
    less=lambda x1, x2: np.less(x1, x2),
    less_equal=lambda x1, x2: np.less_equal(x1, x2),
    greater=lambda x1, x2: np.greater(x1, x2),
    greater_equal=lambda x1, x2: np.greater_equal(x1, x2),
    logical_and=lambda x1, x2: np.logical_and(x1, x2),
    logical_or=lambda x1, x2: np.logical_or(x1, x2),
    bitwise_and=lambda x1, x2: np.bitwise_and(x1, x2),
    bitwise_or=lambda x1, x2: np.bitwise_or(x1, x2),
    bitwise_xor=lambda x1, x2: np.bitwise_xor(x1, x2),
    where=lambda condition, x1, x2: np.where(condition, x1, x2),
    clip=lambda x, min, max: np.clip(x, min, max),
)
