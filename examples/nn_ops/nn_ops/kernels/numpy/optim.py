"""NumPy kernels, which write their inputs and return them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def momentum_step(
    param: Array, velocity: Array, grad: Array, active: Array, learning_rate: float, momentum: float
) -> tuple[Array, Array]:
    rows = np.flatnonzero(active)
    velocity[rows] = moved = momentum * velocity[rows] + grad[rows]
    param[rows] -= learning_rate * moved
    return param, velocity
