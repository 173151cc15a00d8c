"""Writes a tree as rule-language text, for pages and messages."""

from __future__ import annotations

from enum import IntEnum

from opspec.codegen.language.expressions import Expr, Form

#: How tightly an operator binds. The rule language and the generated code both have Python's order.
Binding = IntEnum(
    "Binding", "IF OR AND NOT COMPARE BIT_OR BIT_XOR BIT_AND ADD MULTIPLY NEGATE ATOM"
)
_WRITTEN = {"minimum": "min", "maximum": "max", "holds_number": "fits"}
# The rule language has no name for these.
_INFINITIES = {"inf": "1e999", "-inf": "-1e999"}


def chain(expr: Expr) -> tuple[Expr, Expr] | None:
    """Return the two comparisons of `a < b and b < c`, which can be written `a < b < c`."""
    if expr.form == Form.AND and all(
        a.form == Form.COMPARE and a.value[0] in "<>" for a in expr.args
    ):
        first, second = expr.args
        return (first, second) if first.args[1] == second.args[0] else None
    return None


def printed(expr: Expr, at_least: Binding = Binding.IF) -> str:
    """Return the text, in brackets if it binds less tightly than `at_least`."""
    if expr.form in (Form.VALUES, Form.VECTOR, Form.KNOWN):  # These are implied.
        return printed(expr.args[0], at_least)
    text, binding = _operation(expr) or (_atom(expr), Binding.ATOM)
    return text if binding >= at_least else f"({text})"


def _operation(expr: Expr) -> tuple[str, Binding] | None:
    args = expr.args
    if links := chain(expr):
        last = printed(links[1].args[1], Binding.ADD)
        return f"{printed(links[0])} {links[1].value} {last}", Binding.COMPARE
    match expr.form:
        case Form.BINARY:
            binding = Binding.ADD if expr.value in "+-" else Binding.MULTIPLY
            right = printed(args[1], Binding(binding + 1))
            return f"{printed(args[0], binding)} {expr.value} {right}", binding
        case Form.COMPARE:
            return f" {expr.value} ".join(printed(a, Binding.ADD) for a in args), Binding.COMPARE
        case Form.AND | Form.OR:
            binding = Binding[expr.form.upper()]
            left = printed(args[0], binding if chain(args[0]) else Binding(binding + 1))
            return f"{left} {expr.form} {printed(args[1], binding)}", binding
        case Form.NOT:
            return f"not {printed(args[0], Binding.NOT)}", Binding.NOT
        case Form.NEGATE:
            return f"-{printed(args[0], Binding.ATOM)}", Binding.NEGATE
        case Form.IF:
            test, then = (printed(arg, Binding.OR) for arg in args[:2])
            return f"{then} if {test} else {printed(args[2])}", Binding.IF
    return None


def _atom(expr: Expr) -> str:
    args = expr.args
    match expr.form:
        case Form.LITERAL:
            text = "..." if expr.value is ... else repr(expr.value)
            return _INFINITIES.get(text, text)
        case Form.LIST:
            return f"[{', '.join(map(printed, args))}]"
        case Form.INDEX | Form.PART | Form.SUBSCRIPT:
            return f"{printed(args[0], Binding.ATOM)}[{', '.join(map(printed, args[1:]))}]"
        case Form.SLICE:
            ends = ["" if arg.type.kind == "None" else printed(arg, Binding.OR) for arg in args]
            return ":".join(ends if ends[2] else ends[:2])
        case Form.EACH:
            loop = " if ".join(printed(arg, Binding.OR) for arg in args[::2])
            return f"[{printed(args[1])} for {expr.value} in {loop}]"
        case Form.CALL | Form.QUERY:
            function = (
                _WRITTEN.get(expr.value, expr.value) if expr.form == Form.CALL else expr.value
            )
            return f"{function}({', '.join(map(printed, args))})"
    return str(expr.value)
