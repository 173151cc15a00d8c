"""NumPy kernels for embedding lookups."""

from __future__ import annotations

from collections.abc import Sequence

from opspec.runtimes.numpy._rows import take_sharded
from opspec.runtimes.numpy.support import Tensor


def embedding_lookup_unique(
    params: Sequence[Tensor], ids: Tensor, partition_strategy: str, id_in_range: None
) -> Tensor:
    return take_sharded(params, ids, partition_strategy)
