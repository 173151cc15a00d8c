"""PyTorch's operators that rearrange, cut, pick and pad."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opspec.conformance.builtin.natives.layout_differences import goes_round
from opspec.conformance.natives import differs, native, only_if, table

OPS = table(
    reshape=lambda x, shape: torch.reshape(x, shape),
    permute_dims=lambda x, axes: x.permute(axes),
    broadcast_to=lambda x, shape: torch.broadcast_to(x, shape),
    concat=lambda arrays, axis: torch.cat(arrays, axis),
    split=lambda x, sizes, axis: list(torch.split(x, sizes, axis)),
    flip=(
        lambda x, axis: x.flip(tuple(range(x.ndim)) if axis is None else axis),
        "The axes have no default, and the result is a copy.",
    ),
    take_along_axis=(
        lambda x, indices, axis: torch.take_along_dim(x, indices.long(), axis),
        "Its indices are int64, and by default it flattens both inputs.",
    ),
    nonzero=(
        lambda x: list(torch.nonzero(x, as_tuple=True)),
        "By default it gives one matrix, with a row for each element.",
    ),
)


@native("strided_slice", "slicing")
def strided_slice(x: Tensor, starts: Any, stops: Any, steps: Any) -> Tensor:
    """It takes a slice for each axis, and no negative step."""
    only_if(all(step is None or step > 0 for step in steps or ()))
    return x[tuple(map(slice, starts, stops, steps or [1] * len(starts)))]


@native("pad", "F.pad")
@differs("A reflection must be narrower than its axis, and a wrap no wider.", goes_round)
@differs(
    "It takes the constant as a float64.",
    lambda value, mode: mode == "constant" and isinstance(value, int) and float(value) != value,
)
def pad(x: Tensor, widths: Any, mode: str, value: float) -> Tensor:
    """The widths are one flat list, from the last axis to the first.
    `edge` is `replicate` and `wrap` is `circular`.
    Those and `reflect` pad the last one to three axes of a batch, which must have elements.
    """
    only_if(mode == "constant" or (x.ndim and x.numel() and not any(map(any, widths[:-3]))))
    flat = [width for pair in reversed(widths) for width in pair]
    if mode == "constant":
        return F.pad(x, flat, value=value)
    name = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}[mode]
    y = F.pad(x.reshape(-1, *x.shape[-3:]), flat[:6], name)
    return y.reshape(*x.shape[:-3], *y.shape[1:])
