"""JAX kernels that reduce rows by segment."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.rows import accumulator, along_rows, take_rows


def _kept(segment_ids: jax.Array, valid: jax.Array | None) -> jax.Array:
    """The ids, with -1 for each dropped row: indexing would wrap a far int64 id into 32 bits."""
    ids = jnp.maximum(segment_ids, -1)
    return ids if valid is None else jnp.where(valid, ids, -1)


def _scatter(how: str, empty: Any, data: jax.Array, ids: jax.Array, num_segments: int) -> jax.Array:
    start = jnp.full((num_segments, *data.shape[ids.ndim :]), np.asarray(empty, data.dtype))
    if start.size == 0:
        return start
    combine = getattr(start.at[ids], how)
    return jnp.asarray(combine(data, mode="drop", wrap_negative_indices=False))


def _sums(data: jax.Array, ids: jax.Array, num_segments: int) -> jax.Array:
    """In the accumulator's dtype."""
    return _scatter("add", 0, data.astype(accumulator(data.dtype)), ids, num_segments)


def _means(data: jax.Array, counted: jax.Array, ids: jax.Array, num_segments: int) -> jax.Array:
    """Each segment's sum over how many of `counted`, a mask by row or by element, lie in it."""
    sums = _sums(data, ids, num_segments)
    counts = jnp.maximum(_sums(counted.astype(jnp.int32), ids, num_segments), 1)
    return (sums / along_rows(counts.astype(sums.dtype), sums)).astype(data.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _extremes(how: str, num_segments: int, data: jax.Array, ids: jax.Array) -> jax.Array:
    if jnp.issubdtype(data.dtype, jnp.integer):
        limits = np.iinfo(data.dtype)
        empty: float = limits.min if how == "max" else limits.max
    else:
        empty = -np.inf if how == "max" else np.inf
    return _scatter(how, empty, data, ids, num_segments)


@_extremes.defjvp
def _extremes_tangent(
    how: str, num_segments: int, primals: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    # JAX's own rule counts ties in the dtype of `data`, and the starting infinity among them.
    data, ids = primals
    extremes = _extremes(how, num_segments, data, ids)
    if not jnp.issubdtype(data.dtype, jnp.floating):
        return extremes, np.zeros(extremes.shape, jax.dtypes.float0)  # type: ignore[return-value]
    tied = data == take_rows(extremes, ids, None)
    return extremes, _means(jnp.where(tied, tangents[0], 0), tied, ids, num_segments)


@jitted(2)
def segment_sum(
    data: jax.Array, segment_ids: jax.Array, num_segments: int, id_in_range: jax.Array | None
) -> jax.Array:
    return _sums(data, _kept(segment_ids, id_in_range), num_segments).astype(data.dtype)


@jitted(2)
def segment_mean(
    data: jax.Array, segment_ids: jax.Array, num_segments: int, id_in_range: jax.Array | None
) -> jax.Array:
    ids = _kept(segment_ids, id_in_range)
    return _means(data, ids >= 0, ids, num_segments)


@jitted(2)
def segment_max(
    data: jax.Array, segment_ids: jax.Array, num_segments: int, id_in_range: jax.Array | None
) -> jax.Array:
    return _extremes("max", num_segments, data, _kept(segment_ids, id_in_range))


@jitted(2)
def segment_min(
    data: jax.Array, segment_ids: jax.Array, num_segments: int, id_in_range: jax.Array | None
) -> jax.Array:
    return _extremes("min", num_segments, data, _kept(segment_ids, id_in_range))


@jitted(1)
def bincount(
    arr: jax.Array, size: int, weights: jax.Array | None, value_in_range: jax.Array | None
) -> jax.Array:
    terms = jnp.ones(arr.shape, jnp.int32) if weights is None else weights
    return _sums(terms, _kept(arr, value_in_range), size).astype(terms.dtype)
