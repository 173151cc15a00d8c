"""Kernels that return new values, which the binding stores in any Ref that it was given."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array


def momentum_step(
    param: Array, velocity: Array, grad: Array, active: Array, learning_rate: float, momentum: float
) -> tuple[Array, Array]:
    steps, moved = active[:, None], momentum * velocity + grad
    return jnp.where(steps, param - learning_rate * moved, param), jnp.where(steps, moved, velocity)
