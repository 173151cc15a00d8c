"""TensorFlow kernels for embedding lookups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opspec.runtimes.tensorflow._rows import take_sharded


def embedding_lookup_unique(
    params: Sequence[Any], ids: Any, partition_strategy: str, id_in_range: Any
) -> Any:
    return take_sharded(params, ids, partition_strategy, id_in_range)
