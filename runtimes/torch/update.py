"""PyTorch kernels that write in place. They have no gradient, so what they read is detached."""

from __future__ import annotations

import torch
from torch import Tensor

from opspec.runtimes.common.update import AdamFactors
from opspec.runtimes.torch._algorithms.dtypes import accumulator, signed
from opspec.runtimes.torch._algorithms.rows import along_rows, or_zero
from opspec.runtimes.torch._binding.tracing import is_eager


def _are_ascending(positions: Tensor) -> bool:
    """Say whether positions are known to ascend, as those of a prompt do."""
    if positions.shape[-1] == 1:
        return True
    if not is_eager(positions):
        return False
    known = positions.numpy()
    return bool((known[..., 1:] > known[..., :-1]).all())


def update_cache(
    cache: Tensor, values: Tensor, positions: Tensor, position_in_range: Tensor | None
) -> Tensor:
    if not (cache.numel() and values.numel()):
        return cache
    rows, valid = signed(values.detach()), position_in_range
    target = cache if rows.dtype == cache.dtype else cache.view(rows.dtype)
    sequences = torch.arange(cache.shape[0], device=cache.device)[:, None]
    slots = or_zero(positions, valid).long()
    if valid is not None or not _are_ascending(positions):
        # PyTorch writes duplicates in any order, and drops nothing. So each write carries what its
        # slot is to hold: the last token for it, or else what it holds now.
        turns = torch.arange(1, slots.shape[-1] + 1, device=slots.device).expand(slots.shape)
        by_slot = slots.new_zeros((*slots.shape[:-1], cache.shape[1]))
        last = by_slot.scatter_reduce(-1, slots, or_zero(turns, valid), "amax").gather(-1, slots)
        rows = rows[sequences, (last - 1).clamp_min(0)]
        if valid is not None:
            is_written = along_rows((last > 0).expand(rows.shape[:2]), rows)
            rows = torch.where(is_written, rows, target[sequences, slots])
    target.index_put_((sequences, slots), rows)
    return cache


def adam_step(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: Tensor,
    lr: float,
    betas: tuple[float, ...],
    eps: float,
    weight_decay: float,
) -> tuple[Tensor, ...]:
    factors, dtype = AdamFactors.of(lr, betas, eps, weight_decay), param.dtype
    wide = accumulator(dtype)
    # Half precision is updated in copies, which the binding stores.
    param, grad, exp_avg, exp_avg_sq = (
        each.to(wide) for each in (param, grad.detach(), exp_avg, exp_avg_sq)
    )
    first, second = factors.corrections(torch, step.to(wide))
    param.mul_(factors.decay)
    exp_avg.lerp_(grad, factors.rest1)
    exp_avg_sq.mul_(factors.beta2).addcmul_(grad, grad, value=factors.rest2)
    # Both corrections go into the divisor, so that no device waits for the step to be read.
    divisor = exp_avg_sq.sqrt().mul_(first / second.sqrt()).add_(first * eps)
    param.addcdiv_(exp_avg, divisor, value=-lr)
    return param.to(dtype), exp_avg.to(dtype), exp_avg_sq.to(dtype)
