"""On a CPU, `jax.lax.ragged_dot` turns an infinity in one group into NaN in the others."""

import os

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp

y = jax.lax.ragged_dot(jnp.ones((2, 1)), jnp.array([[[1.0]], [[jnp.inf]]]), jnp.array([1, 1]))
assert y[0, 0] == 1, y
