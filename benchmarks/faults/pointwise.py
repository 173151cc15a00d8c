"""Kernels that work on an element, a pair or a block at a time."""

from __future__ import annotations

import numpy as np
import scipy.special

from benchmarks.faults.planting import Array, Backward, kernel, rounded, wide
from opspec.runtimes.common.transformer import GELU_CUBIC, GELU_LINEAR, largest


@kernel(forward=["always_tanh"], backward=["cube_not_differentiated"])
def gelu(fault: str, x: Array, approximate: bool = False) -> tuple[Array, Backward]:
    z = wide(x)
    if approximate or fault == "always_tanh":
        curve = np.tanh(GELU_LINEAR * z + GELU_CUBIC * z**3)
        inner = GELU_LINEAR + (1 if fault == "cube_not_differentiated" else 3) * GELU_CUBIC * z**2
        slope = (1 - curve**2) * inner
    else:
        curve, slope = scipy.special.erf(z * 0.5**0.5), GELU_LINEAR * np.exp(-z * z / 2)
    y = np.asarray(z * (1 + curve) / 2, x.dtype)
    return y, lambda cotangent: [cotangent * (1 + curve + z * slope) / 2]


@kernel(forward=["sigmoid_overflows"], backward=["sigmoid_held_constant"])
def swiglu(fault: str, gate: Array, up: Array) -> tuple[Array, Backward]:
    z = wide(gate)
    share = np.exp(z) / (1 + np.exp(z)) if fault == "sigmoid_overflows" else 1 / (1 + np.exp(-z))
    slope = share + z * share * (1 - share) * (fault != "sigmoid_held_constant")
    y = np.asarray(z * share * wide(up), gate.dtype)
    return y, lambda cotangent: [cotangent * wide(up) * slope, cotangent * z * share]


@kernel(
    forward=["first_table_for_all", "products_in_half", "tables_in_half", "pairs_span_the_head"],
    backward=["turned_forward_again", "rest_gets_no_gradient"],
)
def rope(
    fault: str, x: Array, cos: Array, sin: Array, interleaved: bool = False
) -> tuple[Array, Backward]:
    pairs = cos.shape[2]
    end, gap = 2 * pairs, x.shape[3] // 2 if fault == "pairs_span_the_head" else pairs
    first, second = np.s_[:end:2, 1:end:2] if interleaved else np.s_[:pairs, gap : gap + pairs]
    cos, sin = (rounded(t, x) if fault == "tables_in_half" else t for t in (cos, sin))
    c, s = (wide(t)[: 1 if fault == "first_table_for_all" else None, :, None] for t in (cos, sin))

    def turned(z: Array, c: Array, s: Array) -> Array:
        a, b, y = z[..., first], z[..., second], z.copy()
        y[..., first], y[..., second] = a * c - b * s, b * c + a * s
        return y

    def backward(cotangent: Array) -> list[Array]:
        a, b, by_a, by_b = (z[..., part] for z in (wide(x), cotangent) for part in (first, second))
        by_tables = [(by_a * a + by_b * b).sum(2), (by_b * a - by_a * b).sum(2)]
        by_x = turned(cotangent, c, s if fault == "turned_forward_again" else -s)
        by_x[..., end:] *= fault != "rest_gets_no_gradient"
        return [
            by_x,
            *(each.sum(0, keepdims=True) if len(cos) == 1 else each for each in by_tables),
        ]

    dtype = x.dtype if fault == "products_in_half" else c.dtype
    return turned(*(z.astype(dtype) for z in (x, c, s))).astype(x.dtype), backward


@kernel(forward=["truncated", "zero_scale_unguarded", "signed_maximum"])
def quantize(
    fault: str, x: Array, dtype: str = "int8", block: int = 128
) -> tuple[tuple[Array, Array], None]:
    most = largest(dtype)
    split = x.astype(np.float32).reshape(*x.shape[:-1], x.shape[-1] // block, block)
    scales = (abs(split.max(-1)) if fault == "signed_maximum" else abs(split).max(-1)) * (1 / most)
    divisors = scales if fault == "zero_scale_unguarded" else np.where(scales == 0, 1, scales)
    values = (split * (1 / divisors[..., None])).clip(-most, most)
    values = np.rint(values) if dtype == "int8" and fault != "truncated" else values
    return (values.astype(dtype).reshape(x.shape), scales), None


@kernel(forward=["scale_in_half"])
def dequantize(
    fault: str, values: Array, scales: Array, dtype: str = "float32"
) -> tuple[Array, None]:
    factors = scales.astype(dtype).astype(np.float32) if fault == "scale_in_half" else scales
    repeated = factors.repeat(values.shape[-1] // max(scales.shape[-1], 1), -1)
    return (values.astype(np.float32) * repeated).astype(dtype), None
