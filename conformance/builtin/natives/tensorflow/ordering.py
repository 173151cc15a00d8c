"""TensorFlow's sorts."""

from __future__ import annotations

import tensorflow as tf

from opspec.conformance.builtin.natives.reduction_differences import sorts_nan, sorts_subnormal
from opspec.conformance.natives import differs, table

_ORDER = (
    differs("NaN has no defined place in the order.", sorts_nan),
    differs("It takes a subnormal for 0.", sorts_subnormal),
)


def _direction(descending: bool) -> str:
    return "DESCENDING" if descending else "ASCENDING"


OPS = table(
    sort=(
        lambda x, axis, descending: tf.sort(x, axis, _direction(descending)),
        *_ORDER,
        differs("It does not say which zero comes first.", lambda expected: expected == 0),
    ),
    argsort=(
        lambda x, axis, descending: tf.argsort(x, axis, _direction(descending), stable=True),
        *_ORDER,
    ),
)
