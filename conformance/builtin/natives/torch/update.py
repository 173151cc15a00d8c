"""PyTorch's ways to write a cache and to step AdamW."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from opspec.conformance.builtin.natives.layout_differences import is_slot_written_twice
from opspec.conformance.natives import differs, native


@native("update_cache", "Tensor.index_put_")
@differs("Which of several updates to one place wins is not defined.", is_slot_written_twice)
def update_cache(cache: Tensor, values: Tensor, positions: Tensor) -> Tensor:
    """It takes an index for the sequences too, and counts a negative position from the end."""
    sequences = torch.arange(cache.shape[0], device=cache.device)[:, None]
    return cache.index_put_((sequences, positions), values)


@native("adam_step", "torch.optim.AdamW")
def adam_step(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: Tensor,
    lr: float,
    betas: tuple[float, float],
    eps: float,
    weight_decay: float,
) -> tuple[Tensor, ...]:
    """This is the function that the class calls. It counts the steps so far, in a float on the CPU."""
    so_far = (step - 1).to("cpu", torch.float64)
    adamw(
        *([param], [grad], [exp_avg], [exp_avg_sq], [], [so_far]),
        amsgrad=False,
        beta1=float(betas[0]),
        beta2=float(betas[1]),
        lr=lr,
        weight_decay=weight_decay,
        eps=eps,
        maximize=False,
    )
    return param, exp_avg, exp_avg_sq
