"""References for the ops that read and write by index."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def resource_gather(
    resource: Array, indices: Array, batch_dims: int, index_in_range: Array
) -> Array:
    output = np.zeros(indices.shape + resource.shape[batch_dims + 1 :], resource.dtype)
    for place in np.ndindex(indices.shape):
        if index_in_range[place]:
            output[place] = resource[(*place[:batch_dims], indices[place])]
    return output
