"""ONNX's nodes that gather and scatter."""

from __future__ import annotations

import numpy as np

from opspec.conformance.builtin.natives.differences import is_summed_in_half, is_written_twice
from opspec.conformance.natives import differs, native, only_if
from opspec.conformance.onnx.graph import Value, cast, constant, op
from opspec.conformance.tensors import Array


def _is_picked_from_the_end(indices: Array, depth: int, axis: int) -> Array:
    wide = indices.astype(float)
    return np.expand_dims((-depth <= wide) & (wide < 0), axis)


@native("gather", "Gather")
def gather(params: Value, indices: Value, axis: int | None) -> Value:
    """It has no `batch_dims`."""
    return op.Gather(params, indices, axis=axis or 0)


@native("gather_nd", "GatherND")
def gather_nd(params: Value, indices: Value, batch_dims: int = 0) -> Value:
    """Its indices are int64, and a tuple of them is never empty."""
    only_if(indices.shape[-1])
    return op.GatherND(params, cast(indices, "int64"), batch_dims=batch_dims)


@native("scatter_nd_add", "ScatterND")
@differs(
    "It adds one update at a time, so half precision is rounded after each.", is_summed_in_half
)
def scatter_nd_add(tensor: Value, indices: Value, updates: Value) -> Value:
    """Its indices are int64, and by default it overwrites."""
    only_if(indices.shape[-1])
    return op.ScatterND(tensor, cast(indices, "int64"), updates, reduction="add")


@native("scatter_nd_update", "ScatterND")
@differs("ONNX leaves open which of several updates to one place wins.", is_written_twice)
def scatter_nd_update(tensor: Value, indices: Value, updates: Value) -> Value:
    """Its indices are int64."""
    only_if(indices.shape[-1])
    return op.ScatterND(tensor, cast(indices, "int64"), updates)


@native("one_hot", "OneHot")
@differs("In ONNX a negative index counts from the end.", _is_picked_from_the_end)
def one_hot(indices: Value, depth: int, axis: int = -1, dtype: str = "float32") -> Value:
    """The values for off and on are an input, which also gives the dtype."""
    only_if(depth)
    return op.OneHot(indices, depth, constant([0, 1], dtype), axis=axis)
