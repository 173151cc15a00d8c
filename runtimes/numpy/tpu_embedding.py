"""NumPy kernels for the TPU embedding ops."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from opspec.runtimes.common.literals import Array
from opspec.runtimes.embedding_engine.batches import Terms
from opspec.runtimes.embedding_engine.config import Config
from opspec.runtimes.embedding_engine.core import Tables
from opspec.runtimes.embedding_engine.data import Cores, DeduplicationData, Lookup
from opspec.runtimes.embedding_engine.engine import Engine
from opspec.runtimes.embedding_engine.engine import core as core
from opspec.runtimes.embedding_engine.engine import embedding_cores as embedding_cores
from opspec.runtimes.embedding_engine.engine import queue_limit as queue_limit
from opspec.runtimes.embedding_engine.kernels import *  # noqa: F403
from opspec.runtimes.embedding_engine.tuple_masks import FLOAT, INTEGER, cut, of_kind
from opspec.runtimes.numpy._acceleration import loops_for
from opspec.runtimes.numpy._algorithms.rows import put_rows
from opspec.runtimes.numpy.engine import CORE, initial_tables
from opspec.runtimes.numpy.support import Tensor


class NumPyEngine(Engine):
    def _allocate(self, config: Config) -> Tables:
        return initial_tables(config)

    def _to_device(self, cores: Sequence[Sequence[Array]], generation: int) -> DeduplicationData:
        return DeduplicationData(cores, generation)

    def _activations(self, config: Config, tables: Tables, data: Cores) -> list[Tensor]:
        return CORE.activations(config, tables, data)

    def _train(
        self,
        config: Config,
        tables: Tables,
        data: Cores,
        gradients: Sequence[Tensor],
        learning_rates: Sequence[Tensor],
    ) -> None:
        with np.errstate(all="ignore"):
            updates = CORE.updated_rows(config, tables, data, gradients, learning_rates)

        def write(number: int) -> None:
            for array, rows in zip(tables[number], updates[number].values, strict=True):
                put_rows(array, updates[number].ids, rows)

        CORE.by_table(write, updates, config)

    def _deduplicated(self, terms: Sequence[Terms]) -> list[Lookup]:
        if loops := loops_for(max(len(each.ids) for each in terms)):
            return [Lookup(*lists) for lists in loops.each(lambda each: loops.by_id(*each), terms)]
        return super()._deduplicated(terms)

    def _read(self, arrays: Sequence[Tensor], ids: range) -> Sequence[Tensor]:
        return [array[ids.start : ids.stop : ids.step].copy() for array in arrays]

    def _write(self, arrays: Sequence[Tensor], ids: range, values: Sequence[Tensor]) -> None:
        for array, rows in zip(arrays, values, strict=True):
            array[ids.start : ids.stop : ids.step] = rows


#: The engine that the ops act on.
CURRENT = ContextVar("engine", default=NumPyEngine())  # noqa: B039  It is meant to be shared.
state = CURRENT.get


def reset_state() -> None:
    with state() as engine:
        engine.reset()


def split_dedup_data(
    leaves: Sequence[Tensor], kinds: Sequence[int], integer_type: str, float_type: str
) -> tuple[Tensor, ...]:
    with np.errstate(over="ignore"):
        return tuple(
            np.concatenate(of_kind(leaves, kinds, kind) or [[]]).astype(dtype)
            for kind, dtype in ((INTEGER, integer_type), (FLOAT, float_type))
        )


def merge_dedup_data(
    integers: Tensor, floats: Tensor, kinds: Sequence[int], lengths: Sequence[int]
) -> Any:
    return cut((integers.astype(np.uint32), floats.astype(np.float32)), kinds, lengths)
