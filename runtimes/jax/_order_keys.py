"""Integers that compare as values do in the specs: NaN above infinity, and -0.0 equal to 0.0.

XLA compares subnormal floats as if they were zero. Their bits it compares exactly.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np


def order_keys(values: jax.Array) -> jax.Array:
    if jnp.issubdtype(values.dtype, np.integer):
        return values
    bits = jax.lax.stop_gradient(values).view(f"i{values.dtype.itemsize}")
    infinity = np.array(np.inf, values.dtype).view(bits.dtype)
    magnitude = bits & np.iinfo(bits.dtype).max
    return jnp.where(magnitude > infinity, infinity + 1, jnp.where(bits < 0, -magnitude, magnitude))
