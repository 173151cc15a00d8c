"""A script that shows a runtime's fault without opspec: it makes the call, and asserts what was wrong."""

from __future__ import annotations

import re

import numpy as np

from opspec.codegen.emit.python_text import literal
from opspec.conformance.accuracy.bounds import Bound, Exact
from opspec.conformance.accuracy.ulps import ulp
from opspec.conformance.accuracy.verdict import judge, severity
from opspec.conformance.audit.scripts import tensor_source, wrapped
from opspec.conformance.builtin.runtimes import Runtime
from opspec.conformance.case import Value
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.outputs import shape_matches
from opspec.conformance.implementation import Implementation
from opspec.conformance.layouts import View
from opspec.conformance.mapping_source import Mapping
from opspec.conformance.protocol import Request, Slot
from opspec.conformance.running.execution.scripts import numbers_source
from opspec.conformance.tensors import Array, arrays_in, cast, dtype_of, is_inexact

_MODULES = {"base64": "base64", "zlib": "zlib", "ml_dtypes": "ml_dtypes", "np": "numpy as np"}
_STRIDED = """def strided(x, strides, offset):
    ranges = torch.meshgrid(*map(torch.arange, x.shape), indexing="ij") if x.ndim else ()
    places = sum((each * stride for each, stride in zip(ranges, strides)), torch.tensor(offset))
    buffer = torch.zeros(int(places.max()) + 1, dtype=x.dtype)
    buffer[places] = x
    return buffer.as_strided(x.shape, strides, offset)"""


def native_call(request: Request, mapping: Mapping, runtime: Runtime) -> str:
    """Return Python that leaves the outputs of a framework's own op in `result`."""

    def source(value: object) -> str:
        if isinstance(value, Slot):
            array, view = request.tensors[value.number], request.layouts[value.number]
            made = tensor_source(array, runtime.backend, request.mode)
            is_view = isinstance(view, View) and array.size
            return f"strided({made}, {tuple(view[0])}, {view[1]})" if is_view else made
        if isinstance(value, list):
            return f"[{', '.join(map(source, value))}]"
        return literal(value)

    given = {name: source(value) for name, value in request.arguments.items()}
    call, defaults = mapping.call(given)
    imports, definitions = mapping.needed_for(call)
    lines = [
        wrapped(f"{n} = {v}") for n, v in (given | defaults).items() if re.search(rf"\b{n}\b", call)
    ]
    imports += runtime.backend.constructor[:1] if runtime.backend.constructor else []
    definitions += [_STRIDED] if any("strided(" in line for line in lines) else []
    lines.append(f"result = {runtime.call.format(call=call)}")
    imports = sorted(set(imports) - {*runtime.setup.splitlines(), "import numpy as np"})
    return "\n\n".join(["\n".join(imports), *definitions, "\n".join(lines)])


def _element(found: Array, bound: Bound, wrong: Array, name: str) -> list[str]:
    """Return lines that hold the worst of the wrong elements to its bound."""
    dtype = dtype_of(found)
    right, allowed = cast(bound.value, dtype), np.broadcast_to(bound.measure(found)[1], found.shape)
    worst = severity(found[wrong], right[wrong], allowed[wrong])[2]
    place = tuple(map(int, np.argwhere(wrong)[worst]))
    value = right[place].item()
    if not is_inexact(dtype) or (
        np.isinf(value) or (isinstance(bound, Exact) and value and value == value)
    ):
        test = f"found == {numbers_source(value)}"
    elif value != value:
        test = "np.isnan(found)"
    elif isinstance(bound, Exact):
        test = f"repr(found) == {repr(value)!r}"
    else:
        # The bound holds before the last rounding, and around a value that is rounded here.
        most = float(allowed[place] + ulp(np.asarray(abs(value)), dtype))
        miss = abs(found[place].item() - value)
        test = f"abs(found - {numbers_source(value)}) <= {numbers_source(float(f'{min(most, 0.9 * miss):.2g}'))}"
    index = ", ".join(map(str, place)) or "()"
    return [f"found = {name}[{index}].item()", f"assert {test}, found"]


def checks(
    expectation: Expectation, outputs: Value, function: Implementation, runtime: Runtime
) -> list[str]:
    """Return lines that fail on the first wrong output. A call that raises or crashes needs none."""
    arrays, expected = arrays_in(outputs), expectation.outputs
    if outputs is None:
        return []
    if len(arrays) != len(expected):
        return [f"assert len(result) == {len(expected)}, result"]
    for number, (found, own) in enumerate(zip(arrays, expected, strict=True)):
        name = runtime.read.format(
            result=f"result[{number}]" if isinstance(outputs, tuple) else "result"
        )
        if dtype_of(found) != own.dtype:
            return [
                f"found = {name}.dtype",
                f"assert str(found).split('.')[-1] == {own.dtype!r}, found",
            ]
        if not shape_matches(found.shape, own.shape):
            return [f"found = tuple({name}.shape)", f"assert found == {own.shape}, found"]
        if own.values is None or own.accuracy.property or not found.size:
            continue
        bound = (
            Exact(own.values)
            if own.terms is None
            else expectation.bound(number, function.allowances)
        )
        if (wrong := judge(own.name, found, bound, own.any_nonfinite).wrong) is not None:
            return _element(found, bound, np.broadcast_to(wrong, found.shape), name)
    return ["print(result)"]


def whole(runtime: Runtime, call: str, lines: list[str]) -> str:
    body = "\n".join([call, *lines])
    imports = [
        f"import {name}" for word, name in _MODULES.items() if re.search(rf"\b{word}\.", body)
    ]
    imports = [line for line in imports if line not in body.splitlines()]
    return re.sub(r"\n{3,}", "\n\n", "\n".join([runtime.setup, *imports, body])).strip()
