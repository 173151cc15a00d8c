"""The short form of `opspec.testing.implements`, for mapping a framework's own op to a spec.

A mapping renames arguments and pads or unpacks results, and corrects nothing. The porting guide
shows its source, and each line of its docstring as a default or an argument in which the native op
differs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from opspec._base.declarations import Declaration, Difference, Table, caller, declaring
from opspec.testing import only_if

__all__ = ["differs", "native", "only_if", "table"]

_Function = TypeVar("_Function", bound=Callable[..., object])
_Mapping = Callable[..., object]


class NoCounterpart(Exception):
    """A call cannot be put to a runtime at all, which says nothing about that runtime."""


def native(op: str, title: str) -> Callable[[_Function], _Function]:
    """Stand for `implements(op, backend, title=title)`, in a module or package named after the backend."""
    return declaring(Declaration(op, backend="", place=caller(), title=title))


def differs(reason: str, where: Callable[..., object] = lambda: True) -> Difference:
    """Say that a native op's own definition leaves some results open, or gives others than the spec.

    Use it as a decorator, or in a row of a `table`. `where` takes any of the call's arguments by name,
    with NumPy arrays for tensors, and `expected`, the spec's result. It returns whether the whole call
    may differ, or a mask of the elements that may, or a tuple with one of these for each output.
    `opspec test-backend` and the scoreboard count such a result as a difference, and not as a fault.
    """
    return Difference(reason, where)


def table(**rows: _Mapping | tuple[_Mapping | str | Difference, ...]) -> Table:
    """Map many ops at once. Assign the result to a name at the top level of the module.

    Each keyword is an op. Its value is a lambda, or a tuple of one and then any notes and `differs`.
    """
    found, place = Table(), caller()
    for op, row in rows.items():
        function, *rest = row if isinstance(row, tuple) else (row,)
        is_row = all(isinstance(each, str | Difference) for each in rest)
        if isinstance(function, str | Difference) or not (callable(function) and is_row):
            raise TypeError(f"the row for {op} must be a lambda, and then any notes and differs")
        for difference in (each for each in rest if isinstance(each, Difference)):
            difference(function)
        setattr(found, op, declaring(Declaration(op, backend="", place=place))(function))
    return found
