"""Reads the parts of a spec that hold names and expressions, keeping their places in the file."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable
from dataclasses import replace

from opspec._base import dtypes
from opspec._base.diagnostics import Diagnostic, suggestion
from opspec.codegen.language import functions, parser
from opspec.codegen.language.expressions import INT, RUN, UNKNOWN, Expr, Form, Stage, Type
from opspec.codegen.language.functions import Mistyped
from opspec.codegen.language.parser import INVALID
from opspec.codegen.language.scopes import Scope
from opspec.codegen.model import ERRORS, Dimension, Formula, Loop, Message, ShapePattern
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.records import Reader
from opspec.codegen.reading.yaml_nodes import Mapping, Node, Scalar

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
RESERVED = {
    "name": "every op has a 'name' argument",
    "at": "messages use {at}",
    **dict.fromkeys(dtypes.ALL, "it is a dtype"),
    **dict.fromkeys((*ERRORS, "Call", "Any", "ShapeDtype"), "bindings import it"),
}
_LOOP_HEAD = re.compile(r"\s*\(?(\w+(?:\s*,\s*\w+)*)\)?\s+in\s")
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")

# Checks an expression's type, and gives the expression to use.
Want = Callable[[Expr], Expr]


def anything(expr: Expr) -> Expr:
    return expr


def without_values(expr: Expr) -> Expr:
    functions.known(expr)
    return expr


def static_condition(expr: Expr) -> Expr:
    return functions.known(functions.condition(expr))


def of_type(expected: Type) -> Want:
    def check(expr: Expr) -> Expr:
        if not functions.fits_type(functions.present(expr).type, expected):
            hint = "; write '...' after a run" if expr.type == RUN else ""
            raise Mistyped(f"expected {expected}, found {expr.type}{hint}")
        return without_values(expr)

    return check


def name_problem(name: str) -> str | None:
    if keyword.iskeyword(name):
        return f"{name!r} is a Python keyword; call it {name + '_'!r} or something else"
    if not NAME.fullmatch(name):
        fixed = re.sub(r"\W+", "_", name, flags=re.ASCII).lstrip("_0123456789")
        hint = f"; did you mean {fixed!r}?" if NAME.fullmatch(fixed) else ""
        return (
            f"{name!r} is not a valid name: use ASCII letters, digits and '_', a letter first{hint}"
        )
    return None


class FormulaReader(Reader):
    def is_name(self, key: Scalar, *, in_scope: bool = True) -> bool:
        problem = name_problem(key.text)
        if in_scope and key.text in RESERVED:
            problem = f"the name {key.text!r} is taken: {RESERVED[key.text]}; choose another"
        if problem:
            self.note(key, problem)
        return problem is None

    def dtype_set(self, node: Node | None, also: tuple[str, ...] = ()) -> tuple[str, ...]:
        known = [*also, *dtypes.ALL, *dtypes.GROUPS]
        words = self.scalars(node)
        for word in words:
            if word.text in also:
                self.note(word, "a type variable stands alone, not in a list")
            elif word.text not in known:
                hint = (
                    suggestion(word.text, known)
                    or f"; use a dtype or one of: {', '.join(dtypes.GROUPS)}"
                )
                self.note(word, f"unknown dtype {word.text!r}{hint}")
        if node is not None and not node.plain():
            self.note(node, "expected at least one dtype")
        return dtypes.expand([word.text for word in words])

    def _trimmed(self, scalar: Scalar, start: int, end: int) -> tuple[str, parser.Complain]:
        """Return `scalar.text[start:end]` without its outer spaces, and what notes a mistake in it."""
        text = scalar.text[start:end]
        start += len(text) - len(text.lstrip())

        def complain(first: int, last: int, message: str) -> None:
            self.diagnostics.append(Diagnostic(scalar.locate(start + first, start + last), message))

        return text.strip(), complain

    def span(self, scalar: Scalar, start: int, end: int, scope: Scope, want: Want) -> Formula:
        """Return the expression in `scalar.text[start:end]`."""
        text, complain = self._trimmed(scalar, start, end)
        try:
            expr = parser.parse(text, scope, complain)
            return Formula(text.replace("\n", " "), expr if expr.type == UNKNOWN else want(expr))
        except Mistyped as error:
            complain(0, len(text), str(error))
            return Formula(text, INVALID)

    def formula(self, node: Node | None, scope: Scope, want: Want) -> Formula | None:
        scalar = self.scalar(node)
        return self.span(scalar, 0, len(scalar.text), scope, want) if scalar else None

    def loop(self, node: Node | None, scope: Scope) -> tuple[Loop | None, Scope]:
        scalar = self.scalar(node)
        if scalar is None:
            return None, scope
        head = _LOOP_HEAD.match(scalar.text)
        names = re.findall(r"\w+", head[1]) if head else []
        if not head or any(name_problem(n) or scope.has(n) or n in RESERVED for n in names):
            self.note(scalar, "expected a new name, 'in' and a list, such as 'i in range(len(x))'")
            for name in names:
                scope = scope.with_variable(name, INVALID)
            return None, scope
        text, complain = self._trimmed(scalar, head.end(), len(scalar.text))
        variable, items, scope = parser.parse_loop(names, text, scope, complain)
        return Loop(variable, Formula(text.replace("\n", " "), items), tuple(names)), scope

    def message(self, node: Node | None, scope: Scope, on_values: bool) -> Message:
        scalar = self.scalar(node)
        if scalar is None:
            return Message("", (), "")
        fields = []

        def want(expr: Expr) -> Expr:
            expr = functions.elements(expr)
            if expr.stage == Stage.VALUES and not on_values:
                raise Mistyped("only a rule on values can show a tensor's values; show shape(...)")
            return expr

        def substitute(found: re.Match[str]) -> str:
            if found[0] in ("{{", "}}") or (found[0] == "{at}" and on_values):
                return found[0]
            if found[1] and found[1].strip():
                fields.append(self.span(scalar, found.start(1), found.end(1), scope, want).expr)
            else:
                text = (
                    "a brace in a message opens an {expression}; write {{ or }} for the character"
                )
                self.diagnostics.append(Diagnostic(scalar.locate(*found.span()), text))
            return "{}"

        template = _FIELD.sub(substitute, scalar.text).strip()
        return Message(template, tuple(fields), scalar.text.strip())

    def pattern_items(self, node: Node | None) -> list[list[Scalar]]:
        """Return the items of each branch of a shape pattern."""
        branches: list[Node | None] = [node]
        if isinstance(node, Mapping):
            fields = self.record(node, spec_keys.CONDITIONAL_SHAPE)
            branches = [fields.get("then"), fields.get("else")]
        return [
            [word for item in self.items(branch) if (word := self.scalar(item))]
            for branch in branches
        ]

    def pattern(self, node: Node | None, scope: Scope, each: tuple[str, ...] = ()) -> ShapePattern:
        """Read a shape pattern. `each` names dimensions that are lists elsewhere, but one size here."""
        own = {
            n: replace(s, type=s.type.item or UNKNOWN)
            for n, s in scope.symbols.items()
            if n in each
        }
        scope = scope._replace(symbols={**scope.symbols, **own}) if own else scope
        first, *rest = self.pattern_items(node)
        test = node.entries.get("if") if isinstance(node, Mapping) else None
        condition = self.formula(test[1], scope, static_condition) if test else None
        holds = condition.expr if condition else None
        dims = tuple(self._dimension(item, scope.given(holds)) for item in first)
        otherwise = tuple(
            self._dimension(item, scope.given(holds, False)) for r in rest for item in r
        )
        return ShapePattern(dims, condition, otherwise)

    def _dimension(self, item: Scalar, scope: Scope) -> Dimension:
        text, is_run = split_run(item)
        if NAME.fullmatch(text) and not scope.has(text):
            sizes = [n for n, s in scope.symbols.items() if s.type.required() in (RUN, RUN.item)]
            hint = (
                suggestion(text, sizes)
                or "; name it in an input's shape, 'let' or 'data_dependent'"
            )
            self.note(item, f"nothing binds the dimension {text!r}{hint}")
            return Dimension(Formula(text, INVALID), is_run)
        if item.text.count("(") > item.text.count(")") and not item.quoted:
            self.note(item, "inside [...], quote an expression that holds a comma")
            return Dimension(Formula(text, INVALID), is_run)
        end = item.text.rindex("...") if is_run else len(item.text)
        size = self.span(item, 0, end, scope, of_type(RUN if is_run else INT))
        if size.expr.form == Form.LITERAL and size.expr.type == INT and size.expr.value < 0:
            self.note(item, "a size cannot be negative; give a name to one that may be anything")
        return Dimension(size, is_run)


def split_run(item: Scalar) -> tuple[str, bool]:
    """Return a pattern's item without its closing dots, and whether it had them."""
    text = item.text.strip()
    return text.removesuffix("...").strip(), text.endswith("...")
