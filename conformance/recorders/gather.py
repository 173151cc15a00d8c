"""Recorders for the ops that read and write by index."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from opspec.conformance.recorders._tensorflow import source
from opspec.conformance.recording import Bench, Recording


def _resource_gather(resource: Any, indices: Any, dtype: str | None = None, **attrs: Any) -> Any:
    variable = tf.Variable(resource)
    return tf.raw_ops.ResourceGather(
        resource=variable.handle, indices=indices, dtype=dtype or variable.dtype, **attrs
    )


def resource_gather(bench: Bench) -> Iterator[Recording]:
    raw = source("tf.raw_ops.ResourceGather", _resource_gather)
    with_gradient = source(
        "tf.gather",
        lambda resource, indices, batch_dims=0: tf.gather(resource, indices, batch_dims=batch_dims),
        ("resource",),
    )
    row, table = (
        np.array([11, 22, 33, 44], np.float32),
        np.arange(6, dtype=np.float32).reshape(2, 3),
    )

    def call(resource: Any, indices: Any, **attrs: Any) -> dict[str, Any]:
        return {
            "resource": resource,
            "indices": np.asarray(indices, getattr(indices, "dtype", np.int32)),
            **attrs,
        }

    yield from bench.sample("sampled", raw, 26, lambda case: "empty" not in case.kinds)
    yield Recording("no indices", raw, call(table, []))
    yield Recording("scalar index", raw, call(table, 1))
    yield Recording(
        "signed zero and NaN", raw, call(np.array([-0.0, np.nan, 0.0], np.float32), [0, 1, 2])
    )
    yield Recording("duplicates add their gradients", with_gradient, call(row, [1, 1, 3]))
    yield Recording("batched gradient", with_gradient, call(table, [[2, 2], [0, 1]], batch_dims=1))
    yield Recording("index too high", raw, call(row, [1, 6]))
    yield Recording("index negative", raw, call(row, [-1, 2]))
    yield Recording("index past 32 bits", raw, call(row, np.array([2**32 + 1])))
    yield Recording("table without rows", raw, call(np.zeros((0, 2), np.float32), [0, 0, 0]))
    yield Recording("zero-width rows", raw, call(np.zeros((2, 0), np.float32), [2]))
    yield Recording("validate_indices is ignored", raw, call(row, [4], validate_indices=False))
    yield Recording("scalar table", raw, call(np.array(1, np.float32), [0]))
    yield Recording("negative batch_dims", raw, call(table, [[0], [0]], batch_dims=-1))
    yield Recording("another dtype", raw, call(row, [0], dtype="float64"))
    yield Recording("float indices", raw, call(row, np.array([0.0], np.float32)))
    yield Recording(
        "index in the next batch",
        raw,
        call(table, [[3], [0]], batch_dims=1),
        "An index must lie in its own batch.",
    )
