"""Integers that compare as values do in the specs: NaN above infinity, and -0.0 equal to 0.0."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy.support import Tensor


def order_keys(values: Tensor) -> Tensor:
    if values.dtype.kind in "biu":
        return values
    bits = values.view(f"i{values.itemsize}")
    infinity = np.array(np.inf, values.dtype).view(bits.dtype)
    magnitude = bits & np.iinfo(bits.dtype).max
    return np.where(magnitude > infinity, infinity + 1, magnitude * np.sign(bits))
