"""The embedding engine's pure functions on JAX. They compile from shapes alone.

`config` is a `Config` or its bytes. Under `jax.jit`, donate the tables to update them in place.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from opspec.runtimes.common.embedding_config import Config
from opspec.runtimes.common.embedding_core import (
    Core,
    RowUpdate,
    Tables,
    checked_lookup,
    checked_update,
    filled_tables,
)
from opspec.runtimes.common.embedding_data import (
    DeduplicationData,
    Lookup,
    arranged,
    padded_length,
)

__all__ = ["activations", "apply_gradients", "data_shapes", "initial_tables", "updated_rows"]


def _flatten(data: DeduplicationData) -> tuple[tuple[Any, ...], Any]:
    return tuple(data), data.generation


jax.tree_util.register_pytree_node(
    DeduplicationData,
    _flatten,
    lambda generation, cores: DeduplicationData(cores, generation),
)
jax.export.register_pytree_node_serialization(
    DeduplicationData,
    serialized_name="opspec.tpu_embedding.DeduplicationData",
    serialize_auxdata=lambda generation: json.dumps(generation).encode(),
    deserialize_auxdata=json.loads,
)


def _sums(values: Any, sources: Any, weights: Any, targets: Any, size: int) -> jax.Array:
    terms = values.at[sources].get(mode="clip") * weights[:, None]
    return jax.ops.segment_sum(terms, targets, size, mode="drop")


class _JaxCore(Core):
    """Padding is out of range, so a gather fills it with zeros and a scatter drops it."""

    xp = jnp

    def interleave(self, parts: Sequence[jax.Array]) -> jax.Array:
        return jnp.stack(parts, 1).ravel()

    def take(self, table: jax.Array, ids: jax.Array) -> jax.Array:
        return jnp.asarray(table).at[ids].get(mode="fill", fill_value=0, indices_are_sorted=True)

    def put(self, table: jax.Array, ids: jax.Array, rows: jax.Array) -> jax.Array:
        return jnp.asarray(table).at[ids].set(rows, mode="drop", indices_are_sorted=True)

    def combine(self, lookup: Lookup, embeddings: Any, size: int) -> Any:
        return _sums(embeddings, lookup.places, lookup.weights, lookup.rows, size)

    def spread(self, lookup: Lookup, gradient: Any) -> Any:
        return _sums(gradient, lookup.rows, lookup.weights, lookup.places, len(lookup.ids))

    def updated_tables(
        self, config: Config, tables: Tables, data: Any, gradients: Any, learning_rates: Any
    ) -> list[tuple[jax.Array, ...]]:
        new = [tuple(table) for table in tables]
        updates = self.updated_rows(config, tables, data, gradients, learning_rates)
        for number, (ids, values) in updates.items():
            pairs = zip(tables[number], values, strict=True)
            new[number] = tuple(self.put(array, ids, rows) for array, rows in pairs)
        return new


CORE = _JaxCore()


def initial_tables(config: Config | bytes) -> list[tuple[jax.Array, ...]]:
    """For each table, its parameters and then its optimizer's slots, as a new engine has them."""
    return filled_tables(config, lambda shape, value: jnp.full(shape, value, jnp.float32))


def data_shapes(
    ids_per_table: Sequence[int], *, embedding_cores: int = 2, training: bool = True
) -> DeduplicationData:
    """Stands in for a batch with so many ids for each table, all distinct, to compile without one."""
    lookups = []
    for count in ids_per_table:
        shape = (padded_length(count, embedding_cores),)
        integers, floats = (jax.ShapeDtypeStruct(shape, d) for d in (jnp.uint32, jnp.float32))
        lookups.append(Lookup(integers, integers, integers, floats))
    mark = jax.ShapeDtypeStruct((int(training),), jnp.uint32)
    return DeduplicationData([arranged(mark, lookups)] * embedding_cores)


def activations(config: Config | bytes, tables: Tables, data: Any) -> list[jax.Array]:
    """The activations of a batch of deduplication data."""
    return CORE.activations(checked_lookup(config, tables, data), tables, data)


def updated_rows(
    config: Config | bytes,
    tables: Tables,
    data: Any,
    gradients: Sequence[jax.Array],
    learning_rates: Sequence[Any] = (),
) -> dict[int, RowUpdate]:
    """By table, the `ids` that the batch looked up, padded, and their `values` after one step."""
    parsed = checked_update(config, tables, data, gradients, learning_rates)
    return CORE.updated_rows(parsed, tables, data, gradients, learning_rates)


def apply_gradients(
    config: Config | bytes,
    tables: Tables,
    data: Any,
    gradients: Sequence[jax.Array],
    learning_rates: Sequence[Any] = (),
) -> list[tuple[jax.Array, ...]]:
    """The tables after one step, given the gradient of each tensor of activations."""
    parsed = checked_update(config, tables, data, gradients, learning_rates)
    return CORE.updated_tables(parsed, tables, data, gradients, learning_rates)
