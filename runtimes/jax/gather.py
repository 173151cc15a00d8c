"""JAX kernels that read and write by index."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax

from opspec.runtimes.jax._rows import take_rows


@functools.partial(jax.jit, static_argnums=2)
def resource_gather(
    resource: Any, indices: jax.Array, batch_dims: int, index_in_range: jax.Array | None
) -> jax.Array:
    take: Callable[..., jax.Array] = take_rows
    for _ in range(batch_dims):
        take = jax.vmap(take)
    return take(resource[...], indices, index_in_range)
