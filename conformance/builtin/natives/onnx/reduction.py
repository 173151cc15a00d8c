"""ONNX's nodes that reduce along axes."""

from __future__ import annotations

import numpy as np

from opspec.conformance.builtin.natives.reduction_differences import count, reduces_nan
from opspec.conformance.natives import differs, native, table
from opspec.conformance.onnx.graph import Value, cast, op
from opspec.conformance.tensors import Array

Axes = int | tuple[int, ...] | None

_DEFAULTS = "By default it keeps the axes, and an empty list reduces them all."
_KEEPS = "It takes no bools or narrow integers."
_BOOLS = "ONNX has no such node, but compares bools from opset 20."
_NAN = differs("ONNX gives NaN no place in the order.", reduces_nan)
_OVERFLOW = "ONNX does not say what integers give where they overflow."


def _sizes(x: Array) -> Array:
    return np.abs(x.astype(float))


def _overflows(most: Array, expected: Array) -> Array | bool:
    """`most` bounds the partial results."""
    return expected.dtype.kind in "iu" and most > np.iinfo(expected.dtype).max


def _sum_overflows(x: Array, axis: tuple[int, ...], keepdims: bool, expected: Array) -> object:
    return _overflows(_sizes(x).sum(axis, keepdims=keepdims), expected)


def _product_overflows(x: Array, axis: tuple[int, ...], keepdims: bool, expected: Array) -> object:
    return _overflows(_sizes(x).clip(1).prod(axis, keepdims=keepdims), expected)


def _widened(x: Value) -> Value:
    if x.dtype in ("bool", "int8", "int16"):
        return cast(x, "int32")
    return cast(x, "uint32") if x.dtype in ("uint8", "uint16") else x


def _axes(axis: Axes) -> tuple[int, ...] | None:
    return (axis,) if isinstance(axis, int) else axis


def _options(axis: Axes, keepdims: bool) -> dict[str, bool | None]:
    return {"keepdims": keepdims, "noop_with_empty_axes": axis == () or None}


OPS = table(
    sum=(
        lambda x, axis, keepdims: op.ReduceSum(
            _widened(x), _axes(axis), **_options(axis, keepdims)
        ),
        _DEFAULTS,
        _KEEPS,
        differs(_OVERFLOW, _sum_overflows),
    ),
    prod=(
        lambda x, axis, keepdims: op.ReduceProd(
            _widened(x), _axes(axis), **_options(axis, keepdims)
        ),
        _DEFAULTS,
        _KEEPS,
        differs(_OVERFLOW, _product_overflows),
    ),
    mean=(
        lambda x, axis, keepdims: op.ReduceMean(x, _axes(axis), **_options(axis, keepdims)),
        _DEFAULTS,
        differs("ONNX leaves the mean of no elements open.", lambda x, axis: not count(x, axis)),
    ),
    max=(
        lambda x, axis, keepdims: op.ReduceMax(x, _axes(axis), **_options(axis, keepdims)),
        _DEFAULTS,
        _NAN,
    ),
    min=(
        lambda x, axis, keepdims: op.ReduceMin(x, _axes(axis), **_options(axis, keepdims)),
        _DEFAULTS,
        _NAN,
    ),
    any=(
        lambda x, axis, keepdims: op.ReduceMax(
            cast(x, "bool"), _axes(axis), **_options(axis, keepdims)
        ),
        _BOOLS,
    ),
    all=(
        lambda x, axis, keepdims: op.ReduceMin(
            cast(x, "bool"), _axes(axis), **_options(axis, keepdims)
        ),
        _BOOLS,
    ),
    logsumexp=(
        lambda x, axis, keepdims: op.ReduceLogSumExp(x, _axes(axis), **_options(axis, keepdims)),
        _DEFAULTS,
    ),
    cumulative_sum=(
        lambda x, axis: op.CumSum(_widened(x), axis),
        _KEEPS,
        differs(_OVERFLOW, lambda x, axis, expected: _overflows(_sizes(x).cumsum(axis), expected)),
    ),
    log_softmax=(
        lambda x, axis: op.LogSoftmax(x, axis=axis),
        differs(
            "ONNX does not say what a slice with +inf gives.",
            lambda x, axis: (x == np.inf).any(axis, keepdims=True),
        ),
    ),
)


@native("argmax", "ArgMax")
@_NAN
def argmax(x: Value, axis: int, keepdims: bool) -> Value:
    """By default it searches axis 0, and keeps it. The indices are int64."""
    return cast(op.ArgMax(x, axis=axis, keepdims=keepdims), "int32")


@native("argmin", "ArgMin")
@_NAN
def argmin(x: Value, axis: int, keepdims: bool) -> Value:
    """By default it searches axis 0, and keeps it. The indices are int64."""
    return cast(op.ArgMin(x, axis=axis, keepdims=keepdims), "int32")
