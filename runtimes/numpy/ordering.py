"""NumPy kernels that compare values."""

from __future__ import annotations

from typing import Literal

import numpy as np

from opspec.runtimes.numpy._acceleration import loops_for
from opspec.runtimes.numpy._algorithms.first_seen import (
    distinct,
    distinct_if_dense,
    first_positions,
)
from opspec.runtimes.numpy._algorithms.order_keys import order_keys
from opspec.runtimes.numpy._algorithms.rows import widened
from opspec.runtimes.numpy.support import Tensor


def _distinct(x: Tensor) -> tuple[Tensor, Tensor]:
    first = first_positions(order_keys(x)[None])
    with np.errstate(invalid="ignore"):  # bfloat16 warns of a signalling NaN.
        (nans,) = np.nonzero(np.isnan(x))
    first[0, nans] = nans
    (y,), (idx,) = distinct(x[None], first)
    return y, idx


def unique(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    loops = loops_for(len(x)) if len(x) and x.dtype in (np.int32, np.int64) else None
    y, idx = loops.distinct(x) if loops else distinct_if_dense(x) or _distinct(x)
    return y, idx, np.asarray(idx.max(initial=-1) + 1)


def _least(keys: Tensor, k: int) -> Tensor:
    """The positions of each row's `k` least keys, ascending. `argpartition` breaks ties at random."""
    last = np.partition(keys, k - 1)[..., k - 1, None]
    ahead, tied = keys < last, keys == last
    room = k - np.count_nonzero(ahead, -1, keepdims=True)
    chosen = ahead | (tied & (np.cumsum(tied, -1, dtype=np.int32) <= room))
    return (np.flatnonzero(chosen) % keys.shape[-1]).reshape(*keys.shape[:-1], k)


def top_k(input: Tensor, k: int) -> tuple[Tensor, Tensor]:
    keys = ~order_keys(input)  # Reverses the order, and unlike negation cannot overflow.
    places = _least(keys, k) if k else np.empty((*input.shape[:-1], 0), np.intp)
    order = np.argsort(np.take_along_axis(keys, places, -1), kind="stable")
    indices = np.take_along_axis(places, order, -1)
    return np.take_along_axis(input, indices, -1), indices.astype(np.int32)


def searchsorted(sorted_sequence: Tensor, values: Tensor, side: Literal["left", "right"]) -> Tensor:
    # NumPy searches only one sequence at a time, and some versions of bfloat16 misplace NaN.
    if values.ndim == 1 and values.dtype.name != "bfloat16":
        return np.searchsorted(sorted_sequence, values, side).astype(np.int32)
    length, queries = sorted_sequence.shape[-1], order_keys(values)
    precedes = np.less if side == "left" else np.less_equal
    passed = np.zeros(values.shape, np.int32)
    for bit in reversed(range(length.bit_length())):
        further = np.minimum(passed + (1 << bit), length)
        last = order_keys(np.take_along_axis(sorted_sequence, further - 1, -1))
        passed = np.where(precedes(last, queries), further, passed)
    return passed


def argsort(x: Tensor, axis: int, descending: bool) -> Tensor:
    keys = order_keys(x)
    return np.argsort(~keys if descending else keys, axis, kind="stable").astype(np.int32)


def _has_negative_zero(x: Tensor) -> bool:
    bits = x.view(f"i{x.itemsize}")
    return x.dtype.kind not in "biu" and bool(bits.min(initial=0) == np.iinfo(bits.dtype).min)


@np.errstate(invalid="ignore")  # A cast warns of a signalling NaN.
def sort(x: Tensor, axis: int, descending: bool) -> Tensor:
    if _has_negative_zero(x):
        return np.take_along_axis(x, argsort(x, axis, descending), axis)
    # Ties look alike, so the fastest sort will do. It may misplace a NaN or -inf of half precision.
    y = np.sort(widened(x), axis)
    return (np.flip(y, axis) if descending else y).astype(x.dtype, copy=descending)
