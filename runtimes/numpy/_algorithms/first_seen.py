"""Distinct values in first-seen order.

Each element first finds the first position in its row that has the same key. For keys from a narrow
range, positions are scattered into a table with a slot for each key, which keeps the least. Other
keys are sorted stably, so that a run of equal keys starts with the first position. An element that is
its own first position is a distinct value, and a running count of those gives each value its place.
"""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy.support import Tensor

# A table with a slot for every possible key beats sorting up to this many slots an element.
_SLOTS_PER_KEY = 64
# The same for a table that must be cleared first.
_CLEARED_SLOTS_PER_KEY = 8
_FIRST_BLOCK, _LONGEST_BLOCK = 256, 65_536


def _flat(columns: Tensor, width: int) -> Tensor:
    """Columns of a matrix as places in its flat form, where indexing is several times faster."""
    return columns + np.arange(len(columns))[:, None] * width


def _by_table(offsets: Tensor, span: int) -> Tensor:
    rows, length = offsets.shape
    slots = _flat(offsets, span)
    table = np.empty(rows * span, np.int32)
    table[slots] = length
    np.minimum.at(table, slots.ravel(), np.tile(np.arange(length, dtype=np.int32), rows))
    return table.take(slots)


def _by_sorting(offsets: Tensor, span: int) -> Tensor:
    length = offsets.shape[1]
    bits = length.bit_length()
    if span << bits <= 2**64:  # One sort of packed pairs is several times faster than an argsort.
        order = np.sort(offsets << bits | np.arange(length)) & (1 << bits) - 1
    else:
        order = np.argsort(offsets, kind="stable")
    places = _flat(order, length)
    ordered = offsets.take(places)
    starts = np.where(ordered != np.roll(ordered, 1, 1), np.arange(length), 0)
    first = np.empty(offsets.size, np.int32)
    first[places] = order.take(_flat(np.maximum.accumulate(starts, 1), length))
    return first.reshape(offsets.shape)


def first_positions(keys: Tensor) -> Tensor:
    """For each of `[rows, length]` integer keys, the first position in its row with the same key."""
    if not keys.size:
        return np.empty(keys.shape, np.int32)
    least = keys.min()
    span = int(keys.max()) - int(least) + 1
    # An offset past int64 wraps, also when packed, but equal keys still sort together.
    offsets = np.subtract(keys, least, dtype=np.int64, casting="unsafe")
    find = _by_table if span <= _SLOTS_PER_KEY * keys.shape[1] else _by_sorting
    return find(offsets, span)


def distinct(values: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's distinct values, padded with 0, and each value's place among them."""
    positions = np.arange(first.shape[1], dtype=np.int32)
    is_first = first == positions
    ranks = np.cumsum(is_first, 1, dtype=np.int32) - 1
    packed = np.zeros(values.shape, values.dtype)
    packed[positions <= ranks[:, -1:]] = values.take(np.flatnonzero(is_first))
    return packed, ranks.take(_flat(first, len(positions)))


def distinct_if_dense(values: Tensor) -> tuple[Tensor, Tensor] | None:
    """`distinct` for a vector of integers from a narrow range, or None for any other vector.

    It goes block by block, so only the first look at a value's slot misses the cache.
    """
    if values.dtype.kind not in "iu" or not values.size:
        return None
    least = values.min()
    span = int(values.max()) - int(least) + 1
    if span > _CLEARED_SLOTS_PER_KEY * len(values):
        return None
    table = np.zeros(span, np.int32)  # A value's place counted from 1, or 0 until it is seen.
    packed, places = np.zeros(len(values), values.dtype), np.empty(len(values), np.int32)
    start = count = 0
    while start < len(values):
        block = slice(start, start := start + min(start + _FIRST_BLOCK, _LONGEST_BLOCK))
        slots = np.subtract(values[block], least, dtype=np.int64, casting="unsafe")
        found = table.take(slots)
        unseen = np.flatnonzero(found == 0)
        slots, turns = slots.take(unseen), np.arange(len(unseen), dtype=np.int32)
        table[slots[::-1]] = turns[::-1]  # NumPy assigns in order, so the earliest turn stays.
        firsts = np.flatnonzero(table.take(slots) == turns)
        before, count = count, count + len(firsts)
        packed[before:count] = values[block].take(unseen.take(firsts))
        table[slots.take(firsts)] = np.arange(before, count) + 1
        found[unseen] = table.take(slots)
        places[block] = found - 1
    return packed, places
