"""Runs a session: shares its ops among the checkers, and gathers their results into a report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from opspec._base.backends import is_installed
from opspec._base.diagnostics import UsageError
from opspec.conformance.reports.report import (
    REFERENCE,
    Failure,
    Part,
    Report,
    Row,
    declared,
)
from opspec.conformance.running.checkers import Checkers, Lost
from opspec.conformance.running.session import Session

_JOBS = "opspec.conformance.running.jobs"


def efforts(session: Session) -> dict[tuple[str, str], int]:
    """Return a rough measure of the work for each op on each installed backend."""
    installed = [name for name, backend in session.backends.items() if is_installed(backend)]
    return {
        key: 1 + sum(mode.cost for mode in session.chosen_modes(implementation.modes))
        for key, implementation in session.implementations.items()
        if key[1] in installed
    }


def _tasks(session: Session) -> list[tuple[str, list[str], bool]]:
    """Return each task's op and backends, and whether it checks the reference too. Long ones are first.

    Backends share an op's expected results, so they are split only to give every checker work.
    """
    effort, tasks = efforts(session), []
    for op in session.contracts:
        backends = [column for column in session.columns(op) if (op, column) in effort]
        splits = len(session.contracts) < session.selection.jobs and backends
        parts = [[backend] for backend in backends] if splits else [backends]
        tasks += [(op, part, part is parts[0]) for part in parts]
    return sorted(tasks, key=lambda task: -sum(effort[task[0], backend] for backend in task[1]))


def run(session: Session, progress: Callable[[Part], None] = lambda _: None) -> Report:
    """Check every implementation against its contract. Raises UsageError and FileErrors."""
    parts: dict[tuple[str, str], Part] = {}

    def told(part: Part) -> None:
        parts[part.op, part.backend] = part
        progress(part)

    tasks = _tasks(session)
    with Checkers(session, told) as checkers:
        if len(session.contracts) > session.selection.jobs:  # A mistake in one should show at once.
            checkers.run(f"{_JOBS}:read_golden_files")
        results = checkers.run_all(f"{_JOBS}:check_op", tasks)
    for (op, _, _), result in zip(tasks, results, strict=True):
        if isinstance(result, Lost):
            parts[op, REFERENCE] = lost_reference(session, op, result)
    report = _report(session, parts)
    if session.selection.case and not any(row.ran for row in report.rows):
        raise UsageError(
            f"no case {session.selection.case!r} in this selection; check --op, --mode and --seed"
        )
    return report


def lost_reference(session: Session, op: str, lost: Lost) -> Part:
    rerun = session.selection.rerun(op, None, None, lost.case) if lost.case else ""
    failure = Failure(op, REFERENCE, "stated", "reference", lost.message, lost.case, rerun=rerun)
    return Part(op, REFERENCE, [Row(op, REFERENCE, "stated", failed=1)], [failure])


def _not_run(session: Session, op: str, name: str) -> Part:
    backend = session.backends[name]
    reason = (
        f"the reference of {op} has failed"
        if is_installed(backend)
        else f"not installed; run: {backend.install}"
    )
    modes = session.chosen_modes(session.implementations[op, name].modes)
    return Part(op, name, [Row(op, name, mode.name, not_run=Counter([reason])) for mode in modes])


def _report(session: Session, parts: dict[tuple[str, str], Part]) -> Report:
    selection = session.selection
    report = Report(
        profile=selection.profile,
        seed=selection.seed,
        shards=[selection.shard[0]],
        shard_count=selection.shard[1],
        ops={name: declared(contract.op) for name, contract in session.contracts.items()},
        backends={name: {} for name in session.backends},
        implementation=selection.implementation,
        steering=selection.steering,
        set_aside=[f"{each.place}: {each.reason}" for each in session.set_aside],
    )
    for op in session.contracts:
        for backend in (REFERENCE, *session.columns(op)):
            part = parts.get((op, backend)) or _not_run(session, op, backend)
            report.rows += part.rows
            report.failures += part.failures
            report.limitations += part.tallies
            if part.about:
                report.backends[backend] = part.about
            if part.gaps:
                report.gaps[op] = list(dict.fromkeys([*report.gaps.get(op, ()), *part.gaps]))
            if part.held:
                report.held[op] = part.held
            if part.scope:
                report.scopes.append(part.scope)
    return report
