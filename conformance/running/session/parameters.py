"""Narrows what a function declares to the calls that its parameters can take.

A mapping to another library's op has parameters for what that op can do, and gets only the calls that
leave the others at their defaults. A user's function is so spared only the spec's `opt_in` arguments.
If it lacks any other, that may be a slip, such as `eps` for `epsilon`, and the calls that give it fail.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import replace

from opspec._base.declarations import Declaration
from opspec._base.diagnostics import Location
from opspec.codegen.language.expressions import free_names
from opspec.codegen.model import Attr, Input, Op
from opspec.conformance.cases.steering import parse_where
from opspec.conformance.contract import Contract
from opspec.conformance.expected.reference import BrokenReference, Reference
from opspec.conformance.implementation import Implementation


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


def _reads(reference: Reference) -> set[str]:
    try:
        return reference.reads
    except BrokenReference:  # The run reports it.
        return set()


def _narrowed(
    declaration: Declaration, contract: Contract, spared: Collection[str], asked: Iterable[str]
) -> Declaration:
    """Hold at their defaults those of `spared` that a function lacks. `asked` has the command line's conditions.

    What its own conditions name is left to them. Raises UsageError if one does not fit the op.
    """
    op, parameters = contract.op, declaration.parameters
    if parameters is None or contract.has_state:  # No condition steers a scenario.
        return declaration
    named, opt_in = _names_in(op, declaration.where), op.hints.opt_in
    lacking = {
        each.name: condition
        for each in op.arguments.values()
        if not (each.required or each.name in parameters or each.name in named)
        and each.name in spared
        and (condition := _at_default(each))
    }
    unshown = [
        condition.source
        for size, condition in opt_in.sizes.items()
        if parameters.keys().isdisjoint(opt_in.arguments)
        and size not in named | _names_in(op, asked)
    ]
    where = (*declaration.where, *lacking.values(), *unshown)
    return replace(declaration, where=where, lacks=tuple(lacking))


def within_parameters(
    own: Implementation,
    contract: Contract,
    parameters: dict[str, bool] | None,
    asked: Iterable[str],
) -> Implementation:
    """Narrow a user's function. One that declares nothing has `parameters`, and gets a declaration if it needs one."""
    op = contract.op
    blank = Declaration(
        op.name, own.backend.name, Location(op.path), target=own.target, parameters=parameters
    )
    declaration = _narrowed(own.declaration or blank, contract, op.hints.opt_in.arguments, asked)
    return replace(own, declaration=declaration) if declaration.where else own


def narrowed(
    declaration: Declaration, reference: Reference, asked: Iterable[str] = ()
) -> Declaration:
    """Narrow a mapping to another library's op."""
    return _narrowed(declaration, reference.contract, _reads(reference), asked)
