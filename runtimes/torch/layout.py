"""PyTorch kernels that rearrange, cut, pick and pad. Most of its ops lack the wide unsigned dtypes."""

from __future__ import annotations

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from opspec.runtimes.common.layout import Bounds, Widths, padding_sources, slices
from opspec.runtimes.torch._algorithms.dtypes import accumulator, signed
from opspec.runtimes.torch._binding.tracing import may_be_differentiated

_MODES = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _repeating(move: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a move that repeats elements, so that their gradients are summed in float32."""
    is_narrow = accumulator(x.dtype) != x.dtype and may_be_differentiated(x)
    return move(x.float() if is_narrow else signed(x)).to(x.dtype)


def broadcast_to(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return x.expand(shape)


def concat(arrays: tuple[Tensor, ...], axis: int) -> Tensor:
    return torch.cat(arrays, axis)


def split(x: Tensor, sizes: tuple[int, ...], axis: int) -> tuple[Tensor, ...]:
    return tuple(x.split_with_sizes(sizes, axis))


def flip(x: Tensor, axis: tuple[int, ...]) -> Tensor:
    return signed(x).flip(axis).to(x.dtype) if axis else x.clone()


def _span(backward: slice) -> slice:
    """Return what a slice with a negative step passes over, in ascending order."""
    if backward.stop == -1:
        return slice(0, 0)
    low = None if backward.stop is None else backward.stop + 1
    return slice(low, None if backward.start in (None, -1) else backward.start + 1)


def strided_slice(x: Tensor, starts: Bounds, stops: Bounds, steps: Bounds | None) -> Tensor:
    parts = slices(starts, stops, steps)
    backward = tuple(axis for axis, part in enumerate(parts) if part.step < 0)
    if not backward:
        return x[parts]
    turned = flip(x[tuple(part if part.step > 0 else _span(part) for part in parts)], backward)
    return turned[tuple(slice(None, None, max(-part.step, 1)) for part in parts)]


def take_along_axis(x: Tensor, indices: Tensor, axis: int, index_in_range: Tensor | None) -> Tensor:
    shape = [
        -1 if number == axis else picks if size == 1 else size
        for number, (size, picks) in enumerate(zip(x.shape, indices.shape, strict=True))
    ]
    places = indices if index_in_range is None else torch.where(index_in_range, indices, 0)

    def take(source: Tensor) -> Tensor:
        if index_in_range is not None and source.shape[axis] < 2:
            # A bad index needs a place, and Inductor fails to compile sums into a single element.
            source = F.pad(source, (0, 0) * (x.ndim - 1 - axis) + (0, 2))
        found = source.expand(shape).gather(axis, places.long().expand(shape))
        if index_in_range is None:
            return found
        return torch.where(index_in_range, found, found.new_zeros(()))

    is_broadcast = any(
        wanted not in (-1, size) for wanted, size in zip(shape, x.shape, strict=True)
    )
    if is_broadcast or indices.shape[axis] > 1:
        return _repeating(take, x)
    return take(signed(x)).to(x.dtype)


def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    return tuple(signed(x).nonzero(as_tuple=True))


def _last_first(widths: Widths) -> list[int]:
    return [width for pair in reversed(widths) for width in pair]


def _pad_from_itself(x: Tensor, widths: Widths, mode: str) -> Tensor:
    padded = [axis for axis, pair in enumerate(widths) if any(pair)]
    first = padded[0]
    # PyTorch pads up to three last axes of floats, and goes round at most once.
    fits = mode == "edge" or all(max(widths[axis]) < x.shape[axis] for axis in padded)
    if fits and x.ndim - first <= 3 and x.is_floating_point() and x.numel():
        if first in (1, 2):
            return F.pad(x, _last_first(widths[first:]), _MODES[mode])
        found = F.pad(x.reshape(-1, *x.shape[first:]), _last_first(widths[first:]), _MODES[mode])
        return found.reshape(*x.shape[:first], *found.shape[1:])
    for axis in padded:
        (before, after), length = widths[axis], x.shape[axis]
        places = torch.arange(-before, length + after, device=x.device)
        sources = padding_sources(torch, places, length, mode)
        sources = sources.reshape(-1, *[1] * (x.ndim - 1 - axis))
        x = x.gather(axis, sources.expand(*x.shape[:axis], -1, *x.shape[axis + 1 :]))
    return x


def pad(x: Tensor, widths: Widths, mode: str, value: float) -> Tensor:
    if not any(map(any, widths)):
        return x.clone()
    if mode != "constant":
        return _repeating(lambda source: _pad_from_itself(source, widths, mode), x)
    source = signed(x)
    if source is not x and value > (most := torch.iinfo(source.dtype).max):
        value -= 2 * (most + 1)
    # `F.pad` would take the value as a float64, which does not hold every integer.
    return torch.constant_pad_nd(source, _last_first(widths), value).to(x.dtype)
