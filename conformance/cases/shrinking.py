"""Shrinks a failing case by greedy reduction.

Candidates drop an argument, cut or remove axes, simplify values or widen a dtype. The first one
that still fails replaces the case, and the search starts again, until none fails or the budget is
spent.

This works on the failing case itself and not on the draws that made it, so golden vectors shrink
too, and each new shape, which may cost a compilation, is a deliberate step.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from opspec._base import dtypes
from opspec.codegen.model import Attr, Input
from opspec.conformance.case import ArgumentDict, Case, Value
from opspec.conformance.tensors import Array, cast, dtype_of, map_arrays

_ATTEMPTS = 1500
_FEW_VALUES, _FEW_ITEMS = 60, 8


def shrink(case: Case, still_fails: Callable[[Case], bool], is_spent: Callable[[], bool]) -> Case:
    """Return the smallest failing case found before `is_spent()` becomes true."""
    tried = {case.id}
    improved = True
    while improved:
        improved = False
        for arguments, layout in _smaller(case):
            candidate = Case(case.op, arguments, layout=layout)
            if len(tried) > _ATTEMPTS or is_spent():
                return case
            if candidate.id not in tried:
                tried.add(candidate.id)
                if still_fails(candidate):
                    case, improved = candidate, True
                    break
    return case


def _smaller(case: Case) -> Iterator[tuple[ArgumentDict, str]]:
    arguments = dict(case.arguments)
    if case.layout != "native":
        yield arguments, "native"
    # New values cost no compilation, so they go first unless there are too many to get through.
    steps = [_fewer_elements, _fewer_axes]
    steps.insert(0 if case.size <= _FEW_VALUES else len(steps), _simpler_values)
    for changes in (_fewer_arguments, *steps, _wider_floats):
        yield from ((changed, case.layout) for changed in changes(case, arguments))


def _fewer_arguments(case: Case, arguments: ArgumentDict) -> Iterator[ArgumentDict]:
    for name, value in arguments.items():
        argument = case.op.arguments[name]
        if not argument.required if isinstance(argument, Attr) else argument.optional:
            yield {other: item for other, item in arguments.items() if other != name}
        if isinstance(argument, Input) and argument.is_list and value and len(value) > 1:
            yield arguments | {name: value[:1]}
            yield arguments | {name: value[:-1]}
        if isinstance(argument, Attr):
            yield from (arguments | {name: each} for each in _simpler_attribute(argument, value))


def _simpler_attribute(attr: Attr, value: Value) -> Iterator[object]:
    """Yield a scalar as 0 or 1, and a list with an item fewer or with one nearer to 0."""
    if attr.type == "scalar" and value not in (0, 1):
        yield from (0, 1)
    if isinstance(value, tuple):
        if attr.is_list:
            yield from (value[:n] + value[n + 1 :] for n in range(min(len(value), _FEW_ITEMS)))
        yield from _nearer_zero(value)


def _nearer_zero(value: object) -> Iterator[object]:
    if type(value) is int:
        yield from dict.fromkeys(n for n in (0, 1, int(value / 2)) if abs(n) < abs(value))
    elif isinstance(value, tuple):
        for n, item in enumerate(value[:_FEW_ITEMS]):
            yield from ((*value[:n], each, *value[n + 1 :]) for each in _nearer_zero(item))


def _fewer_elements(case: Case, arguments: ArgumentDict) -> Iterator[ArgumentDict]:
    """Shorten all axes of one size, or a single axis, and clip indices to the new size."""
    numbers = {value for value in arguments.values() if type(value) is int}
    for size in sorted(
        {size for array in case.arrays for size in array.shape} | numbers, reverse=True
    ):
        axes = [
            (id(array), axis)
            for array in case.arrays
            for axis, found in enumerate(array.shape)
            if found == size
        ]
        for new in dict.fromkeys(
            n for n in (1, size // 2, size * 3 // 4, size * 15 // 16, size - 1) if 0 < n < size
        ):
            for cut in [axes, *([axis] for axis in axes[:6] if len(axes) > 1)]:
                for part in (slice(new), slice(size - new, None)):

                    def shorten(
                        array: Array, cut: list[tuple[int, int]] = cut, part: slice = part
                    ) -> Array:
                        key = [
                            part if (id(array), axis) in cut else slice(None)
                            for axis in range(array.ndim)
                        ]
                        return np.asarray(array[tuple(key)])

                    shorter = map_arrays(shorten, arguments)
                    resized = shorter | {
                        n: new for n, v in arguments.items() if type(v) is int and v == size
                    }
                    yield shorter
                    yield resized
                    for top in (new - 1, new):
                        yield map_arrays(functools.partial(_clipped, top=top), resized)


def _is_index(array: Array) -> bool:
    return dtype_of(array) in ("int32", "int64")


def _clipped(array: Array, top: int) -> Array:
    return np.asarray(np.minimum(array, top)) if _is_index(array) else array


def _replaced(array: Array, old: Array, new: Array) -> Array:
    return new if array is old else array


def _fewer_axes(case: Case, arguments: ArgumentDict) -> Iterator[ArgumentDict]:
    for axis in (0, -1):

        def drop(array: Array, axis: int = axis) -> Array:
            return array.squeeze(axis) if array.ndim and array.shape[axis] == 1 else array

        dropped = map_arrays(drop, arguments)
        yield dropped
        yield from (dropped | {n: v - 1} for n, v in arguments.items() if type(v) is int and v > 0)
        yield from (arguments | {name: dropped[name]} for name in arguments)
        # A list with an item for each axis loses that item too.
        counted = [
            a.name for a in case.op.attrs if a.count and type(arguments.get(a.name)) is tuple
        ]
        if counted:
            yield dropped | {n: arguments[n][:-1] if axis else arguments[n][1:] for n in counted}


def _wider_floats(case: Case, arguments: ArgumentDict) -> Iterator[ArgumentDict]:
    """Yield the call in float32, so that it keeps half precision only if that is part of the cause."""
    yield map_arrays(
        lambda a: a.astype(np.float32) if dtype_of(a) in dtypes.LOW_PRECISION else a, arguments
    )


def _simpler_values(case: Case, arguments: ArgumentDict) -> Iterator[ArgumentDict]:
    for array in case.arrays:
        if dtype_of(array) not in dtypes.ALL:
            continue
        wide = cast(array, "complex128")
        plain = np.asarray(((wide == 0) | (wide == 1)) & ~np.signbit(wide.real))
        whole = [~plain] if not plain.all() else []
        single = [
            np.arange(array.size).reshape(array.shape) == n for n in np.flatnonzero(~plain)[:12]
        ]
        for where in whole + single:
            for value in (0, 1) if _is_index(array) else (1, 0):
                simpler = np.where(where, np.array(value, array.dtype), array)
                yield map_arrays(functools.partial(_replaced, old=array, new=simpler), arguments)
