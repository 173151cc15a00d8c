"""The backward error of Gaussian elimination with partial pivoting.

Elimination solves exactly for a matrix `L @ U`, each of whose elements was rounded as a sum of
products is. Those products may be far larger than the element: for an orthogonal matrix of 300
rows they are tens of times as large, and where the element is zero they need not be.
"""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def backward_error(matrices: Array) -> Array:
    """Return each element's deviation in units: `sqrt(n) * s`, for n terms with partial sums near s."""
    from scipy import linalg  # It is slow to import, and few references need it.

    peak = float(np.abs(matrices).max())
    if matrices.ndim < 2 or not 0 < peak < np.inf:
        return np.zeros(matrices.shape)
    lower, upper = (np.abs(each) ** 2 for each in linalg.lu(matrices / peak, permute_l=True))
    terms = np.sign(lower) @ np.sign(upper)
    return np.asarray(np.sqrt(terms * (lower @ upper)) * peak)
