"""JAX kernels for the TPU embedding ops."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from opspec.runtimes.common.embedding_config import Config
from opspec.runtimes.common.embedding_core import Tables, filled_tables
from opspec.runtimes.common.embedding_data import DeduplicationData
from opspec.runtimes.common.embedding_engine import Engine
from opspec.runtimes.common.embedding_engine import core as core
from opspec.runtimes.common.embedding_engine import embedding_cores as embedding_cores
from opspec.runtimes.common.embedding_kernels import *  # noqa: F403
from opspec.runtimes.common.literals import Array
from opspec.runtimes.common.tuple_masks import FLOAT, INTEGER, cut, of_kind
from opspec.runtimes.jax.engine import CORE


@functools.partial(jax.jit, static_argnums=0)
def _look_up(config: Config, tables: Tables, data: Any) -> list[Any]:
    return CORE.activations(config, [[table[0][...]] for table in tables], data)


@functools.partial(jax.jit, static_argnums=0)
def _update(config: Config, tables: Tables, data: Any, gradients: Any, learning_rates: Any) -> None:
    old = [[ref[...] for ref in table] for table in tables]
    new = CORE.updated_tables(config, old, data, gradients, learning_rates)
    for ref, array in zip(jax.tree.leaves(tables), jax.tree.leaves(new), strict=True):
        ref[...] = array


@functools.partial(jax.jit, static_argnums=1)
def _read_rows(ref: Any, ids: range) -> Any:
    return ref[...][ids.start : ids.stop : ids.step]


@functools.partial(jax.jit, static_argnums=1)
def _write_rows(ref: Any, ids: range, rows: jax.Array) -> None:
    ref[...] = ref[...].at[ids.start : ids.stop : ids.step].set(rows)


class _JaxEngine(Engine):
    """Tables are Refs, which a caller's compiled step captures and updates in place.

    The kernels get the data as a plain tuple, so that a new generation does not compile them again.
    """

    def _allocate(self, config: Config) -> Tables:
        with jax.core.eval_context():
            return filled_tables(
                config, lambda shape, value: jax.new_ref(jnp.full(shape, value, jnp.float32))
            )

    def _release(self, tables: Tables) -> None:
        # JAX has no public way to end a Ref: compiled code goes on using one that is frozen.
        try:
            for ref in jax.tree.leaves(tables):
                ref._refs._buf.delete()
        except AttributeError:
            jax.clear_caches()

    def _to_device(self, cores: Sequence[Sequence[Array]], generation: int) -> DeduplicationData:
        return DeduplicationData(jax.device_put(cores), generation)

    def _activations(self, config: Config, tables: Tables, data: Any) -> list[Any]:
        return list(_look_up(config, [table[:1] for table in tables], tuple(data)))

    def _train(
        self, config: Config, tables: Tables, data: Any, gradients: Any, learning_rates: Any
    ) -> None:
        _update(config, tables, tuple(data), gradients, learning_rates)

    def _read(self, arrays: Sequence[Any], ids: range) -> Sequence[Any]:
        return [_read_rows(ref, ids) for ref in arrays]

    def _write(self, arrays: Sequence[Any], ids: range, values: Sequence[Any]) -> None:
        for ref, rows in zip(arrays, values, strict=True):
            _write_rows(ref, ids, rows)


_ENGINE = _JaxEngine()


def state() -> Engine:
    return _ENGINE


def reset_state() -> None:
    with _ENGINE:
        _ENGINE.reset()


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
