"""PyTorch kernels for resizing and normalizing images: its own ops, wherever they are right."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from opspec.runtimes.portable import image as portable
from opspec.runtimes.torch._algorithms.dtypes import signed, widened
from opspec.runtimes.torch._binding.distributed import needs_whole
from opspec.runtimes.torch._binding.tracing import may_be_differentiated

_LINEAR = ("linear", "bilinear", "trilinear")


def _nearest(x: Tensor, size: tuple[int, ...]) -> Tensor:
    for axis, each in reversed(list(enumerate(size, 2))):
        places = torch.arange(each, dtype=torch.float32, device=x.device) * (x.shape[axis] / each)
        x = x.index_select(axis, places.long().clamp(max=x.shape[axis] - 1))
    return x


def resize(x: Tensor, size: tuple[int, ...], method: str, align_corners: bool) -> Tensor:
    # PyTorch's op refuses most integers, and images without channels. In float64 its backward pass
    # rounds the places otherwise than its forward pass, so the two may pick different elements.
    is_own = x.is_floating_point() and x.dtype != torch.float64
    if (method == "nearest" and not is_own) or x.shape[1] == 0:
        return _nearest(signed(x), size).to(x.dtype)
    if method == "nearest":
        # Only the backward pass adds anything up.
        y = functional.interpolate(widened(x) if may_be_differentiated(x) else x, size)
    else:
        mode = _LINEAR[len(size) - 1]
        y = functional.interpolate(widened(x), size, mode=mode, align_corners=align_corners)
    return y.to(x.dtype)


def batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float
) -> Tensor:
    wide, scale, bias, mean, variance = map(widened, (x, scale, bias, mean, variance))
    # PyTorch's op has no derivative by the statistics.
    if may_be_differentiated(mean) or may_be_differentiated(variance) or x.numel() == 0:
        y = portable.batch_norm(torch, wide, scale, bias, mean, variance, epsilon)
    else:
        y = functional.batch_norm(wide, mean, variance, scale, bias, eps=epsilon)
    return y.to(x.dtype)


def group_norm(x: Tensor, scale: Tensor, bias: Tensor, groups: int, epsilon: float) -> Tensor:
    needs_whole(x, scale, bias)  # PyTorch's rule for the backward pass mixes up the shards' sizes.
    wide, scale, bias = map(widened, (x, scale, bias))
    if x.numel() == 0:
        return portable.group_norm(torch, wide, scale, bias, groups, epsilon).to(x.dtype)
    # With the channels last in memory, PyTorch finds the variance in one pass, which cancels.
    return torch.group_norm(wide.contiguous(), groups, scale, bias, epsilon).to(x.dtype)
