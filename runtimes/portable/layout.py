"""Portable kernels that rearrange and join."""

from __future__ import annotations

from typing import Any

from opspec.runtimes.common.aliases import Tensor
from opspec.runtimes.common.layout import Bounds, slices


def reshape(xp: Any, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return xp.reshape(x, shape)


def permute_dims(xp: Any, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return xp.permute_dims(x, axes)


def concat(xp: Any, arrays: tuple[Tensor, ...], axis: int) -> Tensor:
    return xp.concat(arrays, axis=axis)


def flip(xp: Any, x: Tensor, axis: tuple[int, ...]) -> Tensor:
    return xp.flip(x, axis=axis)


def strided_slice(
    xp: Any, x: Tensor, starts: Bounds, stops: Bounds, steps: Bounds | None
) -> Tensor:
    return x[slices(starts, stops, steps)]
