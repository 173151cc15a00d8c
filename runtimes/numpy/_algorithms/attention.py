"""Attention, from a block of queries at a time. Tensors here are `[batch, length, heads, dim]`."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from opspec.runtimes.common.transformer import QUERY_BLOCK, Band, both, part, usable_cap
from opspec.runtimes.numpy._algorithms.rows import widened
from opspec.runtimes.numpy.support import Tensor


class Scoring(NamedTuple):
    scale: float | None
    softcap: float | None
    sinks: Tensor | None


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scoring: Scoring,
    seen: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """`seen` is `[batch or 1, q_len, kv_len]`, and `bias` has four axes."""
    (batch, length, heads, dim), kv_heads = query.shape, key.shape[2]
    groups = kv_heads, heads // kv_heads
    grouped = query.reshape(batch, length, *groups, dim).transpose(0, 2, 3, 1, 4)
    factor = 1 / math.sqrt(dim) if scoring.scale is None else scoring.scale
    scores = (grouped * factor) @ key.transpose(0, 2, 3, 1)[:, :, None]
    if scoring.softcap is not None:
        scores /= (cap := usable_cap(scoring.softcap, scores.itemsize))
        np.multiply(np.tanh(scores, out=scores), cap, out=scores)
    if bias is not None:
        scores += widened(bias).reshape(
            batch, *((1, 1) if bias.shape[1] == 1 else groups), *bias.shape[2:]
        )
    if seen is not None:
        np.copyto(scores, -np.inf, where=~seen[:, None, None])
    peak = scores.max(-1, keepdims=True, initial=np.finfo(scores.dtype).min)
    sinks = None if scoring.sinks is None else widened(scoring.sinks).reshape(*groups, 1, 1)
    peak = peak if sinks is None else np.maximum(peak, sinks)
    scores -= peak
    total = np.exp(scores, out=scores).sum(-1, keepdims=True)
    total = total if sinks is None else total + np.exp(sinks - peak)
    # The greatest weight is 1, unless no key is seen.
    output = scores @ value.transpose(0, 2, 1, 3)[:, :, None] / np.maximum(total, 1)
    return output.transpose(0, 3, 1, 2, 4).reshape(batch, length, heads, value.shape[3])


def in_blocks(
    output: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    band: Band,
    scoring: Scoring,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
) -> None:
    """Write the result to `output`. Each block reads only the keys in its reach."""
    q_len, kv_len = query.shape[1], key.shape[1]
    reached = band.keys(0, q_len, kv_len)
    key, value = widened(key[:, reached]), widened(value[:, reached])
    for start in range(0, q_len, QUERY_BLOCK):
        rows = slice(start, min(start + QUERY_BLOCK, q_len))
        near = band.keys(rows.start, rows.stop, kv_len)
        ahead = np.arange(near.stop - near.start) - np.arange(rows.stop - start)[None, :, None]
        seen = both(
            band.within(rows, near).holds(ahead), None if mask is None else mask[:, rows, near]
        )
        held = slice(near.start - reached.start, near.stop - reached.start)
        added = None if bias is None else part(bias, rows, near)
        output[:, rows] = attend(
            widened(query[:, rows]), key[:, held], value[:, held], scoring, seen, added
        )
