"""ONNX's nodes that rearrange, cut, pick and pad."""

from __future__ import annotations

from typing import Any

import numpy as np

from opspec.conformance.builtin.natives.layout_differences import goes_round
from opspec.conformance.natives import differs, native, only_if, table
from opspec.conformance.onnx.graph import Value, constant, op, reshape
from opspec.conformance.tensors import Array

OPS = table(
    reshape=(
        lambda x, shape: reshape(x, shape),
        "Without `allowzero`, a 0 stands for the input's own size.",
    ),
    broadcast_to=(
        lambda x, shape: op.Expand(x, list(shape)),
        "It also broadcasts `shape` against the input.",
    ),
    concat=(lambda arrays, axis: op.Concat(*arrays, axis=axis), "`axis` has no default."),
    split=lambda x, sizes, axis: op.Split(x, list(sizes), axis=axis, outputs=len(sizes)),
)


def _starts_before_the_first(x: Array, starts: Any, steps: Any) -> bool:
    slices = zip(x.shape, starts, steps or (), strict=False)
    return any((step or 1) < 0 and (start or 0) < -length for length, start, step in slices)


@native("permute_dims", "Transpose")
def permute_dims(x: Value, axes: Any) -> Value:
    """No axis counts from the end."""
    return op.Transpose(x, perm=[int(axis) % x.ndim for axis in np.atleast_1d(axes)] or None)


@native("flip", "Slice")
def flip(x: Value, axis: Any) -> Value:
    """It is a slice with steps of -1."""
    only_if(x.ndim and axis != ())
    axes = list(range(x.ndim)) if axis is None else np.atleast_1d(axis).tolist()
    return op.Slice(x, [-1] * len(axes), [-(2**63)] * len(axes), axes, [-1] * len(axes))


@native("strided_slice", "Slice")
@differs(
    "With a negative step, ONNX moves a start before the first element to that element.",
    _starts_before_the_first,
)
def strided_slice(x: Value, starts: Any, stops: Any, steps: Any) -> Value:
    """The ends of int64 take the place of None."""
    only_if(starts)
    steps = [step or 1 for step in steps or [1] * len(starts)]
    firsts = [0 if step > 0 else -1 for step in steps]
    lasts = [2**63 - 1 if step > 0 else -(2**63) for step in steps]
    starts = [first if n is None else n for n, first in zip(starts, firsts, strict=True)]
    stops = [last if n is None else n for n, last in zip(stops, lasts, strict=True)]
    return op.Slice(x, starts, stops, list(range(len(steps))), steps)


@native("take_along_axis", "GatherElements")
def take_along_axis(x: Value, indices: Value, axis: int) -> Value:
    """It does not broadcast, its default axis is 0, and a negative index counts from the end."""
    only_if(np.array_equal(np.delete(x.shape, axis), np.delete(indices.shape, axis)))
    return op.GatherElements(x, indices, axis=axis)


@native("nonzero", "NonZero")
def nonzero(x: Value) -> list[Value]:
    """It gives one matrix, with a row for each axis."""
    found = op.NonZero(x)
    return [op.Gather(found, axis) for axis in range(x.ndim)]


@native("pad", "Pad")
@differs(
    "ONNX defines one reflection, and its evaluator refuses a border as wide as the axis.",
    lambda x, widths, mode: mode == "reflect" and goes_round(x, widths, mode),
)
def pad(x: Value, widths: Any, mode: str, value: float) -> Value:
    """The widths are one flat list, with all those before and then all those after."""
    only_if(x.ndim)
    flat = [pair[side] for side in (0, 1) for pair in widths]
    filler = constant(value, x.dtype) if mode == "constant" else None
    return op.Pad(x, flat, filler, mode=mode, opset=19 if mode == "wrap" else 18)
