"""Adds the references and kernels that a project's specs still lack, as functions that raise."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Iterator
from pathlib import Path

from opspec._authoring.files import Additions
from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import FileErrors, Location, display_path, read_text
from opspec.codegen.emit.python_text import docstring_line, prose, wrapped_call
from opspec.codegen.language.expressions import Form
from opspec.codegen.model import Op
from opspec.codegen.project import Project, may_be_portable

#: A function's name, its parameters, and what it should do.
Skeleton = tuple[str, list[str], str]


def _results(op: Op) -> str:
    shown = [f"{o.name} {o.pattern}" if o.pattern else o.name for o in op.outputs]
    listed = ", ".join(shown) or "None"
    return f"Return the tuple {listed}." if len(shown) > 1 else f"Return {listed}."


def _masks(op: Op) -> list[str]:
    return [rule.mask for rule in op.rules if rule.mask]


def _queries(op: Op) -> Iterator[Skeleton]:
    for query in (query for query in op.queries.values() if not query.reads_state):
        yield query.name, [f"argument{n}" for n in range(len(query.takes))], query.doc


def _references(op: Op) -> Iterator[Skeleton]:
    yield from _queries(op)
    if op.effects:
        yield (
            "State",
            [],
            "Make this a class with a method for each op that has effects, one for each query of the state, and observations().",
        )
        yield (
            "scenario",
            ["rng", "op"],
            "Return a list of calls that exercises the op of that name.",
        )
        return
    if op.reference:
        return
    names = [n for n, symbol in op.symbols.items() if symbol.role in ("dimension", "let")]
    hints = [_results(op), "Tensors hold float64 or Python integers."]
    if names:
        hints.append(f"It may also take {', '.join(names)}.")
    if _masks(op):
        hints.append("A rule's mask is true where the rule holds.")
    yield op.name, [*op.arguments, *_masks(op)], " ".join(hints)


def _kernels(op: Op) -> Iterator[Skeleton]:
    if op.effects:
        yield "state", [], "Return a context manager that locks the state and yields it."
        yield "reset_state", [], "Put the state back to how a new process has it."
    names = ["state"] if op.effects else []
    for number, formula in enumerate(op.kernel_arguments):
        plain = formula.expr.form is Form.NAME and formula.expr.value not in names
        names.append(formula.expr.value if plain else f"argument{number}")
    hint = " A rule's mask is None when the rule is known to hold." if _masks(op) else ""
    yield (
        op.name,
        [*names, *_masks(op)],
        f"{_results(op)} The binding has checked the arguments.{hint}",
    )
    if op.kernel_is_foreign and op.gradient:
        doc = f"Return the gradient by {', '.join(op.gradient)}; several as a tuple."
        yield f"{op.name}_backward", ["cotangent", *names, *_masks(op)], doc


def _portable_kernels(op: Op) -> Iterator[Skeleton]:
    for name, parameters, doc in _kernels(op):
        yield name, ["xp", *parameters], f"{doc} xp is the backend's Array API namespace."


def _source(skeleton: Skeleton, typed: bool) -> str:
    name, parameters, doc = skeleton
    annotated = [f"{parameter}: Any" if typed else parameter for parameter in parameters]
    head = wrapped_call(f"def {name}", annotated, 0, " -> Any:" if typed else ":")
    comment = [f"# {docstring_line(line)}" for line in prose(doc, 94)]
    body = "\n".join([*comment, f'raise NotImplementedError("{name} is not written yet")'])
    return "\n\n" + "\n".join(head) + "\n" + textwrap.indent(body, "    ") + "\n"


def _defined(path: Path) -> set[str]:
    """Return the names that a module binds, found without running it."""
    try:
        pending: list[ast.AST] = [ast.parse(read_text(path, 16 << 20))]
    except SyntaxError as error:
        place = Location(path, error.lineno or 1, error.offset or 1)
        raise FileErrors.at(
            place, f"nothing was added, since this is not Python: {error.msg}"
        ) from None
    names = set()
    for node in pending:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        else:
            pending += ast.iter_child_nodes(node)
    return names


def _lacking_kernels(project: Project, op: Op) -> dict[str, Iterator[Skeleton]]:
    """Return the skeletons of an op's kernels by package: one portable kernel where that can serve."""

    def is_in(package: str) -> bool:
        _, path = project.module_place(f"{package}.{op.family}")
        return path.exists() and not _defined(path).isdisjoint((op.name, "*"))

    backends = [
        b for b in project.backends if b.name not in op.kernels and project.implements(b, op)
    ]
    if op.kernel_is_foreign:  # NumPy's kernel serves the others.
        lacking = [b.name for b in backends if not is_in(f"{project.kernels}.{b.name}")]
        hosts = [name for name, b in BUILT_IN.items() if b.numpy_tensors and name not in op.kernels]
        return {f"{project.kernels}.{name}": _kernels(op) for name in hosts if lacking}
    portable, parts = project.portable_kernels, {}
    for backend in backends:
        own = f"{project.kernels}.{backend.name}"
        if not (may_be_portable(op) and backend.namespace) or is_in(own):
            parts[own] = _kernels(op)
        elif project.owns_specs:
            parts[portable] = _portable_kernels(op)
        elif not is_in(portable):
            parts[own] = _kernels(op)
    return parts


def _wanted(project: Project, ops: list[Op]) -> dict[str, dict[str, Skeleton]]:
    """Return the functions that the ops need, by module and name."""
    modules: dict[str, dict[str, Skeleton]] = {}
    for op in ops:
        parts = {f"{project.kernels}.common": _queries(op), project.references: _references(op)}
        parts = parts if project.owns_specs else {}
        for package, skeletons in (parts | _lacking_kernels(project, op)).items():
            for skeleton in skeletons:
                modules.setdefault(f"{package}.{op.family}", {})[skeleton[0]] = skeleton
    return modules


def write_skeletons(project: Project, ops: list[Op]) -> Iterator[str]:
    """Says what it added. A module that exists gets the missing functions at its end."""
    plans = []
    for module, skeletons in _wanted(project, ops).items():
        root, path = project.module_place(module)
        defined = _defined(path) if path.exists() else {"Any"}
        missing = [each for name, each in skeletons.items() if name not in defined]
        if missing and "*" in defined:  # A skeleton could hide what that brings.
            yield f"{display_path(path)}: left alone for its 'import *', which may bring {missing[0][0]}"
        elif missing:
            plans.append((root, path, missing, "Any" in defined))
    files = Additions()
    for root, path, missing, typed in plans:
        files.create(path, "from typing import Any\n", root)
        files.append(path, "".join(_source(skeleton, typed) for skeleton in missing))
    files.write()
    for _, path, missing, _ in plans:
        yield f"{display_path(path)}: added {', '.join(skeleton[0] for skeleton in missing)}"
