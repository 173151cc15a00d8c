"""Kernels that return new values, which the binding stores in any variable that it was given."""

from __future__ import annotations

import tensorflow as tf


def momentum_step(
    param: tf.Tensor,
    velocity: tf.Tensor,
    grad: tf.Tensor,
    active: tf.Tensor,
    learning_rate: float,
    momentum: float,
) -> tuple[tf.Tensor, tf.Tensor]:
    steps, moved = active[:, None], momentum * velocity + grad
    return tf.where(steps, param - learning_rate * moved, param), tf.where(steps, moved, velocity)
