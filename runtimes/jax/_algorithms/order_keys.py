"""Integers that compare as values do in the specs: NaN above infinity, and -0.0 equal to 0.0.

XLA compares subnormal floats as if they were zero. Their bits it compares exactly.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np


def order_keys(values: jax.Array) -> jax.Array:
    if not jnp.issubdtype(values.dtype, np.floating):
        return values
    # Not as signed integers at once: the TPU's compiler fails on that view of float64.
    width = values.dtype.itemsize
    bits = jax.lax.stop_gradient(values).view(f"u{width}")
    infinity = np.array(np.inf, values.dtype).view(f"i{width}")
    magnitude = (bits << 1 >> 1).astype(infinity.dtype)
    signed = jnp.where(bits >> (8 * width - 1) == 1, -magnitude, magnitude)
    return jnp.where(magnitude > infinity, infinity + 1, signed)
