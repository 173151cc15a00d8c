"""Turns a spec's examples into cases."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec._base.diagnostics import FileErrors, suggestion
from opspec.codegen.model import Attr, Example, ExampleCall, Input, Op
from opspec.conformance.calls import Call, Earlier
from opspec.conformance.case import ArgumentDict, Case, RecordedResult, Value, as_tuples
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator, interpret
from opspec.conformance.tensors import (
    Array,
    arrays_in,
    cast,
    dtype_of,
    integer_limits,
    is_inexact,
)


def _example_tensor(value: object, allowed: tuple[str, ...]) -> Array:
    """Return an example's value as an array. Lists take int32 or float32 if they can, as every backend has those."""
    if isinstance(value, dict):
        array = _example_tensor(value["data"], (value["dtype"],))
        return array.reshape(value.get("shape", array.shape))
    objects = np.array(value, object)
    types = set(map(type, objects.flat))
    natural = ["float32"] if float in types else ["int32", "int64", "float32"]
    if types == {bool}:
        natural = ["bool"]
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


def _example_nested(value: object) -> Array | tuple[object, ...]:
    if isinstance(value, list) and any(isinstance(item, list | dict) for item in value):
        return tuple(map(_example_nested, value))
    return _example_tensor(value, dtypes.ALL)


def _example_argument(argument: Input | Attr, value: Any, allowed: tuple[str, ...]) -> object:
    if value is None or isinstance(argument, Attr):
        return as_tuples(value)
    if argument.kind == "nested":
        return _example_nested(value)
    return (
        tuple(_example_tensor(v, allowed) for v in value)
        if argument.is_list
        else _example_tensor(value, allowed)
    )


def example_case(op: Op, example: Example, number: int, evaluator: Evaluator) -> Case:
    try:
        arguments: ArgumentDict = {}
        bound: dict[str | None, tuple[str, ...]] = {}
        for name, argument in op.arguments.items():
            if name in example.given:
                tensor = argument if isinstance(argument, Input) else None
                variable = tensor.type_variable if tensor else None
                allowed = bound.get(variable) or (tensor.dtypes if tensor else ())
                arguments[name] = _example_argument(argument, example.given[name], allowed)
                if variable and (arrays := arrays_in(arguments[name])):
                    bound.setdefault(variable, (dtype_of(arrays[0]),))
        recorded = RecordedResult(rule=example.raises)
        if example.gives is not None:
            analysis = interpret(op, arguments, evaluator)
            if analysis.broken:
                raise ValueError(
                    f"it breaks {analysis.broken[0].rule}: {analysis.broken[0].message}"
                )
            nested = {output.name for output in op.outputs if output.kind == "nested"}
            outputs: dict[str, Value] = {
                n: _example_nested(v) if n in nested else v for n, v in example.gives.items()
            }
            for output in (output for output in op.outputs if output.kind == "tensor"):
                written = outputs[output.name] if output.loop else [outputs[output.name]]
                tensors = [
                    _example_tensor(v, (d[0],))
                    for v, d in zip(written, analysis.describe(output, op), strict=True)
                ]
                outputs[output.name] = tuple(tensors) if output.loop else tensors[0]
            recorded = RecordedResult(outputs=outputs)
    except UNEVALUABLE as error:
        raise FileErrors.at(example.location, f"this example cannot run: {error}") from None
    return Case(op, arguments, f"example {number}", recorded=recorded)


def plain_outputs(op: Op, gives: Mapping[str, Any]) -> dict[str, Value]:
    """Return an example's outputs as arrays, with default dtypes. The true ones may depend on state."""
    outputs: dict[str, object] = {}
    for output in op.outputs:
        value = gives[output.name]
        if output.kind != "tensor":
            outputs[output.name] = _example_nested(value) if output.kind == "nested" else value
        elif output.loop:
            outputs[output.name] = tuple(_example_tensor(each, dtypes.ALL) for each in value)
        else:
            outputs[output.name] = _example_tensor(value, dtypes.ALL)
    return outputs


def reference_in(value: object) -> str | None:
    """Return the name that an example's `{ref: name}` has."""
    return str(value["ref"]) if isinstance(value, dict) and "ref" in value else None


def _problem(ops: Mapping[str, Op], call: ExampleCall, known: Mapping[str, object]) -> str | None:
    if call.op not in ops:
        return f"unknown op {call.op!r}{suggestion(call.op, ops)}"
    op = ops[call.op]
    required = {name for name, argument in op.arguments.items() if argument.required}
    outputs = {output.name for output in op.outputs}
    problems = {
        "unknown argument": call.given.keys() - op.arguments.keys(),
        "the call needs the argument": required - call.given.keys(),
        "'gives' differs from the op's outputs in": set(call.gives or outputs) ^ outputs,
        "no object or earlier result is named": set(
            filter(None, map(reference_in, call.given.values()))
        )
        - known.keys(),
    }
    return next((f"{text} {min(names)!r}" for text, names in problems.items() if names), None)


def example_calls(ops: Mapping[str, Op], example: Example) -> tuple[Call, ...]:
    """Return the calls of an example that has several."""
    known: dict[str, object] = {name: each.value for name, each in example.objects.items()}
    calls: list[Call] = []
    for call in example.calls:
        if problem := _problem(ops, call, known):
            raise FileErrors.at(call.location, problem)
        op = ops[call.op]
        named = {n: known[name] for n, v in call.given.items() if (name := reference_in(v))}
        written = {name: value for name, value in call.given.items() if name not in named}
        alone = replace(example, given=written, location=call.location)
        arguments = {**example_case(op, alone, 0, Evaluator()).arguments, **named}
        try:
            recorded = call.gives and RecordedResult(outputs=plain_outputs(op, call.gives))
        except UNEVALUABLE as error:
            raise FileErrors.at(call.location, f"this example cannot run: {error}") from None
        known[call.name] = Earlier(len(calls))
        ordered = {name: arguments[name] for name in op.arguments if name in arguments}
        calls.append(Call(op.name, ordered, recorded=recorded or None))
    return tuple(calls)
