"""References for the optimizers. Each gets copies of its inputs, and may overwrite them."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def momentum_step(
    param: Array, velocity: Array, grad: Array, active: Array, learning_rate: float, momentum: float
) -> tuple[Array, Array]:
    velocity[active] = momentum * velocity[active] + grad[active]
    param[active] -= learning_rate * velocity[active]
    return param, velocity
