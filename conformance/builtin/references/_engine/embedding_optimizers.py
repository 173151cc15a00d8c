"""The reference's optimizers."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from opspec.conformance.tensors import Array

#: By optimizer, what each slot holds until it is loaded.
SLOTS: dict[str, dict[str, float]] = {
    "stochastic_gradient_descent": {},
    "adagrad": {"accumulators": 0.1},
    "adam": {"momenta": 0, "velocities": 0},
    "ftrl": {"accumulators": 0.1, "linears": 0},
    "adagrad_momentum": {"accumulators": 0, "momenta": 0},
}


def updated(table: SimpleNamespace, rate: Any, g: Array, w: Array, *slots: Array) -> list[Array]:
    """Rows and their slots after one step with the summed gradients `g`."""
    g = g.clip(*table.gradient_limits)
    if table.decay:
        w = w - w * (table.decay * rate if table.decays_by_rate else table.decay)
    if table.optimizer == "adagrad_momentum":
        a = (
            slots[0] + g * g
            if table.beta2 == 1
            else slots[0] * table.beta2 + g * g * (1 - table.beta2)
        )
        scaled = g / (a + table.epsilon) ** (1 / table.exponent)
        m = slots[1] * table.momentum + scaled
        w, slots = w - (m * table.momentum + scaled if table.use_nesterov else m) * rate, (a, m)
    elif table.optimizer == "adagrad":
        slots = (slots[0] + g * g,)
        w = w - g * rate / np.sqrt(slots[0])
    elif table.optimizer == "adam":
        m = slots[0] * table.beta1 + g * (1 - table.beta1)
        v = slots[1] * table.beta2 + g * g * (1 - table.beta2)
        inside = table.use_sum_inside_sqrt
        scale = np.sqrt(v + table.epsilon**2) if inside else np.sqrt(v) + table.epsilon
        w, slots = w - m * rate / scale, (m, v)
    elif table.optimizer == "ftrl":
        a, power = slots[0] + g * g, -table.lr_power
        growth = a**power - slots[0] ** power
        if table.multiply_linear_by_lr:  # The same, times the rate, which may then be 0.
            linear, l1 = slots[1] + (g * rate - growth * w), table.l1 * rate
            quadratic = a**power + table.beta + table.l2 * (2 * rate)
        else:
            linear, l1 = slots[1] + (g - growth / rate * w), table.l1
            quadratic = (a**power + table.beta) / rate + 2 * table.l2
        w = (linear.clip(-l1, l1) - linear) / quadratic
        slots = (a, linear)
    else:
        w = w - g * rate
    return [w.clip(*table.weight_limits), *slots]
