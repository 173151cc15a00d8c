"""NumPy's functions that rearrange, cut, pick and pad."""

from __future__ import annotations

from typing import Any

import numpy as np

from opspec.conformance.natives import native, only_if, table
from opspec.conformance.tensors import Array

OPS = table(
    reshape=lambda x, shape: np.reshape(x, shape),
    permute_dims=lambda x, axes: np.permute_dims(x, axes),
    broadcast_to=lambda x, shape: np.broadcast_to(x, shape),
    concat=lambda arrays, axis: np.concat(arrays, axis=axis),
    split=(
        lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
        "It takes the places of the cuts, and not the sizes.",
    ),
    flip=lambda x, axis: np.flip(x, axis),
    take_along_axis=(
        lambda x, indices, axis: np.take_along_axis(x, indices, axis),
        "A negative index counts from the end.",
    ),
    nonzero=lambda x: list(np.nonzero(x)),
)


@native("strided_slice", "slicing")
def strided_slice(x: Array, starts: Any, stops: Any, steps: Any) -> Array:
    """It takes a slice for each axis."""
    return x[tuple(map(slice, starts, stops, steps or [1] * len(starts)))]


@native("pad", "np.pad")
def pad(x: Array, widths: Any, mode: Any, value: float) -> Array:
    """The constant is `constant_values`, which the other modes refuse."""
    only_if(x.ndim)
    if mode == "constant":
        return np.pad(x, widths, constant_values=np.array(value, x.dtype))
    return np.pad(x, widths, mode)
