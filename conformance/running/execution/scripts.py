"""A script that repeats a call without the runner."""

from __future__ import annotations

import base64
import inspect
import re
import zlib
from dataclasses import replace

import numpy as np

from opspec._base import dtypes
from opspec.backend import Mode
from opspec.conformance.case import Value
from opspec.conformance.layouts import View
from opspec.conformance.protocol import Ready, Request, Slot
from opspec.conformance.running.worker.jacobians import by_each_element, floating
from opspec.conformance.running.worker.reuse import call_aside, copied, refilled
from opspec.conformance.tensors import Array, dtype_of, exact

_MOST_WRITTEN_OUT = 64
_MOST_CHARACTERS = 2_000_000


def numbers_source(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(numbers_source, value))}]"
    if isinstance(value, complex):
        return f"complex({numbers_source(value.real)}, {numbers_source(value.imag)})"
    sign = "-" if isinstance(value, float) and np.isnan(value) and np.signbit(value) else ""
    return sign + re.sub("^(-?)(nan|inf)$", r"\1np.\2", repr(value))


def short_values(array: Array) -> Value:
    """Return the array as nested lists, each number with the fewest digits that its dtype needs."""
    if dtype_of(array) not in (*dtypes.LOW_PRECISION, "float32"):
        return array.tolist()
    with np.errstate(all="ignore"):
        short = np.array([float(str(value)) for value in array.flat]).reshape(array.shape)
        return np.where((short.astype(array.dtype) == array), short, exact(array)).tolist()


def array_source(array: Array) -> str:
    dtype = (
        f"{known.module}.{known.name}" if (known := dtypes.TABLE.get(dtype_of(array))) else "str"
    )
    if not array.size:
        return f"np.zeros({array.shape}, {dtype})"
    if array.size > 8 and array.tobytes() == np.full_like(array, array.flat[0]).tobytes():
        return (
            f"np.full({array.shape}, {numbers_source(short_values(array.ravel()[:1])[0])}, {dtype})"
        )
    if array.size <= _MOST_WRITTEN_OUT:
        return f"np.array({numbers_source(short_values(array))}, {dtype})"
    packed = base64.b64encode(zlib.compress(array.tobytes())).decode()
    return f'np.frombuffer(zlib.decompress(base64.b64decode("{packed}")), {dtype}).reshape({array.shape}).copy()'


def _argument(value: object, slots: list[str]) -> str:
    if isinstance(value, Slot):
        return slots[value.number]
    if isinstance(value, list | tuple):
        return f"[{', '.join(_argument(item, slots) for item in value)}]"
    return array_source(value) if isinstance(value, np.ndarray) else numbers_source(value)


def _call(request: Request, slots: list[str]) -> str:
    arguments = [
        (f"{name}=" if n >= request.positional else "") + _argument(value, slots)
        for n, (name, value) in enumerate(request.arguments.items())
    ]
    return f"{request.target.partition(':')[2]}({', '.join(arguments)})"


def _tensors(request: Request) -> list[str]:
    sources = []
    for array, layout in zip(request.tensors, request.layouts, strict=True):
        source = array_source(array)
        if layout == "strided" and array.ndim:
            source = f"np.stack([{source}[::-1].T] * 2, -1).copy()[..., 0].T[::-1]"
        elif layout == "read-only":
            source = f"np.broadcast_to({source}, {array.shape})"
        sources.append(source)
    return sources


def _with_imports(imports: list[str], lines: list[str], ready: Ready) -> str:
    """Return the whole script. The settings come first, since the frameworks read them as they are imported."""
    text = "\n".join(lines)
    optional = ("base64", "contextlib", "tempfile", "types", "zlib", "ml_dtypes")
    needed = [name for name in optional if re.search(rf"\b{name}\.", text)]
    head = ["from __future__ import annotations", ""] if " -> " in text else []
    if ready.settings:
        head += ["import os", "", f"os.environ.update({ready.settings})", ""]
    if ready.import_paths:
        head += ["import sys", "", f"sys.path[:0] = {ready.import_paths}", ""]
    return "\n".join(
        [*head, *(f"import {n}" for n in (*needed, "numpy as np", *imports)), "", text]
    )


def _natives(request: Request) -> list[str]:
    """Return each tensor as the backend gets it."""
    forms = {
        "native": "to_native({}, False)",
        "variable": "to_native({}, True)",
        "sharded": "to_sharded({})",
    }
    pairs = zip(request.layouts, _tensors(request), strict=True)
    return [
        forms.get("native" if isinstance(layout, View) else layout, "{}").format(source)
        for layout, source in pairs
    ]


def _placed(source: str, title: str, view: str | View | None) -> str:
    where = f", strides={view.strides}, offset={view.offset}" if isinstance(view, View) else ""
    return f"memory.place({source}, {title!r}{where})"


def _in_memory(request: Request) -> list[str]:
    """Return each tensor as the backend gets it from guarded memory."""
    return [
        source if layout in ("strided", "read-only") else _placed(source, title, layout)
        for source, title, layout in zip(
            _tensors(request), request.titles, request.layouts, strict=True
        )
    ]


def _needs_memory(request: Request) -> bool:
    views = [*request.layouts, *request.cotangent_views]
    return request.mode.strided and (request.poison or any(isinstance(v, View) for v in views))


def _guarded_call(request: Request) -> list[str]:
    """Return the lines that call `run` in guarded memory, and print what it has damaged."""
    if not request.mode.gradient:
        lines = ["print(memory.run(run, *tensors))"]
    else:
        pairs = zip(request.cotangents, request.cotangent_views, strict=True)
        lines = [
            *_listed("cotangents", [_placed(array_source(a), "a cotangent", v) for a, v in pairs]),
            "outputs, gradients = memory.run(run, cotangents, *tensors)",
            'print(outputs, "gradients:", *gradients, "cotangents:", *cotangents, sep="\\n")',
        ]
    return [*lines, "for place in memory.overruns():", '    print("the call wrote", place)']


def _listed(name: str, items: list[str]) -> list[str]:
    return [f"{name} = [", *(f"    {item}," for item in items), "]"]


def _prepared(request: Request, function: str) -> str:
    fields = [f"function=lambda *t: {function}", f"shapes={request.shapes}"]
    if request.mode.gradient:
        picks = "lambda y: floating(y, True)" if request.has_complex_cotangents else "floating"
        fields += [f"differentiate={request.differentiate}", f"floating={picks}"]
    return f"prepare(types.SimpleNamespace({', '.join(fields)}))"


def _derivatives(request: Request) -> list[str]:
    lines = [
        *_listed("cotangents", list(map(array_source, request.cotangents))),
        "natives = lambda arrays: [to_native(array, False) for array in arrays]",
    ]
    if request.mode.derivative == "reverse":
        return [
            *lines,
            "outputs, gradients = run(given := natives(cotangents), *tensors)",
            'print(outputs, "gradients:", *map(to_numpy, gradients), sep="\\n")',
            "if any(to_numpy(a).tobytes() != b.tobytes() for a, b in zip(given, cotangents)):",
            '    print("the cotangents have become:", *given, sep="\\n")',
        ]
    is_second = request.mode.derivative == "second"
    leading = "natives(cotangents), " if is_second else ""
    return [
        *lines,
        inspect.getsource(by_each_element),
        f"sources = [to_numpy(tensors[n]) for n in {request.differentiate}]",
        f"along = lambda tangents: run({leading}natives(tangents), *tensors)",
        "print(along(list(map(np.zeros_like, sources)))[0])",
        "gradients, hessian = by_each_element(lambda t: list(map(to_numpy, along(t)[1])), sources, cotangents)",
        'print("gradients:", *gradients, sep="\\n")',
        *(['print("second derivatives:", hessian, sep="\\n")'] if is_second else []),
    ]


def _between_others(function: str, others: list[str]) -> list[str]:
    """Return lines that make `function` reuse the tensors of an earlier call, and call once more."""
    return [
        inspect.getsource(call_aside),
        inspect.getsource(refilled),
        f"def {function}(*tensors, once={function}):",
        f"    others = lambda: [{', '.join(others)}]",
        "    call_aside(once, used := others())",
        "    outputs = once(*refilled(used, tensors))",
        '    print(outputs, "after one more call:", sep="\\n")',
        "    call_aside(once, others())",
        "    return outputs\n",
    ]


def script(request: Request, ready: Ready) -> str:
    """Return a script that makes the call as the suite did, or nothing if its tensors are too large."""
    aside = None if request.others is None else replace(request, tensors=request.others)
    mode, definitions = request.mode, ready.definitions[request.mode.name]
    slots = [
        f"copied(t[{n}])" if request.overwrites and n not in request.written else f"t[{n}]"
        for n in range(len(request.tensors))
    ]
    call = f"ops.{_call(request, slots)}"
    imports = [f"{request.target.partition(':')[0]} as ops"]
    if _needs_memory(request):
        lines = [
            ready.adapter,  # It takes over allocations, which the function's module must find so.
            f"memory = adapter.memory(poison={request.poison})\n",
            f"import {imports.pop()}",
            *([definitions] if definitions else ()),
            *([inspect.getsource(floating)] if mode.gradient else ()),
            *_listed("tensors", _in_memory(request)),
            f"run = {_prepared(request, call) if definitions else f'lambda *t: {call}'}",
            *(_between_others("run", _in_memory(aside)) if aside else ()),
            *_guarded_call(request),
        ]
    elif definitions is None:
        lines = [
            *_listed("tensors", _tensors(request)),
            f"call = lambda *t: {call}",
            *(_between_others("call", _tensors(aside)) if aside else ()),
            "print(call(*tensors))",
        ]
    else:
        lines = [
            definitions,
            *([inspect.getsource(floating)] if mode.gradient else []),
            *_listed("tensors", _natives(request)),
            f"run = {_prepared(request, call)}",
            *(_between_others("run", _natives(aside)) if aside else ()),
            *(_derivatives(request) if mode.gradient else ["print(run(*tensors))"]),
        ]
    for n in () if aside else request.written:
        lines.append(f'print("{request.titles[n]} is now:", tensors[{n}])')
    if request.overwrites:
        lines.insert(0, inspect.getsource(copied))
    text = _with_imports(imports, lines, ready)
    return text if len(text) <= _MOST_CHARACTERS else ""


def sequence_script(steps: list[tuple[Request, bool]], mode: Mode, ready: Ready) -> str:
    """Return a script of the calls, each of which comes with whether it should raise.

    As in the suite, a traced function is kept for later calls. Without `definitions` all are eager.
    """
    definitions = ready.definitions[mode.name]
    modules, lines = set(), [definitions] if definitions else []
    functions: dict[str, str] = {}
    for request, raises in steps:
        modules.add(module := request.target.partition(":")[0])
        tensors = _natives(request) if definitions else _tensors(request)
        slots = tensors + [f"r{position}" for position in request.earlier]
        call = f"{module}.{_call(request, slots)}"
        if definitions and request.mode.traces:
            inner = f"{module}.{_call(request, [f't[{n}]' for n in range(len(slots))])}"
            if (prepared := _prepared(request, inner)) not in functions:
                functions[prepared] = f"run{len(functions)}"
                lines.append(f"{functions[prepared]} = {prepared}")
            call = f"{functions[prepared]}({', '.join(slots)})"
        line = (
            f"print({call})"
            if request.position is None
            else f"print(r{request.position} := {call})"
        )
        if request.context:
            modules.add(request.context[0].partition(":")[0])
            line = f"with {request.context[0].replace(':', '.')}(*{request.context[1:]}): {line}"
        lines.append(
            f"try:\n    {line}\nexcept Exception as error:\n    print(repr(error))"
            if raises
            else line
        )
    return _with_imports(sorted(modules), lines, ready)
