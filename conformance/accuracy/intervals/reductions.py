"""Reductions, scans and scatters. Their bounds hold for any order of combining the elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike, DTypeLike

from opspec.conformance.accuracy.intervals import intervals
from opspec.conformance.accuracy.intervals.array import Bounded, alike, as_float, lifted
from opspec.conformance.accuracy.intervals.choices import converted, truth, where
from opspec.conformance.accuracy.intervals.movement import join, move, set_item
from opspec.conformance.accuracy.intervals.run import current, untaped
from opspec.conformance.accuracy.intervals.tape import record, scaled, through_sum
from opspec.conformance.accuracy.numpy_api.followed import Axes, decided
from opspec.conformance.accuracy.precision import Unsupported
from opspec.conformance.tensors import Array

_GREATEST, _LEAST = (np.maximum, np.fmax, np.logical_or), (np.minimum, np.fmin, np.logical_and)
# PyTorch's gradient of a product divides it by each factor: the units of one more `*`, and of a `/`.
_BY_QUOTIENT = 1 + 4


@dataclass(frozen=True)
class _Groups:
    """Says which elements are combined into which result."""

    #: Combines a plane's elements by a ufunc.
    fold: Callable[[np.ufunc, Array], Array]
    #: Gives each element its group's entry of a folded plane, or one that broadcasts to that.
    spread: Callable[[Array], Array]
    #: How many elements each one's group has, in a shape that broadcasts to theirs.
    lengths: Array | int


def _sum(x: Bounded, add: Callable[[Array], Array]) -> Bounded:
    """Return the sums that `add` forms, without putting them on the tape."""
    if not x.is_floating:
        value = add(x.value if x.dtype == np.uint64 else x.value.astype(np.int64))
        if not (x.low < x.high).any():
            return Bounded.fresh(value, value, value)
        is_unsure = add((x.low < x.high) * 1) > 0
        return Bounded.fresh(value, *(np.where(is_unsure, add(end), value) for end in x.ends))
    value = add(x.value)
    if current().is_whole:
        intervals.note_whole(x.value, add(np.abs(x.value)))
    return Bounded.fresh(value, *intervals.summed(*x.ends, add))


def _extreme(function: np.ufunc, x: Bounded, groups: _Groups) -> Bounded:
    value = groups.fold(function, x.value)
    on_ends = function if x.is_floating else np.maximum if function in _GREATEST else np.minimum
    low, high = (groups.fold(on_ends, end) for end in x.ends)
    result = Bounded.fresh(value, low, high)
    if (is_open := intervals.is_open(*x.ends)).any():
        has_open = groups.fold(np.add, is_open * 1) > 0
        result = Bounded.fresh(value, *intervals.opened(low, high, has_open & ~np.isnan(low)))
    if not x.varies:
        return result
    # The elements that may be the extreme share its gradient in any way.
    may = x.high >= groups.spread(low) if function in _GREATEST else x.low <= groups.spread(high)
    count = groups.spread(groups.fold(np.add, may * 1))
    is_it = x.value == groups.spread(value)
    share = is_it / np.maximum(groups.spread(groups.fold(np.add, is_it * 1)), 1)
    derivative = Bounded.fresh(share, may & (count == 1), may)
    return record(
        result, [x], lambda cotangent, *_: [scaled(derivative, cotangent.each(groups.spread))]
    )


def _combined(function: np.ufunc, x: Bounded, groups: _Groups) -> Bounded:
    if function in (np.logical_or, np.logical_and):
        return _extreme(function, truth(x), groups)
    if function in _GREATEST + _LEAST:
        return _extreme(function, x, groups)
    if function is not np.add:
        raise Unsupported(f"a reduction or a scatter by numpy.{function.__name__}")

    def backward(cotangent: Bounded, *_: Bounded) -> list[Bounded]:
        return [through_sum(cotangent.each(groups.spread), groups.lengths)]

    return record(_sum(x, lambda plane: groups.fold(np.add, plane)), [x], backward)


def _axes(axis: Axes, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(decided(axis), rank)


def _as_last_axis(x: Bounded, axes: tuple[int, ...]) -> Bounded:
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    moved = move(np.moveaxis, x, axes, range(-len(axes), 0))
    return moved.reshape(*kept, math.prod(x.shape[axis] for axis in axes))


def _neutral(function: np.ufunc) -> float:
    if function.identity is not None:
        return function.identity
    return -np.inf if function in _GREATEST else np.inf


def reduce(
    function: np.ufunc,
    array: ArrayLike,
    axis: Axes = 0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Bounded:
    """Reduce as a ufunc does. A floating `dtype` changes nothing: a kernel has its own."""
    x: Any = lifted(array)
    if dtype is not None:
        x = as_float(x) if np.dtype(dtype).kind == "f" else converted(x, dtype)
    if where is not True:
        x = np.where(
            where,
            x,
            _neutral(function) if initial is None or function.identity is not None else initial,
        )
    axes = _axes(axis, x.ndim)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    length = math.prod(x.shape[axis] for axis in axes)
    if function in (np.logical_or, np.logical_and) and not length:
        x, initial = truth(x), function.identity if initial is None else initial
    if initial is not None and not length:
        result, initial = move(np.broadcast_to, alike(x, initial)[1], kept).each(np.copy), None
    elif function is np.logaddexp:
        result = log_sum_exp(as_float(x), axes)
    elif function is np.multiply:
        ones = np.ones((*_as_last_axis(x, axes).shape[:-1], 1), np.int64)
        factors = join(np.concatenate, [ones, _as_last_axis(x, axes)], -1)
        result = _product(factors).reshape(kept)
    else:
        groups = _Groups(lambda f, plane: f.reduce(plane, axes, keepdims=True), np.asarray, length)
        result = _combined(function, x, groups)
    result = result if initial is None else function(result, initial)
    return result if keepdims else move(np.squeeze, result, axes)


def log_sum_exp(x: Bounded, axes: tuple[int, ...]) -> Bounded:
    """Return the logarithm of the sum of the exponentials, computed from the greatest element."""
    with untaped():
        peak = np.max(x.value, axes, keepdims=True, initial=-np.inf)
        peak = np.where(np.isfinite(peak), peak, 0)
    # A backward pass takes the slopes as exp(x - result), and that result has been rounded.
    slack = np.abs(peak) * current().precision.working.unit if current().is_taped else 0
    shift = Bounded.fresh(peak, peak - slack, peak + slack)
    return np.log(np.sum(np.exp(x - shift), axes, keepdims=True)) + shift


def _in_any_order(factors: Bounded, product: Bounded, add: Callable[[Array], Array]) -> Bounded:
    """Widen a product where, in some order of its factors, a partial product leaves the range."""
    if not product.is_floating:
        return product
    precision = current().precision
    format = precision.storage if precision.stores_steps else precision.working
    logs = np.log(
        np.abs(np.where(np.isfinite(factors.value) & (factors.value != 0), factors.value, 1))
    )
    overflows = add(np.maximum(logs, 0)) > math.log(format.largest / 2)
    underflows = add(np.minimum(logs, 0)) < math.log(format.smallest_normal * 2)
    # What has underflowed is off by up to its own size, and may be scaled up again.
    low = np.where(underflows, np.minimum(product.low * 2, 0), product.low)
    high = np.where(underflows, np.maximum(product.high * 2, 0), product.high)
    product.low[...], product.high[...] = intervals.opened(low, high, overflows & ~np.isnan(low))
    return product


def _row_sums(plane: Array) -> Array:
    return plane.sum(-1, keepdims=True)


def _by_each_factor(cotangent: Bounded, _: Bounded, factors: Bounded) -> list[Bounded]:
    """Return a product's gradient: for each factor, the cotangent times all the others."""
    chain = join(np.concatenate, [through_sum(cotangent, factors.shape[-1]), factors], -1)
    ones = np.ones(cotangent.shape, np.int64)
    from_the_end = join(np.concatenate, [ones, factors[..., :0:-1]], -1)
    before, after = (accumulate(np.multiply, each, -1) for each in (chain[..., :-1], from_the_end))
    shares = scaled(before, after[..., ::-1])
    shares = Bounded.fresh(shares.value, *intervals.stepped(*shares.ends, _BY_QUOTIENT))
    return [_in_any_order(chain, shares, _row_sums)]


def _product(factors: Bounded) -> Bounded:
    """Multiply along the last axis. Every order takes the same number of roundings."""
    with untaped():
        left = factors
        while (length := left.shape[-1]) > 1:
            half = length // 2
            pairs = left[..., :half] * left[..., half : 2 * half]
            left = join(np.concatenate, [pairs, left[..., 2 * half :]], -1)
    product = _in_any_order(factors, Bounded.fresh(left.value, *left.ends), _row_sums)
    return record(product, [factors], _by_each_factor)


def accumulate(
    function: np.ufunc, array: ArrayLike, axis: int = 0, dtype: DTypeLike | None = None
) -> Bounded:
    x = as_float(array) if dtype is not None and np.dtype(dtype).kind == "f" else lifted(array)
    axis = normalize_axis_index(axis, x.ndim)
    if function is np.add:

        def backward(cotangent: Bounded, *_: Bounded) -> list[Bounded]:
            flipped = move(np.flip, through_sum(cotangent, x.shape[axis]), axis)
            return [move(np.flip, accumulate(np.add, flipped, axis), axis)]

        return record(_sum(x, lambda plane: np.cumsum(plane, axis)), [x], backward)
    if function not in (*_GREATEST, *_LEAST, np.multiply, np.logaddexp):
        raise Unsupported(f"numpy.{function.__name__}.accumulate")
    x = move(np.moveaxis, x, axis, -1)
    scanned, reach = x.each(np.copy), 1
    while reach < x.shape[-1]:
        joined = function(scanned[..., :-reach], scanned[..., reach:])
        scanned, reach = join(np.concatenate, [scanned[..., :reach], joined], -1), 2 * reach
    if function is np.multiply:
        _in_any_order(x, scanned, lambda plane: np.cumsum(plane, -1))
    if function is np.logaddexp:
        # One element at a time, each partial result is rounded, and so is a logarithm below 1.
        sizes = np.maximum.accumulate(np.nan_to_num(np.abs(scanned.value), posinf=0), -1)
        slack = intervals.sum_share(np.arange(x.shape[-1])) * (sizes + 8)
        scanned.low[...], scanned.high[...] = scanned.low - slack, scanned.high + slack
    return move(np.moveaxis, scanned, -1, axis)


def _scattered(function: np.ufunc, start: Bounded, places: Array, updates: Any) -> Bounded:
    """Return `start` with each update combined into the element that `places` numbers."""
    updates = move(np.broadcast_to, updates, places.shape)
    if function is np.subtract:
        function, updates = np.add, -updates
    if {start.dtype.name, updates.dtype.name} == {"int64", "uint64"}:
        updates = converted(updates, start.dtype)  # Joined, they would be float64.
    terms = join(np.concatenate, [move(np.ravel, each) for each in (start, updates)])

    def fold(combine: np.ufunc, plane: Array) -> Array:
        folded = plane[: start.size].copy()
        combine.at(folded, places.ravel(), plane[start.size :])
        return folded

    def spread(plane: Array) -> Array:
        return np.concatenate([plane, plane[places.ravel()]])

    lengths: Array | int = 0  # Only a gradient needs them.
    if current().is_taped:
        lengths = spread(np.bincount(places.ravel(), minlength=start.size) + 1)
    return move(np.reshape, _combined(function, terms, _Groups(fold, spread, lengths)), start.shape)


def at(function: np.ufunc, array: ArrayLike, indices: ArrayLike, updates: ArrayLike) -> None:
    if not isinstance(array, Bounded):
        raise Unsupported(
            f"numpy.{function.__name__}.at on a plain array, which would drop the bound"
        )
    places = np.asarray(np.arange(array.size).reshape(array.shape)[decided(indices)])
    is_touched = np.zeros(array.size, bool)
    is_touched[places] = True
    result = _scattered(function, array, places, updates)
    set_item(array, ..., where(is_touched.reshape(array.shape), result, array))


def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> Bounded:
    ids = decided(x)
    counts = np.bincount(ids, minlength=minlength)
    if weights is None:
        return lifted(counts)
    return _scattered(np.add, lifted(np.zeros(len(counts))), np.asarray(ids), as_float(weights))


def argmax(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Bounded:
    """Find the first greatest element. Its place lies among those of the elements that may be it."""
    x = lifted(a)
    place = np.argmax(x.value, axis, keepdims=keepdims)
    may = x.high >= np.max(x.low, axis, keepdims=True)
    is_unsure = (may & (x.low < x.high)).any(axis, keepdims=keepdims)
    first = np.argmax(may, axis, keepdims=keepdims)
    last = np.size(may, axis) - 1 - np.argmax(np.flip(may, axis), axis, keepdims=keepdims)
    ends = np.where(is_unsure, first, place), np.where(is_unsure, last, place)
    has_open = intervals.is_open(*x.ends).any(axis, keepdims=keepdims)
    return Bounded.fresh(place, *intervals.opened(*ends, has_open))


def argmin(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Bounded:
    x = lifted(a)
    reversed_order = -x.value if x.is_floating else ~x.value
    return argmax(Bounded(reversed_order, -x.high, -x.low), axis, keepdims=keepdims)
