"""Distinct values in first-seen order, with static shapes."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def first_seen_codes(keys: Any) -> Any:
    """Numbers a vector's distinct integers from 0 in first-seen order, and gives each element's number.

    Only `tf.unique`'s second output is used, since the first has a size that XLA gets wrong. One
    more key is appended because XLA cannot compile it for an empty vector.
    """
    return tf.unique(tf.concat([keys, tf.zeros([1], keys.dtype)], 0)).idx[:-1]
