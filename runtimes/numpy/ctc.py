"""NumPy kernels for CTC."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy._first_seen import distinct, first_positions
from opspec.runtimes.numpy.support import Tensor


def ctc_unique_labels(labels: Tensor) -> tuple[Tensor, Tensor]:
    return distinct(labels.astype(np.int64), first_positions(labels))
