"""JAX's sorts."""

from __future__ import annotations

import jax.numpy as jnp

from opspec.conformance.builtin.natives.reduction_differences import sorts_subnormal
from opspec.conformance.natives import differs, table

_FLUSHES = differs("It takes a subnormal for 0.", sorts_subnormal)

OPS = table(
    sort=(lambda x, axis, descending: jnp.sort(x, axis, descending=descending), _FLUSHES),
    argsort=(lambda x, axis, descending: jnp.argsort(x, axis, descending=descending), _FLUSHES),
)
