"""JAX's symbolic sizes in a query, which may compare them in ways that JAX cannot decide."""

from __future__ import annotations

import operator

import jax

from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.query_paths import NeedsNumber
from opspec.runtimes.jax._private import extreme_size

_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "mod": operator.mod,
    "equal": operator.eq,
    "less": operator.lt,
    "greater": operator.gt,
}


class _SymbolicSize(Deferred):
    dtype = "size"

    def apply(self, function: str, *operands: RuleValue) -> RuleValue:
        if function not in _OPERATORS:
            raise NeedsNumber
        left, right = without_stand_ins(operands)
        try:
            return with_stand_ins(_OPERATORS[function](left, right))
        except jax.errors.InconclusiveDimensionOperation:
            return _Undecided((left, right) if function == "less" else (right, left))


class _Undecided(Deferred):
    """That the first of two sizes is less. A size can depend on it only as their `max` or `min`."""

    dtype = "bool"

    def apply(self, function: str, *operands: RuleValue) -> RuleValue:
        arms = without_stand_ins(operands[1:])
        if arms[0] == arms[1]:
            return operands[1]
        if arms not in (self.tensor, self.tensor[::-1]):
            raise NeedsNumber
        return with_stand_ins(extreme_size("min" if arms == self.tensor else "max", *arms))


def with_stand_ins(value: RuleValue) -> RuleValue:
    if type(value) is tuple:
        return tuple(map(with_stand_ins, value))
    return _SymbolicSize(value) if jax.export.is_symbolic_dim(value) else value


def without_stand_ins(value: RuleValue) -> RuleValue:
    if type(value) is tuple:
        return tuple(map(without_stand_ins, value))
    return value.tensor if isinstance(value, Deferred) else value
