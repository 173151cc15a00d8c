"""PyTorch's convolutions and pools."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from opspec.conformance.natives import native, only_if


def _each(value: Any, x: Tensor) -> Any:
    return (value,) * (x.ndim - 2) if isinstance(value, int) else value


def _pairs(padding: Any, x: Tensor) -> list[tuple[int, int]]:
    return [(p, p) if isinstance(p, int) else p for p in _each(padding, x)]


def _is_even(padding: Any, x: Tensor) -> bool:
    return padding != "same" and all(before == after for before, after in _pairs(padding, x))


def _before(padding: Any, x: Tensor) -> list[int]:
    return [before for before, _ in _pairs(padding, x)]


def _pools_take(x: Tensor, window: Any, padding: Any) -> bool:
    if not (x.shape[1] and _is_even(padding, x)):
        return False
    return all(p <= k // 2 for p, k in zip(_before(padding, x), _each(window, x), strict=True))


@native("conv", "F.conv2d")
def conv(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Any,
    padding: Any,
    dilations: Any,
    groups: int,
) -> Tensor:
    """Padding that differs before and after takes `F.pad`, and "same" takes no strides.
    It needs at least one feature.
    """
    only_if(len(filters) and (padding != "same" or max(_each(strides, x)) == 1))
    if _is_even(padding, x):
        padding = _before(padding, x)
    elif padding != "same":
        x, padding = F.pad(x, [width for pair in _pairs(padding, x)[::-1] for width in pair]), 0
    convolve = (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3]
    return convolve(x, filters, bias, strides, padding, dilations, groups)


@native("conv_transpose", "F.conv_transpose2d")
def conv_transpose(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Any,
    padding: Any,
    output_padding: Any,
    dilations: Any,
    groups: int,
) -> Tensor:
    """Its padding is the same before and after, and `groups` comes before `dilation`.
    It needs at least one channel and one feature.
    """
    only_if(filters.numel() and _is_even(padding, x))
    convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[x.ndim - 3]
    both = _before(padding, x)
    return convolve(x, filters, bias, strides, both, output_padding, groups, dilations)


@native("max_pool", "F.max_pool2d")
def max_pool(x: Tensor, window: Any, strides: Any, padding: Any, ceil_mode: bool) -> Tensor:
    """Its padding is the same before and after, and at most half the window. It needs a channel."""
    only_if(_pools_take(x, window, padding))
    pool: Any = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[x.ndim - 3]
    y: Tensor = pool(x, window, strides or window, _before(padding, x), ceil_mode=ceil_mode)
    return y


@native("avg_pool", "F.avg_pool2d")
def avg_pool(
    x: Tensor, window: Any, strides: Any, padding: Any, ceil_mode: bool, count_padding: bool
) -> Tensor:
    """By default it counts the padding, which is the same before and after and at most half the window.
    It needs a channel, and with three axes a window that fits the image without its padding.
    """
    only_if(_pools_take(x, window, padding))
    only_if(x.ndim < 5 or all(k <= n for k, n in zip(_each(window, x), x.shape[2:], strict=True)))
    pool = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[x.ndim - 3]
    return pool(x, window, strides or window, _before(padding, x), ceil_mode, count_padding)
