"""JAX kernels that read and write by index."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.rows import accumulator, take_rows

#: An array of coordinates for each indexed axis. A negative one names no place.
Places = tuple[jax.Array, ...]


@jitted(2, 3)
def gather(
    params: Any, indices: jax.Array, axis: int, batch_dims: int, index_in_range: jax.Array | None
) -> jax.Array:
    take: Callable[..., jax.Array] = take_rows
    for _ in range(batch_dims, axis):
        take = jax.vmap(take, (0, None, None))
    for _ in range(batch_dims):
        take = jax.vmap(take)
    return take(params[...], indices, index_in_range)


def resource_gather(
    resource: Any, indices: jax.Array, batch_dims: int, index_in_range: jax.Array | None
) -> jax.Array:
    found: jax.Array = gather(resource, indices, batch_dims, batch_dims, index_in_range)
    return found


def _locate(
    tensor: jax.Array, indices: jax.Array, valid: jax.Array | None
) -> tuple[jax.Array, Places]:
    """The places that the tuples name, and `tensor` with at least one axis to index.

    The axes stay apart: one flat index could pass 32 bits, and would undo a table's sharding.
    """
    if indices.shape[-1] == 0:
        return tensor[None], (jnp.zeros(indices.shape[:-1], indices.dtype),)
    return tensor, jnp.unstack(indices if valid is None else jnp.where(valid, indices, -1), axis=-1)


def _read(table: jax.Array, places: Places) -> jax.Array:
    if table.size == 0:
        return jnp.zeros(places[0].shape + table.shape[len(places) :], table.dtype)
    return table.at[places].get(mode="fill", fill_value=0, wrap_negative_indices=False)


_read_half = jax.custom_jvp(_read)


@_read_half.defjvp
def _read_half_tangent(
    primals: tuple[jax.Array, tuple[jax.Array, ...]], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    # Transposed, this sums a place's gradients in the accumulator's precision and rounds once.
    table, places = primals
    wide = tangents[0].astype(accumulator(table.dtype))
    return _read_half(table, places), _read(wide, places).astype(table.dtype)


def _take_slices(table: jax.Array, indices: jax.Array, valid: jax.Array | None) -> jax.Array:
    read = _read if accumulator(table.dtype) == table.dtype else _read_half
    return read(*_locate(table, indices, valid))


@jitted(2)
def gather_nd(
    params: Any, indices: jax.Array, batch_dims: int, index_in_range: jax.Array | None
) -> jax.Array:
    take: Callable[..., jax.Array] = _take_slices
    for _ in range(batch_dims):
        take = jax.vmap(take)
    return take(params[...], indices, index_in_range)


@jitted()
def scatter_nd_add(
    tensor: jax.Array, indices: jax.Array, updates: jax.Array, index_in_range: jax.Array | None
) -> jax.Array:
    if tensor.size == 0:
        return tensor
    wide = accumulator(tensor.dtype)
    sums, places = _locate(tensor.astype(wide), indices, index_in_range)
    sums = sums.at[places].add(updates.astype(wide), mode="drop", wrap_negative_indices=False)
    return sums.astype(tensor.dtype).reshape(tensor.shape)


@jitted()
def scatter_nd_update(
    tensor: jax.Array, indices: jax.Array, updates: jax.Array, index_in_range: jax.Array | None
) -> jax.Array:
    if tensor.size == 0:
        return tensor
    target, places = _locate(tensor, indices, index_in_range)
    # XLA writes duplicates in any order, so all but the last are dropped beforehand.
    picks = indices.shape[:-1]
    turns = jnp.arange(math.prod(picks), dtype=jnp.int32).reshape(picks)
    last = jnp.zeros(target.shape[: len(places)], jnp.int32)
    last = last.at[places].max(turns, mode="drop", wrap_negative_indices=False)
    winners = (jnp.where(_read(last, places) == turns, places[0], -1), *places[1:])
    written = target.at[winners].set(
        updates, mode="drop", wrap_negative_indices=False, unique_indices=True
    )
    return written.reshape(tensor.shape)


@jitted(1, 2, 3)
def one_hot(indices: jax.Array, depth: int, axis: int, dtype: str) -> jax.Array:
    # Counted in a narrow dtype, the positions would wrap and an index would match several.
    wide = indices.astype(jnp.int32) if indices.dtype.itemsize < 4 else indices
    shape = (*indices.shape[:axis], depth, *indices.shape[axis:])
    positions = jax.lax.broadcasted_iota(wide.dtype, shape, axis)
    hot = jnp.expand_dims(wide, axis) == positions
    # The TPU's compiler aborts on any conversion to complex128.
    return jax.lax.complex(hot.astype(float), 0.0) if dtype == "complex128" else hot.astype(dtype)
