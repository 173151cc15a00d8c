"""Builds the ordered list of an op's steps."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping

from opspec.codegen.language import parser
from opspec.codegen.language.expressions import Expr, free_names
from opspec.codegen.language.parser import Scope
from opspec.codegen.model import (
    Bind,
    Formula,
    Input,
    Loop,
    Message,
    Rule,
    Step,
)

_ATOM = re.compile(r"-?[\w.]+(\(\w+\))?")
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


class Underivable(Exception):
    """The declarations do not decide every name. `name` is the argument or name at fault."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


def rule_id(*words: str) -> str:
    return "-".join(words).replace("_", "-").lower()


def grouped(source: str) -> str:
    return source if _ATOM.fullmatch(source) else f"({source})"


def verbatim(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


class Steps:
    """An op's steps so far, with what they have bound. Derived rules are written as source text."""

    def __init__(self, scope: Scope, lets: Mapping[str, Formula]) -> None:
        # Steps are guarded as a whole, so inside them nothing is None.
        self.scope = scope._replace(present=frozenset(scope.symbols))
        self.lets = lets
        self.bound: set[str] = set()
        self.index = next(
            n for n in ("i" + "_" * k for k in itertools.count()) if n not in scope.symbols
        )
        self.steps: list[Step] = []
        self._parsed: dict[tuple[str, Loop | None], Formula] = {}

    def formula(self, source: str, loop: Loop | None = None) -> Formula:
        def complain(_start: int, _end: int, message: str) -> None:
            raise Underivable("", f"cannot derive {source!r}: {message}")

        if (formula := self._parsed.get((source, loop))) is None:
            scope = self.scope.with_variable(loop.variable, loop.over.expr) if loop else self.scope
            formula = Formula(source, parser.parse(source, scope, complain))
            self._parsed[source, loop] = formula
        return formula

    def missing(self, exprs: Iterable[Expr], seen: set[str] | None = None) -> list[str]:
        """The names that are needed but have no value yet, looking once through each let."""
        seen = set() if seen is None else seen
        found = []
        for name in free_names(exprs):
            if name in self.scope.symbols and name not in self.bound and name not in seen:
                seen.add(name)
                found += self.missing([self.lets[name].expr], seen) if name in self.lets else [name]
        return found

    def provide(self, exprs: Iterable[Expr], user: str) -> None:
        """Binds the lets that `exprs` use. Each is computed just before its first use."""
        for name in free_names(exprs):
            if name in self.bound or name not in self.scope.symbols:
                continue
            if name not in self.lets:
                role = self.scope.symbols[name].role
                raise Underivable(
                    user,
                    f"{user!r} is checked before the {role} {name!r} is known; state this under 'errors'",
                )
            self.bind(name, self.lets[name].expr, user)

    def bind(self, name: str, value: Expr, user: str) -> None:
        self.provide([value], user)
        self.steps.append(Bind(name, value, refines=name in self.bound))
        self.bound.add(name)

    def add(self, rule: Rule, user: str) -> None:
        self.provide(rule.expressions, user)
        self.steps.append(rule)

    def rule(
        self,
        owner: str,
        suffix: str,
        error: str,
        require: str,
        message: str,
        when: Iterable[str] = (),
        loop: Loop | None = None,
    ) -> None:
        fields = []

        def substitute(found: re.Match[str]) -> str:
            if found[1] is None:
                return found[0]
            fields.append(self.formula(found[1], loop).expr)
            return "{}"

        template = _FIELD.sub(substitute, message)
        guards = list(when)
        guard = " and ".join(map(grouped, guards)) if len(guards) > 1 else "".join(guards)
        rule = Rule(
            id=rule_id(owner, suffix),
            error=error,
            require=self.formula(require, loop),
            message=Message(template, tuple(fields), message),
            when=self.formula(guard, loop) if guard else None,
            loop=loop,
        )
        self.add(rule, owner)

    def items(
        self, name: str, is_list: bool, optional: bool
    ) -> tuple[str, str, list[str], Loop | None]:
        """How a rule speaks of each item of an argument: in code, in a message, its guard, its loop."""
        if not is_list:
            return name, name, [f"{name} is not None"] if optional else [], None
        count = f"len({name}) if {name} is not None else 0" if optional else f"len({name})"
        loop = Loop(self.index, self.formula(f"range({count})"))
        return f"{name}[{self.index}]", f"{name}[{{{self.index}}}]", [], loop

    def from_first(self, tensor: Input, source: str) -> Expr:
        """`source` read off the input's first tensor, or None where it has none."""
        guards = [f"{tensor.name} is not None"] if tensor.optional else []
        if tensor.is_list:
            source = source.replace(f"{tensor.name}[{self.index}]", f"{tensor.name}[0]")
            guards += [f"len({tensor.name}) > 0"] if tensor.min_count == 0 else []
        return self.formula(
            f"({source}) if {' and '.join(guards)} else None" if guards else source
        ).expr
