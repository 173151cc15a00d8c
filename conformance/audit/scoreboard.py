"""Holds each real library to the contracts that it declares, and says how it did."""

from __future__ import annotations

import ast
import importlib.metadata
import importlib.resources
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import replace

from opspec._base import dtypes
from opspec.conformance import libraries
from opspec.conformance.audit.findings import Fault, Score
from opspec.conformance.libraries import Library
from opspec.conformance.reports.report import REFERENCE, Report
from opspec.conformance.running.selection import Selection

Run = Callable[[Selection], Report]


def _source(*path: str) -> str:
    return importlib.resources.files(libraries).joinpath(*path).read_text("utf-8")


def described(library: Library) -> dict[str, list[str]]:
    """Return the lines of each op's docstring. The library is imported only in its backend's process."""
    return {
        node.name: list(filter(None, (ast.get_docstring(node) or "").splitlines()))
        for node in ast.parse(_source(f"{library.module}.py")).body
        if isinstance(node, ast.FunctionDef) and node.decorator_list
    }


def version(library: Library) -> str | None:
    """Return the library's version, or None if it is not installed."""
    if not importlib.util.find_spec(library.requires):
        return None
    return importlib.metadata.version(library.distribution)


def _faults(report: Report, op: str) -> Iterator[Fault]:
    tallies = [tally for tally in report.limitations if tally.op == op and tally.failed]
    for name in dict.fromkeys(tally.reason for tally in tallies):
        script = _source("faults", f"{name}.py")
        cases = sum(tally.failed for tally in tallies if tally.reason == name)
        summary = " ".join((ast.get_docstring(ast.parse(script)) or "").split())
        yield Fault(name, summary, script, cases)


def scores(library: Library, selection: Selection, run: Run) -> list[Score]:
    """Return a score for each of the library's ops that is selected."""
    lines = described(library)
    ops = tuple(op for op in lines if op in (selection.ops or lines))
    module = f"{libraries.__name__}.{library.module}"
    selection = replace(selection, ops=ops, backends=(library.backend,), implementation=module)
    report = run(selection)
    levels = {scope.op: scope.intermediates for scope in report.scopes}
    # A function that declares the wider level is tried at the narrower one too.
    if wider := tuple(op for op in levels if levels[op] != dtypes.DEFAULT_LEVEL):
        strict = run(
            replace(selection, ops=wider, intermediates=dtypes.DEFAULT_LEVEL, shrink_seconds=0)
        )
        passing = set(wider) - {failure.op for failure in strict.failures}
        levels |= dict.fromkeys(passing, dtypes.DEFAULT_LEVEL)
    found = []
    for scope in report.scopes:
        rows = [row for row in report.rows if row.op == scope.op and row.backend != REFERENCE]
        call, *conventions = lines[scope.op]
        found.append(
            Score(
                op=scope.op,
                library=library.title,
                call=call,
                level=levels[scope.op],
                passed=sum(row.passed for row in rows),
                where=scope.where,
                modes=scope.modes,
                conventions=conventions,
                faults=list(_faults(report, scope.op)),
                unexplained=[
                    f"{failure.message} (opspec conform {failure.rerun})"
                    for failure in report.failures
                    if failure.op == scope.op
                ],
            )
        )
    return found
