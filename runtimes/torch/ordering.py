"""PyTorch kernels that compare values."""

from __future__ import annotations

import torch
from torch import Tensor

from opspec.runtimes.numpy import ordering as on_host
from opspec.runtimes.torch._algorithms.dtypes import order_keys, signed
from opspec.runtimes.torch._algorithms.first_seen import distinct, first_positions, positions
from opspec.runtimes.torch._binding.tracing import is_eager


def unique(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    # Where the ids are in the host's memory, a table of them beats any sort.
    if is_eager(x) and x.dtype in (torch.int32, torch.int64):
        y, idx, count = map(torch.from_numpy, on_host.unique(x.numpy()))
        return y, idx, count
    row = x.detach()[None]
    first = first_positions(order_keys(row))
    first = torch.where(row.isnan(), positions(row), first) if x.is_floating_point() else first
    y, idx = distinct(row, first)
    return y[0], idx[0], (first == positions(row)).sum(dtype=torch.int32)


def _first_of_the_largest(input: Tensor, k: int) -> Tensor:
    keys = order_keys(input)
    if keys.itemsize == 8:
        return keys.sort(dim=-1, descending=True, stable=True).indices[..., :k]
    # `topk` breaks ties in any order, so each key gets its position for its low bits.
    places = torch.arange(keys.shape[-1], device=keys.device)
    return (keys.long() * 2**31 - places).topk(k).indices


def _largest_floats(input: Tensor, k: int) -> Tensor:
    """Take `topk`'s word, but for the rows in which a tie or a NaN leaves it a choice."""
    values, indices = input.topk(min(k + 1, input.shape[-1]))
    is_open = ~(values[..., :-1] > values[..., 1:]).all(-1)
    indices = indices[..., :k].contiguous()
    if is_open.any():
        indices[is_open] = _first_of_the_largest(input[is_open], k)
    return indices


def top_k(input: Tensor, k: int) -> tuple[Tensor, Tensor]:
    choose = (
        _largest_floats if is_eager(input) and input.is_floating_point() else _first_of_the_largest
    )
    indices = choose(input.detach(), k)
    return signed(input).gather(-1, indices).to(input.dtype), indices.int()


def searchsorted(sorted_sequence: Tensor, values: Tensor, side: str) -> Tensor:
    keys = (order_keys(each).contiguous() for each in (sorted_sequence, values))
    return torch.searchsorted(*keys, out_int32=True, side=side)


def _sorts_as_it_is(x: Tensor) -> bool:
    """Other devices sort by the bits, which may part the two zeros or NaNs of either sign."""
    return x.is_cpu and signed(x) is x


def _order(x: Tensor, axis: int, descending: bool) -> Tensor:
    keys = x.detach() if _sorts_as_it_is(x) else order_keys(x)
    return keys.argsort(dim=axis, descending=descending, stable=True)


def argsort(x: Tensor, axis: int, descending: bool) -> Tensor:
    return _order(x, axis, descending).int()


def sort(x: Tensor, axis: int, descending: bool) -> Tensor:
    if _sorts_as_it_is(x):
        return x.sort(dim=axis, descending=descending, stable=True).values
    return signed(x).gather(axis, _order(x, axis, descending)).to(x.dtype)
