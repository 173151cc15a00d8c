"""NumPy's reductions."""

from __future__ import annotations

import numpy as np

from opspec.conformance.builtin.natives.reduction_differences import DIVIDES_BY_ZERO
from opspec.conformance.natives import table
from opspec.conformance.tensors import Array

_WIDENS = "By default it widens bools and integers to 64 bits."
_FLATTENS = "By default it flattens `x`."


def _total(x: Array) -> str | None:
    """Return the dtype of a sum of bools or integers."""
    if x.dtype.kind not in "biu":
        return None
    return ("uint" if x.dtype.kind == "u" else "int") + ("64" if x.itemsize == 8 else "32")


OPS = table(
    sum=(lambda x, axis, keepdims: np.sum(x, axis, _total(x), keepdims=keepdims), _WIDENS),
    prod=(lambda x, axis, keepdims: np.prod(x, axis, _total(x), keepdims=keepdims), _WIDENS),
    mean=lambda x, axis, keepdims: np.mean(x, axis, keepdims=keepdims),
    var=(
        lambda x, axis, correction, keepdims: np.var(x, axis, ddof=correction, keepdims=keepdims),
        DIVIDES_BY_ZERO,
    ),
    max=lambda x, axis, keepdims: np.max(x, axis, keepdims=keepdims),
    min=lambda x, axis, keepdims: np.min(x, axis, keepdims=keepdims),
    any=lambda x, axis, keepdims: np.any(x, axis, keepdims=keepdims),
    all=lambda x, axis, keepdims: np.all(x, axis, keepdims=keepdims),
    argmax=(lambda x, axis, keepdims: np.argmax(x, axis, keepdims=keepdims), _FLATTENS),
    argmin=(lambda x, axis, keepdims: np.argmin(x, axis, keepdims=keepdims), _FLATTENS),
    cumulative_sum=(lambda x, axis: np.cumsum(x, axis, _total(x)), _FLATTENS, _WIDENS),
)
