"""ONNX's way to write a cache. Its `Adam` is another optimizer than AdamW, so it has no mapping."""

from __future__ import annotations

import numpy as np

from opspec.conformance.builtin.natives.layout_differences import is_slot_written_twice
from opspec.conformance.natives import differs, native
from opspec.conformance.onnx.graph import Value, cast, constant, op


@native("update_cache", "ScatterND")
@differs("ONNX leaves open which of several updates to one place wins.", is_slot_written_twice)
def update_cache(cache: Value, values: Value, positions: Value) -> Value:
    """It takes pairs of a sequence and a position, and gives a new tensor.
    `TensorScatter` writes only consecutive positions.
    """
    sequences = np.indices((*values.shape[:2], 1))[0]
    slots = op.Expand(op.Unsqueeze(cast(positions, "int64"), [-1]), list(sequences.shape))
    return op.ScatterND(cache, op.Concat(constant(sequences), slots, axis=2), values)
