"""JAX kernels for CTC."""

from __future__ import annotations

import jax

from opspec.runtimes.jax._first_seen import distinct, first_positions


@jax.jit
def ctc_unique_labels(labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    return distinct(labels.astype(int), first_positions(labels))
