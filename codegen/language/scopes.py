"""What an expression may refer to, and what the tests around it have shown of those names."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from opspec.codegen.language.expressions import UNKNOWN, Expr, Form, Query, Symbol
from opspec.codegen.language.functions import words_in
from opspec.codegen.language.printing import printed

#: The text of a name or of a list's item, and None or a word that it is known not to be.
_Exclusion = tuple[str, str | None]


class Scope(NamedTuple):
    symbols: Mapping[str, Symbol]
    queries: Mapping[str, Query]
    excluded: frozenset[_Exclusion] = frozenset()
    #: The names that a loop unpacks its items into, each with what it stands for.
    aliases: Mapping[str, Expr] = MappingProxyType({})

    def given(self, test: Expr | None, outcome: bool = True) -> Scope:
        """Return the scope in which `test` came out as `outcome`."""
        found = _exclusions(test, outcome) if test else set()
        return self._replace(excluded=self.excluded | found) if found else self

    def with_present(self, *names: str) -> Scope:
        return self._replace(excluded=self.excluded | {(name, None) for name in names})

    def with_variable(self, name: str, items: Expr) -> Scope:
        symbol = Symbol("loop variable", items.type.item or UNKNOWN, items.stage)
        return self._replace(symbols={**self.symbols, name: symbol})

    def has(self, name: str) -> bool:
        return name in self.symbols or name in self.aliases

    def narrowed(self, expr: Expr, guard: str | None = None) -> Expr:
        """Return a name or an item without what it is known not to be. It is None only if `guard` is."""
        declared = expr.type
        if not self.excluded or not (declared.optional or declared.words):
            return expr
        text = printed(expr)
        optional = declared.optional and self.excluded.isdisjoint({(text, None), (guard, None)})
        words = tuple(word for word in declared.words if (text, word) not in self.excluded)
        return expr._replace(type=declared._replace(optional=optional, words=words))


def _exclusions(test: Expr, outcome: bool) -> set[_Exclusion]:
    if test.form == Form.KNOWN:
        return _exclusions(test.args[0], outcome)
    if test.form == Form.NOT:
        return _exclusions(test.args[0], not outcome)
    if test.form == (Form.AND if outcome else Form.OR):
        return {each for arg in test.args for each in _exclusions(arg, outcome)}
    if test.form != Form.COMPARE or test.args[0].form not in (Form.NAME, Form.INDEX):
        return set()
    subject, other = test.args
    if test.value == ("is not" if outcome else "is"):
        return {(printed(subject), None)}
    if subject.type.words and test.value in (("!=", "not in") if outcome else ("==", "in")):
        return {(printed(subject), word) for word in words_in(other)}
    return set()
