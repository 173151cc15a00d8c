"""Comparing values."""

import torch

from opspec_torch.kernels.torch._dtypes import as_bits, like


def first_seen(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row's distinct values, padded with 0, and each value's place among them."""
    values = as_bits(rows.detach())
    positions = torch.arange(rows.shape[1], device=rows.device).expand(rows.shape)
    ordered, origins = values.sort(dim=1, stable=True)
    starts = torch.where(ordered != ordered.roll(1, 1), positions, 0).cummax(1).values
    first = torch.empty_like(origins).scatter_(1, origins, origins.gather(1, starts))
    is_first = first == positions
    ranks = is_first.cumsum(1) - 1
    packed = torch.zeros_like(values)
    packed[positions <= ranks[:, -1:]] = values[is_first]
    return like(packed, rows), ranks.gather(1, first).int()


def unique(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    (y,), (idx,) = first_seen(x[None])
    return y, idx, idx.max() + 1 if len(idx) else idx.new_zeros(())


def top_k(input: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    values = as_bits(input)
    keys = values if values is input else values ^ torch.iinfo(values.dtype).min
    # `torch.topk` breaks ties in any order.
    indices = keys.argsort(dim=-1, descending=True, stable=True)[..., :k]
    return like(values.gather(-1, indices), input), indices.int()
