"""Compares two versions of a generated module one function at a time."""

from __future__ import annotations

import ast
from collections.abc import Iterable


def _statements(source: bytes) -> dict[str, list[ast.AST]]:
    """Return the top-level statements by the name that each binds. The rest are under ""."""
    found: dict[str, list[ast.AST]] = {"": []}
    for node in ast.parse(source).body:
        match node:
            case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                found.setdefault(name, []).append(node)
            case ast.ImportFrom(module=module, level=level) if module != "__future__":
                for alias in node.names:
                    name = "" if alias.name == "*" else alias.asname or alias.name
                    found.setdefault(name, []).append(ast.ImportFrom(module, [alias], level))
            case _:
                found[""].append(node)
    return found


def _needed_by(function: str, statements: dict[str, list[ast.AST]]) -> list[str]:
    names, texts = ["", function], []
    for statement in (each for name in names for each in statements.get(name, ())):
        texts.append(ast.dump(statement))
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and node.id in statements and node.id not in names:
                names.append(node.id)
    return texts


def unchanged_functions(old: bytes, new: bytes, names: Iterable[str]) -> set[str]:
    """Return those of `names` that are the same in both sources, with all that they use there."""
    try:
        before, after = _statements(old), _statements(new)
    except (SyntaxError, ValueError):
        return set()
    return {n for n in names if n in after and _needed_by(n, before) == _needed_by(n, after)}
