"""References for the ops that write in place. Each gets copies of its inputs."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def update_cache(cache: Array, values: Array, positions: Array, position_in_range: Array) -> Array:
    slots = np.broadcast_to(positions, values.shape[:2])
    for sequence, token in np.argwhere(np.broadcast_to(position_in_range, slots.shape)):
        cache[sequence, slots[sequence, token]] = values[sequence, token]
    return cache


def adam_step(
    param: Array,
    grad: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    step: Array,
    lr: float,
    betas: tuple[float, float],
    eps: float,
    weight_decay: float,
) -> tuple[Array, Array, Array]:
    beta1, beta2 = betas
    # PyTorch's `lerp` gets a beta below a half from the rounded `1 - beta`, which cancels.
    kept = beta1 * exp_avg if beta1 > 0.5 else exp_avg - (1 - beta1) * exp_avg
    exp_avg = kept + (1 - beta1) * grad
    exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * grad * grad
    mean = exp_avg / (1 - beta1 ** int(step))
    mean_square = exp_avg_sq / (1 - beta2 ** int(step))
    decayed = param * (1 - lr * weight_decay)
    return decayed - lr * mean / (np.sqrt(mean_square) + eps), exp_avg, exp_avg_sq
