"""NumPy kernels that read and write by index."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy._rows import take_rows
from opspec.runtimes.numpy.support import Tensor


def resource_gather(
    resource: Tensor, indices: Tensor, batch_dims: int, index_in_range: None
) -> Tensor:
    if not batch_dims:
        return take_rows(resource, indices)
    batches = np.indices(indices.shape, sparse=True)[:batch_dims]
    return resource[(*batches, indices)]
