"""JAX's way to write a cache."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from opspec.conformance.builtin.natives.layout_differences import is_slot_written_twice
from opspec.conformance.natives import differs, native


@native("update_cache", "x.at[].set")
@differs("Which of several updates to one place wins is not defined.", is_slot_written_twice)
def update_cache(cache: Any, values: jax.Array, positions: jax.Array) -> Any:
    """It takes an index for the sequences too, and drops a position past the end."""
    places = jnp.arange(cache.shape[0])[:, None], positions
    if isinstance(cache, jax.Array):
        return cache.at[places].set(values)
    cache[...] = cache[...].at[places].set(values)
    return cache
