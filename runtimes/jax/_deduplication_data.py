"""Makes deduplication data known to JAX. An exported program may need that before any op is used."""

from __future__ import annotations

import json
from typing import Any

import jax

from opspec.runtimes.embedding_engine.data import DeduplicationData


def _flatten(data: DeduplicationData) -> tuple[tuple[Any, ...], Any]:
    return tuple(data), data.generation


jax.tree_util.register_pytree_node(
    DeduplicationData,
    _flatten,
    lambda generation, cores: DeduplicationData(cores, generation),
)
jax.export.register_pytree_node_serialization(
    DeduplicationData,
    serialized_name="opspec.tpu_embedding.DeduplicationData",
    serialize_auxdata=lambda generation: json.dumps(generation).encode(),
    deserialize_auxdata=json.loads,
)
