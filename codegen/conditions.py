"""An op's expressions in a form that two revisions of it can be compared in.

Every name that the spec chose for a dimension, a type variable, a `let` or a loop is replaced by what it
stands for, so renaming one changes nothing.
"""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from opspec.codegen.expressions import Expr
from opspec.codegen.model import Bind, Loop, Op, Rule

_TESTS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_WEAKER = {"<": ("<=", "!="), ">": (">=", "!="), "==": ("<=", ">=")}


class Term(NamedTuple):
    """Equal terms have equal digests. Lets nest, so a tree in full could be too large to walk."""

    digest: str
    form: str
    value: Any
    args: tuple[Term, ...]
    #: The op's arguments that it reads.
    reads: frozenset[str]

    def __repr__(self) -> str:
        return self.digest


def _term(form: str, value: Any, *args: Term) -> Term:
    if form == "negate" and args[0].form == "literal":
        form, value, args = "literal", -args[0].value, ()
    if form == "literal" and isinstance(value, float) and value.is_integer():
        value = int(value)
    if form == "compare" and value in _MIRRORED:
        # A constant goes on the right, and otherwise the sides are in a fixed order.
        left, right = ((side.form == "literal", side.digest) for side in args)
        if left > right:
            value, args = _MIRRORED[value], args[::-1]
    reads = frozenset([value] * (form == "name")).union(*(arg.reads for arg in args))
    return Term(
        hashlib.sha256(repr((form, value, args)).encode()).hexdigest(), form, value, args, reads
    )


class Condition(NamedTuple):
    """A rule holds if, in each round of `over`, not all of `when` or else all of `require` do."""

    over: str
    when: list[Term]
    require: list[Term]


class Meanings:
    def __init__(self, op: Op) -> None:
        binds = (step for step in reversed(op.steps) if isinstance(step, Bind) and not step.refines)
        self._values = {n: f.expr for n, f in op.lets.items()} | {b.name: b.value for b in binds}
        self._known = {n: _term("open", number) for number, n in enumerate(op.data_dependent)}

    def of(self, expr: Expr, loop: Loop | None = None) -> Term:
        return self._of(expr, {loop.variable: _term("item", 0)} if loop else {})

    def _of(self, expr: Expr, local: Mapping[str, Term]) -> Term:
        name = expr.value
        if expr.form == "name":
            if name in self._values and name not in local and name not in self._known:
                self._known[name] = self._of(self._values[name], {})
            return local.get(name) or self._known.get(name) or _term("name", name)
        if expr.form == "known":
            return self._of(expr.args[0], local)
        if expr.form == "each":
            inner = {**local, name: _term("item", len(local))}
            return _term("each", None, self._of(expr.args[0], local), self._of(expr.args[1], inner))
        return _term(expr.form, expr.value, *(self._of(arg, local) for arg in expr.args))

    def condition(self, rule: Rule) -> Condition:
        return Condition(
            self.of(rule.loop.over.expr).digest if rule.loop else "",
            _parts(self.of(rule.when.expr, rule.loop), "and") if rule.when else [],
            _parts(self.of(rule.require.expr, rule.loop), "and"),
        )


def _parts(term: Term, form: str) -> list[Term]:
    """The operands of a nest of `and`, or of `or`."""
    found = {term.digest: term}
    pending = [term]
    for each in pending:
        for operand in each.args if each.form == form else ():
            if operand.digest not in found:
                found[operand.digest] = operand
                pending.append(operand)
    return [each for each in found.values() if each.form != form]


def _gives(fact: Term, claim: Term) -> bool:
    """Whether `claim` plainly follows from `fact`. False where that takes any reasoning."""
    if fact.digest == claim.digest:
        return True
    if not (fact.form == claim.form == "compare" and fact.args[0].digest == claim.args[0].digest):
        return False
    has, wants = fact.args[1], claim.args[1]
    if has.digest == wants.digest:
        return claim.value in _WEAKER.get(fact.value, ())
    if fact.value == claim.value == "in" and has.form == wants.form == "list":
        return {item.digest for item in has.args} <= {item.digest for item in wants.args}
    numbers = all(
        side.form == "literal" and isinstance(side.value, int | float) for side in (has, wants)
    )
    same_way = fact.value == "==" or (fact.value[0] == claim.value[0] and fact.value[0] in "<>")
    return (
        numbers
        and same_way
        and claim.value in _TESTS
        and _TESTS[claim.value](has.value, wants.value)
    )


def _follows(claim: Term, facts: list[Term]) -> bool:
    options = _parts(claim, "or")
    return any(
        all(any(_gives(case, option) for option in options) for case in _parts(fact, "or"))
        for fact in facts
    )


def implied(new: Condition, old: list[Condition]) -> bool:
    """Whether every call that met all the old conditions meets the new one."""
    facts = [
        fact
        for each in old
        if each.over in ("", new.over) and all(_follows(guard, new.when) for guard in each.when)
        for fact in each.require
    ]
    return all(_follows(claim, facts) for claim in new.require)
