"""PyTorch's ops for resizing and normalizing images."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from opspec.conformance.natives import native, only_if


@native("resize", "torch.nn.functional.interpolate")
def resize(x: Tensor, size: int | tuple[int, ...], method: str, align_corners: bool) -> Tensor:
    """Its default is `nearest`, and the linear mode has a name for each number of axes."""
    only_if(x.shape[1] > 0)
    if method == "nearest":
        return functional.interpolate(x, size)
    mode = ("linear", "bilinear", "trilinear")[x.ndim - 3]
    return functional.interpolate(x, size, mode=mode, align_corners=align_corners)


@native("batch_norm", "torch.nn.functional.batch_norm")
def batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    """The statistics come before the scale and the bias, and have no gradient."""
    return functional.batch_norm(x, mean, variance, scale, bias, training=False, eps=epsilon)


@native("group_norm", "torch.group_norm")
def group_norm(x: Tensor, scale: Tensor, bias: Tensor, groups: int, epsilon: float) -> Tensor:
    """`torch.nn.functional.group_norm` is the same, but refuses one image with one value in a group."""
    return torch.group_norm(x, groups, scale, bias, epsilon)
