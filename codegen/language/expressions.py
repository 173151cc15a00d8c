"""The typed tree of a rule-language expression, which lowering and the interpreter both walk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto
from typing import Any, NamedTuple

#: The most items of any list in a rule, counting once for each turn of the loops around it.
MAX_ITEMS = 100_000
#: The most tensors that a spec may ask of one list input.
MAX_TENSORS = 1_000


class Stage(IntEnum):
    """When an expression's value becomes known."""

    STATIC = 0  # Attributes, dtypes and ranks: always at the call.
    SHAPE = 1  # Dimensions: at the call, unless a graph leaves them open.
    VALUES = 2  # Elements of tensors: at the call only in eager code.


class Type(NamedTuple):
    """A `tensor` is an input as a whole; an `array` is its elements, for elementwise use."""

    kind: str
    item: Type | None = None
    optional: bool = False
    #: Texts that may stand in the value's place, as "same" does for a list of paddings.
    words: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = {"array": "tensor"}.get(self.kind, self.kind)
        text = f"{name} of {self.item}" if self.item else name
        text = " or ".join([text, *map(repr, self.words)])
        return f"{text} or None" if self.optional else text

    def required(self) -> Type:
        """Return the type without None and without its words."""
        return Type(self.kind, self.item) if self.optional or self.words else self

    def or_none(self, optional: bool = True) -> Type:
        return self._replace(optional=True) if optional else self


INT, FLOAT, BOOL = Type("int"), Type("float"), Type("bool")
DTYPE, NONE, NESTED, OBJECT = Type("dtype"), Type("None"), Type("nested"), Type("object")
RUN = Type("list", INT)
# The type of what has already been reported as wrong. It fits everywhere, so one mistake is one message.
UNKNOWN = Type("unknown")


class Form(StrEnum):
    """What a node is, and so what its `value` and `args` hold."""

    #: value: the constant, the dtype's name, the name.
    LITERAL = auto()
    DTYPE = auto()
    NAME = auto()
    #: args: the items.
    LIST = auto()
    #: value: the operator; args: both sides.
    BINARY = auto()
    COMPARE = auto()
    #: args: the operands.
    AND = auto()
    OR = auto()
    NOT = auto()
    NEGATE = auto()
    #: args: the condition, then, otherwise.
    IF = auto()
    #: args: the list, the index.
    INDEX = auto()
    #: args: start, stop, step.
    SLICE = auto()
    #: args: the list, a slice.
    PART = auto()
    #: args: the array, then an index, slice, None or ... for each axis.
    SUBSCRIPT = auto()
    #: value: the variable; args: the list, the item to compute, and a filter if any.
    EACH = auto()
    #: value: the function; args: its arguments.
    CALL = auto()
    QUERY = auto()
    #: args: a tensor, whose elements are meant.
    VALUES = auto()
    #: args: a list of numbers, laid along a tensor's last axis.
    VECTOR = auto()
    #: args: what must be known while tracing.
    KNOWN = auto()
    #: Only in the shape solver's conditions: the caller gives the argument that `value` names.
    GIVEN = auto()


class Expr(NamedTuple):
    """One node."""

    form: Form
    type: Type
    stage: Stage
    value: Any = None
    args: tuple[Expr, ...] = ()

    def walk(self) -> Iterator[Expr]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def with_name(self, name: str, value: Expr) -> Expr:
        """Return the tree with `value` in the place of a name."""
        if (self.form, self.value) == (Form.NAME, name):
            return value
        return self._replace(args=tuple(arg.with_name(name, value) for arg in self.args))

    def names(self) -> list[str]:
        """Return the free names, in order of first use."""
        return list(free_names((self,)))


def free_names(exprs: Iterable[Expr]) -> dict[str, None]:
    """Return the free names of them all, in order of first use."""
    found: dict[str, None] = {}
    _collect(exprs, found, ())
    return found


def _collect(exprs: Iterable[Expr], found: dict[str, None], bound: tuple[str, ...]) -> None:
    for form, _, _, value, args in exprs:
        if args:
            _collect(args, found, (*bound, value) if form == Form.EACH else bound)
        elif form == Form.NAME and value not in bound:
            found[value] = None


@dataclass(frozen=True, slots=True)
class Symbol:
    """What a name means. `guard` is the optional input without which the name is None."""

    role: str
    type: Type
    stage: Stage = Stage.STATIC
    guard: str | None = None


@dataclass(frozen=True)
class Query:
    """A function that a family of ops adds to the rule language."""

    name: str
    takes: tuple[Type, ...]
    returns: Type
    reads_state: bool
    doc: str
