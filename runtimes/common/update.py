"""AdamW's hyperparameters as the numbers that its kernels multiply by, and its arithmetic."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from opspec.runtimes.common.aliases import Tensor


class AdamFactors(NamedTuple):
    """Worked out in float64, since `1 - beta` in float32 would have lost most of its digits."""

    decay: float
    lr: float
    eps: float
    beta1: float
    beta2: float
    rest1: float
    rest2: float
    log_beta1: float
    log_beta2: float

    @classmethod
    def of(cls, lr: float, betas: tuple[float, ...], eps: float, decay: float) -> AdamFactors:
        beta1, beta2 = betas
        log1, log2 = (math.log(beta) if beta else -math.inf for beta in betas)
        return cls(1 - lr * decay, lr, eps, beta1, beta2, 1 - beta1, 1 - beta2, log1, log2)

    def corrections(self, xp: Any, step: Tensor) -> tuple[Tensor, Tensor]:
        """Return `1 - beta ** step` for each beta without cancelling. `step` is floating."""
        return -xp.expm1(step * self.log_beta1), -xp.expm1(step * self.log_beta2)

    def applied(
        self,
        xp: Any,
        param: Tensor,
        grad: Tensor,
        exp_avg: Tensor,
        exp_avg_sq: Tensor,
        step: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new parameter and moments."""
        first, second = self.corrections(xp, xp.astype(step, param.dtype))
        exp_avg = exp_avg * self.beta1 + grad * self.rest1
        exp_avg_sq = exp_avg_sq * self.beta2 + grad * self.rest2 * grad
        divisor = xp.sqrt(exp_avg_sq) / xp.sqrt(second) + self.eps
        return param * self.decay - exp_avg * (self.lr / first) / divisor, exp_avg, exp_avg_sq
