"""Recorders for CTC."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from opspec.conformance.recorders._tensorflow import source
from opspec.conformance.recording import Bench, Recording


def ctc_unique_labels(bench: Bench) -> Iterator[Recording]:
    native = source("tf.nn.ctc_unique_labels", tf.nn.ctc_unique_labels)
    yield from bench.sample("sampled", native, 26, lambda case: "empty" not in case.kinds)
    calls = {
        "zero is a label": np.array([[3, 0, 4, 3]], np.int32),
        "all alike": np.full((2, 3), 7, np.int32),
        "equal in the low 32 bits": np.array([[1, 2**32 + 1, 1, -(2**63)]], np.int64),
        "no columns": np.zeros((2, 0), np.int32),
        "a vector": np.array([1, 2], np.int32),
        "rank 3": np.zeros((1, 2, 2), np.int32),
        "a scalar": np.array(1, np.int32),
    }
    yield from (Recording(name, native, {"labels": labels}) for name, labels in calls.items())
    yield Recording(
        "empty batch",
        native,
        {"labels": np.zeros((0, 3), np.int32)},
        "An empty batch keeps its shape.",
    )
    yield Recording(
        "float labels", native, {"labels": np.array([[1.5]], np.float32)}, "Labels are integers."
    )
    yield Recording(
        "past int64", native, {"labels": np.array([[2**63]], np.uint64)}, "A label must fit y."
    )
