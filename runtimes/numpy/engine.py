"""The embedding engine's pure functions on NumPy. `config` is a `Config` or its bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opspec.runtimes.common.embedding_config import Config
from opspec.runtimes.common.embedding_core import (
    Core,
    RowUpdate,
    Tables,
    checked_lookup,
    checked_update,
    filled_tables,
)
from opspec.runtimes.common.embedding_data import PADDING, Lookup
from opspec.runtimes.numpy._rows import take_rows
from opspec.runtimes.numpy.support import Tensor

__all__ = ["activations", "initial_tables", "updated_rows"]


class _NumPyCore(Core):
    xp = np

    def interleave(self, parts: Sequence[Tensor]) -> Tensor:
        return np.stack(parts, 1).ravel()

    def prepare(self, lookup: Lookup) -> Lookup:
        ids, terms = (np.count_nonzero(part != PADDING) for part in lookup[:2])
        return Lookup(lookup.ids[:ids], *(part[:terms] for part in lookup[1:]))

    def take(self, table: Tensor, ids: Tensor) -> Tensor:
        return take_rows(table, ids)

    def combine(self, lookup: Lookup, embeddings: Tensor, size: int) -> Any:
        return _matrix(lookup, size) @ embeddings

    def spread(self, lookup: Lookup, gradient: Tensor) -> Any:
        return _matrix(lookup, len(gradient)).T @ gradient


def _matrix(lookup: Lookup, size: int) -> Any:
    """By columns, which the places are sorted for. A COO product would take 0 * inf for 0."""
    from scipy.sparse import csc_array  # Slow to import, and most users of the bindings need none.

    starts = np.bincount(lookup.places + 1, minlength=len(lookup.ids) + 1).cumsum()
    matrix = csc_array((lookup.weights, lookup.rows, starts), (size, len(lookup.ids)))
    # The product trusts its indices, and data from merge_dedup_data may hold anything.
    matrix.check_format()
    return matrix


CORE = _NumPyCore()


def initial_tables(config: Config | bytes) -> list[tuple[Tensor, ...]]:
    """For each table, its parameters and then its optimizer's slots, as a new engine has them."""
    return filled_tables(config, lambda shape, value: np.full(shape, value, np.float32))


def activations(config: Config | bytes, tables: Tables, data: Any) -> list[Tensor]:
    """The activations of a batch of deduplication data."""
    return CORE.activations(checked_lookup(config, tables, data), tables, data)


def updated_rows(
    config: Config | bytes,
    tables: Tables,
    data: Any,
    gradients: Sequence[Tensor],
    learning_rates: Sequence[Any] = (),
) -> dict[int, RowUpdate]:
    """By table, the `ids` that the batch looked up and their `values` after one step."""
    parsed = checked_update(config, tables, data, gradients, learning_rates)
    with np.errstate(all="ignore"):
        return CORE.updated_rows(parsed, tables, data, gradients, learning_rates)
