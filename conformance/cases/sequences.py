"""A case of an op with state: a sequence of calls, and what the reference makes of each in turn."""

from __future__ import annotations

import contextlib
import copy
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from opspec._base import dtypes
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.calls import Call, Earlier
from opspec.conformance.case import Case
from opspec.conformance.expected.expectation import Expectation, Reference
from opspec.conformance.tensors import arrays_in, dtype_of, map_arrays

_LAYOUTS = ("native", "read-only", "native", "strided")


@dataclass(frozen=True, eq=False)
class Sequence:
    op: Op
    calls: tuple[Call, ...]
    label: str = "generated"
    stated: bool = False
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    kinds = frozenset[str]()

    @cached_property
    def id(self) -> str:
        calls = [
            (
                call.op,
                map_arrays(lambda a: (a.dtype, a.shape, a.tobytes()), dict(call.arguments)),
                call.context,
            )
            for call in self.calls
        ]
        return hashlib.sha256(repr((self.op.name, self.label, calls)).encode()).hexdigest()[:10]

    @property
    def signature(self) -> str:
        return self.id

    @cached_property
    def size(self) -> int:
        return sum(
            100 + sum(array.size for array in arrays_in(dict(call.arguments)))
            for call in self.calls
        )

    @cached_property
    def dtypes(self) -> frozenset[str]:
        own = [call.arguments for call in self.calls if call.op == self.op.name]
        chosen = [
            arguments.get(attr.name)
            for arguments in own
            for attr in self.op.attrs
            if attr.type == "dtype"
        ]
        used = [dtype_of(array) for arguments in own for array in arrays_in(dict(arguments))]
        return frozenset(name for name in (*used, *chosen) if name in dtypes.ALL)


class _AtState(Reference):
    """The reference as it stands before one call. Calling it leaves that state as it was."""

    def __init__(self, project: Project, op: Op, state: Any, context: tuple[Any, ...]) -> None:
        super().__init__(project, op)
        self._state, self._context = state, context
        #: The state that the last call left.
        self.after = state

    def find(self, name: str) -> Callable[..., Any] | None:
        return getattr(self._state, name, None) or super().find(name)

    def _within(self, state: Any) -> Any:
        return (
            getattr(state, self._context[0])(*self._context[1:])
            if self._context
            else contextlib.nullcontext()
        )

    def ask(self, name: str, *arguments: Any) -> Any:
        with self._within(self._state):
            return super().ask(name, *arguments)

    def invoke(self, name: str, arguments: Mapping[str, Any]) -> Any:
        if not hasattr(self._state, name):
            return super().invoke(name, arguments)
        self.after = copy.deepcopy(self._state)
        with self._within(self.after):
            return getattr(self.after, name)(**arguments)


class Replay:
    """Takes the reference through a sequence, one call at a time."""

    def __init__(self, project: Project, op: Op, narrows: bool) -> None:
        self._project, self._narrows = project, narrows
        self.state = Reference(project, op).function("State")()
        self.calls: list[Call] = []
        self.expectations: list[Expectation] = []
        self._results: dict[int, Any] = {}

    def expect(self, call: Call, label: str = "generated") -> Expectation:
        """What the call must give if it comes next."""
        op = self._project.ops[call.op]
        arguments = {
            name: self._results[value.position]
            if isinstance(value := call.arguments[name], Earlier)
            else value
            for name in op.arguments
            if name in call.arguments
        }
        case = Case(op, arguments, label, _LAYOUTS[len(self.calls) % len(_LAYOUTS)], call.stated)
        return Expectation(
            case, _AtState(self._project, op, self.state, call.context), self._narrows
        )

    def take(self, call: Call, label: str = "generated") -> Expectation:
        expectation = self.expect(call, label)
        if not (expectation.verdict.broken or expectation.unfit):
            results, reference = expectation.results, expectation.reference
            assert isinstance(reference, _AtState)
            self.state = reference.after
            self._results[len(self.calls)] = results[0] if len(results) == 1 else tuple(results)
        self.calls.append(call)
        self.expectations.append(expectation)
        return expectation


def expectations(project: Project, sequence: Sequence, narrows: bool) -> list[Expectation]:
    if narrows not in sequence.memo:
        replay = Replay(project, sequence.op, narrows)
        sequence.memo[narrows] = [replay.take(call, sequence.label) for call in sequence.calls]
    return sequence.memo[narrows]
