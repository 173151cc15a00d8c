"""NumPy kernels that cut, pick and pad."""

from __future__ import annotations

import itertools
from typing import Literal

import numpy as np

from opspec.runtimes.common.layout import Widths
from opspec.runtimes.numpy.support import Tensor


def broadcast_to(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return np.broadcast_to(x, shape)


def split(x: Tensor, sizes: tuple[int, ...], axis: int) -> tuple[Tensor, ...]:
    whole, cuts = (slice(None),) * axis, itertools.accumulate(sizes, initial=0)
    return tuple(x[(*whole, slice(*ends))] for ends in itertools.pairwise(cuts))


def take_along_axis(x: Tensor, indices: Tensor, axis: int, index_in_range: None) -> Tensor:
    return np.take_along_axis(x, indices, axis)


def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    # NumPy searches bools several times as fast, even with the cast.
    with np.errstate(invalid="ignore"):
        found = np.nonzero(x.astype(bool, copy=False))
    return tuple(each.astype(np.int64, copy=False) for each in found)


def pad(
    x: Tensor, widths: Widths, mode: Literal["constant", "reflect", "edge", "wrap"], value: float
) -> Tensor:
    if not x.ndim:
        return x.copy()
    if mode == "constant":
        return np.pad(x, widths, constant_values=np.array(value, x.dtype))
    return np.pad(x, widths, mode)
