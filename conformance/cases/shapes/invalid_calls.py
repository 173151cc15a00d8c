"""Small changes to a valid call's dtypes, shapes and attributes, to break the rules that need no values."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator

import numpy as np

from opspec._base import dtypes
from opspec.codegen.model import Attr, Input, Op
from opspec.conformance.case import ArgumentDict, Value
from opspec.conformance.cases.shapes.forms import is_converted
from opspec.conformance.expected.interpreter import UNEVALUABLE, CallAnalysis
from opspec.conformance.tensors import (
    Array,
    cast,
    dtype_of,
    integer_limits,
    is_inexact,
    narrow_dtype,
)

_WRONG_TYPES: dict[str, tuple[object, ...]] = {
    "int": (1.5, "1", True),
    "size": (1.5, "1", True),
    "float": ("1", True),
    "bool": (1, "yes"),
    "str": (1, True),
    "dtype": ("float31", 32),
    "object": (1.5, "?"),
    "scalar": ("1", (1,)),
    "pair": (1.5, (1,), (1, 2, 3), (1, 1.5)),
}


def perturbations(
    op: Op, arguments: ArgumentDict, analysis: CallAnalysis, rng: random.Random
) -> Iterator[tuple[str, ArgumentDict]]:
    """Yield copies of a valid call with one change each, and a name for the kind of change."""
    for tensor in op.inputs:
        if arguments.get(tensor.name) is not None and tensor.dtypes:
            for kind, value in _input_changes(tensor, arguments[tensor.name], rng):
                yield kind, arguments | {tensor.name: value}
    for attr in op.attrs:
        for kind, value in _attr_changes(attr, analysis, rng):
            yield f"attribute {attr.name} {kind}", arguments | {attr.name: value}
    for variable in op.types:  # All the inputs of one type variable at once.
        sharing = [
            t.name
            for t in op.inputs
            if t.type_variable == variable and isinstance(arguments.get(t.name), np.ndarray)
        ]
        dtype = rng.choice(
            [name for name in dtypes.GROUPS["any"] if name not in op.types[variable]] or ["str"]
        )
        yield dtype, arguments | {name: _in_dtype(arguments[name], dtype) for name in sharing}


def _in_dtype(array: Array, dtype: str) -> Array:
    """Without 64-bit dtypes the call may still be valid. It then needs values that keep to the hints."""
    is_alike = narrow_dtype(dtype) == narrow_dtype(dtype_of(array))
    return cast(array, dtype) if is_alike else np.zeros(array.shape, dtype)


def _input_changes(tensor: Input, value: Value, rng: random.Random) -> Iterator[tuple[str, object]]:
    if not tensor.is_list:
        yield from _array_changes(tensor, value, rng)
        return
    yield "none", ()
    yield "fewer", value[:-1]
    if value:
        yield "more", (*value, value[-1])
        number = rng.randrange(len(value))
        for kind, changed in _array_changes(tensor, value[number], rng):
            yield f"{kind} {min(number, 1)}", (*value[:number], changed, *value[number + 1 :])
            yield f"{kind} all", (changed,) * len(value)


def _array_changes(tensor: Input, array: Array, rng: random.Random) -> Iterator[tuple[str, Array]]:
    refused = [name for name in dtypes.GROUPS["any"] if name not in tensor.dtypes] or ["str"]
    for dtype in (rng.choice(refused), rng.choice(tensor.dtypes)):
        yield dtype, _in_dtype(array, dtype)
    shape = list(array.shape)
    shapes = {"longer": [*shape, 1], "shorter": shape[:-1], "headless": shape[1:], "scalar": []}
    for axis, size in enumerate(shape):
        for kind, changed in (
            ("grown", size + 1),
            ("shrunk", max(size - 1, 0)),
            ("emptied", 0),
            ("unit", 1),
        ):
            shapes[f"{kind} {axis}"] = [*shape[:axis], changed, *shape[axis + 1 :]]
    for kind, new in shapes.items():
        if new != shape:
            yield (
                kind.split()[0],
                np.resize(array, new) if array.size else np.zeros(new, dtype_of(array)),
            )


def _attr_changes(
    attr: Attr, analysis: CallAnalysis, rng: random.Random
) -> Iterator[tuple[str, object]]:
    current = analysis.names.get(attr.name)
    changes: list[tuple[str, object]] = [
        (type(wrong).__name__, wrong) for wrong in _WRONG_TYPES[attr.item_type]
    ]
    if attr.dtype and (dtype := analysis.value(attr.dtype.expr)) in dtypes.ALL:
        least, most = (-1, 1) if is_inexact(dtype) else integer_limits(dtype)
        changes += [("under", least - 1), ("over", most + 1), ("fraction", 0.5)]
    if attr.item_type in ("int", "size", "float", "pair", "scalar"):
        wrong_types = len(changes)
        step = 0.5 if attr.item_type == "float" else 1
        for kind, bound, sign in (("below", attr.min, -1), ("above", attr.max, 1)):
            try:
                changes += [(kind, analysis.value(bound.expr) + sign * step)] if bound else []
            except UNEVALUABLE:
                continue
        changes += [
            ("near", current + sign * step) for sign in (-1, 1) if isinstance(current, int | float)
        ]
        changes += [("other", rng.randint(-6, 9)), ("zero", 0)]
        if attr.item_type == "float":
            changes.append(("infinite", math.inf))
        if attr.item_type == "pair":
            changes[wrong_types:] = [
                (kind, rng.choice(((n, 0), (0, n), (n, n)))) for kind, n in changes[wrong_types:]
            ]
    else:
        usual = dtypes.GROUPS["any"]
        # Where the choices are all of the usual dtypes, only a newer one breaks their rule.
        named = dtypes.ALL[len(usual) :] if attr.choices == usual else usual
        others = {"dtype": named, "bool": (False, True)}.get(
            attr.item_type, ("other", *attr.choices)
        )
        changes += [("other", rng.choice(others)), ("first", others[0])]
    if attr.is_list:
        items = current if isinstance(current, tuple) else ()
        singles = [(f"single {kind}", value) for kind, value in changes if attr.accepts_single]
        changes = [(kind, (*items[:-1], value)) for kind, value in changes] + singles
        changes += [("scalar", 1), ("fewer", items[:-1]), ("more", (*items, *items[:1]))]
        if attr.rank and items:  # One axis, counted from both ends.
            again = items[0] - analysis.value(attr.rank.expr)
            changes.append(("repeated", (items[0], *items[1:-1], again)))
        if is_converted(attr):
            changes.append(("none inside", (*items[:-1], None)))
    if attr.words:
        changes.append(("word", "other"))
    yield from changes
