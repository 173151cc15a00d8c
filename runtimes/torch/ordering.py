"""PyTorch kernels that compare values."""

from __future__ import annotations

import torch
from torch import Tensor

from opspec.runtimes.torch._dtypes import order_keys, signed
from opspec.runtimes.torch._first_seen import distinct, first_positions, positions


def unique(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    row = x.detach()[None]
    first = first_positions(order_keys(row))
    first = torch.where(row.isnan(), positions(row), first) if x.is_floating_point() else first
    y, idx = distinct(row, first)
    return y[0], idx[0], (first == positions(row)).sum(dtype=torch.int32)


def top_k(input: Tensor, k: int) -> tuple[Tensor, Tensor]:
    keys = order_keys(input)
    if keys.itemsize == 8:
        indices = keys.sort(dim=-1, descending=True, stable=True).indices[..., :k]
    else:  # `topk` breaks ties in any order, so each key gets its position for its low bits.
        places = torch.arange(keys.shape[-1], device=keys.device)
        indices = (keys.long() * 2**31 - places).topk(k).indices
    return signed(input).gather(-1, indices).to(input.dtype), indices.int()


def searchsorted(sorted_sequence: Tensor, values: Tensor, side: str) -> Tensor:
    keys = (order_keys(each).contiguous() for each in (sorted_sequence, values))
    return torch.searchsorted(*keys, out_int32=True, side=side)
