"""PyTorch kernels that reduce along axes. Half precision is widened where PyTorch would round twice."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor

from opspec.runtimes.torch._algorithms.dtypes import order_keys, signed, widened
from opspec.runtimes.torch._binding.tracing import is_recording

Axes = tuple[int, ...]

_HALF = (torch.float16, torch.bfloat16)
_TOTALS = {
    **dict.fromkeys((torch.bool, torch.int8, torch.int16), torch.int32),
    **dict.fromkeys((torch.uint8, torch.uint16), torch.uint32),
}
# PyTorch has no arithmetic on wide unsigned integers. Signed ones wrap alike.
_SIGNED = {torch.uint32: torch.int32, torch.uint64: torch.int64}


def _along(
    reduce: Callable[..., Tensor], x: Tensor, axis: Axes, keepdims: bool, **options: object
) -> Tensor:
    """Call one of PyTorch's reductions, to which no axes would mean all of them."""
    if axis:
        return reduce(x, axis, keepdim=keepdims, **options)
    return reduce(x[None], (0,), keepdim=False, **options)


def _in_integers(total: Callable[..., Tensor], x: Tensor) -> Tensor:
    """Return a sum or a product of bools or integers, which `total` finds in its operand's dtype."""
    dtype = _TOTALS.get(x.dtype, x.dtype)
    return total(x.to(_SIGNED.get(dtype, dtype))).to(dtype)


def _is_inexact(x: Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def _count(x: Tensor, axis: Axes) -> int:
    return math.prod([x.shape[each] for each in axis])


def sum(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if not _is_inexact(x):
        return _in_integers(lambda x: _along(torch.sum, x, axis, keepdims, dtype=x.dtype), x)
    # For a single result, each of a CPU's threads rounds its own part to the result's dtype.
    if x.dtype in _HALF and x.is_cpu and (is_recording() or _count(x, axis) == x.numel()):
        return _along(torch.sum, x.float(), axis, keepdims).to(x.dtype)
    return _along(torch.sum, x, axis, keepdims)


def _product(x: Tensor, axis: Axes, keepdim: bool) -> Tensor:
    """`torch.prod` takes one axis, or all."""
    if len(axis) == 1:
        return x.prod(axis[0], keepdim, dtype=x.dtype)
    y = x.movedim(axis, tuple(range(len(axis)))).flatten(0, len(axis) - 1).prod(0, dtype=x.dtype)
    return y.reshape([1 if i in axis else n for i, n in enumerate(x.shape)]) if keepdim else y


def prod(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if not _is_inexact(x):
        return _in_integers(lambda x: _along(_product, x, axis, keepdims), x)
    return _along(_product, widened(x), axis, keepdims).to(x.dtype)


def mean(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _along(torch.mean, x, axis, keepdims)


def var(x: Tensor, axis: Axes, correction: float, keepdims: bool) -> Tensor:
    if not x.numel() or _count(x, axis) <= correction:  # PyTorch would warn, and may give infinity.
        return _along(torch.sum, x, axis, keepdims) * math.nan
    return _along(torch.var, widened(x), axis, keepdims, correction=correction).to(x.dtype)


def logsumexp(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _along(torch.logsumexp, widened(x), axis, keepdims).to(x.dtype)


def _extreme(reduce: Callable[..., Tensor], x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    if signed(x) is x:
        return _along(reduce, x, axis, keepdims)
    # Taking the keys of integers a second time gives their bits back.
    return order_keys(_along(reduce, order_keys(x), axis, keepdims).to(x.dtype)).to(x.dtype)


def max(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _extreme(torch.amax, x, axis, keepdims)


def min(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _extreme(torch.amin, x, axis, keepdims)


def any(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _along(torch.any, x.bool(), axis, keepdims)


def all(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return _along(torch.all, x.bool(), axis, keepdims)


def _searchable(x: Tensor) -> Tensor:
    if x.dtype == torch.bool:
        return x.to(torch.uint8)
    return x if x.is_floating_point() else order_keys(x)


def argmax(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    return _searchable(x).argmax(axis, keepdims).int()


def argmin(x: Tensor, axis: int, keepdims: bool) -> Tensor:
    return _searchable(x).argmin(axis, keepdims).int()


def cumulative_sum(x: Tensor, axis: int) -> Tensor:
    if not _is_inexact(x):
        return _in_integers(lambda x: x.cumsum(axis, dtype=x.dtype), x)
    # Only a CPU is known to keep the running sum of halves in float32.
    return x.cumsum(axis) if x.is_cpu else widened(x).cumsum(axis).to(x.dtype)


def log_softmax(x: Tensor, axis: int) -> Tensor:
    # The gradient takes the exponential of the result, which must not have been rounded by then.
    return widened(x).log_softmax(axis).to(x.dtype)
