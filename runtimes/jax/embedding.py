"""JAX kernels for embedding lookups."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax

from opspec.runtimes.jax._rows import take_sharded


@functools.partial(jax.jit, static_argnums=2)
def embedding_lookup_unique(
    params: Sequence[Any], ids: jax.Array, partition_strategy: str, id_in_range: jax.Array | None
) -> jax.Array:
    return take_sharded(params, ids, partition_strategy, id_in_range)
