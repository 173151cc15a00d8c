"""On a CPU, a compiled `jax.nn.dot_product_attention` raises for float16."""

import os

os.environ["JAX_PLATFORMS"] = "cpu"

import jax

x = jax.numpy.ones((1, 4, 2, 8), "float16")
jax.jit(jax.nn.dot_product_attention)(x, x, x)
