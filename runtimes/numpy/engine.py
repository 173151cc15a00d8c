"""The embedding engine's pure functions on NumPy. `config` is a `Config` or its bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from opspec.runtimes.embedding_engine.config import Config
from opspec.runtimes.embedding_engine.core import (
    Core,
    RowUpdate,
    Tables,
    checked_lookup,
    checked_update,
    filled_tables,
)
from opspec.runtimes.embedding_engine.data import PADDING, Cores, Lookup
from opspec.runtimes.numpy._acceleration import each, loops_for
from opspec.runtimes.numpy._algorithms.rows import sparse, take_sharded
from opspec.runtimes.numpy.support import Tensor

__all__ = ["activations", "initial_tables", "updated_rows"]

_R = TypeVar("_R")


class _NumPyCore(Core):
    xp = np

    def interleave(self, parts: Sequence[Tensor]) -> Tensor:
        # Several times faster than `np.stack`, for long lists and for short.
        joined = np.empty(len(parts) * len(parts[0]), parts[0].dtype)
        for number, part in enumerate(parts):
            joined[number :: len(parts)] = part
        return joined

    def prepare(self, lookup: Lookup) -> Lookup:
        ids, terms = (np.count_nonzero(part != PADDING) for part in lookup[:2])
        return Lookup(lookup.ids[:ids], *(part[:terms] for part in lookup[1:]))

    def by_table(
        self, function: Callable[[int], _R], numbers: Iterable[int], config: Config
    ) -> list[_R]:
        return each(function, numbers, max(config.activation_rows))

    def over_all_rows(self, lookup: Lookup, rows: int) -> Lookup:
        ids = np.arange(rows, dtype=np.uint32)
        return lookup._replace(ids=ids, places=lookup.ids[lookup.places])

    def take(self, table: Tensor, ids: Tensor) -> Tensor:
        _check_rows(ids, len(table))
        return take_sharded([table], ids, "mod")

    def combine(self, lookup: Lookup, embeddings: Tensor, size: int) -> Tensor:
        _check_terms(lookup, size)
        if loops := loops_for(len(lookup.rows)):
            return loops.weighted_sums(embeddings, lookup.places, lookup.weights, lookup.rows, size)
        return sparse().csc_array(_compressed(lookup), (size, len(embeddings))) @ embeddings

    def spread(self, lookup: Lookup, gradient: Tensor) -> Tensor:
        _check_terms(lookup, len(gradient))
        if loops := loops_for(len(lookup.rows)):
            return loops.weighted_sums(
                gradient, lookup.rows, lookup.weights, lookup.places, len(lookup.ids)
            )
        return sparse().csr_array(_compressed(lookup), (len(lookup.ids), len(gradient))) @ gradient


def _check_rows(indices: Tensor, rows: int) -> None:
    """Loops and sparse products trust their indices, and data from merge_dedup_data may hold anything."""
    if len(indices) and indices.max() >= rows:
        raise ValueError("the deduplication data names a row that is not there")


def _check_terms(lookup: Lookup, size: int) -> None:
    _check_rows(lookup.places, len(lookup.ids))
    _check_rows(lookup.rows, size)


def _compressed(lookup: Lookup) -> tuple[Tensor, Tensor, Tensor]:
    """A matrix compressed by place, which the terms are sorted for. A COO product would take 0 * inf for 0."""
    ids, places, rows, weights = lookup
    starts = np.bincount(places + 1, minlength=len(ids) + 1).cumsum(dtype=np.int32)
    return weights, rows.view(np.int32), starts


CORE = _NumPyCore()


def initial_tables(config: Config | bytes) -> list[tuple[Tensor, ...]]:
    """For each table, its parameters and then its optimizer's slots, as a new engine has them."""
    return filled_tables(config, lambda shape, value: np.full(shape, value, np.float32))


def activations(config: Config | bytes, tables: Tables, data: Cores) -> list[Tensor]:
    """The activations of a batch of deduplication data."""
    return CORE.activations(checked_lookup(config, tables, data), tables, data)


def updated_rows(
    config: Config | bytes,
    tables: Tables,
    data: Cores,
    gradients: Sequence[Tensor],
    learning_rates: Sequence[Tensor] = (),
) -> dict[int, RowUpdate]:
    """By table, the `ids` that the batch looked up and their `values` after one step."""
    parsed = checked_update(config, tables, data, gradients, learning_rates)
    with np.errstate(all="ignore"):
        return CORE.updated_rows(parsed, tables, data, gradients, learning_rates)
