"""JAX's kernel."""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp


@partial(jax.jit, static_argnums=(1, 2))
def dropout(x: jax.Array, rate: float, seed: int) -> jax.Array:
    is_kept = jax.random.bernoulli(jax.random.key(seed), 1 - rate, x.shape)
    wide = x.astype(jnp.float32) if x.dtype.itemsize < 4 else x
    return jnp.where(is_kept, wide / (1 - rate), 0).astype(x.dtype)
