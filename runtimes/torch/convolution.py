"""PyTorch kernels for convolution and pooling. Half precision is computed in float32, and rounded once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from opspec.runtimes.common import convolution as common
from opspec.runtimes.common.convolution import Axis, Pairs, Size, Sizes
from opspec.runtimes.torch._algorithms.dtypes import order_keys, widened
from opspec.runtimes.torch._algorithms.products import precise
from opspec.runtimes.torch._binding.distributed import needs_whole
from opspec.runtimes.torch._binding.tracing import may_be_differentiated

_ByRank = dict[int, Callable[..., Tensor]]
_CONV: _ByRank = {3: torch.conv1d, 4: torch.conv2d, 5: torch.conv3d}
_CONV_TRANSPOSE: _ByRank = {
    3: torch.conv_transpose1d,
    4: torch.conv_transpose2d,
    5: torch.conv_transpose3d,
}
_MAX_POOL: _ByRank = {3: torch.max_pool1d, 4: torch.max_pool2d, 5: torch.max_pool3d}
_AVG_POOL: _ByRank = {3: functional.avg_pool1d, 4: functional.avg_pool2d, 5: functional.avg_pool3d}


def _operands(
    x: Tensor, filters: Tensor, bias: Tensor | None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return the inputs in a dtype whose products keep all their digits.

    Convolutions have a setting of their own, and some of them are run as matrix products.
    """
    needs_whole(x, filters, bias)  # PyTorch's rule takes a shard of the filters for all of them.
    wide = precise(x)
    setting = (torch.backends.cudnn if x.is_cuda else torch.backends.mkldnn).conv.fp32_precision
    if (x.dtype, setting) in (
        (torch.float32, "tf32"),
        (torch.float32, "bf16"),
        (torch.float16, "bf16"),
    ):
        wide = wide.double()
    return wide, filters.to(wide.dtype), None if bias is None else bias.to(wide.dtype)


def _padded(x: Tensor, pairs: Sequence[tuple[Size, Size]], value: float = 0) -> Tensor:
    widths = [width for pair in reversed(pairs) for width in pair]
    return functional.pad(x, widths, value=value) if any(widths) else x


def _without_products(x: Tensor, filters: Tensor, bias: Tensor | None, shape: list[Size]) -> Tensor:
    """Return the result for no channels or no features, which PyTorch refuses or gets wrong.

    Either it is empty, or both inputs are. Their sums keep it differentiable.
    """
    y = x.new_zeros(shape) + (x.sum() + filters.sum())
    return y if bias is None else y + bias.reshape(shape[1], *[1] * (x.ndim - 2))


def conv(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Sizes,
    padding: Pairs | str,
    dilations: Sizes,
    groups: int,
) -> Tensor:
    wide, filters, bias = _operands(x, filters, bias)
    spans = common.spans(filters.shape[2:], dilations)
    axes = common.spatial_axes(x.shape[2:], spans, strides, padding)
    if not (x.numel() and filters.numel()):
        shape = [x.shape[0], filters.shape[0], *(axis.windows for axis in axes)]
        return _without_products(wide, filters, bias, shape).to(x.dtype)
    both = [min(axis.before, axis.after) for axis in axes]
    wide = _padded(wide, [(a.before - n, a.after - n) for a, n in zip(axes, both, strict=True)])
    return _CONV[x.ndim](wide, filters, bias, strides, both, dilations, groups).to(x.dtype)


def conv_transpose(
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Sizes,
    padding: Pairs,
    output_padding: Sizes,
    dilations: Sizes,
    groups: int,
) -> Tensor:
    wide, filters, bias = _operands(x, filters, bias)
    uncut = common.uncut_sizes(x.shape[2:], filters.shape[2:], strides, dilations)
    kept = common.kept_slices(uncut, padding, output_padding)
    if not (x.numel() and filters.numel()):
        shape = [x.shape[0], groups * filters.shape[1], *(part.stop - part.start for part in kept)]
        return _without_products(wide, filters, bias, shape).to(x.dtype)
    is_even = all(before == after for before, after in padding)
    both = [before if is_even else 0 for before, _ in padding]
    y = _CONV_TRANSPOSE[x.ndim](
        wide, filters, bias, strides, both, output_padding, groups, dilations
    )
    return (y if is_even else y[..., *kept].contiguous()).to(x.dtype)


def _is_native(axes: Sequence[Axis]) -> bool:
    """Say whether PyTorch's pools take this padding, and this size of image."""
    return all(a.before == a.after <= a.span // 2 and a.span <= a.size for a in axes)


def _empty(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    return x.reshape(*x.shape[:2], *(axis.windows for axis in axes)).clone()


def _overhangs(axes: Sequence[Axis]) -> list[tuple[Size, Size]]:
    return [(axis.before, axis.overhang) for axis in axes]


def _max_of_integers(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Only some of PyTorch's pools take integers, on some devices."""
    keys = order_keys(x)
    lowest = torch.iinfo(keys.dtype).min
    keys = _padded(keys, _overhangs(axes), lowest)
    for number, axis in enumerate(axes, 2):
        keys = keys.unfold(number, axis.span, axis.stride).amax(-1)
    return keys if keys.dtype == x.dtype else (keys ^ lowest).to(x.dtype)


def max_pool(
    x: Tensor, window: Sizes, strides: Sizes | None, padding: Pairs | str, ceil_mode: bool
) -> Tensor:
    axes = common.spatial_axes(x.shape[2:], window, strides, padding, ceil_mode)
    if not x.numel():
        return _empty(x, axes)
    if not x.is_floating_point():
        return _max_of_integers(x, axes)
    # Where windows overlap, the gradient is a sum.
    wide = widened(x) if x.itemsize < 4 and may_be_differentiated(x) else x
    pool, steps = _MAX_POOL[x.ndim], strides or window
    if _is_native(axes):
        both, rounds_up = [axis.before for axis in axes], ceil_mode and padding != "same"
        return pool(wide, window, steps, both, 1, rounds_up).to(x.dtype)
    return pool(_padded(wide, _overhangs(axes), -math.inf), window, steps).to(x.dtype)


def avg_pool(
    x: Tensor,
    window: Sizes,
    strides: Sizes | None,
    padding: Pairs | str,
    ceil_mode: bool,
    count_padding: bool,
) -> Tensor:
    needs_whole(x)
    axes = common.spatial_axes(x.shape[2:], window, strides, padding, ceil_mode)
    if not x.numel():
        return _empty(x, axes)
    wide, pool, steps = widened(x), _AVG_POOL[x.ndim], strides or window
    if _is_native(axes):
        both, rounds_up = [axis.before for axis in axes], ceil_mode and padding != "same"
        return pool(wide, window, steps, both, rounds_up, count_padding).to(x.dtype)
    arange = functools.partial(torch.arange, device=x.device)
    counts = common.divisors(axes, count_padding, arange, torch.clamp_min).to(wide.dtype)
    means = pool(_padded(wide, _overhangs(axes)), window, steps)
    return (means / (counts / math.prod(window))).to(x.dtype)
