"""ONNX's nodes that compare values."""

from __future__ import annotations

from opspec.conformance.builtin.natives.differences import has_nan, is_in_row_with_nan
from opspec.conformance.natives import differs, native, only_if
from opspec.conformance.onnx.graph import Value, cast, op


@native("top_k", "TopK")
@differs("ONNX gives NaN no place in the order.", is_in_row_with_nan)
def top_k(input: Value, k: int = 1) -> tuple[Value, Value]:
    """`k` is an input, which must be positive. The indices are int64."""
    only_if(k)
    values, indices = op.TopK(input, [k], outputs=2)
    return values, cast(indices, "int32")


@native("unique", "Unique")
@differs("ONNX does not say whether one NaN equals another.", has_nan)
@differs(
    "ONNX does not say which zero stands for both.",
    lambda expected: (expected[0] == 0, False, False),
)
def unique(x: Value) -> tuple[Value, Value, Value]:
    """By default it sorts the values. It does not pad them, and has no count."""
    values, _, inverse, _ = op.Unique(x, sorted=0, outputs=4)
    count = op.Shape(values)
    padded = op.Pad(values, op.Concat([0], op.Sub([x.size], count), axis=0))
    return padded, cast(inverse, "int32"), cast(op.Squeeze(count, [0]), "int32")
