"""Pallas' paged attention gives NaN for a sequence of length 0 in float16, and zeros in float32."""

import jax.numpy as jnp
from jax.experimental.pallas.ops.gpu.paged_attention import paged_attention

query, pages = jnp.ones((1, 16, 16), "float16"), jnp.ones((1, 1, 16, 16), "float16")
table, lengths = jnp.array([[0, 0]]), jnp.array([0])
y = paged_attention(
    query, pages, pages, table, lengths, pages_per_compute_block=1, k_splits=2, interpret=True
)
assert y[0, 0, 0] == 0, y[0, 0, 0]
