"""An op's expressions in a form that two revisions of it can be compared in.

Every name that the spec chose for a dimension, a type variable, a `let` or a loop is replaced by what it
stands for, so renaming one changes nothing. So is an argument that old calls cannot have given.
"""

from __future__ import annotations

import contextlib
import hashlib
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from opspec.codegen.language.expressions import Expr, Form
from opspec.codegen.model import Bind, Loop, Op, Rule

_TESTS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_OPERATORS: dict[str, Callable[..., object]] = {
    **_TESTS,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "negate": operator.neg,
    "not": operator.not_,
    "is": operator.is_,
    "is not": operator.is_not,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_WEAKER = {"<": ("<=", "!="), ">": (">=", "!="), "==": ("<=", ">=")}


class Term(NamedTuple):
    """Equal terms have equal digests. Lets nest, so a tree in full could be too large to walk."""

    digest: str
    #: A `Form`, or "open" for a size that data decides, or "item" for a loop's variable.
    form: str
    value: Any
    args: tuple[Term, ...]

    def __repr__(self) -> str:
        return self.digest


def _node(form: str, value: object, *args: Term) -> Term:
    return Term(
        hashlib.sha256(repr((str(form), value, args)).encode()).hexdigest(), form, value, args
    )


def _constant(value: object) -> Term:
    if isinstance(value, tuple):
        return _node(Form.LIST, None, *map(_constant, value))
    return _node(
        Form.LITERAL, int(value) if isinstance(value, float) and value.is_integer() else value
    )


def _is(term: Term, value: object) -> bool:
    return term.form == Form.LITERAL and type(term.value) is type(value) and term.value == value


def _folded(form: Form, value: Any, args: tuple[Term, ...]) -> Term | None:
    """Return what constants among the operands make of an expression, if they decide anything."""
    first, last = args[0], args[-1]
    if form == Form.IF and first.form == Form.LITERAL:
        return args[1 if first.value else 2]
    if form in (Form.AND, Form.OR) and Form.LITERAL in (first.form, last.form):
        known, other = args if first.form == Form.LITERAL else args[::-1]
        return other if bool(known.value) == (form == Form.AND) else known
    if (form, value, first.form) == (Form.CALL, "len", Form.LIST):
        return _constant(len(first.args))
    if form == Form.COMPARE and value in ("in", "not in") and last.form == Form.LIST:
        plain = all(each.form == Form.LITERAL for each in (first, *last.args))
        return _constant((first in last.args) == (value == "in")) if plain else None
    if all(arg.form == Form.LITERAL for arg in args):
        with contextlib.suppress(KeyError, TypeError, ArithmeticError):
            function = _OPERATORS[value if form in (Form.BINARY, Form.COMPARE) else form]
            return _constant(function(*(arg.value for arg in args)))
    if form == Form.BINARY:
        if _is(last, {"+": 0, "-": 0, "*": 1, "//": 1}.get(value)):
            return first
        if value == "%" and _is(last, 1):
            return _constant(0)
    return None


def _term(expr: Expr, *args: Term) -> Term:
    form, value = Form.LITERAL if expr.form == Form.DTYPE else expr.form, expr.value
    if form == Form.LITERAL:
        return _constant(value)
    commutes = form == Form.BINARY and value in "+*" and expr.type.kind != "list"
    if commutes or (form == Form.COMPARE and value in _MIRRORED):
        # A constant goes on the right, and otherwise the sides are in a fixed order.
        left, right = ((side.form == Form.LITERAL, side.digest) for side in args)
        if left > right:
            value, args = _MIRRORED.get(value, value), args[::-1]
    return (_folded(form, value, args) if args else None) or _node(form, value, *args)


class Condition(NamedTuple):
    """A rule holds if, in each round of `over`, not all of `when` or else all of `require` do."""

    over: str
    when: list[Term]
    require: list[Term]


class Meanings:
    def __init__(self, op: Op, old: Op) -> None:
        """Give meanings for the calls of `op` that a program written against `old` can make."""
        binds = (step for step in reversed(op.steps) if isinstance(step, Bind) and not step.refines)
        self._values = {n: f.expr for n, f in op.lets.items()} | {b.name: b.value for b in binds}
        self._known = {n: _node("open", number) for number, n in enumerate(op.data_dependent)}
        for name in op.arguments.keys() - old.arguments.keys():
            self._known[name] = _constant(getattr(op.arguments[name], "default", None))

    def of(self, expr: Expr, loop: Loop | None = None) -> Term:
        return self._of(expr, {loop.variable: _node("item", 0)} if loop else {})

    def _of(self, expr: Expr, local: Mapping[str, Term]) -> Term:
        name = expr.value
        match expr.form:
            case Form.NAME:
                if name in self._values and name not in local and name not in self._known:
                    self._known[name] = self._of(self._values[name], {})
                return local.get(name) or self._known.get(name) or _node(Form.NAME, name)
            case Form.KNOWN:
                return self._of(expr.args[0], local)
            case Form.EACH:
                inner = {**local, name: _node("item", len(local))}
                body = (self._of(arg, inner) for arg in expr.args[1:])
                return _node(Form.EACH, None, self._of(expr.args[0], local), *body)
        return _term(expr, *(self._of(arg, local) for arg in expr.args))

    def condition(self, rule: Rule) -> Condition:
        over = self.of(rule.loop.over.expr) if rule.loop else None
        if over and (over.form, over.value) == (Form.CALL, "range") and _is(over.args[-1], 0):
            return Condition("", [], [])
        return Condition(
            over.digest if over else "",
            _parts(self.of(rule.when.expr, rule.loop), Form.AND) if rule.when else [],
            _parts(self.of(rule.require.expr, rule.loop), Form.AND),
        )


def _parts(term: Term, form: Form) -> list[Term]:
    """Return the operands of a nest of `and`, or of `or`."""
    found = {term.digest: term}
    pending = [term]
    for each in pending:
        for operand in each.args if each.form == form else ():
            if operand.digest not in found:
                found[operand.digest] = operand
                pending.append(operand)
    return [each for each in found.values() if each.form != form]


def _gives(fact: Term, claim: Term) -> bool:
    """Say whether `claim` plainly follows from `fact`. False where that takes any reasoning."""
    if fact.digest == claim.digest:
        return True
    if not (
        fact.form == claim.form == Form.COMPARE and fact.args[0].digest == claim.args[0].digest
    ):
        return False
    has, wants = fact.args[1], claim.args[1]
    if has.digest == wants.digest:
        return claim.value in _WEAKER.get(fact.value, ())
    if claim.value == "!=" and fact.value == "in" and has.form == Form.LIST:
        return wants not in has.args and all(
            each.form == Form.LITERAL for each in (wants, *has.args)
        )
    if fact.value == claim.value == "in" and has.form == wants.form == Form.LIST:
        return {item.digest for item in has.args} <= {item.digest for item in wants.args}
    numbers = all(
        side.form == Form.LITERAL and isinstance(side.value, int | float) for side in (has, wants)
    )
    same_way = fact.value == "==" or (fact.value[0] == claim.value[0] and fact.value[0] in "<>")
    return (
        numbers
        and same_way
        and claim.value in _TESTS
        and _TESTS[claim.value](has.value, wants.value)
    )


def _is_size(term: Term) -> bool:
    return term.form == Form.INDEX and (term.args[0].form, term.args[0].value) == (
        Form.CALL,
        "shape",
    )


def _follows(claim: Term, facts: list[Term]) -> bool:
    options = _parts(claim, Form.OR)
    sizes = [each.args[0] for each in options if each.args and _is_size(each.args[0])]
    facts = [*facts, *(_node(Form.COMPARE, ">=", size, _constant(0)) for size in sizes)]
    return _is(claim, True) or any(
        all(any(_gives(case, option) for option in options) for case in _parts(fact, Form.OR))
        for fact in facts
    )


def _facts(old: list[Condition], new: Condition) -> list[Term]:
    return [
        fact
        for each in old
        if each.over in ("", new.over) and all(_follows(guard, new.when) for guard in each.when)
        for fact in each.require
    ]


def never_applies(new: Condition, old: list[Condition]) -> bool:
    """Say whether no call that met the old conditions meets the new one's `when`."""
    return any(
        _follows(_node(Form.COMPARE, "!=", *guard.args), _facts(old, new))
        if (guard.form, guard.value) == (Form.COMPARE, "==")
        else guard.form == Form.LITERAL and not guard.value
        for guard in new.when
    )


def implied(new: Condition, old: list[Condition]) -> bool:
    """Say whether every call that met all the old conditions meets the new one."""
    return all(_follows(claim, _facts(old, new)) for claim in new.require)


def follows(claim: Term, fact: Term) -> bool:
    """Say whether `claim` plainly holds wherever `fact` does."""
    return all(_follows(part, _parts(fact, Form.AND)) for part in _parts(claim, Form.AND))
