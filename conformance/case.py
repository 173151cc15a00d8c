"""A case: one call of an op, from a spec's example, a golden vector or the generator."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec._base.diagnostics import FileErrors
from opspec.codegen.model import Attr, Example, Input, Op
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator, interpret
from opspec.conformance.tensors import (
    Array,
    arrays_in,
    cast,
    dtype_of,
    exact,
    float_limits,
    integer_limits,
    is_inexact,
    map_arrays,
)

LARGE = 200
#: How tensors are handed over: as the backend's own, as its variables, or as NumPy arrays.
LAYOUTS = ("native", "variable", "strided", "read-only")
KINDS = (
    *("empty", "size-1", "scalar", "large", "nan", "infinity", "signed-zero", "subnormal", "ties"),
    *("duplicates", "negative", "integer-extreme", "64-bit-value", *LAYOUTS[1:]),
)


@dataclass(frozen=True)
class Stated:
    """What an example or a golden vector says of its call. Gradients are for cotangents of ones."""

    outputs: Mapping[str, Any] | None = None
    rule: str | None = None
    error: str | None = None
    compiled: Mapping[str, Any] | None = None
    gradients: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """Tensors are NumPy arrays and lists are tuples. An argument that is left out takes its default."""

    op: Op
    arguments: Mapping[str, Any]
    label: str = "generated"
    layout: str = "native"
    stated: Stated | None = None
    #: Results that depend on the case alone, shared between backends and modes.
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def signature(self) -> str:
        """All of the call but its tensors' values: cases that share it share a compilation."""
        return (
            repr(map_arrays(lambda a: (dtype_of(a), a.shape), dict(self.arguments))) + self.layout
        )

    @cached_property
    def id(self) -> str:
        digest = hashlib.sha256(f"{self.op.name} {self.label} {self.signature}".encode())
        for array in self.arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()[:10]

    @cached_property
    def arrays(self) -> list[Array]:
        return arrays_in(dict(self.arguments))

    @cached_property
    def size(self) -> int:
        return sum(array.size + array.ndim for array in self.arrays)

    @cached_property
    def dtypes(self) -> frozenset[str]:
        chosen = [self.arguments.get(attr.name) for attr in self.op.attrs if attr.type == "dtype"]
        return frozenset(
            name for name in [*map(dtype_of, self.arrays), *chosen] if name in dtypes.ALL
        )

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The awkward situations that the case has."""
        kinds = {
            kind for array in self.arrays if dtype_of(array) in dtypes.ALL for kind in _kinds(array)
        }
        return frozenset(kinds | ({self.layout} - {"native"}))


def _kinds(array: Array) -> list[str]:
    dtype = dtype_of(array)
    found = {
        "empty": not array.size,
        "size-1": 1 in array.shape,
        "scalar": not array.ndim,
        "large": max(array.shape, default=0) >= LARGE,
    }
    if not any(array.strides):  # One value stands for all, and may stand for billions.
        array = array.flat[:2]
    if array.size and is_inexact(dtype):
        real = exact(array).real
        found |= {
            "nan": np.isnan(real).any(),
            "infinity": np.isinf(real).any(),
            "signed-zero": (np.signbit(real) & (real == 0)).any(),
            "subnormal": (
                (real != 0) & (np.abs(real) < float(float_limits(dtype).smallest_normal))
            ).any(),
            "ties": len(np.unique(real)) < real.size,
        }
    elif array.size and dtype != "bool":
        least, most = int(array.min()), int(array.max())
        found |= {
            "duplicates": len(np.unique(array)) < array.size,
            "negative": least < 0,
            "integer-extreme": most == integer_limits(dtype)[1]
            or 0 > least == integer_limits(dtype)[0],
            "64-bit-value": most >= 2**32 or least < -(2**31),
        }
    return [kind for kind, present in found.items() if present]


def _example_tensor(value: Any, allowed: tuple[str, ...]) -> Array:
    """Plain lists take int32 or float32 where they can, so that an example runs alike everywhere."""
    if isinstance(value, dict):
        array = _example_tensor(value["data"], (value["dtype"],))
        return array.reshape(value.get("shape", array.shape))
    objects = np.array(value, object)
    types = set(map(type, objects.flat))
    natural = (
        ["float32"]
        if float in types
        else ["bool"]
        if types == {bool}
        else ["int32", "int64", "float32"]
    )
    holding = [
        d
        for d in (*natural, *allowed)
        if is_inexact(d)
        or (
            float not in types
            and all(integer_limits(d)[0] <= v <= integer_limits(d)[1] for v in objects.flat)
        )
    ]
    return cast(objects, next((d for d in holding if d in allowed), holding[0]))


def _example_nested(value: Any) -> Any:
    is_tuple = isinstance(value, list) and any(isinstance(item, list | dict) for item in value)
    return tuple(map(_example_nested, value)) if is_tuple else _example_tensor(value, dtypes.ALL)


def _example_argument(argument: Input | Attr, value: Any, allowed: tuple[str, ...]) -> Any:
    if value is None or isinstance(argument, Attr):
        return tuple(value) if isinstance(value, list) else value
    if argument.kind == "nested":
        return _example_nested(value)
    return (
        tuple(_example_tensor(v, allowed) for v in value)
        if argument.is_list
        else _example_tensor(value, allowed)
    )


def example_case(op: Op, example: Example, number: int, evaluator: Evaluator) -> Case:
    try:
        arguments: dict[str, Any] = {}
        bound: dict[str | None, tuple[str, ...]] = {}
        for name, argument in op.arguments.items():
            if name in example.given:
                variable = getattr(argument, "type_variable", None)
                allowed = bound.get(variable) or getattr(argument, "dtypes", ())
                arguments[name] = _example_argument(argument, example.given[name], allowed)
                if variable and (arrays := arrays_in(arguments[name])):
                    bound.setdefault(variable, (dtype_of(arrays[0]),))
        stated = Stated(rule=example.raises)
        if example.gives is not None:
            verdict = interpret(op, arguments, evaluator)
            if verdict.broken:
                raise ValueError(f"it breaks {verdict.broken[0].rule}: {verdict.broken[0].message}")
            nested = {output.name for output in op.outputs if output.kind == "nested"}
            outputs = {
                n: _example_nested(v) if n in nested else v for n, v in example.gives.items()
            }
            for output in (output for output in op.outputs if output.kind == "tensor"):
                written = outputs[output.name] if output.loop else [outputs[output.name]]
                tensors = [
                    _example_tensor(v, (d[0],))
                    for v, d in zip(written, verdict.describe(output, op), strict=True)
                ]
                outputs[output.name] = tuple(tensors) if output.loop else tensors[0]
            stated = Stated(outputs=outputs)
    except UNEVALUABLE as error:
        raise FileErrors.at(example.location, f"this example cannot run: {error}") from None
    return Case(op, arguments, f"example {number}", stated=stated)
