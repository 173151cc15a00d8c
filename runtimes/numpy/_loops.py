"""Loops over rows and ids, compiled by Numba. They trust their indices, which the bindings have checked.

Each row of a result is made by one thread, in one order, so no result depends on the number of threads.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from opspec.runtimes.numpy._threads import each as each
from opspec.runtimes.numpy._threads import in_parts
from opspec.runtimes.numpy.support import Tensor

_compiled: Any = functools.partial(numba.njit, cache=True, nogil=True, error_model="numpy")
_AHEAD, _CACHE_LINE = 12, 64
# A table with a slot for each possible value beats a hash table up to this many slots a value.
_SLOTS_A_VALUE = 8
_RADIX_BITS = 9
_RADIX = 1 << _RADIX_BITS
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_BYTE_POINTER = ir.IntType(8).as_pointer()


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        flags = [ir.IntType(32)(value) for value in (0, 3, 1)]  # To read, soon, as data.
        kind = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], _BYTE_POINTER), *flags])

    return numba.void(numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _copy(_: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = (builder.inttoptr(address, _BYTE_POINTER) for address in arguments[:2])
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return numba.void(numba.int64, numba.int64, numba.int64), generate


@_compiled(inline="always")  # type: ignore[untyped-decorator]
def _prefetch_row(address: int, size: int) -> None:
    for offset in range(0, min(size, 8 * _CACHE_LINE) + _CACHE_LINE - 1, _CACHE_LINE):
        _prefetch(address + offset)


def _read_only(array: Tensor, dtype: Any = None) -> Tensor:
    """Return a contiguous view. Numba compiles again for each combination of writable arguments."""
    view = np.require(array, dtype, ["C", "A"]).view(np.ndarray)
    view.flags.writeable = False
    return view


@_compiled(fastmath={"contract"})  # type: ignore[untyped-decorator]
def _combine_rows(
    table: Tensor,
    ids: Tensor,
    splits: Tensor,
    weights: Tensor,
    power: int,
    sums: Tensor,
    start: int,
    stop: int,
) -> None:
    base, size, last = np.int64(table.ctypes.data), table.shape[1] * table.itemsize, len(ids) - 1
    for sample in range(start, stop):
        total, first, end = sums[sample], splits[sample], splits[sample + 1]
        total[:] = 0
        # Four rows at a time, since a sum stays in a register only within one statement.
        for term in range(first, end - 3, 4):
            for ahead in range(_AHEAD, _AHEAD + 4):
                _prefetch_row(base + ids[min(term + ahead, last)] * size, size)
            a, b, c, d = (
                table[ids[term]],
                table[ids[term + 1]],
                table[ids[term + 2]],
                table[ids[term + 3]],
            )
            w, x, y, z = weights[term], weights[term + 1], weights[term + 2], weights[term + 3]
            for n in range(len(total)):
                total[n] = total[n] + w * a[n] + x * b[n] + y * c[n] + z * d[n]
        for term in range(end - (end - first) % 4, end):
            _prefetch_row(base + ids[min(term + _AHEAD, last)] * size, size)
            a, w = table[ids[term]], weights[term]
            for n in range(len(total)):
                total[n] += w * a[n]
        if power:
            divisor = sums.dtype.type(0)
            for w in weights[first:end]:
                divisor += w * w if power == 2 else w
            divisor = np.sqrt(divisor) if power == 2 else divisor
            for n in range(len(total)):
                total[n] = total[n] / divisor if divisor != 0 else 0


def combined(table: Tensor, ids: Tensor, splits: Tensor, weights: Tensor, combiner: str) -> Tensor:
    """Return each sample's weighted rows combined, in the dtype that the table and the weights share."""
    sums = np.empty((len(splits) - 1, table.shape[1]), table.dtype)
    given = _read_only(table), _read_only(ids), _read_only(splits, np.int64), _read_only(weights)
    work = functools.partial(_combine_rows, *given, ("sum", "mean", "sqrtn").index(combiner), sums)
    in_parts(work, len(sums), len(ids) * table[:1].nbytes)
    return sums


@_compiled  # type: ignore[untyped-decorator]
def _copy_rows(
    shards: Tensor,
    ids: Tensor,
    rows: int,
    by_mod: bool,
    size: int,
    target: int,
    start: int,
    stop: int,
) -> None:
    count = len(shards)
    shorter, longer_ones = divmod(rows, count)
    addresses = np.empty(min(stop - start, 1024) + _AHEAD, np.int64)
    for first in range(start, stop, 1024):
        length = min(stop - first, 1024)
        for place in range(length + _AHEAD):
            id_ = ids[min(first + place, stop - 1)]
            if by_mod:
                row, shard = divmod(id_, count)
            elif id_ < longer_ones * (shorter + 1):
                shard, row = divmod(id_, shorter + 1)
            else:
                shard, row = divmod(id_ - longer_ones, shorter)
            addresses[place] = shards[shard] + row * size
        for place in range(length):
            _prefetch_row(addresses[place + _AHEAD], size)
            _copy(target + (first + place) * size, addresses[place], size)


def take_rows(shards: Sequence[Tensor], ids: Tensor, strategy: str) -> Tensor:
    """Return a row for each id, from contiguous shards of any dtype."""
    found = np.empty(ids.shape + shards[0].shape[1:], shards[0].dtype)
    addresses = np.array([shard.ctypes.data for shard in shards], np.int64)
    layout = sum(map(len, shards)), strategy == "mod", found.nbytes // max(ids.size, 1)
    flat = _read_only(ids.ravel(), np.int64)
    work = functools.partial(_copy_rows, addresses, flat, *layout, found.ctypes.data)
    in_parts(work, ids.size, found.nbytes)
    return found


@_compiled  # type: ignore[untyped-decorator]
def _put_rows(table: int, ids: Tensor, rows: int, size: int) -> None:
    for place, id_ in enumerate(ids):
        _prefetch_row(table + ids[min(place + _AHEAD, len(ids) - 1)] * size, size)
        _copy(table + id_ * size, rows + place * size, size)


def put_rows(table: Tensor, ids: Tensor, rows: Tensor) -> None:
    """Overwrite rows of a contiguous matrix."""
    rows = _read_only(rows, table.dtype)
    _put_rows(table.ctypes.data, _read_only(ids, np.int64), rows.ctypes.data, table[:1].nbytes)


@_compiled(fastmath={"contract"})  # type: ignore[untyped-decorator]
def _add_terms(
    values: Tensor, sources: Tensor, weights: Tensor, targets: Tensor, sums: Tensor
) -> None:
    for term, weight in enumerate(weights):
        source, target = sources[term], targets[term]
        for n in range(values.shape[1]):
            sums[target, n] += weight * values[source, n]


def weighted_sums(
    values: Tensor, sources: Tensor, weights: Tensor, targets: Tensor, size: int
) -> Tensor:
    """Return `size` rows, of which row `targets[k]` gains `weights[k] * values[sources[k]]`."""
    sums = np.zeros((size, values.shape[1]), np.result_type(values, weights))
    _add_terms(*map(_read_only, (values, sources, weights, targets)), sums)
    return sums


@_compiled  # type: ignore[untyped-decorator]
def _number_dense(
    values: Tensor, least: int, table: Tensor, packed: Tensor, places: Tensor
) -> None:
    base, count, last = np.int64(table.ctypes.data), 0, len(values) - 1
    for position, value in enumerate(values):
        _prefetch(base + 4 * (values[min(position + 2 * _AHEAD, last)] - least))
        place = table[value - least]
        is_new = place == 0
        packed[count] = value  # The next new value overwrites one that is not.
        count += is_new
        place += count * is_new
        table[value - least], places[position] = place, place - 1
    packed[count : count + 1] = 0


@_compiled  # type: ignore[untyped-decorator]
def _number_hashed(
    values: Tensor, bits: int, table: Tensor, packed: Tensor, places: Tensor
) -> None:
    base, count, last = np.int64(table.ctypes.data), 0, len(values) - 1
    shift = np.uint64(64 - bits)
    for position, value in enumerate(values):
        later = np.uint64(values[min(position + 2 * _AHEAD, last)])
        _prefetch(base + 4 * np.int64((later * _GOLDEN_RATIO) >> shift))
        slot = np.int64((np.uint64(value) * _GOLDEN_RATIO) >> shift)
        while table[slot] and packed[table[slot] - 1] != value:
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot]:
            packed[count] = value
            count += 1
            table[slot] = count
        places[position] = table[slot] - 1


def distinct(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return an int32 or int64 vector's distinct values, padded with 0, and each value's place among them."""
    values = _read_only(values)
    packed, places = np.zeros(len(values), values.dtype), np.empty(len(values), np.int32)
    least = int(values.min())
    # A slot holds a value's place counted from 1, or 0 until the value is seen.
    if (span := int(values.max()) - least + 1) <= _SLOTS_A_VALUE * len(values):
        _number_dense(values, least, np.zeros(span, np.int32), packed, places)
    else:
        bits = len(values).bit_length() + 1
        _number_hashed(values, bits, np.zeros(1 << bits, np.int32), packed, places)
    return packed, places


@_compiled  # type: ignore[untyped-decorator]
def _by_id(ids: Tensor, rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    order, spare = np.arange(len(ids)), np.empty(len(ids), np.int64)
    shift, greatest = 0, ids.max() if len(ids) else 0
    while greatest >> shift:  # A stable sort by one digit after another.
        starts = np.zeros(_RADIX + 1, np.int64)
        for id_ in ids:
            starts[((id_ >> shift) & (_RADIX - 1)) + 1] += 1
        starts = starts.cumsum()
        for term in order:
            digit = (ids[term] >> shift) & (_RADIX - 1)
            spare[starts[digit]] = term
            starts[digit] += 1
        order, spare, shift = spare, order, shift + _RADIX_BITS
    distinct, places, kept_rows = np.empty((3, len(ids)), np.uint32)
    kept_weights, count, kept, before = np.empty(len(ids), np.float32), 0, 0, -1
    for term in order:
        count += ids[term] != before
        distinct[count - 1] = before = ids[term]
        places[kept], kept_rows[kept], kept_weights[kept] = count - 1, rows[term], weights[term]
        kept += rows[term] >= 0
    return distinct[:count], places[:kept], kept_rows[:kept], kept_weights[:kept]


def by_id(ids: Tensor, rows: Tensor, weights: Tensor) -> tuple[Tensor, ...]:
    """Return the distinct ids, and in their order the place, row and weight of each term that has a row."""
    return _by_id(
        _read_only(ids, np.int64), _read_only(rows, np.int64), _read_only(weights, np.float64)
    )
