"""Applies a function to blocks of rows in turn, so that its intermediates are never all held."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp


def resized(rows: jax.Array, length: int) -> jax.Array:
    """Cut rows off, or add zeros. Unlike a slice, this needs no comparison of symbolic sizes."""
    widths = [(0, length - rows.shape[0], 0), *[(0, 0, 0)] * (rows.ndim - 1)]
    return jax.lax.pad(rows, jnp.zeros((), rows.dtype), widths)


def in_blocks(function: Callable[..., jax.Array], most: int, *arrays: jax.Array) -> jax.Array:
    """Return `function(*arrays)`, which treats each row alone, from blocks of at most `most` rows.

    The last block is filled with zeros. A backward pass computes each block again.
    """
    length = arrays[0].shape[0]
    is_symbolic = jax.export.is_symbolic_dim(length)
    if not is_symbolic and length <= most:
        return function(*arrays)
    count = (length + most - 1) // most
    size = most if is_symbolic else -(-length // count)
    blocks = [resized(x, count * size).reshape(count, size, *x.shape[1:]) for x in arrays]
    again = jax.checkpoint(lambda block: function(*block), prevent_cse=False)
    results = jax.lax.map(again, blocks)
    return resized(results.reshape(count * size, *results.shape[2:]), length)
