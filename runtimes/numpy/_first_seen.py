"""Distinct values in first-seen order."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy.support import Tensor

# A table with a slot for every possible key beats sorting up to this many slots an element.
_SLOTS_PER_KEY = 64


def first_positions(keys: Tensor) -> Tensor:
    """For each of `[rows, length]` integer keys, the first position in its row with the same key."""
    rows, length = keys.shape
    positions = np.broadcast_to(np.arange(length), keys.shape)
    if not keys.size:
        return positions
    least = keys.min()
    span = int(keys.max()) - int(least) + 1
    if span <= _SLOTS_PER_KEY * length:
        slots = (
            np.subtract(keys, least, dtype=np.int64, casting="unsafe")
            + np.arange(rows)[:, None] * span
        )
        table = np.empty(rows * span, np.int64)
        table[slots] = length
        np.minimum.at(table, slots.ravel(), positions.ravel())
        return table.take(slots)
    order = np.argsort(keys, kind="stable")
    ordered = np.take_along_axis(keys, order, 1)
    starts = np.where(ordered != np.roll(ordered, 1, 1), positions, 0)
    first = np.empty_like(order)
    np.put_along_axis(
        first, order, np.take_along_axis(order, np.maximum.accumulate(starts, 1), 1), 1
    )
    return first


def distinct(values: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's distinct values, padded with 0, and each value's place among them."""
    is_first = first == np.arange(first.shape[1])
    ranks = np.cumsum(is_first, 1, dtype=np.int32) - 1
    packed = np.zeros_like(values)
    packed[np.nonzero(is_first)[0], ranks[is_first]] = values[is_first]
    return packed, np.take_along_axis(ranks, first, 1)
