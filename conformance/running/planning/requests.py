"""Says which cases a mode can take, and turns each into a request for a backend's process."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from opspec._base import dtypes
from opspec._base.declarations import Declaration
from opspec.backend import Mode
from opspec.codegen.language.expressions import Expr, Form, Stage
from opspec.codegen.model import Attr, Input, Op
from opspec.conformance import layouts
from opspec.conformance.calls import Earlier
from opspec.conformance.case import ArgumentDict, Case
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.finite_differences import FiniteDifferences, differentiable_dtypes
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.replies import gives_outputs
from opspec.conformance.layouts import View
from opspec.conformance.protocol import Request, Slot
from opspec.conformance.running.planning.neighbours import other_lane, other_values, symbolic_sizes
from opspec.conformance.tensors import Array, arrays_in, dtype_of, map_arrays

_MOST_TANGENTS = 48


def _suits_tangents(case: Case) -> bool:
    """Say whether a case is small and precise enough for a mode that runs once for each element.

    Each tangent is rounded, which the terms of a gradient in half precision are not.
    """
    sources = [a for name in case.op.gradient for a in arrays_in(case.arguments.get(name))]
    wide = set(dtypes.FLOATING) - set(dtypes.LOW_PRECISION)
    is_wide = all(dtype_of(source) in wide for source in sources)
    return bool(sources) and is_wide and sum(source.size for source in sources) <= _MOST_TANGENTS


def _writes_wide_integers(case: Case) -> bool:
    written = arrays_in(tuple(case.arguments.get(name) for name in case.op.written_inputs))
    return any(d in dtypes.NARROWED and d in dtypes.INTEGER for d in map(dtype_of, written))


def applies(expectation: Expectation, mode: Mode, implementation: Implementation) -> bool:
    """Say whether the spec tells what the case does in this mode."""
    case, analysis = expectation.case, expectation.analysis
    if not implementation.is_binding and (analysis.broken or expectation.unfit):
        return False
    if expectation.unfit and _writes_wide_integers(case):
        return False  # Only a NumPy array could hold them, and a binding writes none.
    if mode.budget == "64-bit" and case.dtypes.isdisjoint(dtypes.NARROWED):
        return False
    if mode.traces and (
        expectation.unfit or any(dtype_of(a) not in dtypes.ALL for a in case.arrays)
    ):
        return (
            False  # The caller's own tracing would narrow or refuse these before the op saw them.
        )
    if (mode.symbolic or mode.batched) and not analysis.runs:
        return False  # The message would show other sizes than the case has.
    waits = Stage.SHAPE if mode.open_shapes else Stage.VALUES
    if (
        mode.traces
        and not analysis.runs
        and len(analysis.broken) > 1
        and analysis.broken[0].stage >= waits
    ):
        return False  # Which rule comes first depends on what is known while tracing.
    if mode.gradient:
        if not gives_outputs(expectation, mode):
            return False
        sources = [
            dtype_of(a) for name in case.op.gradient for a in arrays_in(case.arguments.get(name))
        ]
        if mode.derivative != "reverse":
            return _suits_tangents(case)
        return bool(sources) and set(sources) <= set(differentiable_dtypes(case.op))
    return True


@functools.cache
def _must_be_known(op: Op) -> set[str]:
    """Return the sizes that decide a rank or a loop."""

    def sizes(expr: Expr) -> set[str]:
        names = {
            node.value
            for node in expr.walk()
            if node.form == Form.NAME and node.stage == Stage.SHAPE
        }
        return names.union(*(sizes(op.lets[name].expr) for name in names if name in op.lets))

    def open_part(expr: Expr) -> set[str]:
        if expr.form == Form.KNOWN:
            return sizes(expr)
        found = set().union(*map(open_part, expr.args))
        return (
            found | sizes(expr.args[0]) if expr.form == Form.EACH and expr.value in found else found
        )

    return set().union(
        *map(open_part, op.expressions), *(sizes(f.expr) for f in op.ranks.values() if f.expr.stage)
    )


def _with_symbols(request: Request, expectation: Expectation) -> Request:
    closed = [shape for shape in request.shapes if None not in shape]
    symbols = symbolic_sizes(expectation, {s for shape in closed for s in shape if type(s) is int})
    shapes = tuple(tuple(symbols.get(n, n) for n in tensor.shape) for tensor in request.tensors)
    return replace(request, shapes=shapes)


def _with_other_lane(
    request: Request, expectation: Expectation, implementation: Implementation
) -> Request:
    other = replace(expectation.case, arguments=other_lane(expectation))
    lanes = zip(
        call_request(other, request.mode, implementation).tensors, request.tensors, strict=True
    )
    tensors = [
        both[1] if layout == "variable" else np.stack(both)
        for both, layout in zip(lanes, request.layouts, strict=True)
    ]
    return replace(request, tensors=tensors)


def as_taken(
    expectation: Expectation, arguments: ArgumentDict, parameters: Mapping[str, bool] | None
) -> ArgumentDict:
    """Add each default that a function requires. Leave out what it has no parameter or need for."""
    if parameters is None:
        return arguments
    taken = dict(arguments)
    for name, argument in expectation.case.op.arguments.items():
        default = argument.default if isinstance(argument, Attr) else None
        if argument.required:
            continue
        if name not in parameters:
            if name not in expectation.reference.reads or _is_same(taken.get(name), default):
                taken.pop(name, None)
        elif not parameters[name]:
            taken.setdefault(name, default)
    return taken


def _is_same(value: object, default: object) -> bool:
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return list(value) == list(default)
    return isinstance(value, int | float | str | None) and value == default


def _without_gradient(mode: Mode, implementation: Implementation) -> Mode:
    """Return the backend's first mode that treats a call as `mode` does, but takes no derivative."""
    return next(
        (
            other
            for other in implementation.backend.modes
            if not other.gradient
            and (other.value_rules, other.narrows) == (mode.value_rules, mode.narrows)
        ),
        mode,
    )


def request_for(
    expectation: Expectation,
    mode: Mode,
    implementation: Implementation,
    earlier: Mapping[str, Earlier] | None = None,
) -> Request:
    if mode.gradient and not FiniteDifferences.of(expectation).suits(mode.derivative):
        mode = _without_gradient(mode, implementation)
    request = call_request(expectation.case, mode, implementation, earlier, bool(expectation.unfit))
    if mode.symbolic:
        request = _with_symbols(request, expectation)
    if mode.batched:
        request = _with_other_lane(request, expectation, implementation)
    if is_reused(expectation, mode) and earlier is None:
        other = replace(expectation.case, arguments=other_values(expectation))
        request = replace(request, others=call_request(other, mode, implementation).tensors)
    if not implementation.is_binding:
        # A keyword that cannot change the result is the binding's own affair.
        hints = {
            a.name
            for a in expectation.case.op.keyword_only
            if isinstance(a, Attr) and not a.required
        }
        hints -= expectation.reference.reads if hints else set()
        arguments = {n: v for n, v in request.arguments.items() if n not in hints}
        if declaration := implementation.declaration:
            arguments = as_taken(expectation, arguments, declaration.parameters)
        request = replace(
            request,
            arguments=arguments,
            overwrites=bool(declaration and declaration.overwrites_inputs),
        )
    if not mode.gradient:
        return request
    cotangents = FiniteDifferences.of(expectation).cotangents
    return replace(
        request, cotangents=cotangents, cotangent_views=cotangent_views(expectation, mode)
    )


def is_reused(expectation: Expectation, mode: Mode) -> bool:
    """Say whether the call is made between two others."""
    is_plain = not (
        mode.traces or mode.gradient or expectation.analysis.broken or expectation.unfit
    )
    return is_plain and expectation.case.layout == "reused"


def _view(layout: str, array: Array, mode: Mode) -> View | None:
    # A compiler may copy an example's whole buffer, which for a far view is gigabytes.
    if not mode.strided or (layout == "far" and mode.traces):
        return None
    return layouts.view_of(layout, array)


def cotangent_views(expectation: Expectation, mode: Mode) -> list[View | None]:
    """Return how each cotangent lies in memory, which is not the function's to choose."""
    layout = layouts.for_cotangents(expectation.case.layout)
    return [_view(layout, array, mode) for array in FiniteDifferences.of(expectation).cotangents]


def _is_ruled_out(layout: str, name: str, declaration: Declaration) -> bool:
    """Say whether a function has declared that it cannot take an input in this layout."""
    if layout in ("native", "variable", "reused"):
        return False
    if declaration.overwrites_inputs and layout not in layouts.WRITABLE_VIEWS:
        return True
    needs_contiguous = declaration.contiguous is True or name in (declaration.contiguous or ())
    return needs_contiguous and layout not in ("read-only", *layouts.CONTIGUOUS_VIEWS)


def _writable_layout(
    layout: str, array: Array, argument: Input | Attr, mode: Mode, implementation: Implementation
) -> str | View:
    """Do as `_layout_of` for an input that the op writes, which is always the backend's own tensor."""
    if layout == "variable":
        is_taken = implementation.is_binding or getattr(argument, "kind", "") == "variable"
        # The lanes of a batch would all write one variable.
        return layout if is_taken and mode.variables and not mode.batched else "native"
    if layout == "strided" and implementation.backend.numpy_tensors and not mode.traces:
        return layout
    if layout == "strided" or (layout in layouts.VIEWS and layout != "broadcast"):
        return _view(layout, array, mode) or "native"
    return "native"


def _layout_of(
    array: Array, argument: Input | Attr, case: Case, mode: Mode, implementation: Implementation
) -> str | View:
    """Return how one tensor is handed over: in the case's layout, if this mode and function take that."""
    layout, declaration = layouts.for_input(case.layout, argument.name), implementation.declaration
    if mode.sharded and getattr(argument, "sharded", False) and array.ndim:
        return "sharded"
    if declaration and _is_ruled_out(layout, argument.name, declaration):
        return "native"
    if argument.name in case.op.written_inputs:
        return _writable_layout(layout, array, argument, mode, implementation)
    if layout == "variable":
        is_taken = mode.variables and getattr(argument, "kind", "") == "variable"
        return layout if is_taken and implementation.is_binding else "native"
    takes_host = implementation.is_binding or implementation.backend.numpy_tensors
    if layout in ("strided", "read-only") and takes_host and not (mode.traces or mode.gradient):
        return layout
    if layout == "strided" or layout in layouts.VIEWS:
        return _view(layout, array, mode) or "native"
    return "native"


def _goes_as_int(
    argument: Input | Attr, case: Case, mode: Mode, implementation: Implementation
) -> bool:
    """Say whether a binding gets a scalar as a Python int. Where each value would be compiled, few do."""
    if not (isinstance(argument, Input) and argument.takes_int and implementation.is_binding):
        return False
    value = case.arguments[argument.name]
    is_scalar = (
        isinstance(value, np.ndarray) and not value.ndim and dtype_of(value) in argument.dtypes
    )
    return is_scalar and case.layout == "native" and bool(case.recorded or not mode.traces)


def call_request(
    case: Case,
    mode: Mode,
    implementation: Implementation,
    earlier: Mapping[str, Earlier] | None = None,
    unfit: bool = False,
) -> Request:
    """Return the part of a request that does not depend on the tensors' values."""
    earlier, op = earlier or {}, case.op
    known = _must_be_known(op)
    tensors: list[Array] = []
    given: list[str | View] = []
    titles: list[str] = []
    shapes: list[tuple[int | None, ...]] = []
    slots: dict[str, list[int]] = {}

    def slot(array: Array, argument: Input | Attr) -> Slot:
        is_written = argument.name in op.written_inputs
        is_foreign = (unfit and not is_written) or dtype_of(array) not in dtypes.ALL
        fixed = isinstance(argument, Input) and any(
            d.name in known for dims in argument.shape.branches for d in dims
        )
        # Most cases leave every dimension open; the rest leave only the first, as a batch size is.
        open_axes = 0 if fixed else 1 if case.layout == "read-only" else array.ndim
        shapes.append(
            tuple(None if axis < open_axes else size for axis, size in enumerate(array.shape))
        )
        tensors.append(array)
        given.append(
            "read-only" if is_foreign else _layout_of(array, argument, case, mode, implementation)
        )
        is_listed = isinstance(argument, Input) and argument.is_list
        number = len(slots.get(argument.name, ()))
        titles.append(f"{argument.name}[{number}]" if is_listed else argument.name)
        slots.setdefault(argument.name, []).append(len(tensors) - 1)
        return Slot(len(tensors) - 1)

    arguments: ArgumentDict = {}
    for name, argument in op.arguments.items():
        if name not in case.arguments:
            continue
        value = case.arguments[name]
        if name in earlier:
            value = None
        elif _goes_as_int(argument, case, mode, implementation) and not unfit:
            value = int(value)
        elif isinstance(argument, Input):
            value = map_arrays(lambda array: slot(array, argument), value)  # noqa: B023
            if argument.is_list and value is not None:
                bare = argument.accepts_single and len(value) == 1 and case.layout != "strided"
                value = value[0] if bare else list(value)
        elif (
            argument.type == "size"
            and mode.open_shapes
            and implementation.is_binding
            and type(value) is int
            and name not in known
            and case.layout != "read-only"
        ):
            value = slot(np.array(value, np.int32), argument)
        arguments[name] = value
    arguments |= {name: Slot(number) for number, name in enumerate(earlier, len(tensors))}
    required = [a for a in op.positional if a.required]
    describes = implementation.is_binding and not (mode.traces or mode.gradient or mode.narrows)
    return Request(
        target=implementation.target,
        mode=mode,
        arguments=arguments,
        positional=len(required),
        tensors=tensors,
        layouts=given,
        titles=titles,
        shapes=tuple(shapes),
        differentiate=tuple(
            n for name in slots if mode.gradient and name in op.gradient for n in slots[name]
        ),
        shape_function=f"{implementation.shapes}:{op.name}" if describes else None,
        earlier=tuple(result.position for result in earlier.values()),
        written=tuple(n for name in op.written_inputs for n in slots.get(name, ())),
        poison=implementation.poison,
    )
