"""The portable optimizer step. It returns new values, which the binding stores."""

from __future__ import annotations

from typing import Any

from opspec.runtimes.common.aliases import Tensor
from opspec.runtimes.common.update import AdamFactors


def adam_step(
    xp: Any,
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    step: Tensor,
    lr: float,
    betas: tuple[float, ...],
    eps: float,
    weight_decay: float,
) -> tuple[Tensor, Tensor, Tensor]:
    factors = AdamFactors.of(lr, betas, eps, weight_decay)
    return factors.applied(xp, param, grad, exp_avg, exp_avg_sq, step)
