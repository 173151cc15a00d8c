"""JAX's elementwise ops of several operands."""

from __future__ import annotations

import jax.numpy as jnp

from opspec.conformance.builtin.natives import binary_differences as differences
from opspec.conformance.natives import differs, table

OPS = table(
    add=lambda x1, x2: jnp.add(x1, x2),
    subtract=lambda x1, x2: jnp.subtract(x1, x2),
    multiply=lambda x1, x2: jnp.multiply(x1, x2),
    divide=lambda x1, x2: jnp.divide(x1, x2),
    floor_divide=lambda x1, x2: jnp.floor_divide(x1, x2),
    remainder=lambda x1, x2: jnp.remainder(x1, x2),
    pow=(
        lambda x1, x2: jnp.pow(x1, x2),
        differs(
            "A negative integer exponent gives any value.",
            differences.has_negative_integer_exponent,
        ),
    ),
    atan2=lambda x1, x2: jnp.atan2(x1, x2),
    maximum=lambda x1, x2: jnp.maximum(x1, x2),
    minimum=lambda x1, x2: jnp.minimum(x1, x2),
    equal=lambda x1, x2: jnp.equal(x1, x2),
    not_equal=lambda x1, x2: jnp.not_equal(x1, x2),
    less=lambda x1, x2: jnp.less(x1, x2),
    less_equal=lambda x1, x2: jnp.less_equal(x1, x2),
    greater=lambda x1, x2: jnp.greater(x1, x2),
    greater_equal=lambda x1, x2: jnp.greater_equal(x1, x2),
    logical_and=lambda x1, x2: jnp.logical_and(x1, x2),
    logical_or=lambda x1, x2: jnp.logical_or(x1, x2),
    bitwise_and=lambda x1, x2: jnp.bitwise_and(x1, x2),
    bitwise_or=lambda x1, x2: jnp.bitwise_or(x1, x2),
    bitwise_xor=lambda x1, x2: jnp.bitwise_xor(x1, x2),
    where=lambda condition, x1, x2: jnp.where(condition, x1, x2),
    clip=(lambda x, min, max: jnp.clip(x, min, max), "At a bound, `x` gets half of the gradient."),
)
