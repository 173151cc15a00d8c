"""A short script that makes one call of a native op, as its user would."""

from __future__ import annotations

import re
import textwrap

import numpy as np

from opspec.backend import Backend, Mode
from opspec.codegen.emit.python_text import literal
from opspec.codegen.model import Input
from opspec.conformance.builtin.runtimes import environment_source
from opspec.conformance.case import Case, Value
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.finite_differences import FiniteDifferences
from opspec.conformance.mapping_source import Mapping
from opspec.conformance.protocol import Ready
from opspec.conformance.running.execution.scripts import array_source, numbers_source, short_values
from opspec.conformance.tensors import Array, dtype_of, is_inexact, narrow_dtype

_MOST_WRITTEN_OUT = 24
_CHOOSE_THE_DEVICE = ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS")


def under_settings(code: str, backend: Backend, ready: Ready) -> str:
    """Return a script that first sets the variables that a worker's results depended on.

    It leaves out those that only serve the runner, and paths, which belong to one machine.
    """
    of_runner = {name for variables in backend.environment.values() for name in variables}
    needed = {
        name: value
        for name, value in sorted(ready.settings.items())
        if (name in _CHOOSE_THE_DEVICE or name not in of_runner) and "/" not in value
    }
    return f"{environment_source(needed)}\n{code}".lstrip()


def _values(array: Array) -> str:
    """Return code for an array's values. A long one is mostly one value, once it has been shrunk."""
    if not array.size:
        return f"np.zeros({array.shape})"
    if array.size <= _MOST_WRITTEN_OUT:
        return numbers_source(short_values(array))
    texts = np.array(list(map(numbers_source, short_values(array.ravel()))))
    edges = np.flatnonzero(np.r_[True, texts[1:] != texts[:-1]])
    if len(edges) == 1:
        return f"np.full({array.shape}, {texts[0]})"
    counts = np.diff(edges, append=array.size).tolist()
    flat = (
        f"np.repeat([{', '.join(texts[edges])}], {counts})"
        if len(edges) < array.size / 2
        else f"np.array([{', '.join(texts)}])"
    )
    return f"{flat}.reshape({array.shape})" if array.ndim > 1 else flat


def tensor_source(array: Array, backend: Backend, mode: Mode) -> str:
    dtype = dtype_of(array)
    # A framework without 64-bit dtypes gets such an array from NumPy, and narrows it itself.
    if backend.constructor and not (mode.narrows and narrow_dtype(dtype) != dtype):
        return backend.constructor[1].format(values=_values(array), dtype=dtype)
    return f"np.array({_values(array)}, {array_source(array.ravel()[:0]).rpartition(' ')[2]}"


def script(
    case: Case,
    expectation: Expectation,
    mapping: Mapping,
    backend: Backend,
    mode: Mode,
    raises: bool,
) -> str:
    def source(name: str, value: Value) -> str:
        argument = case.op.arguments[name]
        if not isinstance(argument, Input) or value is None:
            return literal(value)
        if argument.accepts_single and len(value) == 1:
            return tensor_source(value[0], backend, mode)
        if argument.is_list:
            return f"[{', '.join(tensor_source(each, backend, mode) for each in value)}]"
        return tensor_source(value, backend, mode)

    hints = {each.name for each in case.op.keyword_only} - expectation.reference.reads
    given = {name: source(name, v) for name, v in case.arguments.items() if name not in hints}
    call, defaults = mapping.call(given)
    imports, definitions = mapping.needed_for(call)
    variables = {n: v for n, v in (given | defaults).items() if re.search(rf"\b{n}\b", call)}
    tensors = [t.name for t in case.op.inputs if variables.get(t.name, "None") != "None"]
    sources = [name for name in case.op.gradient if name in tensors] if mode.gradient else [""]
    if mode.gradient:
        floating = next(n for n, each in enumerate(expectation.outputs) if is_inexact(each.dtype))
        if len(case.op.outputs) > 1:
            call += f"[{floating}]"
        variables["cotangent"] = tensor_source(
            FiniteDifferences.of(expectation).cotangents[0], backend, mode
        )
    lines = [f"{name} = {value}" for name, value in variables.items()]
    for name in sources:
        *before, shown = mode.audit_code.format(
            call=call, tensors=", ".join(tensors), source=name
        ).splitlines()
        imports += [line for line in before if line.startswith("import ")]
        lines += [line for line in before if not line.startswith("import ")]
        caught = (
            f"try:\n    print({shown})\nexcept Exception as error:\n    print(type(error).__name__)"
        )
        lines.append(caught if raises else f"print({shown})")
    body = "\n\n".join([*definitions, "\n".join(map(wrapped, lines))])
    imports += backend.constructor[:1] if backend.constructor else []
    imports += [
        f"import {name}"
        for name, word in (("ml_dtypes", "ml_dtypes"), ("numpy as np", "np"))
        if re.search(rf"\b{word}\.", body)
    ]
    return "\n".join([*sorted(set(imports)), "", body])


def wrapped(line: str) -> str:
    """Break an assignment of many numbers between them."""
    if not re.match(r"\w+ = .*\[", line):
        return line
    return textwrap.fill(
        line, 88, subsequent_indent="    ", break_on_hyphens=False, break_long_words=False
    )
