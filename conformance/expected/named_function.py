"""Calls an existing function, such as `numpy:sum`, as the reference that a spec names.

A function whose parameters are all among the op's names is called by name, as any reference is.
Any other has its own names for the tensors, so it gets the inputs by position and the attributes
by keyword. No argument is dropped in silence then: the function must take them all.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from inspect import Parameter, Signature

import numpy as np

from opspec.codegen.model import Input, Op
from opspec.conformance.case import Value

_BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_ANYTHING = Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("options", Parameter.VAR_KEYWORD)]
)


class Misfit(Exception):
    """The function cannot take the op's arguments."""


def _signature(function: Callable[..., Value]) -> Signature:
    if isinstance(function, np.ufunc):  # One more operand would be taken for `out`.
        names = (f"x{number + 1}" for number in range(function.nin))
        return Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return _ANYTHING


def _arguments(op: Op, signature: Signature) -> tuple[list[str], list[str]]:
    """Return the op's names that are passed by position, and those by keyword."""
    parameters = signature.parameters.values()
    masks = [rule.mask for rule in op.rules if rule.mask]
    keywords = {each.name: each for each in parameters if each.kind in _BY_KEYWORD}
    if parameters and len(keywords) == len(parameters) and keywords.keys() <= {*op.symbols, *masks}:
        return [], list(keywords)
    slots = [each for each in parameters if each.kind in _BY_POSITION]
    by_position: list[str] = []
    by_keyword = [mask for mask in masks if mask in keywords]
    for name, argument in op.arguments.items():
        if isinstance(argument, Input):
            is_named = name in keywords and (argument.optional or keywords[name] not in slots)
        else:
            # An attribute that the function calls something else may still fill its next operand.
            is_named = name in keywords or not any(
                slot.default is slot.empty or slot.name == name
                for slot in slots[len(by_position) :][:1]
            )
        (by_keyword if is_named else by_position).append(name)
    try:
        signature.bind(*by_position, **dict.fromkeys(by_keyword))
    except TypeError as error:
        call = ", ".join([*by_position, *(f"{name}={name}" for name in by_keyword)])
        raise Misfit(
            f"the reference {op.reference} cannot be called with ({call}): {error}; "
            "name a function of your own that calls it"
        ) from None
    return by_position, by_keyword


class NamedFunction:
    """The function with the op's names as its parameters. Raises Misfit."""

    def __init__(self, op: Op, function: Callable[..., Value]) -> None:
        self._by_position, self._by_keyword = _arguments(op, _signature(function))
        self._has_several_outputs = len(op.outputs) > 1
        #: Holds the function as a module's globals would, so that a derived bound can rebind it.
        self.namespace: dict[str, Value] = {"function": function}
        names = self._by_position + self._by_keyword
        self.__signature__ = Signature([Parameter(name, Parameter.KEYWORD_ONLY) for name in names])

    def __call__(self, /, **names: object) -> Value:
        result = self.namespace["function"](
            *(names[name] for name in self._by_position),
            **{name: names[name] for name in self._by_keyword},
        )
        return tuple(result) if self._has_several_outputs and isinstance(result, list) else result
