"""The embedding engine as an object, on NumPy."""

import opspec.numpy
from opspec._engines.engine_object import EngineObject
from opspec.runtimes.numpy import tpu_embedding


class EmbeddingEngine(EngineObject):
    """A configuration, its queues and its tables. The ops act on it inside `as_default()`."""

    _ops = opspec.numpy
    _kernels = tpu_embedding
