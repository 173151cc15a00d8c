"""Puts the ops of a session to some runtimes, by way of the suite's own runner."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from opspec._base import dtypes
from opspec._base.declarations import Declaration
from opspec._base.diagnostics import UsageError
from opspec.conformance.audit import in_worker
from opspec.conformance.audit.findings import NativeCall
from opspec.conformance.builtin.runtimes import Runtime
from opspec.conformance.columns import Column
from opspec.conformance.expected.reference import Reference
from opspec.conformance.external.excuses import NOT_MAPPED
from opspec.conformance.external.suite import RuntimeSuite, Subject
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.limitations import Limitation
from opspec.conformance.profiles import Budget
from opspec.conformance.reports.report import Part, Report, Row
from opspec.conformance.running.execution.checker import Checker
from opspec.conformance.running.execution.jobs import Task
from opspec.conformance.running.execution.op_run import OpRun
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.processes.checkers import Checkers, Lost
from opspec.conformance.running.processes.jobs import Job
from opspec.conformance.running.processes.process import START_SECONDS
from opspec.conformance.running.session import runner
from opspec.conformance.running.session.parameters import narrowed
from opspec.conformance.running.session.selection import Selection
from opspec.conformance.running.session.session import Session

#: By op and runtime.
Calls = dict[tuple[str, str], NativeCall]

# By profile, for a runtime that compiles each signature. It has no cheaper mode to lean on.
_COMPILED = {"smoke": Budget(8, 1), "quick": Budget(20, 6), "full": Budget(64, 16)}
_COMPILATIONS_A_PROCESS = 600
_ONLY_EMPTY = "only calls without values could be run"
# In a checker: by runtime, each op's mapping.
_mapped: dict[str, dict[str, Declaration]] = {}


def session_for(
    session: Session,
    runtimes: Mapping[str, Runtime],
    limitations: tuple[Limitation, ...] = (),
    import_paths: tuple[str, ...] = (),
) -> Session:
    """Return the session with its ops that have no state, and the runtimes in place of its backends.

    Neither ONNX nor a framework promises to compute half precision in float32, so unless the
    selection says otherwise a runtime may round between its steps.
    """
    selection, profile = session.selection, session.selection.profile
    contracts = {op: each for op, each in session.contracts.items() if not each.has_state}
    if not contracts:
        raise UsageError("an op with state has no counterpart in a runtime; choose another --op")
    budgets = {**profile.of_functions, "compiled-eager": _COMPILED[profile.name]}
    selection = replace(
        selection,
        profile=replace(profile, of_functions=budgets),
        intermediates=selection.intermediates or dtypes.STORAGE_LEVEL,
        implementation=", ".join(each.backend.title for each in runtimes.values()),
        hints=False,
    )
    # Which function it is becomes known once a worker has imported the mappings.
    unmapped = {
        (op, Column(name)): Implementation(each.backend, "", each.backend.modes)
        for op in contracts
        for name, each in runtimes.items()
    }
    return Session(
        selection, contracts, unmapped, limitations, (*import_paths, *session.import_paths)
    )


def _mappings(process: BackendProcess, runtime: Runtime) -> dict[str, Declaration]:
    name = runtime.backend.name
    if name not in _mapped:
        _mapped[name] = {}
        for module in runtime.mappings:
            found, problem = process.ask(Job(in_worker.declared_in, module), START_SECONDS)
            if problem:
                raise UsageError(f"cannot load the mappings for {name}: {problem}")
            for each in found:
                _mapped[name].setdefault(each.op, each)
    return _mapped[name]


def _settled(part: Part, subject: Subject, command: str) -> Part:
    """Return the part as a runtime's: it is no fault to support none of an op, and no pass either."""
    if any(failure.check == "nothing-judged" for failure in part.failures):
        part.failures = [each for each in part.failures if each.check != "nothing-judged"]
        part.rows[0].failed -= 1
    for row in (row for row in part.rows if row.passed and not subject.has_shown):
        row.unchecked[_ONLY_EMPTY], row.passed = row.passed, 0

    def rerun(flags: str) -> str:
        case = re.search(r"--case \w+( --seed -?\d+)?", flags)
        return f"{command} --op {part.op} {case[0]}" if case else ""

    for failure in part.failures:
        failure.rerun, failure.worst_rerun = rerun(failure.rerun), rerun(failure.worst_rerun)
        failure.message = failure.message.removesuffix("; handle that, or declare contiguous=True")
    return part


def check_op(
    checker: Checker, task: Task, runtimes: Mapping[str, Runtime], commands: Mapping[str, str]
) -> Calls:
    """Tell the runner a `Part` for each runtime, and return how each was called."""
    op, session, calls = task.op, checker.session, Calls()
    suites: dict[Selection, RuntimeSuite] = {}
    for column in task.columns:
        name, process = column.backend, checker.process(column)
        runtime, mode = runtimes[name], runtimes[name].backend.modes[0]
        if process.compilations > _COMPILATIONS_A_PROCESS:
            process.stop()
        if not (declaration := _mappings(process, runtime).get(op)):
            about = {"versions": process.ready.versions, "device": process.ready.device}
            checker.tell(
                Part(
                    op, name, [Row(op, name, mode.name, not_run=Counter([NOT_MAPPED]))], about=about
                )
            )
            continue
        declaration = narrowed(
            declaration, Reference(session.contracts[op]), session.selection.where
        )
        allowances = session.selection.allowances
        function = Implementation(
            runtime.backend,
            declaration.target,
            (mode,),
            allowances=allowances,
            declaration=declaration,
        )
        own = replace(session, implementations={(op, column): function})
        if (selection := own.selection_of(op, column)) not in suites:
            contract = session.contracts[op]
            suites[selection] = RuntimeSuite(
                contract, selection, checker.store(contract, selection)
            )
        suite, mapping = (
            suites[selection],
            process.ask(Job(in_worker.mapping_of, declaration.target)),
        )
        suite.subject = Subject(runtime, process, mapping)
        title, notes = declaration.title or mapping.title, list(filter(None, mapping.notes))
        calls[op, name] = NativeCall(runtime.backend.title, title, mapping.source, notes)
        checker.tell(
            _settled(OpRun(own, suite, process, column).run(), suite.subject, commands[name])
        )
    checker.save_results()
    return calls


def run(
    session: Session,
    runtimes: Mapping[str, Runtime],
    commands: Mapping[str, str],
    progress: Callable[[Part], None],
    salvage: Callable[[Report], object] = lambda _: None,
) -> tuple[Report, Calls]:
    """`commands` has, by runtime, the command that runs a case again once it is given `--op` and `--case`."""
    calls = Calls()

    def check(
        session: Session, tasks: list[Task], told: Callable[[Part], None]
    ) -> list[Lost | None]:
        with Checkers(session, told) as checkers:
            results = checkers.run_all(Job(check_op, task, runtimes, commands) for task in tasks)
        for result in results:
            calls.update({} if isinstance(result, Lost) else result)
        return [result if isinstance(result, Lost) else None for result in results]

    return runner.run(session, progress, salvage, check), calls
