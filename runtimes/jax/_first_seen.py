"""Distinct values in first-seen order, with static shapes."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

_IN_BOUNDS = "promise_in_bounds"


def _hash(keys: jax.Array, attempt: jax.Array) -> jax.Array:
    words = [keys, keys >> 32] if keys.dtype.itemsize == 8 else [keys]
    mixed = attempt * np.uint32(0x9E3779B9)
    for word in words:
        mixed = (mixed ^ word.astype(np.uint32)) * np.uint32(0x85EBCA6B)
        mixed = (mixed ^ (mixed >> 15)) * np.uint32(0xC2B2AE35)
    return mixed ^ (mixed >> 16)


def first_positions(keys: jax.Array) -> jax.Array:
    """For each of `[rows, length]` integer keys, the first position in its row with the same key.

    XLA sorts pairs slowly on a CPU, so positions race for the slots of a hash table instead. The
    lowest wins; keys that lost to a different key try again with another hash.
    """
    length = keys.shape[1]
    if keys.size == 0:
        return jnp.zeros(keys.shape, np.int32)
    positions, size = jnp.arange(length, dtype=np.int32), 2 * length

    @jax.vmap
    def race(keys: jax.Array, hashes: jax.Array, first: jax.Array) -> jax.Array:
        pending = first < 0
        # Settled keys share one spare slot, which stays in the cache.
        slots = jnp.where(pending, hashes % jnp.asarray(size, np.uint32), size)
        table = jnp.full(size + 1, length, np.int32).at[slots].min(positions, mode=_IN_BOUNDS)
        winner = table.at[slots].get(mode=_IN_BOUNDS)
        return jnp.where(pending & (keys.at[winner].get(mode=_IN_BOUNDS) == keys), winner, first)

    def retry(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        first, attempt = state
        # Unmixed, ids from a short range cannot collide, and one attempt settles them all.
        hashes = jnp.where(attempt == 0, keys.astype(np.uint32), _hash(keys, attempt))
        return race(keys, hashes, first), attempt + 1

    start = jnp.full(keys.shape, -1, np.int32), jnp.uint32(0)
    return jax.lax.while_loop(lambda state: (state[0] < 0).any(), retry, start)[0]


def distinct(values: jax.Array, first: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each row's distinct values, padded with 0, and each value's place among them."""
    rows, length = first.shape
    if first.size == 0:
        return values, first
    row = jnp.arange(rows)[:, None]
    is_first = first == jnp.arange(length)
    ranks = jnp.cumsum(is_first, 1, dtype=np.int32) - 1
    packed = (
        jnp.zeros_like(values).at[row, jnp.where(is_first, ranks, length)].set(values, mode="drop")
    )
    return packed, ranks[row, first]
