"""Attention, from a block of queries at a time.

A loop's blocks must all have one shape, so each reads every key. With a window the queries are first
split into tiles, each with a copy of just the keys in its reach, and the loop goes through all the
tiles at once. Slicing the keys inside the loop would not do: each turn would add to their whole gradient.

Queries and results here are `[q_len, batch, kv_heads, group, dim]`, and keys `[batch, kv_len, kv_heads, dim]`.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from opspec.runtimes.common import transformer as common
from opspec.runtimes.common.transformer import Band, both
from opspec.runtimes.jax._algorithms.blocks import in_blocks, resized
from opspec.runtimes.jax._private import extreme_size


class Scoring(NamedTuple):
    softcap: float | None
    sinks: Array | None
    #: Four axes that broadcast to `[batch, heads, q_len, kv_len]`.
    bias: Array | None = None


class Sight(NamedTuple):
    """What limits the keys that a query sees."""

    #: Its tensors are `[batch or 1]`.
    band: Band
    #: `[batch, 1, q_len, kv_len]`
    mask: Array | None
    lengths: Array | None


_positions = functools.partial(lax.iota, np.int32)


def attend(query: Array, key: Array, value: Array, seen: Array | None, scoring: Scoring) -> Array:
    """The queries are scaled. `seen` broadcasts to `[batch, q_len, kv_len]`."""
    scores, groups = (
        jnp.einsum("qbhgd,bkhd->bhgqk", query, key, precision=lax.Precision.HIGHEST),
        query.shape[2:4],
    )
    if scoring.softcap is not None:
        cap = common.usable_cap(scoring.softcap, scores.dtype.itemsize)
        scores = cap * jnp.tanh(scores / cap)
    if (bias := scoring.bias) is not None:
        scores += bias.reshape(
            bias.shape[0], *((1, 1) if bias.shape[1] == 1 else groups), *bias.shape[2:]
        )
    if seen is not None:
        scores = jnp.where(seen[:, None, None], scores, -np.inf)
    peak = lax.stop_gradient(scores).max(-1, keepdims=True, initial=np.finfo(scores.dtype).min)
    sinks = None if scoring.sinks is None else scoring.sinks.reshape(1, *groups, 1, 1)
    peak = peak if sinks is None else jnp.maximum(peak, lax.stop_gradient(sinks))
    weights = jnp.exp(scores - peak)
    total = weights.sum(-1, keepdims=True)
    total = total if sinks is None else total + jnp.exp(sinks - peak)
    sums = jnp.einsum("bhgqk,bkhd->bhgqd", weights, value, precision=lax.Precision.HIGHEST)
    return jnp.moveaxis(sums / jnp.where(total == 0, 1, total), 3, 0)


def _picked(x: Array, i: Array, j: Array | None) -> Array:
    """Return the rows `i` of a bias or a mask, and of those each sequence's columns `j`, or all."""
    if j is None:
        return x if x.shape[2] == 1 else jnp.take(x, i, 2, mode="clip")
    places = _positions(x.shape[0])[:, None, None], i[None, :, None], j[:, None]
    zero, sizes = jnp.zeros((1, 1, 1), np.int32), (x.shape[0], *x.shape[2:])
    b, i, j = (zero if size == 1 else each for each, size in zip(places, sizes, strict=True))
    return jnp.moveaxis(x.at[b, :, i, j].get(mode="clip"), 3, 1)


def _in_blocks(
    query: Array,
    key: Array,
    value: Array,
    sight: Sight,
    scoring: Scoring,
    i: Array,
    j: Array | None,
) -> Array:
    """`i` has the queries' indices, and `j` those of each sequence's keys, unless they are all there."""
    columns = _positions(key.shape[1])[None] if j is None else j
    present = None if sight.lengths is None else columns < sight.lengths[:, None]
    if present is not None:
        key, value = (jnp.where(present[:, :, None, None], x, 0) for x in (key, value))
    band = sight.band.map(lambda end: end if isinstance(end, int) else end[:, None, None])

    def block(rows: Array, i: Array) -> Array:
        seen = band.holds(columns[:, None] - i[None, :, None])
        seen = both(seen, None if present is None else present[:, None])
        seen = both(seen, None if sight.mask is None else _picked(sight.mask, i, j)[:, 0])
        bias = None if scoring.bias is None else _picked(scoring.bias, i, j)
        return attend(rows, key, value, seen, scoring._replace(bias=bias))

    sizes = (
        0 if scoring.bias is None else scoring.bias.size,
        math.prod(query.shape[1:4]) * key.shape[1],
    )
    is_known = not any(map(jax.export.is_symbolic_dim, sizes))
    most = common.query_block(*sizes) if is_known and j is None else common.QUERY_BLOCK
    return in_blocks(block, most, query, i)


def attention(
    query: Array, key: Array, value: Array, sight: Sight, scoring: Scoring, width: int | None
) -> Array:
    """`width` is as `band_width` gives it."""
    q_len, (batch, kv_len) = query.shape[0], key.shape[:2]
    if width is None or (first := sight.band.first) is None or 0 in (batch, q_len):
        return _in_blocks(query, key, value, sight, scoring, _positions(q_len), None)
    size = extreme_size("min", common.tile_length(width), q_len)
    count = (q_len + size - 1) // size
    size = size if jax.export.is_symbolic_dim(q_len) else -(-q_len // count)
    if (span := extreme_size("min", size + width, kv_len)) == kv_len:
        return _in_blocks(query, key, value, sight, scoring, _positions(q_len), None)

    def tile(rows: Array, i: Array) -> Array:
        starts = jnp.clip(jnp.reshape(i[0] + first, (-1, 1)), 0, kv_len - span)
        j = starts.astype(np.int32) + _positions(span)[None]
        keys, values = (x.at[_positions(batch)[:, None], j].get(mode="clip") for x in (key, value))
        return _in_blocks(rows, keys, values, sight, scoring, i, j)

    tiles = resized(query, count * size).reshape(count, size, *query.shape[1:])
    output = jax.vmap(tile)(tiles, _positions(count * size).reshape(count, size))
    return resized(output.reshape(count * size, *output.shape[2:]), q_len)
