"""ONNX's elementwise nodes of several operands. Its `Div` truncates integers, so `floor_divide` has none."""

from __future__ import annotations

from opspec.conformance.builtin.natives import binary_differences as differences
from opspec.conformance.natives import differs, native, only_if, table
from opspec.conformance.onnx.graph import Value, op

_OVERFLOW = "ONNX does not say what an integer gives that overflows."
_NAN = "ONNX does not say what a NaN gives."

OPS = table(
    add=(lambda x1, x2: op.Add(x1, x2), differs(_OVERFLOW, differences.sum_overflows)),
    subtract=(lambda x1, x2: op.Sub(x1, x2), differs(_OVERFLOW, differences.difference_overflows)),
    multiply=(lambda x1, x2: op.Mul(x1, x2), differs(_OVERFLOW, differences.product_overflows)),
    divide=lambda x1, x2: op.Div(x1, x2),
    pow=(
        lambda x1, x2: op.Pow(x1, x2),
        differs(_OVERFLOW, differences.power_overflows),
        differs(
            "ONNX leaves a negative integer exponent open.",
            differences.has_negative_integer_exponent,
        ),
    ),
    maximum=(lambda x1, x2: op.Max(x1, x2), differs(_NAN, differences.gives_nan)),
    minimum=(lambda x1, x2: op.Min(x1, x2), differs(_NAN, differences.gives_nan)),
    equal=lambda x1, x2: op.Equal(x1, x2),
    not_equal=lambda x1, x2: op.Not(op.Equal(x1, x2)),
    less=lambda x1, x2: op.Less(x1, x2),
    less_equal=lambda x1, x2: op.LessOrEqual(x1, x2),
    greater=lambda x1, x2: op.Greater(x1, x2),
    greater_equal=lambda x1, x2: op.GreaterOrEqual(x1, x2),
    logical_and=lambda x1, x2: op.And(x1, x2),
    logical_or=lambda x1, x2: op.Or(x1, x2),
    bitwise_and=lambda x1, x2: op.BitwiseAnd(x1, x2),
    bitwise_or=lambda x1, x2: op.BitwiseOr(x1, x2),
    bitwise_xor=lambda x1, x2: op.BitwiseXor(x1, x2),
    where=lambda condition, x1, x2: op.Where(condition, x1, x2),
)


@native("remainder", "Mod")
@differs("ONNX leaves an integer divisor of zero open.", differences.divides_integers_by_zero)
def remainder(x1: Value, x2: Value) -> Value:
    """Before opset 28, floats need `fmod=1`, which gives the sign of `x1`."""
    return op.Mod(x1, x2, opset=18 if "int" in x1.dtype else 28)


@native("clip", "Clip")
@differs(_NAN, differences.gives_nan)
@differs("A missing bound is the largest finite number.", differences.is_infinite_without_a_bound)
def clip(x: Value, min: Value | None, max: Value | None) -> Value:
    """Its bounds are scalars."""
    only_if(not any(bound is not None and bound.ndim for bound in (min, max)))
    return op.Clip(x, min, max)
