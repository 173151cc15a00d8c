"""Takes the reference of an op with state through a sequence of calls."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Mapping
from typing import Any

from opspec.conformance.calls import Call, Earlier
from opspec.conformance.case import Case
from opspec.conformance.contract import Contract
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.reference import Reference

_LAYOUTS = ("native", "read-only", "native", "strided")


class _AtState(Reference):
    """The reference as it stands before one call. Calling it leaves that state as it was."""

    def __init__(self, contract: Contract, state: Any, context: tuple[Any, ...]) -> None:
        super().__init__(contract)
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

    def _ask(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        with self._within(self._state):
            return function(*arguments)

    def _invoke(self, name: str, arguments: Mapping[str, Any]) -> Any:
        if not hasattr(self._state, name):
            return super()._invoke(name, arguments)
        self.after = copy.deepcopy(self._state)
        with self._within(self.after):
            return getattr(self.after, name)(**arguments)


class Replay:
    """Takes the reference through a sequence, one call at a time."""

    def __init__(self, contract: Contract, narrows: bool) -> None:
        self._contract, self._narrows = contract, narrows
        self._reference = Reference(contract)
        self.state = self._reference.watched("State", self._reference.function("State"))
        self.calls: list[Call] = []
        self.expectations: list[Expectation] = []
        self._results: dict[int, Any] = {}

    def observe(self) -> None:
        """Take the calls that show all of the state."""
        for call in self._reference.watched(
            "observations", lambda: list(self.state.observations())
        ):
            self.take(call)

    def expect(self, call: Call, label: str = "generated") -> Expectation:
        """Return what the call must give if it comes next."""
        contract = self._contract.of(call.op)
        op = contract.op
        arguments = {
            name: self._results[value.position]
            if isinstance(value := call.arguments[name], Earlier)
            else value
            for name in op.arguments
            if name in call.arguments
        }
        case = Case(op, arguments, label, _LAYOUTS[len(self.calls) % len(_LAYOUTS)], call.stated)
        return Expectation(case, _AtState(contract, self.state, call.context), self._narrows)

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
