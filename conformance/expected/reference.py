"""Calls an op's reference, and turns whatever goes wrong in it into a `BrokenReference`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from types import ModuleType
from typing import TypeVar

import numpy as np

from opspec._base.diagnostics import suggestion
from opspec._base.imports import is_library
from opspec.codegen.model import AccuracyKind, Op
from opspec.conformance.accuracy.intervals.namespaces import Namespace, namespaces_of
from opspec.conformance.accuracy.precision import Unsupported
from opspec.conformance.case import Value
from opspec.conformance.contract import Contract
from opspec.conformance.expected import watch
from opspec.conformance.expected.budget import Budget, OverBudget
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator
from opspec.conformance.expected.named_function import Misfit, NamedFunction
from opspec.conformance.expected.store import Store
from opspec.conformance.tensors import (
    Array,
    map_arrays,
)
from opspec.conformance.tracebacks import place_of

T = TypeVar("T")


class BrokenReference(Exception):
    """The reference is missing, raises, exits, or contradicts the spec."""


class TooLarge(BrokenReference):
    """The reference cannot give a large case's result with the time and memory that it has."""


class NoBound(BrokenReference):
    """The reference has a step for which no bound can be derived."""

    def __init__(self, step: str) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        return f"no bound can be derived for {self.step}"


def _describe_failure(error: BaseException, module: str) -> str:
    did = (
        f"calls exit({error.code!r})"
        if isinstance(error, SystemExit)
        else f"raises {type(error).__name__}: {error}"
    )
    return f"{did} ({place_of(error, module)})"


class _Absent(str):
    """Why a module cannot be imported, where the cause is that there is none."""


#: By name, each module of references, or as text why it cannot be imported.
modules: dict[str, ModuleType | str] = {}


def _imported(name: str) -> ModuleType | str:
    watch.current.begin(name, imports=True)
    try:
        return importlib.import_module(name)
    except (ImportError, SyntaxError) as error:
        text = f"cannot import {name}: {type(error).__name__}: {error}"
        is_absent = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(
            f"{error.name}."
        )
        return _Absent(text) if is_absent else text
    except BaseException as error:
        return f"cannot import {name}: it {_describe_failure(error, name)}"
    finally:
        watch.current.end()


def _module(name: str) -> ModuleType | str:
    if name not in modules:
        modules[name] = _imported(name)
    return modules[name]


@functools.lru_cache(maxsize=64)
def _named_function(op: Op) -> NamedFunction | str:
    """Return the function that the spec names, or as text why it cannot be the reference."""
    path, _, name = (op.reference or "").partition(":")
    head = f"the spec of {op.name} names the reference {op.reference}, but"
    if isinstance(module := _module(path), str):
        return f"{head} opspec {module}"
    if not callable(function := getattr(module, name, None)):
        known = [each for each, value in vars(module).items() if callable(value)]
        return f"{head} {path} has no function {name}{suggestion(name, known)}"
    try:
        return NamedFunction(op, function)
    except Misfit as misfit:
        return str(misfit)


@functools.cache
def _parameters(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _arguments(
    function: str, parameters: list[str], names: Mapping[str, object]
) -> dict[str, object]:
    if unknown := [each for each in parameters if each not in names]:
        raise BrokenReference(
            f"{function} takes {unknown[0]!r}, which is none of: {', '.join(names)}"
        )
    return {each: map_arrays(np.copy, names[each]) for each in parameters}


class Reference:
    """The function that the spec names, or else the one named after the op in its family's module.

    It takes any of the op's names.
    """

    def __init__(self, contract: Contract, budget: Budget | None = None) -> None:
        self.contract, self.op, self._budget = contract, contract.op, budget
        #: Keeps what is computed from it, if a suite has put a cache here.
        self.store = Store()

    def watched(
        self,
        name: str,
        run: Callable[[], T],
        case: str = "",
        passes: tuple[type[Exception], ...] = (),
    ) -> T:
        """Run the user's function `name` under the timeout. Only exceptions in `passes` come through."""
        watch.current.begin(name, case)
        try:
            return run()
        except OverBudget as cause:
            self.store.note_failure(is_over_budget=True)
            raise TooLarge(
                f"the reference of {self.op.name} {cause} for some large cases"
            ) from None
        except BaseException as error:
            if isinstance(error, (BrokenReference, *passes)):
                raise
            # NumPy raises its own error from ours when an array's element cannot be set.
            if isinstance(unknown := error.__cause__ or error, Unsupported):
                place = place_of(error, self.contract.reference_module)
                raise NoBound(f"{unknown} ({place})") from error
            self.store.note_failure(is_over_budget=False)
            failure = _describe_failure(error, self.contract.reference_module)
            raise BrokenReference(f"the reference {failure}") from error
        finally:
            watch.current.end()

    def find(self, name: str) -> Callable[..., Value] | None:
        is_named = bool(self.op.reference) and name == self.op.name
        found = _named_function(self.op) if is_named else _module(self.contract.reference_module)
        if isinstance(found, _Absent) and self.op.reference:
            return None
        if isinstance(found, str):
            self.store.note_failure(is_over_budget=False)
            raise BrokenReference(found)
        return found if isinstance(found, NamedFunction) else getattr(found, name, None)

    def _is_own(self, module: str) -> bool:
        """Say whether a module is the project's, installed or not. A library's globals are left alone."""
        if module.partition(".")[0] == self.contract.references.partition(".")[0]:
            return True
        file = getattr(modules.get(module), "__file__", None)
        return file is not None and not is_library(file)

    def namespaces(self) -> list[Namespace]:
        """Import the reference, and return the globals by which it knows NumPy and SciPy."""
        function = self.function(self.op.name)
        found = [
            namespace
            for module in self.contract.reference_modules
            if self._is_own(module)
            for namespace in namespaces_of(module)
        ]
        return [*found, function.namespace] if isinstance(function, NamedFunction) else found

    def function(self, name: str) -> Callable[..., Value]:
        if (function := self.find(name)) is None:
            raise BrokenReference(f"{self.contract.reference_module} has no function {name}")
        return function

    def takes(self, suffix: str = "") -> list[str]:
        """Return the names of the reference's parameters."""
        function = self.function(self.op.name + suffix)
        if inspect.ismethod(function):  # Each state has its own, and the cache must keep none.
            return _parameters(function.__func__)[1:]
        return _parameters(function)

    @cached_property
    def reads(self) -> set[str]:
        """The names that may affect a valid call's result."""
        op = self.op
        exprs = [f.expr for f in (*op.lets.values(), *op.ranks.values())]
        exprs += [e for o in op.outputs for e in (o.shape, o.dtype.expr if o.dtype else None) if e]
        exprs += [t.shape.condition.expr for t in op.inputs if t.shape.condition]
        return {*self.takes(), *(name for expr in exprs for name in expr.names())}

    def ask(self, name: str, *arguments: object) -> object:
        """Call a query. Like any expression, it may raise on what an earlier rule has refused."""
        function = self.function(name)
        return self.watched(name, lambda: self._ask(function, arguments), passes=UNEVALUABLE)

    def _ask(self, function: Callable[..., object], arguments: tuple[object, ...]) -> object:
        return function(*arguments)

    def _invoke(self, name: str, arguments: Mapping[str, object]) -> Value:
        return self.function(name)(**arguments)

    def evaluator(self, narrows: bool = False) -> Evaluator:
        return Evaluator(narrows, self.ask)

    def made_inputs(self, names: Mapping[str, object]) -> Mapping[str, object]:
        """Call the function that the spec's hints name for making inputs."""
        name, inputs = self.op.hints.inputs or "", [tensor.name for tensor in self.op.inputs]
        arguments = _arguments(name, _parameters(self.function(name)), names)
        made = self.watched(name, lambda: self.function(name)(**arguments))
        if not isinstance(made, Mapping) or not made.keys() <= set(inputs):
            raise BrokenReference(
                f"{name} must return a dict whose keys are among: {', '.join(inputs)}"
            )
        return made

    def property_failure(self, name: str, names: Mapping[str, object]) -> str:
        """Run a property on the outputs among `names`. Return why it fails, or "" if it holds."""
        function = self.function(name)
        arguments = _arguments(name, _parameters(function), names)
        try:
            with np.errstate(all="ignore"):
                answer = self.watched(name, lambda: function(**arguments), passes=(AssertionError,))
        except AssertionError as error:
            said = " ".join(str(error).split())[:300]
            place = place_of(error, self.contract.reference_module)
            detail = f": {said}" if said else ""
            return f"the property {name} does not hold{detail} ({place})"
        if answer is not None and np.asarray(answer).dtype != bool:
            raise BrokenReference(f"the property {name} must assert, or return bools")
        return "" if answer is None or np.all(answer) else f"the property {name} does not hold"

    def call(
        self, names: Mapping[str, object], case: str, suffix: str = "", large: int = 0
    ) -> list[Value]:
        """Return the outputs, for names whose tensors are already exact.

        `case` is for messages. `large` is the size of a large case, which may raise TooLarge.
        """
        name = self.op.name + suffix
        arguments = _arguments("the reference", self.takes(suffix), names)

        def run() -> Value:
            with self._budget.spent(large) if self._budget and large else contextlib.nullcontext():
                return self._invoke(name, arguments)

        with np.errstate(all="ignore"):
            result = self.watched(name, run, case)
        count = len(self.op.outputs)
        if count > 1 and not (isinstance(result, tuple) and len(result) == count):
            raise BrokenReference(f"the reference must return a tuple of {count} outputs")
        results = list(result) if count > 1 else [result] * count
        for output, value in zip(self.op.outputs, results, strict=True):
            if value is None and output.accuracy.kind != AccuracyKind.OPAQUE:
                raise BrokenReference(f"the reference {name} gives None as {output.name}")
        return results

    def tensors(self, outputs: list[Value]) -> list[Value]:
        """Return the tensors among the outputs, as the reference gave them."""
        pairs = zip(self.op.outputs, outputs, strict=True)
        return [
            tensor
            for output, value in pairs
            if output.kind == "tensor"
            for tensor in (value if output.loop else [value])
        ]

    def flat(self, outputs: list[Value]) -> list[Array]:
        return list(map(np.asarray, self.tensors(outputs)))
