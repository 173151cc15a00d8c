"""Turns a batch's inputs into each table's deduplicated lookup. This is host work on every backend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opspec.runtimes.common.literals import Array
from opspec.runtimes.embedding_engine.config import Config, Output
from opspec.runtimes.embedding_engine.data import Lookup

# The row of a term that is looked up but adds to no activation.
_NOWHERE = -1


class Input(NamedTuple):
    """One input's ids, each with its sample. In a sequence, `steps` has each id's place in its sample."""

    ids: Array
    samples: Array
    steps: Array | None
    weights: Array
    table: int
    #: The rows for each sample of a sequence, or 0 if a sample's ids are combined.
    length: int = 0
    num_features: int = 1


class Terms(NamedTuple):
    """Row `rows[k]` of the activations gains `weights[k] * table[ids[k]]`."""

    ids: Array
    rows: Array
    weights: Array


def of_splits(splits: Array, ids: Array, length: int) -> tuple[Array, Array | None]:
    """Return the samples and steps of ragged ids."""
    splits = splits if splits.size else np.arange(len(ids) + 1)
    samples = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    return samples, np.arange(len(ids)) - splits[samples] if length else None


def of_indices(indices: Array, ids: Array, length: int) -> tuple[Array, Array | None]:
    """Return the samples and steps of sparse ids."""
    indices = indices.astype(np.int64) if indices.size else np.arange(len(ids))
    if indices.ndim == 2:
        return indices[:, 0], indices[:, 1]
    if not length:
        return indices, None
    order, steps = np.argsort(indices, kind="stable"), np.empty(len(ids), np.int64)
    steps[order] = np.arange(len(ids)) - np.searchsorted(indices[order], indices[order])
    return indices, steps


def of_any_form(output: Output, places: Array, ids: Array, weights: Array) -> Input:
    """Return the input for one tensor of activations, from its row splits, its sparse indices or neither."""
    if places.ndim == 1 and places.size:
        length = (output.stop - output.start) // (len(places) - 1)
        length *= length > 1
        return Input(ids, *of_splits(places, ids, length), weights, output.table, length)
    if not places.size or places.shape[1] == 2:
        return Input(ids, *of_indices(places, ids, 0), weights, output.table)
    kept = places[:, -2] < output.shape[-2]
    rows = np.ravel_multi_index(tuple(places[kept, :-1].T), output.shape[:-1])
    weights = weights[kept] if weights.size else weights
    return Input(ids[kept], np.asarray(rows), None, weights, output.table)


def terms_by_table(
    config: Config, inputs: Sequence[Input], combiners: Sequence[str], by_output: bool
) -> list[Terms]:
    """Each input gives a tensor of activations, or without `by_output` some slots of its table's."""
    terms: list[list[Terms]] = [[] for _ in config.tables]
    slots_taken = [0] * len(config.tables)
    for number, given in enumerate(inputs):
        ids, rows, weights = _terms(given, combiners[given.table])
        if by_output:
            placed = rows + config.outputs[number].start
        else:
            slots = given.num_features * max(given.length, 1)
            others = config.tables[given.table].num_features - slots
            placed = rows + rows // slots * others + slots_taken[given.table]
            slots_taken[given.table] += slots
        terms[given.table].append(Terms(ids, np.where(rows < 0, _NOWHERE, placed), weights))
    return list(map(_joined, terms))


def _joined(parts: Sequence[Terms]) -> Terms:
    nothing = Terms(*np.empty((3, 0), np.int64))
    return (
        parts[0]
        if len(parts) == 1
        else Terms(*map(np.concatenate, zip(nothing, *parts, strict=True)))
    )


def one_for_each_row(ids: Array) -> Terms:
    return Terms(ids, np.arange(len(ids)), np.ones(len(ids)))


def _terms(given: Input, combiner: str) -> Terms:
    """An input's ids, each with its row among that input's activations and its final weight."""
    ids, samples, length = given.ids, given.samples, given.length
    if length:
        assert given.steps is not None
        kept = given.steps < length
        return Terms(ids[kept], samples[kept] * length + given.steps[kept], np.ones(kept.sum()))
    weights = given.weights.astype(np.float64) if given.weights.size else np.ones(len(ids))
    if combiner == "sum":
        return Terms(ids, samples, weights)
    with np.errstate(all="ignore"):
        totals = np.bincount(samples, weights if combiner == "mean" else weights * weights)
        denominators = (totals if combiner == "mean" else np.sqrt(totals))[samples]
        # A weight of 0 would not do: the result is 0 even if the table's row is infinite.
        return Terms(ids, np.where(denominators == 0, _NOWHERE, samples), weights / denominators)


def deduplicated(terms: Terms) -> Lookup:
    ids, rows, weights = terms
    # One sort of id and position together is several times faster than an argsort.
    keys = np.sort(ids.astype(np.int64) << 32 | np.arange(len(ids)))
    ids, order = keys >> 32, keys & 0xFFFFFFFF
    is_new = np.diff(ids, prepend=-1) != 0
    places, rows = np.cumsum(is_new) - 1, rows.take(order)
    with np.errstate(over="ignore"):
        weights = weights.astype(np.float32).take(order)
    kept = rows != _NOWHERE
    if not kept.all():
        places, rows, weights = places[kept], rows[kept], weights[kept]
    return Lookup(ids[is_new], places, rows, weights)
