"""Plausible mistakes in `momentum_step`, for `opspec conform --impl faulty_optim:<name>` to catch."""

from __future__ import annotations

from typing import Any

import numpy as np
from nn_ops.kernels.numpy import optim as right
from numpy.typing import NDArray

Array = NDArray[Any]


def stale_velocity(
    param: Array,
    velocity: Array,
    grad: Array,
    active: Array,
    learning_rate: float = 0.01,
    momentum: float = 0.9,
) -> tuple[Array, Array]:
    """Returns the right values, but updates a copy of the velocity."""
    return right.momentum_step(param, velocity.copy(), grad, active, learning_rate, momentum)


def stale_if_strided(
    param: Array,
    velocity: Array,
    grad: Array,
    active: Array,
    learning_rate: float = 0.01,
    momentum: float = 0.9,
) -> tuple[Array, Array]:
    """Makes the weights contiguous, which copies those that are not."""
    packed = np.ascontiguousarray(param)
    return right.momentum_step(packed, velocity, grad, active, learning_rate, momentum)


def wrong_row(
    param: Array,
    velocity: Array,
    grad: Array,
    active: Array,
    learning_rate: float = 0.01,
    momentum: float = 0.9,
) -> tuple[Array, Array]:
    """Steps the row after each active one."""
    return right.momentum_step(param, velocity, grad, np.roll(active, 1), learning_rate, momentum)


def extra_rows(
    param: Array,
    velocity: Array,
    grad: Array,
    active: Array,
    learning_rate: float = 0.01,
    momentum: float = 0.9,
) -> tuple[Array, Array]:
    """Adds a step of zero to the other rows, which turns -0.0 into 0.0."""
    param[~active] += 0
    return right.momentum_step(param, velocity, grad, active, learning_rate, momentum)


def clears_grad(
    param: Array,
    velocity: Array,
    grad: Array,
    active: Array,
    learning_rate: float = 0.01,
    momentum: float = 0.9,
) -> tuple[Array, Array]:
    """Also writes the gradient, which is the caller's."""
    results = right.momentum_step(param, velocity, grad, active, learning_rate, momentum)
    if grad.flags.writeable:
        grad[active] = 0
    return results
