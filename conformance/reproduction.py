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


def _numbers(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_numbers, value))}]"
    if isinstance(value, complex):
        return f"complex({_numbers(value.real)}, {_numbers(value.imag)})"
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
        return f"np.full({array.shape}, {_numbers(short_values(array.ravel()[:1])[0])}, {dtype})"
    if array.size <= _MOST_WRITTEN_OUT:
        return f"np.array({_numbers(short_values(array))}, {dtype})"
    packed = base64.b64encode(zlib.compress(array.tobytes())).decode()
    return f'np.frombuffer(zlib.decompress(base64.b64decode("{packed}")), {dtype}).reshape({array.shape}).copy()'


def _argument(value: Any) -> str:
    if isinstance(value, Slot):
        return f"t[{value.number}]"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_argument, value))}]"
    return _numbers(value)


def script(request: Request, ending: str) -> str:
    """`ending` is the adapter's, and runs `call(*tensors)` in the request's mode."""
    module, _, function = request.target.partition(":")
    arguments = [
        (f"{name}=" if n >= request.positional else "") + _argument(value)
        for n, (name, value) in enumerate(request.arguments.items())
    ]
    tensors = []
    for array, layout in zip(request.tensors, request.layouts, strict=True):
        source = array_source(array)
        if layout == "strided" and array.ndim:
            source = f"np.stack([{source}.T[..., ::-1]] * 2, -1).copy()[..., 0].T[::-1]"
        elif layout == "read-only":
            source = f"np.broadcast_to({source}, {array.shape})"
        tensors.append(f"    {source},")
    needed = [
        name
        for name in ("base64", "zlib", "ml_dtypes")
        if any(f"{name}." in line for line in tensors)
    ]
    lines = [
        *(f"import {name}" for name in needed),
        "import numpy as np",
        f"import {module} as ops",
        "",
    ]
    lines += [
        "tensors = [",
        *tensors,
        "]",
        f"call = lambda *t: ops.{function}({', '.join(arguments)})",
        ending,
    ]
    return "\n".join(lines)
