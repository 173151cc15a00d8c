"""What a checker does for `pytest --opspec`, where each case is a test of its own."""

from __future__ import annotations

import functools
from typing import Literal

from opspec.conformance.case import CaseLike
from opspec.conformance.columns import Column
from opspec.conformance.judging.outcome import Outcome
from opspec.conformance.reports.report import REFERENCE
from opspec.conformance.reports.terminal import failure_text
from opspec.conformance.running.execution.checker import Checker
from opspec.conformance.running.execution.diagnosis import Failed
from opspec.conformance.running.execution.gaps import vacuous
from opspec.conformance.running.execution.op_run import OpRun

#: The name of the pytest function that ends the test, or None for a pass, and its message.
Result = tuple[Literal["fail", "skip", "xfail"] | None, str]
_shrunk: set[tuple[object, ...]] = set()
_hints: dict[tuple[str, Column], str] = {}


@functools.cache
def _run(checker: Checker, op: str, column: Column) -> OpRun:
    return OpRun(checker.session, checker.suite(op, column=column), checker.process(column), column)


@functools.cache
def _cases(checker: Checker, op: str, column: Column) -> dict[str, CaseLike]:
    cases = (
        checker.suite(op).recorded
        if column.backend == REFERENCE
        else checker.suite(op, column=column).cases
    )
    return {case.id: case for case in cases}


_load_problem = functools.cache(OpRun.load_problem)


def listed(checker: Checker, op: str, column: Column) -> dict[str, list[str] | str]:
    """Return, by mode, the ids of the cases to run, or why the mode cannot run the op."""
    if column.backend == REFERENCE:
        return {"": [case.id for case in checker.suite(op).recorded]}
    return {
        mode.name: cases if isinstance(cases, str) else [case.id for case in cases]
        for mode, cases in _run(checker, op, column).plan().items()
    }


def vacuous_checks(checker: Checker, op: str, column: Column) -> list[str]:
    """Return each reason why a wrong kernel would pass the op's cases."""
    found = vacuous(checker.suite(op, column=column), checker.session.selection)
    return [mismatch.message for mismatch in found]


def check(checker: Checker, op: str, column: Column, mode_name: str, case_id: str) -> Result:
    """Run one case. Only the first failure of each kind is shrunk."""
    case = _cases(checker, op, column)[case_id]
    if column.backend == REFERENCE:
        return _result(checker.suite(op).check_recorded(case))
    run = _run(checker, op, column)
    if problem := _load_problem(run):
        return "fail", problem
    (mode,) = (m for m in checker.session.backends[column].modes if m.name == mode_name)
    outcome = run.attempt(mode, case)
    if known := run.excusing(mode, case, mismatch := outcome.mismatch):
        return "xfail", known[0].reason
    if mismatch and (op, column, *mismatch.group) not in _shrunk:
        _shrunk.add((op, column, *mismatch.group))
        failure = run.describe(failed := Failed(case, mode, mismatch))
        if (op, column) not in _hints:
            _hints[op, column] = run.hint([failed])
        if hint := _hints[op, column]:
            failure.message += f"; {hint}"
        return "fail", failure_text(failure)
    return _result(outcome)


def _result(outcome: Outcome) -> Result:
    if outcome.mismatch:
        return "fail", outcome.mismatch.message
    if outcome.not_run:
        return "skip", outcome.not_run
    return ("skip", f"unchecked: {outcome.unchecked}") if outcome.unchecked else (None, "")
