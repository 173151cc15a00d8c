"""Configurations and contexts for the TPU embedding ops. They serve every backend.

The pure functions under the ops are in `opspec.runtimes.<backend>.engine`.
"""

from opspec._engines.tensorflow_configs import config_from_tensorflow
from opspec.runtimes.embedding_engine.config import Config, Feature, Table
from opspec.runtimes.embedding_engine.data import PADDING, DeduplicationData
from opspec.runtimes.embedding_engine.engine import core, embedding_cores, queue_limit
from opspec.runtimes.embedding_engine.optimizers import (
    FTRL,
    SGD,
    Adagrad,
    AdagradMomentum,
    Adam,
    DynamicRate,
)
from opspec.runtimes.embedding_engine.tuple_masks import tuple_mask

__all__ = [
    "FTRL",
    "PADDING",
    "SGD",
    "Adagrad",
    "AdagradMomentum",
    "Adam",
    "Config",
    "DeduplicationData",
    "DynamicRate",
    "Feature",
    "Table",
    "config_from_tensorflow",
    "core",
    "embedding_cores",
    "queue_limit",
    "tuple_mask",
]
