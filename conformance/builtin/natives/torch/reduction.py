"""PyTorch's reductions."""

from __future__ import annotations

import torch
from torch import Tensor

from opspec.conformance.builtin.natives.reduction_differences import DIVIDES_BY_ZERO
from opspec.conformance.natives import native, only_if, table

Axes = int | tuple[int, ...] | None

_FLATTENS = "By default it flattens `x`."


def _total(x: Tensor) -> torch.dtype:
    """Return the dtype of a sum or a product."""
    if x.is_floating_point() or x.itemsize >= 4:
        return x.dtype
    return torch.uint32 if x.dtype in (torch.uint8, torch.uint16) else torch.int32


OPS = table(
    argmax=(lambda x, axis, keepdims: torch.argmax(x, axis, keepdims), _FLATTENS),
    argmin=(lambda x, axis, keepdims: torch.argmin(x, axis, keepdims), _FLATTENS),
    log_softmax=lambda x, axis: torch.log_softmax(x, axis),
)


@native("sum", "torch.sum")
def sum_(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """An empty list reduces every axis. It widens bools and integers to int64."""
    only_if(axis != ())
    return torch.sum(x, axis, keepdims).to(_total(x))


@native("prod", "torch.prod")
def prod(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """It takes one axis, or reduces them all without `keepdim`. It widens bools and integers to int64."""
    axes = (axis,) if isinstance(axis, int) else axis
    only_if(not keepdims if axes is None else len(axes) == 1)
    return (torch.prod(x, axes[0], keepdims) if axes else torch.prod(x)).to(_total(x))


@native("mean", "torch.mean")
def mean(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """An empty list reduces every axis."""
    only_if(axis != ())
    return torch.mean(x, axis, keepdims)


@native("var", "torch.var")
@DIVIDES_BY_ZERO
def var(x: Tensor, axis: Axes, correction: float, keepdims: bool) -> Tensor:
    """By default `correction` is 1. An empty list reduces every axis."""
    only_if(axis != ())
    return torch.var(x, axis, correction=correction, keepdim=keepdims)


@native("max", "torch.amax")
def max_(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """An empty list reduces every axis.
    `torch.max` along an axis also returns the indices, and gives one of a tie all the gradient.
    """
    only_if(axis != ())
    return torch.amax(x, () if axis is None else axis, keepdims)


@native("min", "torch.amin")
def min_(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """An empty list reduces every axis.
    `torch.min` along an axis also returns the indices, and gives one of a tie all the gradient.
    """
    only_if(axis != ())
    return torch.amin(x, () if axis is None else axis, keepdims)


@native("logsumexp", "torch.logsumexp")
def logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """The axes must be named, and there must be one."""
    only_if(axis != () and x.ndim)
    return torch.logsumexp(x, tuple(range(x.ndim)) if axis is None else axis, keepdims)


@native("any", "torch.any")
def any_(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """For uint8 it returns uint8."""
    return torch.any(x, axis, keepdims).bool()


@native("all", "torch.all")
def all_(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """For uint8 it returns uint8."""
    return torch.all(x, axis, keepdims).bool()


@native("cumulative_sum", "torch.cumsum")
def cumulative_sum(x: Tensor, axis: int) -> Tensor:
    """The axis must be named. It widens bools and integers to int64."""
    return torch.cumsum(x, axis).to(_total(x))
