"""TensorFlow's convolutions and pools. Their channels come last."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec.conformance.natives import differs, native, only_if


def _each(value: Any, x: Tensor) -> Any:
    return [value] * (len(x.shape) - 2) if isinstance(value, int) else list(value)


def _pairs(padding: Any, x: Tensor) -> list[list[int]]:
    return [[0, 0], *([p, p] if isinstance(p, int) else list(p) for p in _each(padding, x)), [0, 0]]


def _is_named(padding: Any, x: Tensor) -> bool:
    return padding == "same" or not any(map(any, _pairs(padding, x)))


def _name(padding: Any) -> str:
    return "SAME" if padding == "same" else "VALID"


def _channels_last(x: Tensor) -> Tensor:
    return tf.transpose(x, [0, *range(2, len(x.shape)), 1])


def _channels_first(y: Tensor) -> Tensor:
    return tf.transpose(y, [0, len(y.shape) - 1, *range(1, len(y.shape) - 1)])


def _taps_first(filters: Tensor) -> Tensor:
    return tf.transpose(filters, [*range(2, len(filters.shape)), 1, 0])


@native("conv", "tf.nn.convolution")
def conv(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Any,
    padding: Any,
    dilations: Any,
) -> Tensor:
    """Its filters are `[*taps, group_channels, features]`, which gives the groups, and are not empty.
    It has no bias, takes no strides beside dilations, and pads only for "SAME".
    """
    only_if(all(filters.shape) and 1 in (max(_each(strides, x)), max(_each(dilations, x))))
    images = _channels_last(x)
    images = images if padding == "same" else tf.pad(images, _pairs(padding, x))
    y = tf.nn.convolution(
        images, _taps_first(filters), _each(strides, x), _name(padding), None, _each(dilations, x)
    )
    return _channels_first(y if bias is None else y + bias)


@native("conv_transpose", "tf.nn.conv_transpose")
def conv_transpose(
    x: Tensor, filters: Tensor, bias: Tensor | None, strides: Any, padding: Any, output_padding: Any
) -> Tensor:
    """It takes the result's shape, and filters of `[*taps, features, channels]` that are not empty.
    It has no bias and no groups. Its padding is "SAME" or "VALID", so any other is a slice.
    """
    only_if(all(filters.shape))
    axes = zip(
        x.shape[2:], filters.shape[2:], _each(strides, x), _each(output_padding, x), strict=True
    )
    shape = [x.shape[0], *((n - 1) * s + k + extra for n, k, s, extra in axes), filters.shape[1]]
    y = tf.nn.conv_transpose(
        _channels_last(x), _taps_first(filters), shape, _each(strides, x), "VALID"
    )
    y = y[tuple(slice(before, -after or None) for before, after in _pairs(padding, x))]
    return _channels_first(y if bias is None else y + bias)


@native("max_pool", "tf.nn.max_pool")
@differs("TensorFlow does not say what a NaN gives.", lambda expected: np.isnan(expected))
def max_pool(x: Tensor, window: Any, strides: Any, padding: Any) -> Tensor:
    """It has no `ceil_mode`. With three axes its padding is "SAME" or "VALID"."""
    only_if(_is_named(padding, x) or len(x.shape) < 5)
    padding = _name(padding) if _is_named(padding, x) else _pairs(padding, x)
    y = tf.nn.max_pool(_channels_last(x), _each(window, x), _each(strides or window, x), padding)
    return _channels_first(y)


@native("avg_pool", "tf.nn.avg_pool")
def avg_pool(x: Tensor, window: Any, strides: Any, padding: Any) -> Tensor:
    """It has no `ceil_mode`. Its padding is "SAME" or "VALID", and never counts."""
    only_if(_is_named(padding, x))
    steps = _each(strides or window, x)
    return _channels_first(
        tf.nn.avg_pool(_channels_last(x), _each(window, x), steps, _name(padding))
    )
