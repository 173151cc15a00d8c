"""A script that repeats a call without the runner."""

from __future__ import annotations

import base64
import re
import zlib
from typing import Any

import numpy as np

from opspec.conformance.protocol import Request, Slot
from opspec.conformance.tensors import Array, dtype_of, exact

_MOST_WRITTEN_OUT = 64


def numbers_source(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(numbers_source, value))}]"
    if isinstance(value, complex):
        return f"complex({numbers_source(value.real)}, {numbers_source(value.imag)})"
    sign = "-" if isinstance(value, float) and np.isnan(value) and np.signbit(value) else ""
    return sign + re.sub("^(-?)(nan|inf)$", r"\1np.\2", repr(value))


def short_values(array: Array) -> Any:
    """The array as nested lists, each number with the fewest digits that its dtype needs."""
    if dtype_of(array) not in ("float16", "bfloat16", "float32"):
        return array.tolist()
    with np.errstate(all="ignore"):
        short = np.array([float(str(value)) for value in array.flat]).reshape(array.shape)
        return np.where((short.astype(array.dtype) == array), short, exact(array)).tolist()


def array_source(array: Array) -> str:
    dtype = {"bfloat16": "ml_dtypes.bfloat16", "string": "str"}.get(
        dtype_of(array), f"np.{dtype_of(array)}"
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


def _argument(value: Any, slots: list[str]) -> str:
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


def _with_imports(imports: list[str], lines: list[str]) -> str:
    needed = [
        name
        for name in ("base64", "contextlib", "zlib", "ml_dtypes")
        if any(f"{name}." in line for line in lines)
    ]
    return "\n".join(
        [*(f"import {name}" for name in (*needed, "numpy as np", *imports)), "", *lines]
    )


def script(request: Request, ending: str) -> str:
    """`ending` is the adapter's, and runs `call(*tensors)` in the request's mode."""
    tensors = _tensors(request)
    call = _call(request, [f"t[{n}]" for n in range(len(tensors))])
    sharded = [n for n, layout in enumerate(request.layouts) if layout == "sharded"]
    lines = [
        "tensors = [",
        *(f"    {tensor}," for tensor in tensors),
        "]",
        *[f"sharded = {sharded}"] * request.mode.sharded,
        f"call = lambda *t: ops.{call}",
        ending,
    ]
    return _with_imports([f"{request.target.partition(':')[0]} as ops"], lines)


def sequence_script(steps: list[tuple[Request, bool]]) -> str:
    """The calls, each with whether it should raise. All are made eagerly."""
    modules, lines = set(), []
    for request, raises in steps:
        modules.add(module := request.target.partition(":")[0])
        slots = _tensors(request) + [f"r{position}" for position in request.earlier]
        contexts = ["contextlib.suppress(opspec.errors.OpError)"] * raises
        if request.context:
            modules.add(request.context[0].partition(":")[0])
            contexts.append(f"{request.context[0].replace(':', '.')}(*{request.context[1:]})")
        line = f"print(r{request.position} := {module}.{_call(request, slots)})"
        lines.append(f"with {', '.join(contexts)}: {line}" if contexts else line)
    return _with_imports(sorted({*modules, "opspec.errors"}), lines)
