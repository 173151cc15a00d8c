"""The engine's core on JAX, compiled. A table's arrays may be Refs, or sharded over a mesh."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from opspec.runtimes.embedding_engine.config import Config
from opspec.runtimes.embedding_engine.core import Core, RowUpdate, Tables
from opspec.runtimes.embedding_engine.data import PADDING, Cores, Lookup
from opspec.runtimes.jax._algorithms.sums import weighted_sums
from opspec.runtimes.jax._binding.mesh import Block, on_each_device, row_specs

_jit = functools.partial(jax.jit, static_argnums=0)


def _read(values: jax.Array, sources: jax.Array) -> jax.Array:
    return values.at[sources].get(mode="clip")


class _JaxCore(Core):
    """Padding is out of range, so a gather fills it with zeros and a scatter drops it."""

    xp = jnp

    def __init__(self, updates_in_place: bool = False) -> None:
        self._updates_in_place = updates_in_place

    def interleave(self, parts: Sequence[jax.Array]) -> jax.Array:
        return jnp.stack(parts, 1).ravel()

    def over_all_rows(self, lookup: Lookup, rows: int) -> Lookup:
        places = lookup.ids.at[lookup.places].get(mode="fill", fill_value=PADDING)
        return Lookup(jnp.arange(rows, dtype=jnp.uint32), places, lookup.rows, lookup.weights)

    def take(self, table: Any, ids: jax.Array) -> jax.Array:
        if isinstance(table, Block):
            # A device updates only the rows that it holds, so for that it needs no others.
            return table.own(ids)[0] if self._updates_in_place else table.take(ids, False)
        return table[...].at[ids].get(mode="fill", fill_value=0, indices_are_sorted=True)

    def combine(self, lookup: Lookup, embeddings: jax.Array, size: int) -> jax.Array:
        return weighted_sums(_read, embeddings, lookup.places, lookup.weights, lookup.rows, size)

    def spread(self, lookup: Lookup, gradient: jax.Array) -> jax.Array:
        return weighted_sums(
            _read, gradient, lookup.rows, lookup.weights, lookup.places, len(lookup.ids)
        )


def put(table: Any, ids: jax.Array, rows: jax.Array) -> Any:
    if isinstance(table, Block):
        return table.put(ids, rows)
    return table[...].at[ids].set(rows, mode="drop", indices_are_sorted=True)


@_jit
def activations(config: Config, tables: Tables, data: Cores) -> list[jax.Array]:
    return on_each_device(functools.partial(_JaxCore().activations, config), tables, data)


@_jit
def updated_rows(config: Config, *arguments: Any) -> dict[int, RowUpdate]:
    return on_each_device(functools.partial(_JaxCore().updated_rows, config), *arguments)


@_jit
def updated_tables(config: Config, tables: Tables, *batch: Any) -> dict[int, tuple[Any, ...]]:
    """By table. One that no feature reads has no entry."""

    def update(tables: Tables, *batch: Any) -> dict[int, tuple[Any, ...]]:
        updates = _JaxCore(updates_in_place=True).updated_rows(config, tables, *batch)
        return {
            number: tuple(put(a, ids, rows) for a, rows in zip(tables[number], values, strict=True))
            for number, (ids, values) in updates.items()
        }

    specs = row_specs({output.table: tuple(tables[output.table]) for output in config.outputs})
    return on_each_device(update, tables, *batch, out_specs=specs)
