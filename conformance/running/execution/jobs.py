"""The jobs that the runner gives its checkers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from opspec.conformance.cases.stored.golden import read_vectors
from opspec.conformance.columns import Column
from opspec.conformance.reports.report import REFERENCE, Failure, Part, Row
from opspec.conformance.running.execution.checker import Checker
from opspec.conformance.running.execution.gaps import gaps, vacuous
from opspec.conformance.running.execution.op_run import OpRun
from opspec.conformance.running.execution.scopes import scope_of
from opspec.conformance.running.execution.suite import Suite

# XLA never unmaps what it has compiled, and a process may hold only so many mappings.
_COMPILATIONS_A_PROCESS = 600


@dataclass(frozen=True)
class Task:
    """An op, and the implementations of it that one checker runs."""

    op: str
    columns: tuple[Column, ...]
    with_reference: bool


def read_golden_files(checker: Checker) -> None:
    for contract in checker.session.contracts.values():
        read_vectors(contract)


def check_op(checker: Checker, task: Task) -> None:
    """Tell the runner a `Part` for the reference, and then one for each column."""
    try:
        _check_op(checker, task)
    finally:
        checker.save_results()


def _check_op(checker: Checker, task: Task) -> None:
    session, op, columns = checker.session, task.op, task.columns
    for process in map(checker.process, columns):
        if process.compilations > _COMPILATIONS_A_PROCESS:
            process.stop()
        process.launch()  # The frameworks load while the cases are drawn.
    suite = checker.suite(op, keep=False)
    is_declared = any(session.implementations[op, column].declaration for column in columns)
    if task.with_reference:
        reference = check_reference(suite)
        checker.tell(reference if is_declared else _with_gaps(checker, reference, suite))
    own = suite
    for column in columns:
        if not is_declared:
            checker.tell(OpRun(session, suite, checker.process(column), column).run(checker.tell))
            continue
        # Neighbours that declare the same calls share them.
        if (selection := session.selection_of(op, column)) != own.selection:
            own = suite if selection == suite.selection else checker.suite(op, False, column)
        checker.tell(_check_declared(checker, own, suite, column))


def _with_gaps(checker: Checker, part: Part, suite: Suite[Any]) -> Part:
    """Add what the suite's cases do not reach, and a failure if they cannot tell a wrong kernel."""
    part.gaps, part.held = gaps(suite) + part.gaps, suite.shortfall.held
    for mismatch in vacuous(suite, checker.session.selection):
        part.add_failure(mismatch.check, mismatch.message)
    return part


def _check_declared(checker: Checker, suite: Suite[Any], whole: Suite[Any], column: Column) -> Part:
    """Run a function on the calls that it declares. What they do not reach is its own affair."""
    session, op = checker.session, whole.op.name
    part = OpRun(session, suite, checker.process(column), column).run(checker.tell)
    part.scope = scope_of(column, session.implementations[op, column], part.rows, suite, whole)
    return _with_gaps(checker, part, suite)


def check_reference(suite: Suite[Any]) -> Part:
    """Check the model and the reference against the op's examples and golden vectors."""
    selection, name = suite.selection, suite.op.name
    row, failed = Row(name, REFERENCE, "stated"), []
    for case in (case for case in suite.recorded if selection.takes(case.id, case.signature)):
        outcome = suite.check_recorded(case)
        if outcome.mismatch:
            failed.append((case, outcome.mismatch))
        elif outcome.unchecked:
            row.unchecked[outcome.unchecked] += 1
        else:
            row.passed += 1
    part, row.failed = Part(name, REFERENCE, [row]), len(failed)
    if failed:
        case, mismatch = min(failed, key=lambda pair: pair[0].size)
        where, rerun = (name, REFERENCE, "stated"), selection.rerun(name, None, None, case.id)
        part.failures.append(
            Failure(
                *where, mismatch.check, mismatch.message, case.id, count=row.failed, rerun=rerun
            )
        )
    return part
