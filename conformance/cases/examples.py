"""Turns a spec's examples into cases."""

from __future__ import annotations

from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec._base.diagnostics import FileErrors
from opspec.codegen.model import Attr, Example, Input, Op
from opspec.conformance.case import Case, Stated
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator, interpret
from opspec.conformance.tensors import (
    Array,
    arrays_in,
    cast,
    dtype_of,
    integer_limits,
    is_inexact,
)


def _example_tensor(value: Any, allowed: tuple[str, ...]) -> Array:
    """Return an example's value as an array. Lists take int32 or float32 if they can, as every backend has those."""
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
