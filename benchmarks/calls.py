"""What the checks cost: one eager call on tiny inputs."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import keras
import numpy as np
import tensorflow as tf
import torch

import opspec.jax
import opspec.numpy
import opspec.tensorflow
import opspec.torch
from benchmarks.inputs import Variant
from benchmarks.measuring import Contest, Target
from opspec.runtimes.jax import gather as jax_kernels
from opspec.runtimes.numpy import gather as numpy_kernels
from opspec.runtimes.tensorflow import gather as tensorflow_kernels


def tiny_gather(variant: Variant) -> Contest:
    def ready(result: jax.Array) -> jax.Array:
        return result.block_until_ready()

    table, ids = variant.floats(16, 4), variant.ids(16, 4)
    jax_table, jax_ids, tf_table, tf_ids = (
        f(a) for f in (jnp.asarray, tf.constant) for a in (table, ids)
    )
    candidates = {
        "opspec NumPy": lambda _: opspec.numpy.gather(table, ids),
        "bare NumPy kernel": lambda _: numpy_kernels.gather(table, ids, 0, 0, None),
        "np.take": lambda _: np.take(table, ids, 0),
        "opspec JAX": lambda _: ready(opspec.jax.gather(jax_table, jax_ids)),
        "bare JAX kernel": lambda _: ready(jax_kernels.gather(jax_table, jax_ids, 0, 0, None)),
        "jnp.take": lambda _: ready(jnp.take(jax_table, jax_ids, 0)),
        "opspec TF": lambda _: opspec.tensorflow.gather(tf_table, tf_ids),
        "bare TF kernel": lambda _: tensorflow_kernels.gather(tf_table, tf_ids, 0, 0, None),
        "tf.gather": lambda _: tf.gather(tf_table, tf_ids),
        "keras.ops.take": lambda _: keras.ops.take(tf_table, tf_ids, 0),
    }
    targets = [
        Target(f"opspec {name}", f"bare {name}", overhead=5) for name in ("NumPy", "JAX", "TF")
    ]
    return Contest(candidates, [*targets, Target("opspec TF", "tf.gather")], calls=200)


def tiny_add(variant: Variant) -> Contest:
    """The kernel is the framework's own `add`."""
    a, b = variant.floats(4, 4), variant.floats(4, 4)
    torch_a, torch_b = torch.from_numpy(a), torch.from_numpy(b)
    candidates = {
        "opspec NumPy": lambda _: opspec.numpy.add(a, b),
        "bare NumPy kernel": lambda _: np.add(a, b),
        "opspec PyTorch": lambda _: opspec.torch.add(torch_a, torch_b),
        "bare PyTorch kernel": lambda _: torch.add(torch_a, torch_b),
    }
    targets = [Target(f"opspec {n}", f"bare {n}", overhead=8) for n in ("NumPy", "PyTorch")]
    return Contest(candidates, targets, calls=200)
