"""JAX kernels for embedding lookups."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.jax._algorithms.compiling import (
    cut,
    is_on_one_device,
    jitted,
    padded,
    padded_length,
)
from opspec.runtimes.jax._algorithms.rows import accumulator, along_rows, take_sharded
from opspec.runtimes.jax._algorithms.sums import weighted_sums
from opspec.runtimes.jax._binding.mesh import Block, on_each_device, sharded_like
from opspec.runtimes.jax._sharded_table import as_sharded


def _lookup_kernel(*static: int) -> Callable[[Callable[..., jax.Array]], Callable[..., jax.Array]]:
    """Jits a lookup. Sharding along automatic axes no longer shows under jit, so it is read first."""

    def decorate(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
        compiled = jitted(*static)(function)
        return lambda params, *others, **masks: compiled(
            tuple(map(as_sharded, params)), *others, **masks
        )

    return decorate


def _clip_norms(rows: jax.Array, max_norm: float) -> jax.Array:
    # Each row is measured in units of its largest element, so that no square leaves the range. XLA
    # divides by multiplying with the reciprocal, which must not be subnormal.
    limits = np.finfo(rows.dtype)
    peak = jnp.abs(jax.lax.stop_gradient(rows)).max(1, keepdims=True, initial=0)
    unit = jnp.clip(peak, limits.smallest_normal, 1 / limits.smallest_normal)
    # For constant zeros XLA would square the reciprocal first, which overflows, and then give NaN.
    unit = jnp.where(peak == 0, 1, unit)
    squares = jnp.square(rows / unit).sum(1, keepdims=True)
    limit = math.inf if max_norm > float(limits.max) else max_norm
    short = jnp.sqrt(squares) * unit <= limit
    # The root has no gradient at 0. Under a limit of 0 the result is constant, even at a row of zeros.
    factor = jnp.where(short, float(limit > 0), limit / jnp.sqrt(jnp.where(short, 1, squares)))
    return rows / jnp.where(short, 1, unit) * factor


@_lookup_kernel(2, 3, 4)
def embedding_lookup(
    params: Sequence[Any],
    ids: jax.Array,
    partition_strategy: str,
    max_norm: float | None,
    max_unique_ids: int | None,
    id_in_range: jax.Array | None,
) -> jax.Array:
    def look_up(params: Sequence[Any], ids: jax.Array, valid: jax.Array | None) -> jax.Array:
        found = take_sharded(params, ids, partition_strategy, valid, widen=max_norm is not None)
        if max_norm is None:
            return found
        rows = found.reshape(ids.size, math.prod(found.shape[ids.ndim :]))
        return _clip_norms(rows, max_norm).astype(params[0].dtype).reshape(found.shape)

    return sharded_like(
        on_each_device(look_up, params, ids, id_in_range, bound=max_unique_ids), ids
    )


def embedding_lookup_unique(
    params: Sequence[Any],
    ids: jax.Array,
    partition_strategy: str,
    max_unique_ids: int | None,
    id_in_range: jax.Array | None,
) -> jax.Array:
    return embedding_lookup(params, ids, partition_strategy, None, max_unique_ids, id_in_range)


def _sequences(
    params: Sequence[Any],
    ids: jax.Array,
    row_splits: jax.Array,
    length: int,
    valid: jax.Array | None,
) -> jax.Array:
    places = row_splits[:-1, None] + jnp.arange(length, dtype=row_splits.dtype)[None]
    places = jnp.where(places < row_splits[1:, None], places, -1)
    ids = jnp.append(ids if valid is None else jnp.where(valid, ids, -1), -1)[places]
    return take_sharded(params, ids, "mod", ids >= 0)


def _read_wide(params: Sequence[Any], ids: jax.Array) -> jax.Array:
    return take_sharded(params, ids, "mod", ids >= 0, widen=True)


def _sample_sums(
    params: Sequence[Any],
    ids: jax.Array,
    weights: jax.Array | None,
    owners: jax.Array,
    samples: int,
) -> jax.Array:
    block = params[0]
    if len(params) > 1 or not isinstance(block, Block) or (block.bound or samples) < samples:
        return weighted_sums(_read_wide, params, ids, weights, owners, samples)
    # Fewer rows travel if each device first adds up those that it holds.
    rows, answers = block.own(ids, widen=True)
    own = jnp.where(answers, owners, samples)
    return block.total(weighted_sums(lambda rows, _: rows, rows, ids, weights, own, samples))


def _combine(
    params: Sequence[Any],
    ids: jax.Array,
    row_splits: jax.Array,
    weights: jax.Array | None,
    valid: jax.Array | None,
    combiner: str,
) -> jax.Array:
    samples, wide = row_splits.size - 1, accumulator(params[0].dtype)
    # An id's sample is the number of samples that end at or before it.
    ends = jnp.zeros(ids.size + 1, np.int32).at[row_splits[1:]].add(1, mode="drop")
    owners = jnp.cumsum(ends, dtype=np.int32)[:-1]
    weights = None if weights is None else weights.astype(wide)
    sums = _sample_sums(
        params, ids if valid is None else jnp.where(valid, ids, -1), weights, owners, samples
    )
    if combiner == "sum" or samples == 0:
        return sums
    if weights is None:
        totals = jnp.diff(row_splits).astype(wide)
    else:
        terms = weights * weights if combiner == "sqrtn" else weights
        totals = jax.ops.segment_sum(terms, owners, samples, indices_are_sorted=True)
    is_zero = along_rows(totals == 0, sums)
    totals = jnp.where(is_zero, 1, along_rows(totals, sums))
    return jnp.where(is_zero, 0, sums) / (jnp.sqrt(totals) if combiner == "sqrtn" else totals)


@_lookup_kernel(4, 5, 6)
def _lookup_ragged(
    params: Sequence[Any],
    ids: jax.Array,
    row_splits: jax.Array,
    weights: jax.Array | None,
    combiner: str,
    max_sequence_length: int,
    max_unique_ids: int | None,
    id_in_range: jax.Array | None,
) -> jax.Array:
    def look_up(
        params: Sequence[Any],
        ids: jax.Array,
        splits: jax.Array,
        weights: jax.Array | None,
        valid: jax.Array | None,
    ) -> jax.Array:
        if max_sequence_length != 0:
            return _sequences(params, ids, splits, max_sequence_length, valid)
        return _combine(params, ids, splits, weights, valid, combiner).astype(params[0].dtype)

    tensors = (params, ids, row_splits, weights, id_in_range)
    return on_each_device(look_up, *tensors, bound=max_unique_ids)


def embedding_lookup_ragged(
    params: Sequence[Any],
    ids: jax.Array,
    row_splits: jax.Array,
    weights: jax.Array | None,
    combiner: str,
    max_sequence_length: int,
    max_unique_ids: int | None,
    id_in_range: jax.Array | None,
) -> jax.Array:
    """Eager batches are padded to a few lengths. An id past the last split belongs to no sample."""
    samples = None
    if id_in_range is None and is_on_one_device(ids) and is_on_one_device(row_splits):
        count, length = len(ids), padded_length(len(ids))
        ids, weights = (
            padded(ids, length, -1),
            None if weights is None else padded(weights, length, 0),
        )
        if all(map(is_on_one_device, params)):
            samples = len(row_splits) - 1
            row_splits = padded(row_splits, padded_length(samples) + 1, count)
    settings = combiner, max_sequence_length, max_unique_ids
    found = _lookup_ragged(params, ids, row_splits, weights, *settings, id_in_range=id_in_range)
    return found if samples is None else cut(found, samples)
