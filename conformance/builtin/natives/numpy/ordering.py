"""NumPy's sorts."""

from __future__ import annotations

import numpy as np

from opspec.conformance.natives import table

_NOTE = "It only ascends, and by default is not stable."

OPS = table(
    sort=(lambda x, axis: np.sort(x, axis, stable=True), _NOTE),
    argsort=(lambda x, axis: np.argsort(x, axis, stable=True), _NOTE),
)
