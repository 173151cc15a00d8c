"""TensorFlow kernels for the TPU embedding ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from opspec.runtimes.common.literals import Array
from opspec.runtimes.embedding_engine.config import Config
from opspec.runtimes.embedding_engine.core import Tables, filled_tables
from opspec.runtimes.embedding_engine.data import DeduplicationData
from opspec.runtimes.embedding_engine.engine import Engine
from opspec.runtimes.embedding_engine.engine import core as core
from opspec.runtimes.embedding_engine.engine import embedding_cores as embedding_cores
from opspec.runtimes.embedding_engine.kernels import *  # noqa: F403
from opspec.runtimes.embedding_engine.tuple_masks import FLOAT, INTEGER, cut, of_kind
from opspec.runtimes.tensorflow._deduplication_data import TraceableData
from opspec.runtimes.tensorflow._private import under_xla, untracked_variable
from opspec.runtimes.tensorflow.engine import CORE

_REPLACED = "configure_tpu_embedding has replaced the tables that this function was traced for"


def _without_padding(ids: Any, values: Sequence[Any], variables: Sequence[Any]) -> tuple[Any, Any]:
    """Only XLA's scatter drops -1. Here the padding repeats the first write, or else row 0 as it is."""
    is_real = ids >= 0
    first = tf.maximum(ids[:1], 0)
    rows = [
        tf.where(is_real[:, None], new, tf.where(is_real[0], new[:1], tf.gather(variable, first)))
        for new, variable in zip(values, variables, strict=True)
    ]
    return tf.where(is_real, ids, first), rows


class _TensorFlowEngine(Engine):
    """Tables are variables, which a caller's compiled step captures and updates in place."""

    # Holds [1.0] until the tables are replaced, and then nothing.
    _in_use: Any

    def _allocate(self, config: Config) -> Tables:
        with tf.init_scope():
            self._in_use = untracked_variable([1.0], shape=[None])
            return filled_tables(
                config, lambda shape, value: untracked_variable(tf.fill(shape, value))
            )

    def _release(self, tables: Tables) -> None:
        self._in_use.assign([])
        for variable in tf.nest.flatten(tables):  # Old graphs would keep their memory.
            tf.raw_ops.AssignVariableOp(resource=variable.handle, value=tf.zeros([0, 0]))

    def _while_in_use(self) -> Any:
        if tf.executing_eagerly():
            return tf.control_dependencies([])
        mark = self._in_use.read_value()
        # XLA drops the assertion. A graph keeps the shape that it first saw, and so drops the other.
        checks = [
            tf.raw_ops.Assert(condition=tf.reduce_sum(mark) > 0, data=[_REPLACED]),
            tf.ensure_shape(mark, [1], name=_REPLACED.replace(" ", "_")),
        ]
        return tf.control_dependencies(checks)

    def _to_device(self, cores: Sequence[Sequence[Array]], generation: int) -> DeduplicationData:
        # Making a tensor costs as much as a small op, so each dtype is made whole and then split.
        leaves, tensors = [leaf for core in cores for leaf in core], {}
        for dtype in {leaf.dtype for leaf in leaves}:
            alike = [leaf for leaf in leaves if leaf.dtype == dtype]
            tensors[dtype] = iter(tf.split(np.concatenate(alike), np.array(list(map(len, alike)))))
        return TraceableData(
            [[next(tensors[leaf.dtype]) for leaf in core] for core in cores], generation
        )

    def _activations(self, config: Config, tables: Tables, data: Any) -> list[Any]:
        with self._while_in_use():
            return CORE.activations(config, tables, data)

    def _train(
        self, config: Config, tables: Tables, data: Any, gradients: Any, learning_rates: Any
    ) -> None:
        with self._while_in_use():
            updates = CORE.updated_rows(config, tables, data, gradients, learning_rates)
            for number, (ids, values) in updates.items():
                if under_xla():
                    ids, values = _without_padding(ids, values, tables[number])
                for variable, rows in zip(tables[number], values, strict=True):
                    tf.raw_ops.ResourceScatterUpdate(
                        resource=variable.handle, indices=ids, updates=rows
                    )

    def _read(self, arrays: Sequence[Any], ids: range) -> Sequence[Any]:
        rows = np.arange(ids.start, ids.stop, ids.step)
        return [tf.gather(variable, rows) for variable in arrays]

    def _write(self, arrays: Sequence[Any], ids: range, values: Sequence[Any]) -> None:
        rows = np.arange(ids.start, ids.stop, ids.step)
        for variable, new in zip(arrays, values, strict=True):
            tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=rows, updates=new)


_ENGINE = _TensorFlowEngine()


def state() -> Engine:
    return _ENGINE


def reset_state() -> None:
    with _ENGINE:
        _ENGINE.reset()


def split_dedup_data(
    leaves: Sequence[Any], kinds: Sequence[int], integer_type: str, float_type: str
) -> tuple[Any, ...]:
    return tuple(
        tf.cast(tf.concat(of_kind(leaves, kinds, kind) or [tf.zeros([0])], 0), dtype)
        for kind, dtype in ((INTEGER, integer_type), (FLOAT, float_type))
    )


def merge_dedup_data(
    integers: Any, floats: Any, kinds: Sequence[int], lengths: Sequence[int]
) -> Any:
    # The lengths are known even where the inputs' are open, and the leaves' shapes must show them.
    tensors = [
        tf.reshape(tf.cast(tensor, dtype), [sum(of_kind(lengths, kinds, kind))])
        for kind, tensor, dtype in ((INTEGER, integers, tf.uint32), (FLOAT, floats, tf.float32))
    ]
    return cut(tensors, kinds, lengths)
