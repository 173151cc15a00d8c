"""ONNX's convolutions and pools."""

from __future__ import annotations

from typing import Any

import numpy as np

from opspec.conformance.natives import differs, native
from opspec.conformance.onnx.graph import Value, op


def _each(value: Any, x: Value) -> list[Any]:
    return [value] * (x.ndim - 2) if isinstance(value, int) else list(value)


def _padding(padding: Any, x: Value) -> dict[str, Any]:
    if padding == "same":
        return {"auto_pad": "SAME_UPPER"}
    pairs = [(p, p) if isinstance(p, int) else p for p in _each(padding, x)]
    return {"pads": [before for before, _ in pairs] + [after for _, after in pairs]}


def _windows(x: Value, window: Any, strides: Any, padding: Any, ceil_mode: bool) -> dict[str, Any]:
    # Since opset 22, `ceil_mode` drops a window that starts in the padding.
    rounding = {"ceil_mode": 1, "opset": 22} if ceil_mode and padding != "same" else {}
    sizes = {"kernel_shape": _each(window, x), "strides": _each(strides or window, x)}
    return sizes | rounding | _padding(padding, x)


@native("conv", "Conv")
def conv(
    x: Value,
    filters: Value,
    bias: Value | None,
    strides: Any,
    padding: Any,
    dilations: Any,
    groups: int,
) -> Value:
    """`pads` lists every axis's start, and then every end."""
    steps = {"strides": _each(strides, x), "dilations": _each(dilations, x)}
    return op.Conv(x, filters, bias, group=groups, **steps, **_padding(padding, x))


def _reaches_the_stride(output_padding: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return any(extra >= s for extra, s in zip(output_padding, strides, strict=True))


@native("conv_transpose", "ConvTranspose")
@differs(
    "ONNX leaves open whether `output_padding` may reach the stride if it is below the dilation.",
    _reaches_the_stride,
)
def conv_transpose(
    x: Value,
    filters: Value,
    bias: Value | None,
    strides: Any,
    padding: Any,
    output_padding: Any,
    dilations: Any,
    groups: int,
) -> Value:
    """`pads` lists every axis's start, and then every end."""
    return op.ConvTranspose(
        x,
        filters,
        bias,
        group=groups,
        strides=_each(strides, x),
        dilations=_each(dilations, x),
        output_padding=_each(output_padding, x),
        **_padding(padding, x),
    )


@native("max_pool", "MaxPool")
@differs("ONNX does not say what a NaN gives.", lambda expected: np.isnan(expected))
def max_pool(x: Value, window: Any, strides: Any, padding: Any, ceil_mode: bool) -> Value:
    """Its strides are 1 by default."""
    return op.MaxPool(x, **_windows(x, window, strides, padding, ceil_mode))


@native("avg_pool", "AveragePool")
def avg_pool(
    x: Value, window: Any, strides: Any, padding: Any, ceil_mode: bool, count_padding: bool
) -> Value:
    """Its strides are 1 by default."""
    windows = _windows(x, window, strides, padding, ceil_mode)
    return op.AveragePool(x, count_include_pad=count_padding, **windows)
