"""Parses the rule language, a subset of Python expressions, into a typed tree. Nothing is run."""

from __future__ import annotations

import ast
import functools
import io
import tokenize
import warnings
from collections.abc import Callable
from typing import Any

from opspec._base import dtypes
from opspec._base.diagnostics import suggestion
from opspec.codegen.language import building, functions
from opspec.codegen.language.expressions import INT, NONE, UNKNOWN, Expr, Form, Stage
from opspec.codegen.language.functions import Mistyped, condition, elements, expect, node
from opspec.codegen.language.scopes import Scope

MAX_LENGTH = 1000
MAX_DEPTH = 40

INVALID = Expr(Form.LITERAL, UNKNOWN, Stage.STATIC)
_BINARY = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
}
_COMPARISONS = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip
_ITERATORS = ("zip", "enumerate")
_INSTEAD = {
    ast.Attribute: "use shape(x), rank(x), size(x) or dtype(x)",
    ast.BinOp: "use + - * / // %, and, or",
    ast.UnaryOp: "use - or not",
}

# Takes the start and end of the mistake in the source, and the message.
Complain = Callable[[int, int, str], None]


@functools.lru_cache(maxsize=4096)
def _syntax(source: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, mode="eval").body


def _comment_start(source: str) -> int | None:
    if "#" not in source:
        return None
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return next((token.start[1] for token in tokens if token.type == tokenize.COMMENT), None)


def parse(source: str, scope: Scope, complain: Complain) -> Expr:
    """Return the typed tree of `source`; INVALID once a mistake has gone to `complain`."""
    source = source.replace("\n", " ")
    tree = _checked_syntax(source, complain)
    return _Parser(source, complain).expression(tree, scope, 0) if tree else INVALID


def parse_loop(
    names: list[str], source: str, scope: Scope, complain: Complain
) -> tuple[str, Expr, Scope]:
    """Return the variable, the list and the inner scope of the loop `for names in source`."""
    source = source.replace("\n", " ")
    if tree := _checked_syntax(source, complain):
        try:
            return _Parser(source, complain).loop(names, tree, scope, 0)
        except Mistyped as error:
            complain(0, len(source), str(error))
        except _Reported:
            pass
    for name in names:
        scope = scope.with_variable(name, INVALID)
    return names[0], INVALID, scope


def _checked_syntax(source: str, complain: Complain) -> ast.expr | None:
    if len(source) > MAX_LENGTH:
        complain(0, len(source), f"longer than {MAX_LENGTH} characters; name a part in 'let'")
        return None
    try:
        tree = _syntax(source)
    except SyntaxError as error:
        start = min(max((error.offset or 1) - 1, 0), len(source) - 1)
        complain(start, start + 1, f"not an expression: {error.msg}")
    except (ValueError, RecursionError, MemoryError):
        complain(0, len(source), "not an expression")
    else:
        # With the lines joined, a comment would silently swallow those that follow it.
        if (comment := _comment_start(source)) is None:
            return tree
        complain(comment, comment + 1, "an expression cannot hold a comment; move it outside")
    return None


class _Reported(Exception):
    """An operand is already known to be wrong."""


class _Parser:
    def __init__(self, source: str, complain: Complain) -> None:
        self._source = source
        self._complain = complain

    def expression(self, tree: ast.expr, scope: Scope, depth: int) -> Expr:
        try:
            if depth > MAX_DEPTH:
                raise Mistyped(f"nested more than {MAX_DEPTH} levels deep; name a part in 'let'")
            read = _READERS.get(type(tree))
            return read(self, tree, scope, depth + 1) if read else self._refuse(tree)
        except Mistyped as error:
            encoded = self._source.encode()  # ast counts columns in bytes.
            start, end = (
                len(encoded[:at].decode()) for at in (tree.col_offset, tree.end_col_offset)
            )
            self._complain(start, end, str(error))
        except _Reported:
            pass
        return INVALID

    def _all(self, trees: list[ast.expr], scope: Scope, depth: int) -> list[Expr]:
        return _valid([self.expression(tree, scope, depth) for tree in trees])

    def _one(self, tree: ast.expr, scope: Scope, depth: int) -> Expr:
        if (expr := self.expression(tree, scope, depth)).type == UNKNOWN:
            raise _Reported
        return expr

    def _refuse(self, tree: ast.expr, *_: object) -> Expr:
        instead = _INSTEAD.get(type(tree))
        raise Mistyped(
            "this is not part of the rule language" + (f"; {instead}" if instead else "")
        )

    def _constant(self, tree: ast.Constant, *_: object) -> Expr:
        if not isinstance(tree.value, bool | int | float | str | None):
            return self._refuse(tree)
        return building.literal(tree.value)

    def _name(self, tree: ast.Name, scope: Scope, _: int) -> Expr:
        if tree.id in scope.aliases:
            return scope.narrowed(scope.aliases[tree.id])
        symbol = scope.symbols.get(tree.id)
        if symbol is None:
            if tree.id in dtypes.TABLE:
                return building.dtype(tree.id)
            if tree.id in dtypes.GROUPS:
                return building.listed(list(map(building.dtype, dtypes.GROUPS[tree.id])))
            spelled = {"true": "True", "false": "False", "null": "None"}.get(tree.id)
            if spelled:
                raise Mistyped(f"unknown name {tree.id!r}; did you mean {spelled!r}?")
            nearest = suggestion(tree.id, [*scope.symbols, *dtypes.ALL, *dtypes.GROUPS])
            hint = nearest if "mean" in nearest else suggestion(tree.id, scope.symbols)
            raise Mistyped(f"unknown name {tree.id!r}{hint}")
        return scope.narrowed(Expr(Form.NAME, symbol.type, symbol.stage, tree.id), symbol.guard)

    def _list(self, tree: ast.List | ast.Tuple, scope: Scope, depth: int) -> Expr:
        return building.listed(self._all(tree.elts, scope, depth))

    def _binop(self, tree: ast.BinOp, scope: Scope, depth: int) -> Expr:
        if type(tree.op) not in _BINARY:
            return self._refuse(tree)
        return functions.binary(
            _BINARY[type(tree.op)], *self._all([tree.left, tree.right], scope, depth)
        )

    def _unaryop(self, tree: ast.UnaryOp, scope: Scope, depth: int) -> Expr:
        operand = self._one(tree.operand, scope, depth)
        if isinstance(tree.op, ast.Not):
            operand = condition(operand)
            return node(Form.NOT, operand.type, None, operand)
        if not isinstance(tree.op, ast.USub):
            return self._refuse(tree)
        (operand,) = functions.numbers(operand)
        if operand.form == Form.LITERAL:
            return node(Form.LITERAL, functions.arithmetic_type(operand), -operand.value)
        return node(Form.NEGATE, functions.arithmetic_type(operand), None, operand)

    def _boolop(self, tree: ast.BoolOp, scope: Scope, depth: int) -> Expr:
        form = Form.AND if isinstance(tree.op, ast.And) else Form.OR
        if len(tree.values) + depth > MAX_DEPTH:
            raise Mistyped(f"more than {MAX_DEPTH} conditions; name a part in 'let'")
        operands = []
        for value in tree.values:
            operands.append(self.expression(value, scope, depth))
            scope = scope.given(operands[-1], form == Form.AND)
        return building.connect(form, [condition(operand) for operand in _valid(operands)])

    def _compare(self, tree: ast.Compare, scope: Scope, depth: int) -> Expr:
        if len(tree.ops) > 3:
            raise Mistyped("more than three comparisons in a chain; join them with 'and'")
        sides = self._all([tree.left, *tree.comparators], scope, depth)
        if any(side.form in (Form.AND, Form.COMPARE) for side in sides[1:-1]):
            raise Mistyped("a comparison in the middle of a chain; name it in 'let'")
        pairs = zip(tree.ops, sides, sides[1:], strict=False)
        return building.connect(
            Form.AND, [functions.compare(_COMPARISONS[type(o)], a, b) for o, a, b in pairs]
        )

    def _ifexp(self, tree: ast.IfExp, scope: Scope, depth: int) -> Expr:
        test = self.expression(tree.test, scope, depth)
        then = self.expression(tree.body, scope.given(test), depth)
        otherwise = self.expression(tree.orelse, scope.given(test, False), depth)
        return building.conditional(*_valid([test, then, otherwise]))

    def _subscript(self, tree: ast.Subscript, scope: Scope, depth: int) -> Expr:
        base = self._one(tree.value, scope, depth)
        if expect(elements(base), "list", "array").type.kind == "array":
            axes = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
            keys = [self._key(axis, scope, depth) for axis in axes]
            return node(Form.SUBSCRIPT, elements(base).type, None, elements(base), *keys)
        return scope.narrowed(building.indexed(base, self._key(tree.slice, scope, depth)))

    def _key(self, tree: ast.expr, scope: Scope, depth: int) -> Expr:
        if isinstance(tree, ast.Constant) and (tree.value is None or tree.value is ...):
            return node(Form.LITERAL, NONE, tree.value)
        if not isinstance(tree, ast.Slice):
            return building.key(self._one(tree, scope, depth))
        parts = (tree.lower, tree.upper, tree.step)
        if any(isinstance(part, ast.Constant) and part.value is ... for part in parts):
            raise Mistyped("'...' stands for whole axes; leave a slice's open end empty")
        return building.sliced(*(self._key(part, scope, depth) if part else None for part in parts))

    def _listcomp(self, tree: ast.ListComp | ast.GeneratorExp, scope: Scope, depth: int) -> Expr:
        loop = tree.generators[0]
        targets = loop.target.elts if isinstance(loop.target, ast.Tuple) else [loop.target]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        if len(tree.generators) > 1 or loop.is_async or not names or len(names) < len(targets):
            raise Mistyped("a comprehension has the form [... for name in list if condition]")
        if len(loop.ifs) > 1:
            raise Mistyped("a comprehension has one 'if'; join the conditions with 'and'")
        variable, items, scope = self.loop(names, loop.iter, scope, depth)
        test = self._one(loop.ifs[0], scope, depth) if loop.ifs else None
        item = self._one(tree.elt, scope.given(test), depth)
        return building.for_each(variable, items, item, test)

    def loop(
        self, names: list[str], over: ast.expr, scope: Scope, depth: int
    ) -> tuple[str, Expr, Scope]:
        """Return a loop's variable, its list and the scope inside it.

        A loop with several names becomes one over positions, and each name an item at that position.
        """
        for name in names:
            if scope.has(name) or name[0] == "_" or not name.isascii() or names.count(name) > 1:
                raise Mistyped(f"the name {name!r} is taken; choose another for the loop")
        if len(names) == 1:
            items = expect(self._one(over, scope, depth), "list")
            return names[0], items, scope.with_variable(names[0], items)
        variable = f"{names[0]}_index"
        while scope.has(variable) or variable in names:
            variable += "_"
        index = Expr(Form.NAME, INT, Stage.STATIC, variable)
        call = over if isinstance(over, ast.Call) and not over.keywords else None
        function = call.func.id if call and isinstance(call.func, ast.Name) else ""
        operands = call.args if call and function in _ITERATORS else [over]
        lists = [expect(each, "list") for each in self._all(operands, scope, depth)]
        values = [building.indexed(each, index) for each in lists]
        if function == "enumerate":
            values.insert(0, index)
        elif function != "zip":
            row = expect(values[0], "list")
            values = [building.indexed(row, building.literal(n)) for n in range(len(names))]
        if len(values) != len(names) or (function == "enumerate" and len(lists) != 1):
            raise Mistyped(f"this gives {len(values)} value(s) a turn, for {len(names)} names")
        lengths = [building.call("len", each) for each in lists]
        shortest = functools.reduce(functools.partial(building.call, "min"), lengths)
        positions = building.call("range", shortest)
        aliases = {**scope.aliases, **dict(zip(names, values, strict=True))}
        return (
            variable,
            positions,
            scope.with_variable(variable, positions)._replace(aliases=aliases),
        )

    def _call(self, tree: ast.Call, scope: Scope, depth: int) -> Expr:
        if not isinstance(tree.func, ast.Name):
            return self._refuse(tree.func)
        name = tree.func.id
        query = scope.queries.get(name)
        if query is None and name in _ITERATORS:
            raise Mistyped(
                f"{name}() stands in a loop with several names: 'for a, b in {name}(...)'"
            )
        if query is None and name not in functions.FUNCTIONS:
            hint = suggestion(name, [*functions.FUNCTIONS, *scope.queries])
            raise Mistyped(f"unknown function {name!r}{hint}")
        counts = (len(query.takes),) if query else functions.FUNCTIONS[name][1]
        if tree.keywords or len(tree.args) not in counts:
            allowed = (
                f"{counts[0]} to {counts[-1]}" if counts[2:] else " or ".join(map(str, counts))
            )
            raise Mistyped(f"{name}() takes {allowed} positional argument(s)")
        arguments = self._all(tree.args, scope, depth)
        if query is None:
            return functions.FUNCTIONS[name][0](*arguments)
        for argument, expected in zip(arguments, query.takes, strict=True):
            if not functions.fits_type(argument.type, expected):
                raise Mistyped(f"{name}() takes {expected}, found {argument.type}")
        return functions.asked(query, arguments)


_READERS: dict[type, Callable[[_Parser, Any, Scope, int], Expr]] = {
    ast.Constant: _Parser._constant,
    ast.Name: _Parser._name,
    ast.List: _Parser._list,
    ast.Tuple: _Parser._list,
    ast.BinOp: _Parser._binop,
    ast.UnaryOp: _Parser._unaryop,
    ast.BoolOp: _Parser._boolop,
    ast.Compare: _Parser._compare,
    ast.IfExp: _Parser._ifexp,
    ast.Subscript: _Parser._subscript,
    ast.ListComp: _Parser._listcomp,
    ast.GeneratorExp: _Parser._listcomp,
    ast.Call: _Parser._call,
}


def _valid(operands: list[Expr]) -> list[Expr]:
    for operand in operands:
        if operand.type == UNKNOWN:
            raise _Reported
    return operands
