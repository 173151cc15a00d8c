"""Turns a case into a request for a backend's process."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec.backend import Backend, Mode
from opspec.codegen.language.expressions import Expr, Stage
from opspec.codegen.model import Attr, Input, Op
from opspec.codegen.project import Project
from opspec.conformance.calls import Earlier
from opspec.conformance.case import Case
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.judging.gradients import GradientCheck
from opspec.conformance.running.neighbours import other_lane, symbolic_sizes
from opspec.conformance.running.protocol import Request, Slot
from opspec.conformance.tensors import Array, dtype_of, map_arrays


@dataclass(frozen=True)
class Subject:
    """The function under test, as "module:function". One that is no binding has no shape function,
    gets only the backend's own tensors, and is given only valid calls."""

    backend: Backend
    target: str
    shape_function: str | None = None

    @classmethod
    def binding(cls, project: Project, backend: Backend, op: Op) -> Subject:
        target = f"{project.package_of(backend)}.{backend.name}:{op.name}"
        return cls(backend, target, f"{project.spec_package}.shapes:{op.name}")

    @property
    def is_binding(self) -> bool:
        return self.shape_function is not None


@functools.cache
def _must_be_known(op: Op) -> set[str]:
    """The sizes that decide a rank or a loop."""

    def sizes(expr: Expr) -> set[str]:
        names = {
            node.value for node in expr.walk() if node.form == "name" and node.stage == Stage.SHAPE
        }
        return names.union(*(sizes(op.lets[name].expr) for name in names if name in op.lets))

    def open_part(expr: Expr) -> set[str]:
        if expr.form == "known":
            return sizes(expr)
        return set().union(*map(open_part, expr.args))

    exprs = [expr for rule in op.rules for expr in rule.expressions] + [
        f.expr for f in op.lets.values()
    ]
    exprs += [output.shape for output in op.outputs if output.shape]
    return set().union(
        *map(open_part, exprs), *(sizes(f.expr) for f in op.ranks.values() if f.expr.stage)
    )


def _with_symbols(request: Request, expectation: Expectation) -> Request:
    closed = [shape for shape in request.shapes if None not in shape]
    symbols = symbolic_sizes(expectation, {s for shape in closed for s in shape if type(s) is int})
    shapes = tuple(tuple(symbols.get(n, n) for n in tensor.shape) for tensor in request.tensors)
    return replace(request, shapes=shapes)


def _with_other_lane(request: Request, expectation: Expectation, subject: Subject) -> Request:
    other = replace(expectation.case, arguments=other_lane(expectation))
    lanes = zip(call_request(other, request.mode, subject).tensors, request.tensors, strict=True)
    tensors = [
        both[1] if layout == "variable" else np.stack(both)
        for both, layout in zip(lanes, request.layouts, strict=True)
    ]
    return replace(request, tensors=tensors)


def request_for(
    expectation: Expectation,
    mode: Mode,
    subject: Subject,
    earlier: Mapping[str, Earlier] | None = None,
) -> Request:
    request = call_request(expectation.case, mode, subject, earlier, bool(expectation.unfit))
    if mode.symbolic:
        request = _with_symbols(request, expectation)
    if mode.batched:
        request = _with_other_lane(request, expectation, subject)
    if not subject.is_binding:
        # A keyword that cannot change the result is the binding's own affair.
        hints = {
            a.name
            for a in expectation.case.op.keyword_only
            if isinstance(a, Attr) and not a.required
        }
        hints -= expectation.reference.reads if hints else set()
        request = replace(
            request, arguments={n: v for n, v in request.arguments.items() if n not in hints}
        )
    return (
        replace(request, cotangents=GradientCheck.of(expectation).cotangents)
        if mode.gradient
        else request
    )


def call_request(
    case: Case,
    mode: Mode,
    subject: Subject,
    earlier: Mapping[str, Earlier] | None = None,
    unfit: bool = False,
) -> Request:
    """All of a request that needs no values."""
    earlier, op = earlier or {}, case.op
    known = _must_be_known(op)
    tensors: list[Array] = []
    layouts: list[str] = []
    shapes: list[tuple[int | None, ...]] = []
    slots: dict[str, list[int]] = {}

    def slot(array: Array, argument: Input | Attr) -> Slot:
        layout = case.layout
        takes_host = subject.is_binding or subject.backend.name == "numpy"
        if layout == "variable" and not (
            subject.is_binding and mode.variables and getattr(argument, "kind", "") == "variable"
        ):
            layout = "native"
        if layout in ("strided", "read-only") and (mode.traces or mode.gradient or not takes_host):
            layout = "native"
        if dtype_of(array) not in dtypes.ALL or unfit:
            layout = "read-only"
        elif mode.sharded and getattr(argument, "sharded", False) and array.ndim:
            layout = "sharded"
        fixed = isinstance(argument, Input) and any(
            d.name in known for dims in argument.shape.branches for d in dims
        )
        # Most cases leave every dimension open; the rest leave only the first, as a batch size is.
        open_axes = 0 if fixed else 1 if case.layout == "read-only" else array.ndim
        shapes.append(
            tuple(None if axis < open_axes else size for axis, size in enumerate(array.shape))
        )
        tensors.append(array)
        layouts.append(layout)
        slots.setdefault(argument.name, []).append(len(tensors) - 1)
        return Slot(len(tensors) - 1)

    arguments: dict[str, Any] = {}
    for name, argument in op.arguments.items():
        if name not in case.arguments:
            continue
        value = case.arguments[name]
        if name in earlier:
            value = None
        elif isinstance(argument, Input):
            value = map_arrays(lambda array: slot(array, argument), value)  # noqa: B023
            if argument.is_list and value is not None:
                bare = argument.accepts_single and len(value) == 1 and case.layout != "strided"
                value = value[0] if bare else list(value)
        elif (
            argument.type == "size"
            and mode.open_shapes
            and subject.is_binding
            and type(value) is int
            and name not in known
            and case.layout != "read-only"
        ):
            value = slot(np.array(value, np.int32), argument)
        arguments[name] = value
    arguments |= {name: Slot(number) for number, name in enumerate(earlier, len(tensors))}
    required = [a for a in op.positional if a.required]
    describes = not (mode.traces or mode.gradient or mode.narrows)
    return Request(
        target=subject.target,
        mode=mode,
        arguments=arguments,
        positional=len(required),
        tensors=tensors,
        layouts=layouts,
        shapes=tuple(shapes),
        differentiate=tuple(
            n for name in slots if mode.gradient and name in op.gradient for n in slots[name]
        ),
        shape_function=subject.shape_function if describes else None,
        earlier=tuple(result.position for result in earlier.values()),
    )
