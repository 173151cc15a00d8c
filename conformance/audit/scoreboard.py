"""Holds each real library to the contracts that it declares, and says how it did."""

from __future__ import annotations

import ast
import importlib.metadata
import importlib.resources
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import replace

from opspec._base import dtypes
from opspec.conformance.audit.findings import Fault, Score
from opspec.conformance.builtin import libraries
from opspec.conformance.builtin.libraries import Library
from opspec.conformance.mapping_source import Mapping
from opspec.conformance.reports.report import REFERENCE, Report
from opspec.conformance.running.session.selection import Selection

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


def _wrong(report: Report, op: str) -> int:
    return sum(row.failed + row.known for row in report.rows if row.op == op)


def scores(library: Library, selection: Selection, run: Run) -> list[Score]:
    """Return a score for each of the library's ops that is selected.

    An op is scored at the wider level of intermediates if fewer of its cases are wrong there.
    """
    lines = described(library)
    ops = tuple(op for op in lines if op in (selection.ops or lines))
    module = f"{libraries.__name__}.{library.module}"
    selection = replace(
        selection, ops=ops, backends=(library.backend,), implementation=module, hints=False
    )
    strict = run(replace(selection, intermediates=dtypes.DEFAULT_LEVEL, shrink_seconds=0))
    reports = dict.fromkeys(ops, strict)
    if wider := tuple(op for op in ops if _wrong(strict, op)):
        again = run(replace(selection, ops=wider, intermediates=dtypes.STORAGE_LEVEL))
        reports |= {op: again for op in wider if _wrong(again, op) < _wrong(strict, op)}
    found = []
    for op, report in reports.items():
        scope = next(scope for scope in report.scopes if scope.op == op)
        rows = [row for row in report.rows if row.op == op and row.backend != REFERENCE]
        call, *conventions = lines[op]
        found.append(
            Score(
                op=op,
                library=library.title,
                call=call,
                level=scope.intermediates,
                passed=sum(row.passed for row in rows),
                where=scope.where,
                modes=scope.modes,
                conventions=conventions,
                faults=list(_faults(report, op)),
                source=Mapping(_source(f"{library.module}.py"), module, op).source,
                unexplained=[
                    f"{failure.message} (opspec conform {failure.rerun})"
                    for failure in report.failures
                    if failure.op == op
                ],
            )
        )
    return found
