"""Turns ragged inputs into each table's deduplicated lookup. This is host work on every backend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opspec.runtimes.common.literals import Array
from opspec.runtimes.embedding_engine.config import Config
from opspec.runtimes.embedding_engine.data import Lookup

# The row of a term that is looked up but adds to no activation.
_NOWHERE = -1


class RaggedInput(NamedTuple):
    splits: Array
    ids: Array
    weights: Array
    table: int
    max_sequence_length: int
    num_features: int


class _Terms(NamedTuple):
    ids: Array
    rows: Array
    weights: Array


def deduplicate(
    config: Config, inputs: Sequence[RaggedInput], combiners: Sequence[str]
) -> list[Lookup]:
    terms: list[list[_Terms]] = [[] for _ in config.tables]
    slots_taken = [0] * len(config.tables)
    for number, ragged in enumerate(inputs):
        ids, rows, weights = _terms(ragged, combiners[ragged.table])
        if config.features:
            placed = rows + config.outputs[number].start
        else:
            slots = ragged.num_features * max(ragged.max_sequence_length, 1)
            others = config.tables[ragged.table].num_features - slots
            placed = rows + rows // slots * others + slots_taken[ragged.table]
            slots_taken[ragged.table] += slots
        terms[ragged.table].append(_Terms(ids, np.where(rows < 0, _NOWHERE, placed), weights))
    return [_lookup(parts) for parts in terms]


def _terms(ragged: RaggedInput, combiner: str) -> _Terms:
    """An input's ids, each with its row among that input's activations and its final weight."""
    ids, length = ragged.ids, ragged.max_sequence_length
    splits = ragged.splits if ragged.splits.size else np.arange(len(ids) + 1)
    samples = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    if length:
        positions = np.arange(len(ids)) - splits[samples]
        kept = positions < length
        return _Terms(ids[kept], (samples * length + positions)[kept], np.ones(kept.sum()))
    weights = ragged.weights.astype(np.float64) if ragged.weights.size else np.ones(len(ids))
    if combiner == "sum":
        return _Terms(ids, samples, weights)
    with np.errstate(all="ignore"):
        totals = np.bincount(samples, weights if combiner == "mean" else weights * weights)
        denominators = (totals if combiner == "mean" else np.sqrt(totals))[samples]
        # A weight of 0 would not do: the result is 0 even if the table's row is infinite.
        return _Terms(ids, np.where(denominators == 0, _NOWHERE, samples), weights / denominators)


def _lookup(parts: Sequence[_Terms]) -> Lookup:
    nothing = _Terms(*np.empty((3, 0), np.int64))
    ids, rows, weights = map(np.concatenate, zip(nothing, *parts, strict=True))
    # One sort of id and position together is several times faster than an argsort.
    keys = np.sort(ids << 32 | np.arange(len(ids)))
    ids, order = keys >> 32, keys & 0xFFFFFFFF
    is_new = np.diff(ids, prepend=-1) != 0
    places, rows = np.cumsum(is_new) - 1, rows.take(order)
    with np.errstate(over="ignore"):
        weights = weights.astype(np.float32).take(order)
    kept = rows != _NOWHERE
    if not kept.all():
        places, rows, weights = places[kept], rows[kept], weights[kept]
    return Lookup(ids[is_new], places, rows, weights)
