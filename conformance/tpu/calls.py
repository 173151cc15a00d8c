"""The calls to compile: a cover of an op's generated cases, or one with the user's own shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import yaml

from opspec._base import dtypes
from opspec._base.diagnostics import UsageError, suggestion
from opspec.codegen.model import Input, Op
from opspec.conformance.case import ArgumentDict, Case
from opspec.conformance.expected.interpreter import interpret
from opspec.conformance.expected.reference import Reference
from opspec.conformance.running.execution.suite import C, Suite
from opspec.conformance.tensors import Array, arrays_in, dtype_of

_TENSOR = re.compile(r"(\w+)\[([\d_,\s]*)\]")
_MAX_ELEMENTS = 2**56
# The 64-bit dtypes, but for the one that ids have.
_EMULATED = [name for name in dtypes.NARROWED if dtypes.TABLE[name].kind != "signed"]
_SHAPES = ("large", "empty", "scalar")


@dataclass(frozen=True)
class TpuCall:
    """A call whose tensors' values do not matter."""

    case: Case
    gradient: bool = False

    @property
    def text(self) -> str:
        def shown(value: object) -> str:
            if isinstance(value, np.ndarray):
                return f"{dtype_of(value)}[{','.join(map(str, value.shape))}]"
            if isinstance(value, tuple):
                return "+".join(map(shown, value)) if arrays_in(value) else str(list(value))
            return str(value)

        return ", ".join(f"{name}={shown(value)}" for name, value in self.case.arguments.items())


def _differentiable(case: Case) -> bool:
    sources = [a for name in case.op.gradient for a in arrays_in(case.arguments.get(name))]
    return bool(sources) and all(dtype_of(array) in dtypes.FLOATING for array in sources)


def _features(case: Case) -> set[Hashable]:
    """Return what a case would cover. An empty one covers no dtype, since the compiler drops its work."""
    if "empty" in case.kinds:
        return {"empty"}
    typed: set[tuple[str, object]] = {
        (name, dtype_of(a)) for name, value in case.arguments.items() for a in arrays_in(value)
    }
    choices = {(a.name, case.arguments.get(a.name, a.default)) for a in case.op.attrs if a.choices}
    # A program that is refused for such a dtype would show nothing about anything else in it.
    wide: set[Hashable] = {pair for pair in typed | choices if pair[1] in _EMULATED}
    return wide or {*typed, *choices, *case.kinds.intersection(_SHAPES)}


def _cover(cases: list[Case]) -> list[Case]:
    left = {case.signature: (case, _features(case)) for case in cases}
    chosen: list[Case] = []
    covered: set[Hashable] = set()
    while left:
        case, features = max(
            left.values(), key=lambda pair: (len(pair[1] - covered), min(pair[0].size, 500))
        )
        if features <= covered:
            break
        chosen.append(case)
        covered |= features
    return chosen


def generated_calls(suite: Suite[C], quick: bool) -> list[TpuCall]:
    """Return calls with every dtype and choice, and a large, an empty and a scalar shape. With `quick`, one call."""
    cases = suite.valid_calls
    if quick:
        cases = [c for c in cases if c.dtypes <= {"float32", "int32", "uint32"}] or cases
    forward, backward = _cover(cases), _cover([case for case in cases if _differentiable(case)])
    limit = 1 if quick else None
    return [*map(TpuCall, forward[:limit]), *(TpuCall(case, True) for case in backward[:limit])]


def read_settings(texts: list[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for name, equals, _ in pairs:
        if not equals:
            raise UsageError(f"--arg takes NAME=VALUE, such as ids=int32[4096,26], not {name!r}")
    return {name.strip(): value.strip() for name, _, value in pairs}


def plain_value(text: str) -> object:
    """Return a number, a flag, a list or text, as a spec or Python would write it."""
    try:
        value = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError):
        return text
    if isinstance(value, str) and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)e[-+]?\d+", value):
        return float(value)
    if isinstance(value, bool) and text.lower() not in ("true", "false"):
        return text
    return _with_none(value)


def _with_none(value: object) -> object:
    """Return lists as tuples, and Python's `None`, which is text to YAML, as None."""
    if isinstance(value, list):
        return tuple(map(_with_none, value))
    return None if value == "None" else value


def _stand_in(name: str, text: str) -> Array:
    found = _TENSOR.fullmatch(text.strip())
    sizes = [size.strip() for size in found[2].split(",")] if found and found[2].strip() else []
    if not found or not all(re.fullmatch(r"\d+(_\d+)*", size) for size in sizes):
        raise UsageError(f"{name} is a tensor: write its dtype and shape, as in float32[1000,128]")
    if found[1] not in dtypes.ALL:
        raise UsageError(f"unknown dtype {found[1]!r}{suggestion(found[1], dtypes.ALL)}")
    shape = [int(size[:40].replace("_", "")) for size in sizes]
    if len(shape) > 32 or math.prod(size or 1 for size in shape) > _MAX_ELEMENTS:
        raise UsageError(f"{name} has more than 32 dimensions or 2**56 elements")
    return np.broadcast_to(np.zeros((), found[1]), shape)


def own_calls(op: Op, reference: Reference, settings: dict[str, str]) -> list[TpuCall]:
    """Return the call that `--arg` describes, and its gradient. A list of tensors is joined by '+'."""
    for name in settings.keys() - op.arguments.keys():
        raise UsageError(f"{op.name} has no argument {name!r}{suggestion(name, op.arguments)}")
    arguments: ArgumentDict = {}
    for name, argument in op.arguments.items():
        is_tensor = isinstance(argument, Input)
        if name in settings and is_tensor:
            texts = settings[name].split("+") if argument.is_list else [settings[name]]
            tensors = tuple(_stand_in(name, text) for text in texts)
            arguments[name] = tensors if argument.is_list else tensors[0]
        elif name in settings:
            arguments[name] = plain_value(settings[name])
        elif argument.required:
            raise UsageError(
                f"{op.name} needs --arg {name}={'DTYPE[SHAPE]' if is_tensor else 'VALUE'}"
            )
    for broken in interpret(op, arguments, reference.evaluator(), values=False).broken[:1]:
        raise UsageError(f"{op.name} refuses this call: {broken.message} [{broken.rule}]")
    case = Case(op, arguments)
    return [TpuCall(case), TpuCall(case, True)] if _differentiable(case) else [TpuCall(case)]
