"""References for CTC."""

from __future__ import annotations

import numpy as np

from opspec.conformance.tensors import Array


def ctc_unique_labels(labels: Array) -> tuple[Array, Array]:
    y, idx = np.zeros_like(labels), np.zeros_like(labels)
    for row, sequence in enumerate(labels):
        seen: dict[int, int] = {}
        for column, label in enumerate(sequence):
            idx[row, column] = seen.setdefault(label, len(seen))
            y[row, seen[label]] = label
    return y, idx
