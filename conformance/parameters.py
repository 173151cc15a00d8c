"""Narrows what a function declares to the calls that its parameters can take.

An op may gain arguments, and a kernel need not support them all. One that has no parameter for an
optional argument gets only the calls that leave it at its default.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from opspec._base.declarations import Declaration
from opspec.codegen.language.expressions import free_names
from opspec.codegen.model import Attr, Input, Op
from opspec.conformance.cases.steering import parse_where


def _at_default(argument: Input | Attr) -> str | None:
    """Return the condition that an argument has its default, unless rules see that only converted."""
    name = argument.name
    if isinstance(argument, Input):
        return f"{name} is None"
    if argument.default is None:
        return None if argument.type == "axes" else f"{name} is None"
    if argument.type == "bool":
        return name if argument.default else f"not {name}"
    if argument.type == "dtype":
        return f"{name} == {argument.default}"
    is_number = argument.type in ("int", "size", "float") and not isinstance(argument.default, str)
    if argument.type == "str" or (is_number and math.isfinite(argument.default)):
        return f"{name} == {argument.default!r}"
    return None


def _names_in(op: Op, conditions: Iterable[str]) -> set[str]:
    return set(free_names(parse_where(op, text).expr for text in conditions))


def narrowed(declaration: Declaration, op: Op, asked: Iterable[str] = ()) -> Declaration:
    """Add the conditions that a function's parameters imply. `asked` has those of the command line.

    What its own conditions name is left to them. Raises UsageError if one does not fit the op.
    """
    if (parameters := declaration.parameters) is None:
        return declaration
    named = _names_in(op, declaration.where)
    lacking = {
        each.name: condition
        for each in op.positional
        if not (each.required or each.name in parameters or each.name in named)
        and (condition := _at_default(each))
    }
    unshown = [
        each.otherwise.source
        for each in op.hints.opt_in
        if parameters.keys().isdisjoint(each.implied_by)
        and each.name not in named | _names_in(op, asked)
    ]
    where = (*declaration.where, *lacking.values(), *unshown)
    return replace(declaration, where=where, lacks=tuple(lacking))
