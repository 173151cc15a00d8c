"""Builds the ordered list of an op's steps."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from opspec.codegen.language import building
from opspec.codegen.language.building import call, connect, literal
from opspec.codegen.language.expressions import INT, Expr, Form, Stage, Symbol, free_names
from opspec.codegen.language.functions import compare
from opspec.codegen.language.printing import printed
from opspec.codegen.language.simplifier import simplified
from opspec.codegen.model import Bind, Formula, Input, Loop, Message, Rule, Step

#: A message: text, and expressions whose values it shows.
Words = Sequence[str | Expr]


class Underivable(Exception):
    """The declarations do not decide every name. `name` is the argument or name that is left undecided."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Item(NamedTuple):
    """How a rule speaks of an argument, or of each item of one that is a list."""

    expr: Expr
    shown: Words
    when: list[Expr]
    loop: Loop | None = None


def rule_id(*words: str) -> str:
    return "-".join(words).replace("_", "-").lower()


def _formula(expr: Expr) -> Formula:
    expr = simplified(expr)
    return Formula(printed(expr), expr)


def _message(words: Words) -> Message:
    texts, fields = [], []
    for word in (simplified(word) if isinstance(word, Expr) else word for word in words):
        if isinstance(word, Expr) and word.form != Form.LITERAL:
            fields.append(word)
            texts.append("{}")
        else:
            text = word if isinstance(word, str) else printed(word)
            texts.append(text.replace("{", "{{").replace("}", "}}"))
    template = "".join(texts)
    return Message(template, tuple(fields), template.format(*(f"{{{printed(f)}}}" for f in fields)))


class Steps:
    """An op's steps so far, and the names that they have bound."""

    def __init__(self, symbols: Mapping[str, Symbol], lets: Mapping[str, Formula]) -> None:
        self.symbols, self.lets = symbols, lets
        self.bound: set[str] = set()
        free = next(n for n in ("i" + "_" * k for k in itertools.count()) if n not in symbols)
        #: The variable of the loops over lists.
        self.index = Expr(Form.NAME, INT, Stage.STATIC, free)
        self.steps: list[Step] = []

    def name(self, name: str) -> Expr:
        """Return a name as a tree. Steps are guarded as a whole, so inside one nothing is None."""
        symbol = self.symbols[name]
        return Expr(Form.NAME, symbol.type.required(), symbol.stage, name)

    def is_given(self, name: str) -> Expr:
        return compare("is not", self.name(name), literal(None))

    def missing(self, exprs: Iterable[Expr], seen: set[str] | None = None) -> list[str]:
        """Return the names that are needed but have no value yet, looking once through each let."""
        seen = set() if seen is None else seen
        found = []
        for name in free_names(exprs):
            if name in self.symbols and name not in self.bound and name not in seen:
                seen.add(name)
                found += self.missing([self.lets[name].expr], seen) if name in self.lets else [name]
        return found

    def provide(self, exprs: Iterable[Expr], user: str) -> None:
        """Bind the lets that `exprs` use, so that each is computed just before its first use."""
        for name in free_names(exprs):
            if name in self.bound or name not in self.symbols:
                continue
            if name not in self.lets:
                role = self.symbols[name].role
                message = f"{user!r} is checked before the {role} {name!r} is known"
                raise Underivable(user, f"{message}; use rank(x), or state this under 'errors'")
            self._bind(name, self.lets[name].expr, user)

    def _bind(self, name: str, value: Expr, user: str) -> None:
        self.provide([value], user)
        self.steps.append(Bind(name, value, refines=name in self.bound))
        self.bound.add(name)

    def bind(self, name: str, value: Expr, user: str) -> None:
        """Add the step that gives a dimension or a type variable its value."""
        self._bind(name, simplified(value), user)

    def add(self, rule: Rule, user: str) -> None:
        self.provide(rule.expressions, user)
        self.steps.append(rule)

    def rule(
        self,
        owner: str,
        suffix: str,
        error: str,
        require: Expr,
        message: Words,
        item: Item,
        dtypes: tuple[str, ...] = (),
    ) -> None:
        """Add a derived rule on the argument `owner`, under the guard and the loop of `item`."""
        rule = Rule(
            id=rule_id(owner, suffix),
            error=error,
            require=_formula(require),
            message=_message(message),
            when=_formula(connect(Form.AND, item.when)) if item.when else None,
            loop=item.loop,
            allows=(owner, dtypes) if dtypes else None,
        )
        self.add(rule, owner)

    def item(self, name: str, is_list: bool, optional: bool) -> Item:
        whole = self.name(name)
        guards = [self.is_given(name)] if optional else []
        either = whole._replace(type=self.symbols[name].type)
        guards += [compare("!=", either, literal(word)) for word in either.type.words]
        if not is_list:
            return Item(whole, [name], guards)
        count = call("len", whole)
        if guards:
            count = building.conditional(connect(Form.AND, guards), count, literal(0))
        loop = Loop(self.index.value, _formula(call("range", count)))
        return Item(building.indexed(whole, self.index), [f"{name}[", self.index, "]"], [], loop)

    def from_first(self, tensor: Input, fact: Expr) -> Expr:
        """Return a fact about an item of the input for its first tensor, or None if it has none."""
        guards = [self.is_given(tensor.name)] if tensor.optional else []
        if tensor.is_list:
            fact = fact.with_name(self.index.value, literal(0))
            has_any = compare(">", call("len", self.name(tensor.name)), literal(0))
            if tensor.min_count == 0:
                guards.append(has_any)
        return (
            building.conditional(connect(Form.AND, guards), fact, literal(None)) if guards else fact
        )
