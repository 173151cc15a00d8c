"""The embedding engine as an object, on JAX."""

from typing import Any

import jax
import numpy as np

import opspec.jax
from opspec._engines.engine_object import EngineObject
from opspec.runtimes.jax import tpu_embedding


class EmbeddingEngine(EngineObject):
    """A configuration, its queues and its tables. The ops act on it inside `as_default()`.

    Its state is a pytree, in which a table that is spread over a mesh stays so.
    """

    _ops = opspec.jax
    _kernels = tpu_embedding

    def _as_array(self, value: Any) -> Any:
        return (
            value if isinstance(value, jax.Array | opspec.jax.ShardedTable) else np.asarray(value)
        )
