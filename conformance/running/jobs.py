"""The jobs that the runner gives its checkers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from opspec.conformance.cases.golden import read_vectors
from opspec.conformance.reports.report import REFERENCE, Failure, Part, Row, declared
from opspec.conformance.running.checker import Checker
from opspec.conformance.running.op_run import OpRun
from opspec.conformance.running.scopes import scope_of
from opspec.conformance.running.suite import Suite

# XLA never unmaps what it has compiled, and a process may hold only so many mappings.
_COMPILATIONS_A_PROCESS = 600


def read_golden_files(checker: Checker) -> None:
    for contract in checker.session.contracts.values():
        read_vectors(contract)


def check_op(checker: Checker, op: str, columns: list[str], with_reference: bool) -> None:
    """Tell the runner a `Part` for each column, and then one for the reference."""
    session = checker.session
    for process in map(checker.process, columns):
        if process.compilations > _COMPILATIONS_A_PROCESS:
            process.stop()
        process.launch()  # The frameworks load while the cases are drawn.
    suite = checker.suite(op, keep=False)
    reference = check_reference(suite) if with_reference else None
    if any(session.implementations[op, column].declaration for column in columns):
        own = suite
        for column in columns:
            # Neighbours that declare the same calls share them.
            if (selection := session.selection_of(op, column)) != own.selection:
                own = suite if selection == suite.selection else checker.suite(op, False, column)
            checker.tell(_check_declared(checker, own, suite, column))
    else:
        gaps, unmet = _gaps(suite)
        for column in columns:
            checker.tell(OpRun(session, suite, checker.process(column), column).run())
        if reference:
            reference.gaps, reference.held = gaps, suite.shortfall.held
            reference.failures += unmet
            reference.rows[0].failed += len(unmet)
    if reference:
        checker.tell(reference)


def _check_declared(checker: Checker, suite: Suite[Any], whole: Suite[Any], column: str) -> Part:
    """Run a function on the calls that it declares. What they do not reach is its own affair."""
    session, op = checker.session, whole.op.name
    gaps, unmet = _gaps(suite)
    part = OpRun(session, suite, checker.process(column), column).run()
    part.gaps, part.held = gaps, suite.shortfall.held
    part.scope = scope_of(column, session.implementations[op, column], suite, whole)
    row = part.rows[0]
    part.failures += [replace(failure, backend=column, mode=row.mode) for failure in unmet]
    row.failed += len(unmet)
    return part


def check_reference(suite: Suite[Any]) -> Part:
    """Check the model and the reference against the op's examples and golden vectors."""
    selection, name = suite.selection, suite.op.name
    row, failed = Row(name, REFERENCE, "stated"), []
    for case in (case for case in suite.stated if selection.takes(case.id, case.signature)):
        outcome = suite.check_stated(case)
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


def _gaps(suite: Suite[Any]) -> tuple[list[str], list[Failure]]:
    """Return what the generated cases do not reach, and a failure if none of them shows anything."""
    op, generated = suite.op, [case for case in suite.cases if not case.stated]
    reached = {rule for case in generated for rule in suite.broken_rules(case)}
    valid = [case for case in generated if suite.valid_calls_in(case)]
    used = {dtype for case in valid for dtype in case.dtypes}
    gaps = [f"no generated case breaks the rule {r}" for r in op.rule_errors if r not in reached]
    gaps += [
        f"no valid generated case has the dtype {dtype}"
        for dtype in declared(op)["dtypes"]
        if valid and dtype not in used
    ]
    # What the user has ruled out is no gap.
    gaps = suite.shortfall.gaps + ([] if suite.selection.where or suite.selection.finite else gaps)
    gaps += suite.loose_outputs(valid)
    # Empty tensors meet any rule on values, and show nothing.
    if any("empty" not in case.kinds or suite.selection.where for case in valid):
        return gaps, []
    hardest = f"; most calls break {suite.shortfall.obstacle}" * bool(suite.shortfall.obstacle)
    message = f"the generator cannot meet the rules{hardest}; add hints to the spec, or check that its rules can all hold"
    return gaps, [Failure(op.name, REFERENCE, "stated", "generator", message)]
