"""The commands on golden vectors."""

from __future__ import annotations

import itertools
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from opspec._base.backends import WITHOUT_TPU
from opspec._base.diagnostics import UsageError, display_path
from opspec._cli.suite import progress, selection_of
from opspec.codegen.project import Project, find_project
from opspec.conformance import recording
from opspec.conformance.cases.golden import (
    Vector,
    golden_path,
    read_vectors,
    vector_line,
    write_vectors,
)
from opspec.conformance.expected.expectation import ReferenceFault
from opspec.conformance.reports.terminal import cell, failure_text, table
from opspec.conformance.running.runner import Runner
from opspec.conformance.running.selection import Selection
from opspec.conformance.running.session import Session
from opspec.conformance.running.suites import Suite


def _ops(arguments: Namespace) -> tuple[str, ...]:
    """Those named before the action and after it."""
    return tuple(dict.fromkeys((*arguments.earlier_ops, *arguments.op)))


def verify(arguments: Namespace) -> int:
    project = find_project()
    session = Session(project, Selection(ops=_ops(arguments)))
    runner = Runner(session)
    grid = [["op", "recorded", "frozen", "with the examples"]]
    for suite in session.suites.values():
        runner.check_reference(suite)
        kinds = [vector.origin["kind"] for vector in read_vectors(project, suite.op)]
        grid.append(
            [
                suite.op.name,
                str(kinds.count("recorded")),
                str(kinds.count("frozen")),
                cell(runner.report.rows[-1:]),
            ]
        )
    print("\n".join([*map(failure_text, runner.report.failures), *table(grid)]))
    return 1 if runner.report.failures or not any(row.ran for row in runner.report.rows) else 0


def _canonical(vector: Vector) -> str:
    """As text, in which -0.0 is not 0.0."""
    return json.dumps(json.loads(vector_line(vector)), sort_keys=True)


def _store(project: Project, suite: Suite[Any], vectors: list[Vector], overwrite: bool) -> bool:
    """Adds vectors to the op's file. Unless `overwrite`, writes nothing if one would change."""
    stored = {vector.name: vector for vector in read_vectors(project, suite.op)}
    changed = [
        v.name for v in vectors if v.name in stored and _canonical(v) != _canonical(stored[v.name])
    ]
    added = sum(vector.name not in stored for vector in vectors)
    path = display_path(golden_path(project, suite.op))
    if changed and not overwrite:
        print(
            f"{path}: not written, since these would change: {', '.join(changed)}; pass --overwrite to replace them",
            file=sys.stderr,
        )
        return False
    if added or changed:
        write_vectors(
            project, suite.op, list((stored | {vector.name: vector for vector in vectors}).values())
        )
    print(f"{path}: {added} added, {len(changed)} replaced")
    return True


def _write_each(
    project: Project,
    suites: list[Suite[Any]],
    make: Callable[[Suite[Any]], list[Vector]],
    overwrite: bool,
) -> int:
    status = 0
    for suite in suites:
        try:
            status |= not _store(project, suite, make(suite), overwrite)
        except (recording.Disagreement, ReferenceFault) as problem:
            print(f"{suite.op.name}: nothing written:\n{problem}", file=sys.stderr)
            status = 1
    return status


def _session(action: str, selection: Selection) -> Session:
    project = find_project()
    project.require_own_specs(f"golden {action}")
    return Session(project, selection)


def record(arguments: Namespace) -> int:
    os.environ.update(WITHOUT_TPU)
    session = _session("record", Selection(ops=_ops(arguments)))
    project = session.project

    def make(suite: Suite[Any]) -> list[Vector]:
        return recording.record(
            project, suite, read_vectors(project, suite.op), arguments.python, progress
        )

    return _write_each(project, list(session.suites.values()), make, arguments.overwrite)


def freeze(arguments: Namespace) -> int:
    session = _session("freeze", Selection(ops=_ops(arguments), seed=arguments.seed))

    def make(suite: Suite[Any]) -> list[Vector]:
        frozen = (
            suite.frozen(c, f"frozen {c.id}") for c in recording.small_cases(suite, lambda _: True)
        )
        # A call whose result the spec leaves open has nothing to freeze.
        telling = (v for v in frozen if v.calls or v.stated.rule or v.stated.outputs)
        return list(itertools.islice(telling, max(arguments.count, 0)))

    return _write_each(session.project, list(session.suites.values()), make, arguments.overwrite)


def pin(arguments: Namespace) -> int:
    if not arguments.case or len(_ops(arguments)) != 1:
        raise UsageError("golden pin needs one --op and a --case")
    session = _session("pin", replace(selection_of(arguments), ops=_ops(arguments)))
    (suite,) = session.suites.values()
    found = [case for case in suite.cases if case.id.startswith(arguments.case)]
    if len(found) != 1:
        raise UsageError(
            f"{len(found)} cases of {suite.op.name} have the id {arguments.case!r}; check it, and --seed"
        )
    runner = Runner(session, progress)
    runner.run()
    case = min(runner.shrunk, key=lambda small: small.size, default=found[0])
    return _write_each(
        session.project,
        [suite],
        lambda _: [suite.frozen(case, f"pinned {case.id}")],
        False,
    )
