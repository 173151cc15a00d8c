"""JAX's convolutions, and its reduction over windows."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from opspec.conformance.natives import native


def _each(value: Any, x: Array) -> Any:
    return (value,) * (x.ndim - 2) if isinstance(value, int) else value


def _pairs(padding: Any, x: Array) -> list[tuple[int, int]]:
    return [(p, p) if isinstance(p, int) else p for p in _each(padding, x)]


def _biased(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + jnp.expand_dims(bias, (0, *range(2, y.ndim)))


@native("conv", "lax.conv_general_dilated")
def conv(
    x: Array,
    filters: Array,
    bias: Array | None,
    strides: Any,
    padding: Any,
    dilations: Any,
    groups: int,
) -> Array:
    """It has no bias. On a GPU or a TPU, float32 has its full precision only with `precision`."""
    y = lax.conv_general_dilated(
        x,
        filters,
        _each(strides, x),
        "SAME" if padding == "same" else _pairs(padding, x),
        rhs_dilation=_each(dilations, x),
        feature_group_count=groups,
        precision="highest",
    )
    return _biased(y, bias)


@native("conv_transpose", "lax.conv_transpose")
def conv_transpose(
    x: Array,
    filters: Array,
    bias: Array | None,
    strides: Any,
    padding: Any,
    output_padding: Any,
    dilations: Any,
) -> Array:
    """It has no bias and no groups. Its padding is added to the spread image, not cut from the result."""
    reaches = [(k - 1) * d for k, d in zip(filters.shape[2:], _each(dilations, x), strict=True)]
    axes = zip(reaches, _pairs(padding, x), _each(output_padding, x), strict=True)
    spatial = "DHW"[5 - x.ndim :]
    y = lax.conv_transpose(
        x,
        filters,
        _each(strides, x),
        [(reach - before, reach - after + extra) for reach, (before, after), extra in axes],
        _each(dilations, x),
        (f"NC{spatial}", f"OI{spatial}", f"NC{spatial}"),
        transpose_kernel=True,
        precision="highest",
    )
    return _biased(y, bias)


@native("max_pool", "lax.reduce_window")
def max_pool(x: Array, window: Any, strides: Any, padding: Any) -> Array:
    """It takes a window, a stride and a padding for every axis, and has no `ceil_mode`."""
    lowest = np.iinfo(x.dtype).min if jnp.issubdtype(x.dtype, np.integer) else -np.inf
    y: Array = lax.reduce_window(
        x,
        np.array(lowest, x.dtype),
        lax.max,
        (1, 1, *_each(window, x)),
        (1, 1, *_each(strides or window, x)),
        "SAME" if padding == "same" else [(0, 0), (0, 0), *_pairs(padding, x)],
    )
    return y
