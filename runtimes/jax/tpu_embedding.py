"""JAX kernels for the TPU embedding ops."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.common.literals import Array
from opspec.runtimes.embedding_engine.config import Config
from opspec.runtimes.embedding_engine.core import Tables, filled_tables
from opspec.runtimes.embedding_engine.data import Cores, DeduplicationData
from opspec.runtimes.embedding_engine.engine import Engine
from opspec.runtimes.embedding_engine.engine import core as core
from opspec.runtimes.embedding_engine.engine import embedding_cores as embedding_cores
from opspec.runtimes.embedding_engine.engine import queue_limit as queue_limit
from opspec.runtimes.embedding_engine.kernels import *  # noqa: F403
from opspec.runtimes.embedding_engine.tuple_masks import FLOAT, INTEGER, cut, of_kind
from opspec.runtimes.jax._algorithms import embedding_core as _embedding_core
from opspec.runtimes.jax._binding.mesh import on_each_device, row_specs
from opspec.runtimes.jax._private import end_refs, outside_tracing
from opspec.runtimes.jax._sharded_table import ShardedTable, as_sharded, filled, shard_table
from opspec.runtimes.jax._suite.embedding_step import example_step as example_step


def _assign(refs: Any, arrays: Any) -> None:
    for ref, array in zip(jax.tree.leaves(refs), jax.tree.leaves(arrays), strict=True):
        ref[...] = array


# For many small arrays, several times faster than `jax.device_put`.
_transferred = jax.jit(lambda arrays: arrays)
_overwrite = jax.jit(_assign)
_contents = jax.jit(lambda refs: jax.tree.map(lambda ref: ref[...], refs))


@functools.partial(jax.jit, static_argnums=0)
def _update(config: Config, tables: Tables, *batch: Any) -> None:
    old = jax.tree.map(lambda ref: ref[...], tables)
    for number, new in _embedding_core.updated_tables(config, old, *batch).items():
        _assign(tables[number], new)


def _listed(ids: range) -> jax.Array:
    return jnp.arange(ids.start, ids.stop, ids.step, np.int32)


@functools.partial(jax.jit, static_argnums=1)
def _read_rows(table: Any, ids: range) -> Any:
    if isinstance(table, ShardedTable):
        return on_each_device(lambda block: block.take(_listed(ids), False), table)
    return table[...][ids.start : ids.stop : ids.step]


@functools.partial(jax.jit, static_argnums=1)
def _write_rows(table: Any, ids: range, rows: jax.Array) -> None:
    def put(block: Any, rows: jax.Array) -> Any:
        return _embedding_core.put(block, _listed(ids), rows)

    _assign(table, on_each_device(put, table, rows, out_specs=row_specs(table)))


class JaxEngine(Engine):
    """Tables are Refs, which a caller's compiled step captures and updates in place.

    The kernels get the data as a plain tuple, so that a new generation does not compile them again.
    """

    def __init__(self) -> None:
        super().__init__()
        self._guards: list[contextlib.ExitStack] = []

    def __enter__(self) -> Self:
        """The queues are on the host, so the engine's transfers are meant, and no guard stops them."""
        super().__enter__()
        self._guards.append(contextlib.ExitStack())
        self._guards[-1].enter_context(jax.transfer_guard("allow"))
        return self

    def __exit__(self, *details: object) -> None:
        self._guards.pop().close()
        super().__exit__(*details)

    def _placement(self, loaded: Sequence[Any]) -> Any:
        for table in map(as_sharded, loaded):
            if isinstance(table, ShardedTable):
                return table.array.sharding.mesh, table.axes
        mesh = jax.sharding.get_mesh()
        return None if loaded or mesh.empty else (mesh, mesh.axis_names)

    def _allocate(self, config: Config) -> Tables:
        placement = self._session.placement

        def fill(shape: tuple[int, int], value: float) -> Any:
            table = (
                filled(shape, value, *placement)
                if placement
                else jnp.full(shape, value, np.float32)
            )
            return jax.tree.map(jax.new_ref, table)

        with outside_tracing():
            return filled_tables(config, fill)

    def _release(self, tables: Tables) -> None:
        end_refs(jax.tree.leaves(tables))

    def _to_device(self, cores: Sequence[Sequence[Array]], generation: int) -> DeduplicationData:
        return DeduplicationData(_transferred(cores), generation)

    def _activations(self, config: Config, tables: Tables, data: Cores) -> list[Any]:
        return list(
            _embedding_core.activations(config, [table[:1] for table in tables], tuple(data))
        )

    def _train(
        self,
        config: Config,
        tables: Tables,
        data: Cores,
        gradients: Sequence[jax.Array],
        learning_rates: Sequence[jax.Array],
    ) -> None:
        _update(config, tables, tuple(data), gradients, learning_rates)

    def _read(self, arrays: Sequence[Any], ids: range) -> Sequence[Any]:
        if len(ids) < arrays[0].shape[0] or not self._session.placement:
            return [_read_rows(table, ids) for table in arrays]
        return [t.array if t.array.shape == t.shape else t for t in _contents(arrays)]

    def _write(self, arrays: Sequence[Any], ids: range, values: Sequence[Any]) -> None:
        placement = self._session.placement
        for table, rows in zip(arrays, map(as_sharded, values), strict=True):
            if placement and len(ids) == table.shape[0]:
                _overwrite(table, shard_table(rows, *placement))
            else:
                _write_rows(table, ids, np.asarray(rows) if type(rows) is ShardedTable else rows)


#: The engine that the ops act on.
CURRENT = ContextVar("engine", default=JaxEngine())  # noqa: B039  It is meant to be shared.
state = CURRENT.get


def reset_state() -> None:
    with state() as engine:
        engine.reset()


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def split_dedup_data(
    leaves: Sequence[jax.Array], kinds: Sequence[int], integer_type: str, float_type: str
) -> tuple[jax.Array, ...]:
    return tuple(
        jnp.concatenate(of_kind(leaves, kinds, kind) or [jnp.zeros(0)]).astype(dtype)
        for kind, dtype in ((INTEGER, integer_type), (FLOAT, float_type))
    )


@functools.partial(jax.jit, static_argnums=(2, 3))
def merge_dedup_data(
    integers: jax.Array, floats: jax.Array, kinds: Sequence[int], lengths: Sequence[int]
) -> Any:
    return cut((integers.astype(jnp.uint32), floats.astype(jnp.float32)), kinds, lengths)
