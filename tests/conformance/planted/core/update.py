"""Realistic faults in the ops that write in place. `FAULTS` gives each one's op."""

import numpy as np

import opspec.numpy as ops


def bias_correction_one_step_ahead(param, grad, exp_avg, exp_avg_sq, step, **rates):
    return ops.adam_step(param, grad, exp_avg, exp_avg_sq, int(step) + 1, **rates)


def decay_coupled_into_the_gradient(
    param, grad, exp_avg, exp_avg_sq, step, weight_decay=1e-2, **rates
):
    with np.errstate(all="ignore"):
        coupled = np.asarray(grad + weight_decay * param, grad.dtype)
    return ops.adam_step(param, coupled, exp_avg, exp_avg_sq, step, weight_decay=0, **rates)


def every_sequence_at_the_first_ones_slots(cache, values, positions):
    is_by_sequence = positions.ndim == 2 and len(positions)
    return ops.update_cache(cache, values, positions[0] if is_by_sequence else positions)


def first_token_for_a_slot_wins(cache, values, positions):
    return ops.update_cache(cache, values[:, ::-1], positions[..., ::-1])


FAULTS = {
    bias_correction_one_step_ahead: "adam_step",
    decay_coupled_into_the_gradient: "adam_step",
    every_sequence_at_the_first_ones_slots: "update_cache",
    first_token_for_a_slot_wins: "update_cache",
}
