"""A function that maps a native op to a spec, as code for a reader: without what only the audit needs."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterable, Iterator

_WIDTH = 88


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        yield from _statements(node.body) if isinstance(node, ast.If) else [node]


def _bound_by(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    return _names(node.targets) if isinstance(node, ast.Assign) else set()


def _is_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and ast.unparse(node).startswith("only_if(")


def _row(text: str, table: str, op: str) -> tuple[ast.Lambda, list[str]] | None:
    """Return the lambda and the notes that a `table` has for an op, if it is written out there."""
    for node in _statements(ast.parse(text).body):
        if isinstance(node, ast.Assign) and table in _bound_by(node):
            for row in (k.value for k in getattr(node.value, "keywords", ()) if k.arg == op):
                function, *rest = row.elts if isinstance(row, ast.Tuple) else [row]
                if isinstance(function, ast.Lambda):
                    return function, [str(n.value) for n in rest if isinstance(n, ast.Constant)]
    return None


class Mapping:
    def __init__(self, text: str, module: str, name: str) -> None:
        """`name` is a function's, or "TABLE.op" for a row of a table, which is shown as a function."""
        #: What to call the native op if its declaration does not say.
        self.title, notes = name, list[str]()
        table, _, op = name.partition(".")
        if op and (row := _row(text, table, op)):
            function, notes = row
            body = function.body
            self.title = ast.unparse(body.func if isinstance(body, ast.Call) else body)
            name = f"{op}_" if op in _names([function]) or f"def {op}(" in text else op
            text += f"\ndef {name}({ast.unparse(function.args)}):\n    return {ast.unparse(body)}\n"
        self.name, self._text = name, text
        self._tops = list(_statements(ast.parse(text).body))
        functions = [node for node in self._tops if isinstance(node, ast.FunctionDef)]
        self._function = next((node for node in functions if node.name == name), None)
        docstring = (self._function and ast.get_docstring(self._function)) or ""
        self.notes = notes + docstring.splitlines()
        for each in functions:
            has_doc = bool(ast.get_docstring(each))
            each.body = [node for node in each.body[has_doc:] if not _is_guard(node)]
            each.returns = None
            for argument in (node for node in ast.walk(each.args) if isinstance(node, ast.arg)):
                argument.annotation = None
        if self._function:
            self._function.decorator_list = []
        else:  # It was made by other code, so it can only be imported.
            self._tops = [ast.parse(f"from {module} import {table}").body[0]]

    def _code(self, node: ast.stmt) -> str:
        if not isinstance(node, ast.FunctionDef):
            return (
                ast.get_source_segment(self._text, node) or ""
                if self._function
                else ast.unparse(node)
            )
        parameters = ast.unparse(node.args)
        if len(node.name + parameters) + 7 > _WIDTH:
            wrapped = textwrap.fill(
                parameters, _WIDTH, initial_indent="    ", subsequent_indent="    "
            )
            parameters = f"\n{wrapped}\n"
        body = (
            line for s in node.body for line in self._text.splitlines()[s.lineno - 1 : s.end_lineno]
        )
        decorators = "".join(f"@{ast.unparse(each)}\n" for each in node.decorator_list)
        indented = textwrap.indent(textwrap.dedent("\n".join(body)), "    ")
        return f"{decorators}def {node.name}({parameters}):\n{indented}"

    def needed_for(self, expression: str) -> tuple[list[str], list[str]]:
        """Return the imports and the definitions that an expression needs."""
        names, needed = _names([ast.parse(expression)]), list[ast.stmt]()
        while more := [n for n in self._tops if n not in needed and _bound_by(n) & names]:
            needed += more
            names |= _names(more)
        imports, definitions = list[str](), list[str]()
        for node in (node for node in self._tops if node in needed):
            is_import = isinstance(node, ast.Import | ast.ImportFrom)
            (imports if is_import else definitions).append(self._code(node))
        return imports, definitions

    @property
    def source(self) -> str:
        imports, definitions = self.needed_for(self.name)
        return "\n\n".join(filter(None, ["\n".join(imports), *definitions]))

    def call(self, given: Iterable[str]) -> tuple[str, dict[str, str]]:
        """Return an expression on the variables `given`, and the defaults of the others that it reads.

        A mapping that is one expression is written out, so that the native call itself shows.
        """
        function = self._function
        if function and isinstance(only := function.body[0], ast.Return) and only.value:
            reads, arguments = _names([only]), function.args
            if not {each.arg for each in (arguments.vararg, arguments.kwarg) if each} & reads:
                pairs = zip(arguments.args[::-1], arguments.defaults[::-1], strict=False)
                defaults = {a.arg: ast.unparse(d) for a, d in pairs if a.arg in reads - set(given)}
                return ast.unparse(only.value), defaults
        return f"{self.name}({', '.join(f'{name}={name}' for name in given)})", {}
