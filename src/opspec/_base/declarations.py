"""The record that maps a function to a spec, and how a module's marked functions are found.

`opspec.testing.implements` and its short form `native` both make a `Declaration`.
`opspec conform --impl` and `opspec audit` both read them from here.
"""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TypeVar

from opspec._base.diagnostics import FileErrors, Location

_Function = TypeVar("_Function", bound=Callable[..., object])

#: The text of the NotImplementedError that `only_if` raises, and the reason that a report gives.
#: A subclass would not do, since a tracer may raise the error again as a class that it knows.
LEFT_OUT = "the function leaves the call out by only_if"


@dataclass(frozen=True)
class Declaration:
    """The arguments of `implements`, which explains them."""

    op: str
    #: Empty for `native`, until the command that has found the function fills it in.
    backend: str
    place: Location
    title: str = ""
    where: tuple[str, ...] = ()
    finite: bool = False
    modes: tuple[str, ...] = ()
    intermediates: str = "float32"
    arithmetic: tuple[str, ...] = ()
    overwrites_inputs: bool = False
    #: Whether its inputs must be contiguous, or the names of those that must.
    contiguous: bool | tuple[str, ...] = False
    #: The records, as a JSON list.
    limitations: str = "[]"
    #: These are known once the function is found in a module. `target` is "module:function".
    target: str = ""
    #: Whether each parameter has a default. None if the function takes any keyword.
    parameters: dict[str, bool] | None = None
    #: The optional arguments that `where` has come to hold at their defaults, for want of a parameter.
    lacks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Difference:
    """The arguments of `differs`, which explains them. It marks the function that it decorates."""

    reason: str
    where: Callable[..., object]

    def __call__(self, function: _Function) -> _Function:
        _differing.append((function, self))
        return function


class Table(SimpleNamespace):
    """Marked functions that have no names of their own in a module."""


# A compiled function may refuse new attributes, so declarations are kept beside their functions.
_declared: list[tuple[Callable[..., object], Declaration]] = []
_differing: list[tuple[Callable[..., object], Difference]] = []


def caller() -> Location:
    """Return the line from which the calling function was called."""
    frame = traceback.extract_stack(limit=3)[0]
    return Location(Path(frame.filename), frame.lineno or 1)


def declaring(declaration: Declaration) -> Callable[[_Function], _Function]:
    """Return a decorator that records the declaration, and leaves the function unchanged."""

    def declare(function: _Function) -> _Function:
        _declared.append((function, declaration))
        return function

    return declare


def parameters_of(function: object) -> dict[str, bool] | None:
    if not callable(function):
        return None
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    if any(each.kind == each.VAR_KEYWORD for each in found):
        return None
    return {each.name: each.default is not each.empty for each in found}


def _layers(function: object) -> Iterator[object]:
    """Yield a function, and those that other decorators have wrapped to make it."""
    for _ in range(100):  # A lazy module or a mock has every attribute.
        yield function
        if not callable(function) or not hasattr(function, "__wrapped__"):
            return
        function = function.__wrapped__


def declarations_of(function: object, target: str) -> list[Declaration]:
    """Return what a function declares, in the order of the source.

    Where it has both `native` and `implements` for one op, `native` only supplies the title.
    """
    layers = list(_layers(function))
    found = [each for marked, each in reversed(_declared) if any(marked is f for f in layers)]
    titles = {each.op: each.title for each in found if not each.backend}
    declared_in_full = {each.op for each in found if each.backend}
    return [
        replace(
            each,
            title=each.title or titles.get(each.op, ""),
            target=target,
            parameters=parameters_of(function),
        )
        for each in found
        if each.backend or each.op not in declared_in_full
    ]


def differences_of(function: object) -> list[Difference]:
    layers = list(_layers(function))
    return [each for marked, each in _differing if any(marked is f for f in layers)]


def with_submodules(module: ModuleType) -> list[ModuleType]:
    """Return a module and, if it is a package, the public modules in it. This imports them."""
    names = [each.name for each in pkgutil.iter_modules(getattr(module, "__path__", []))]
    inside = (f"{module.__name__}.{name}" for name in names if not name.startswith("_"))
    return [module, *map(importlib.import_module, inside)]


def _named(module: ModuleType) -> Iterator[tuple[str, object]]:
    for name, value in list(vars(module).items()):
        if type(value) is Table:
            yield from ((f"{name}.{key}", function) for key, function in vars(value).items())
        else:
            yield name, value


def declarations_in(*modules: ModuleType) -> list[Declaration]:
    """Return what the modules' functions declare, imported ones too."""
    found: dict[tuple[int, str, str, Location], Declaration] = {}
    # A package comes last, since it may import what its modules define.
    for module in sorted(modules, key=lambda each: hasattr(each, "__path__")):
        for name, value in _named(module):
            for each in declarations_of(value, f"{module.__name__}:{name}"):
                found.setdefault((id(value), each.op, each.backend, each.place), each)
    return list(found.values())


def refuse_nameless(module: ModuleType) -> None:
    """Raise FileErrors if the module marks a function that `declarations_in` cannot find."""
    named = {id(layer) for _, value in _named(module) for layer in _layers(value)}
    for function, declaration in _declared:
        if id(function) not in named and declaration.place.path == Path(module.__file__ or ""):
            mark = "@implements" if declaration.backend else "@native"
            problem = "this function has no name of its own in the module, so it cannot be run"
            advice = f"define it at the top level, and put {mark} above its other decorators"
            raise FileErrors.at(declaration.place, f"{problem}; {advice}")
