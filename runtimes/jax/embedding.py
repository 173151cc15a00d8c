"""JAX kernels for embedding lookups."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.jax._rows import along_rows, take_sharded


@functools.partial(jax.jit, static_argnums=2)
def embedding_lookup_unique(
    params: Sequence[Any], ids: jax.Array, partition_strategy: str, id_in_range: jax.Array | None
) -> jax.Array:
    return take_sharded(params, ids, partition_strategy, id_in_range)


def _clip_norms(rows: jax.Array, max_norm: float) -> jax.Array:
    # Each row is measured in units of its largest element, so that no square leaves the range. XLA
    # divides by multiplying with the reciprocal, which must not be subnormal.
    limits = np.finfo(rows.dtype)
    peak = jnp.abs(jax.lax.stop_gradient(rows)).max(1, keepdims=True, initial=0)
    unit = jnp.clip(peak, limits.smallest_normal, 1 / limits.smallest_normal)
    squares = jnp.square(rows / unit).sum(1, keepdims=True)
    limit = math.inf if max_norm > float(limits.max) else max_norm
    short = jnp.sqrt(squares) * unit <= limit
    # The root has no gradient at 0. Under a limit of 0 the result is constant, even at a row of zeros.
    factor = jnp.where(short, float(limit > 0), limit / jnp.sqrt(jnp.where(short, 1, squares)))
    return rows / jnp.where(short, 1, unit) * factor


@functools.partial(jax.jit, static_argnums=(2, 3))
def embedding_lookup(
    params: Sequence[Any],
    ids: jax.Array,
    partition_strategy: str,
    max_norm: float | None,
    id_in_range: jax.Array | None,
) -> jax.Array:
    if max_norm is None:
        return take_sharded(params, ids, partition_strategy, id_in_range)
    found = take_sharded(params, ids, partition_strategy, id_in_range, widen=True)
    rows = found.reshape(ids.size, math.prod(found.shape[ids.ndim :]))
    return _clip_norms(rows, max_norm).astype(params[0].dtype).reshape(found.shape)


def _sequences(
    params: Sequence[Any],
    ids: jax.Array,
    row_splits: jax.Array,
    length: int,
    valid: jax.Array | None,
) -> jax.Array:
    places = row_splits[:-1, None] + jnp.arange(length)
    places = jnp.where(places < row_splits[1:, None], places, -1)
    ids = jnp.append(ids if valid is None else jnp.where(valid, ids, -1), -1)[places]
    return take_sharded(params, ids, "mod", ids >= 0)


def _combine(
    rows: jax.Array, row_splits: jax.Array, weights: jax.Array | None, combiner: str
) -> jax.Array:
    count, samples = rows.shape[0], row_splits.size - 1
    # An id's sample is the number of samples that end at or before it.
    ends = jnp.zeros(count + 1, np.int32).at[row_splits[1:]].add(1, mode="drop")
    owners = jnp.cumsum(ends, dtype=np.int32)[:-1]
    add_up = functools.partial(
        jax.ops.segment_sum, segment_ids=owners, num_segments=samples, indices_are_sorted=True
    )
    if weights is None:
        sums, totals = add_up(rows), jnp.diff(row_splits).astype(rows.dtype)
    else:
        weights = weights.astype(rows.dtype)
        sums = add_up(rows * along_rows(weights, rows))
        totals = add_up(weights * weights if combiner == "sqrtn" else weights)
    if combiner == "sum":
        return sums
    is_zero = along_rows(totals == 0, sums)
    totals = jnp.where(is_zero, 1, along_rows(totals, sums))
    return jnp.where(is_zero, 0, sums) / (jnp.sqrt(totals) if combiner == "sqrtn" else totals)


@functools.partial(jax.jit, static_argnums=(4, 5))
def embedding_lookup_ragged(
    params: Sequence[Any],
    ids: jax.Array,
    row_splits: jax.Array,
    weights: jax.Array | None,
    combiner: str,
    max_sequence_length: int,
    id_in_range: jax.Array | None,
) -> jax.Array:
    if max_sequence_length != 0:
        return _sequences(params, ids, row_splits, max_sequence_length, id_in_range)
    rows = take_sharded(params, ids, "mod", id_in_range, widen=True)
    return _combine(rows, row_splits, weights, combiner).astype(params[0].dtype)
