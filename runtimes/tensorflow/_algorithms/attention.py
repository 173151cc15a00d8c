"""Attention, from a block of queries at a time.

A loop's blocks must all have one shape, so each reads every key. With a window the queries are first
split into tiles, each with a copy of just the keys in its reach, and each tile is then a sequence of a
larger batch. Slicing the keys inside the loop would not do: each turn would add to their whole gradient.

Any size may be open, so no code here can tell whether an axis of the bias broadcasts.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeAlias

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common import transformer as common
from opspec.runtimes.common.transformer import Band, both
from opspec.runtimes.tensorflow._algorithms.blocks import in_blocks
from opspec.runtimes.tensorflow._algorithms.tensors import or_else, product, sizes

Size: TypeAlias = int | Tensor


class Scoring(NamedTuple):
    softcap: float | None
    #: For `attend`, these two broadcast to the scores, and the sinks have a last axis of 1.
    sinks: Tensor | None = None
    bias: Tensor | None = None


class Sight(NamedTuple):
    """What limits the keys that a query sees."""

    #: Its tensors are `[batch]`.
    band: Band
    #: `[batch, 1, q_len, kv_len]`
    mask: Tensor | None
    lengths: Tensor | None


class _Tiles(NamedTuple):
    """For each tile, `[tiles, 1, 1]`: its sequence, and the index of its first query and its first key."""

    sequences: Tensor
    rows: Tensor
    columns: Tensor


def lesser(a: Size, b: Size) -> Size:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else tf.minimum(a, b)


def _greater(a: Size, b: Size) -> Size:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else tf.maximum(a, b)


def by_head(x: Tensor) -> Tensor:
    return tf.transpose(x, [0, 2, 1, 3])


def attend(
    query: Tensor, key: Tensor, value: Tensor, seen: Tensor | None, scoring: Scoring
) -> Tensor:
    """Take and give `[batch, kv_heads, length, dim]`. `seen` broadcasts to `[batch, queries, kv_len]`."""
    scores = product(query, key, transpose_b=True)
    if scoring.softcap is not None:
        cap = tf.constant(common.usable_cap(scoring.softcap, scores.dtype.size), scores.dtype)
        scores = cap * tf.tanh(scores / cap)
    if scoring.bias is not None:
        scores += scoring.bias
    if seen is not None:
        scores = or_else(seen[:, None], scores, -math.inf)
    peak = tf.maximum(tf.reduce_max(tf.stop_gradient(scores), 3, keepdims=True), scores.dtype.min)
    if scoring.sinks is not None:
        peak = tf.maximum(peak, tf.stop_gradient(scoring.sinks))
    weights = tf.exp(scores - peak)
    total = tf.reduce_sum(weights, 3, keepdims=True)
    if scoring.sinks is not None:
        total += tf.exp(scoring.sinks - peak)
    return product(weights, value) / or_else(tf.not_equal(total, 0), total, 1)


def _picked(x: Tensor, i: Tensor, keys: Size, tiles: _Tiles | None) -> Tensor:
    """Return what a bias or a mask has for the queries `i`, and the keys of each sequence or tile."""
    batch, _, q_len, kv_len = sizes(x)
    if tiles is None:
        return x if x.shape[2] == 1 else tf.gather(x, tf.minimum(i, q_len - 1), axis=2)
    rows = tiles.rows + i[:, None]
    places = (
        tf.minimum(tiles.sequences, batch - 1),
        tf.minimum(rows[:, :1] if x.shape[2] == 1 else rows, q_len - 1),
        tf.minimum(tiles.columns + tf.range(keys), kv_len - 1),
    )
    zeros = tf.zeros_like(sum(places))
    found = tf.gather_nd(tf.transpose(x, [0, 2, 3, 1]), tf.stack([zeros + p for p in places], 3))
    return tf.transpose(found, [0, 3, 1, 2])


def _block_length(bias: Tensor | None, scores_of_a_query: Size) -> Size:
    if bias is not None and bias.shape.is_fully_defined() and isinstance(scores_of_a_query, int):
        return common.query_block(bias.shape.num_elements(), scores_of_a_query)
    return common.QUERY_BLOCK


def _in_blocks(
    query: Tensor, key: Tensor, value: Tensor, sight: Sight, scoring: Scoring, tiles: _Tiles | None
) -> Tensor:
    """Take and give `[batch, length, heads, dim]`. The band and the lengths count within each tile."""
    (batch, q_len, heads, dim), (_, kv_len, kv_heads, value_dim) = sizes(query), sizes(value)
    group, band = heads // kv_heads, sight.band
    present = None if sight.lengths is None else tf.range(kv_len) < sight.lengths[:, None]
    if present is not None:
        key, value = (or_else(present[:, :, None, None], x, 0) for x in (key, value))
    sources = {name: x for name in ("sinks", "bias") if (x := getattr(scoring, name)) is not None}

    def block(i: Tensor, rows: Tensor, key: Tensor, value: Tensor, *others: Tensor) -> Tensor:
        count, own = sizes(rows)[0], dict(zip(sources, others, strict=True))

        def as_queries(x: Tensor) -> Tensor:
            """The heads that share keys are more queries of one head. `x` is by head and by query."""
            outer, inner = sizes(x)[0], sizes(x)[3]
            whole = x + tf.zeros([1, heads, count, 1], x.dtype)
            return tf.reshape(whole, [outer, kv_heads, group * count, inner])

        ahead = tf.range(kv_len) - i[None, :, None]
        seen = band.map(lambda end: end if isinstance(end, int) else end[:, None, None]).holds(
            ahead
        )
        if sight.mask is not None:
            seen = both(seen, _picked(sight.mask, i, kv_len, tiles)[:, 0])
        if seen is not None and not (isinstance(group, int) and group == 1) and seen.shape[1] != 1:
            seen = tf.tile(seen, [1, group, 1])
        seen = both(seen, None if present is None else present[:, None])
        added = Scoring(
            scoring.softcap,
            as_queries(own["sinks"][None, :, None, None]) if "sinks" in own else None,
            as_queries(_picked(own["bias"], i, kv_len, tiles)) if "bias" in own else None,
        )
        queries = tf.reshape(
            tf.transpose(rows, [1, 2, 0, 3]), [batch, kv_heads, group * count, dim]
        )
        output = tf.reshape(
            attend(queries, key, value, seen, added), [batch, heads, count, value_dim]
        )
        return tf.transpose(output, [2, 0, 1, 3])

    most = _block_length(scoring.bias, batch * heads * kv_len)
    rows, shared = (
        tf.transpose(query, [1, 0, 2, 3]),
        [by_head(key), by_head(value), *sources.values()],
    )
    return tf.transpose(in_blocks(block, most, tf.range(q_len), rows, *shared), [1, 0, 2, 3])


def attention(
    query: Tensor, key: Tensor, value: Tensor, sight: Sight, scoring: Scoring, width: int | None
) -> Tensor:
    """Take and give `[batch, length, heads, dim]`. The queries are scaled.

    The sinks are `[heads]`, the bias has four axes, and `width` is as `band_width` gives it.
    """
    (batch, q_len, heads, dim), kv_len = sizes(query), sizes(key)[1]
    if width is None or 0 in (*query.shape, *value.shape):
        return _in_blocks(query, key, value, sight, scoring, None)
    count = _greater((q_len + common.tile_length(width) - 1) // common.tile_length(width), 1)
    size = (q_len + count - 1) // count
    span = lesser(size + width, kv_len)
    if isinstance(span, int) and span == kv_len:
        return _in_blocks(query, key, value, sight, scoring, None)
    numbers = tf.range(batch * count)
    sequences, rows = numbers // count, numbers % count * size

    def of_tiles(x: Tensor | int) -> Tensor | int:
        return x if isinstance(x, int) else tf.gather(x, sequences)

    columns = tf.clip_by_value(rows + of_tiles(sight.band.first), 0, kv_len - span)
    j = columns[:, None] + tf.range(span)
    places = tf.stack([sequences[:, None] + tf.zeros_like(j), j], 2)
    own = Sight(
        sight.band.map(lambda end: of_tiles(end) + (rows - columns)),
        sight.mask,
        None if sight.lengths is None else of_tiles(sight.lengths) - columns,
    )
    padded = tf.pad(query, [[0, 0], [0, count * size - q_len], [0, 0], [0, 0]])
    output = _in_blocks(
        tf.reshape(padded, [batch * count, size, heads, dim]),
        tf.gather_nd(key, places),
        tf.gather_nd(value, places),
        own,
        scoring,
        _Tiles(*(x[:, None, None] for x in (sequences, rows, columns))),
    )
    return tf.reshape(output, [batch, count * size, heads, sizes(value)[3]])[:, :q_len]
