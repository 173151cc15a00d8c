"""Small faults to plant in a Python function, each a single change to its syntax tree."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_OPERATORS: dict[type, tuple[type, ...]] = {
    ast.Add: (ast.Sub,), ast.Sub: (ast.Add,), ast.Mult: (ast.Add,), ast.Div: (ast.Mult,),
    ast.FloorDiv: (ast.Mod,), ast.Mod: (ast.FloorDiv,), ast.LShift: (ast.RShift,), ast.RShift: (ast.LShift,),
    ast.BitAnd: (ast.BitOr,), ast.BitOr: (ast.BitAnd,), ast.BitXor: (ast.BitOr,), ast.And: (ast.Or,), ast.Or: (ast.And,),
    ast.Lt: (ast.LtE, ast.Gt), ast.LtE: (ast.Lt, ast.GtE), ast.Gt: (ast.GtE, ast.Lt), ast.GtE: (ast.Gt, ast.LtE),
    ast.Eq: (ast.NotEq,), ast.NotEq: (ast.Eq,), ast.In: (ast.NotIn,), ast.NotIn: (ast.In,),
    ast.Is: (ast.IsNot,), ast.IsNot: (ast.Is,),
}  # fmt: skip
_OPPOSITES = (
    ("min", "max"),
    ("minimum", "maximum"),
    ("argmin", "argmax"),
    ("all", "any"),
    ("zeros", "ones"),
    ("zeros_like", "ones_like"),
    ("add", "subtract"),
)
_NAMES = {
    **dict(_OPPOSITES),
    **{second: first for first, second in _OPPOSITES},
    "int64": "int32",
    "int32": "int8",
    "float64": "float32",
    "float32": "float16",
}


@dataclass(frozen=True)
class Mutant:
    """`function` is the qualified name of the function or method, and `source` its changed text."""

    path: Path
    function: str
    lines: tuple[int, int]
    before: str
    after: str
    source: str


def _changes(node: ast.AST) -> Iterator[ast.AST]:
    def altered(**fields: object) -> ast.AST:
        twin = copy.copy(node)
        vars(twin).update(fields)
        return twin

    match node:
        case ast.BinOp() | ast.BoolOp() | ast.AugAssign():
            yield from (altered(op=other()) for other in _OPERATORS.get(type(node.op), ()))
        case ast.Compare():
            for n, op in enumerate(node.ops):
                yield from (
                    altered(ops=[*node.ops[:n], other(), *node.ops[n + 1 :]])
                    for other in _OPERATORS[type(op)]
                )
        case ast.UnaryOp():
            yield node.operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value + 1)
        case ast.Attribute() if node.attr in _NAMES:
            yield altered(attr=_NAMES[node.attr])
        case ast.Name() if node.id in _NAMES and isinstance(node.ctx, ast.Load):
            yield altered(id=_NAMES[node.id])
        case ast.IfExp():
            yield altered(body=node.orelse, orelse=node.body)
        case ast.Expr(value=ast.Call(func=ast.Attribute(ast.Name("_call"), "remember"))):
            pass  # A binding that remembers no signature is slower, and no fault.
        case ast.Raise() | ast.Expr(value=ast.Call()) | ast.Assign(targets=[ast.Subscript()]):
            yield ast.Pass()
        case ast.Assign(value=ast.Call(func=ast.Attribute(attr="enforce"))):
            yield ast.Pass()


def _slots(node: ast.AST, statement: ast.stmt) -> Iterator[tuple[Any, Any, ast.AST, ast.stmt]]:
    """Yield each node below `node`, with the container and key that hold it, and its statement."""
    for name, value in ast.iter_fields(node):
        held = (
            [(value, n, item) for n, item in enumerate(value)]
            if isinstance(value, list)
            else [(vars(node), name, value)]
        )
        for container, key, child in held if name not in ("annotation", "returns") else ():
            if isinstance(child, ast.AST):
                own = child if isinstance(child, ast.stmt) else statement
                yield container, key, child, own
                yield from _slots(child, own)


def _short(node: ast.AST) -> str:
    text = " ".join(ast.unparse(node).split())
    return text if len(text) <= 70 else text[:67] + "..."


def mutants_of(path: Path) -> Iterator[Mutant]:
    for top in ast.parse(path.read_bytes()).body:
        prefix, members = (
            (f"{top.name}.", top.body) if isinstance(top, ast.ClassDef) else ("", [top])
        )
        for function in (member for member in members if isinstance(member, ast.FunctionDef)):
            function.decorator_list = []
            body = ast.Module(function.body, [])
            for container, key, node, statement in list(_slots(body, function)):
                last = (
                    statement.body[0].lineno - 1
                    if hasattr(statement, "body")
                    else statement.end_lineno
                )
                for changed in _changes(node):
                    container[key] = changed
                    source = ast.unparse(function)
                    container[key] = node
                    first = getattr(node, "lineno", statement.lineno)
                    lines = (statement.lineno, max(last or first, first))
                    yield Mutant(
                        path, prefix + function.name, lines, _short(node), _short(changed), source
                    )
