"""Runs a selection: every backend at once, each in its own process."""

from __future__ import annotations

import collections
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from opspec.backend import Backend, Mode
from opspec.codegen.diagnostics import UsageError
from opspec.codegen.model import Op
from opspec.conformance.cases import Case
from opspec.conformance.comparison import Mismatch
from opspec.conformance.interpreter import UNEVALUABLE
from opspec.conformance.judging import applies, judge_reference
from opspec.conformance.limitations import Limitation
from opspec.conformance.oracle import ReferenceFault
from opspec.conformance.process import BackendProcess, Unavailable
from opspec.conformance.protocol import Died
from opspec.conformance.report import REFERENCE, Failure, LimitationTally, Report, Row
from opspec.conformance.reproduction import script
from opspec.conformance.requests import request_for
from opspec.conformance.session import OpSuite, Session, is_installed
from opspec.conformance.shrinking import shrink
from opspec.conformance.terminal import cell

# XLA never unmaps what it has compiled, and a process may hold only so many mappings.
_SIGNATURES_A_PROCESS = 1200


@dataclass
class Failed:
    case: Case
    mode: Mode
    mismatch: Mismatch
    count: int = 1


def plan(
    session: Session, suite: OpSuite, backend: Backend, version: str
) -> dict[Mode, list[Case]]:
    """The selected cases of each selected mode that the op has."""
    op, selection = suite.op, session.selection
    subject = session.subject(op, backend)
    modes = [mode for mode in session.modes(backend) if (op.gradient or not mode.gradient)]
    modes = [mode for mode in modes if not (op.data_dependent and mode.static_outputs)]
    if selection.case:
        found = [case for case in suite.cases if case.id.startswith(selection.case)]
        return {
            m: [c for c in found if applies(suite.expect(c, m.narrows), m, subject)] for m in modes
        }
    planned = suite.planner.plan(
        backend, subject, lambda mode: session.concerning(op, backend, version, mode)
    )
    return {
        mode: [case for case in planned[mode.name] if _in_shard(session, case)] for mode in modes
    }


def _in_shard(session: Session, case: Case) -> bool:
    number, count = session.selection.shard
    return zlib.crc32(case.signature.encode()) % count == number - 1


def excuse(
    limitations: list[Limitation], suite: OpSuite, case: Case, mode: Mode
) -> list[Limitation]:
    return [
        each for each in limitations if each.matches(case, suite.broken_rule(case, mode.narrows))
    ]


def _spec_dtypes(op: Op) -> list[str]:
    chosen = [dtype for attr in op.attrs if attr.type == "dtype" for dtype in attr.choices]
    return list(
        dict.fromkeys([*(dtype for tensor in op.inputs for dtype in tensor.dtypes), *chosen])
    )


class Runner:
    def __init__(self, session: Session, progress: Callable[[str], None] = lambda _: None) -> None:
        self._session, self._progress = session, progress
        selection = session.selection
        self.report = Report(
            profile=selection.profile,
            seed=selection.seed,
            shards=[selection.shard[0]],
            shard_count=selection.shard[1],
            ops={
                op.name: {"rules": list(op.rule_errors), "dtypes": _spec_dtypes(op)}
                for op in session.ops
            },
            backends={backend.name: {} for backend in session.backends},
            implementation=selection.implementation,
        )
        #: The smallest form of each failure's case.
        self.shrunk: list[Case] = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._finished: collections.Counter[str] = collections.Counter()
        self._installed = [backend for backend in session.backends if is_installed(backend)]

    def run(self) -> Report:
        session, report = self._session, self.report
        for suite in session.suites.values():
            self.check_reference(suite)
        for backend in session.backends:
            if backend not in self._installed:
                self._skip(backend, session.ops, f"not installed; run: {backend.install}")
        processes = [session.process(backend) for backend in self._installed]
        with ThreadPoolExecutor(len(processes) or 1) as pool:
            try:
                for future in [pool.submit(self._run_backend, process) for process in processes]:
                    future.result()
            finally:
                self._stopping.set()
                for process in processes:
                    process.stop()
        order = [REFERENCE, *report.backends]
        report.rows.sort(key=lambda row: (list(report.ops).index(row.op), order.index(row.backend)))
        if session.selection.case and not any(row.ran for row in report.rows):
            raise UsageError(
                f"no case {session.selection.case!r} in this selection; check --op, --mode and --seed"
            )
        return report

    def check_reference(self, suite: OpSuite) -> None:
        selection, name = self._session.selection, suite.op.name
        row = Row(name, REFERENCE, "stated")
        for case in suite.stated:
            if not (case.id.startswith(selection.case or "") and _in_shard(self._session, case)):
                continue
            try:
                mismatch = judge_reference(suite.expect(case, narrows=False))
            except ReferenceFault as fault:
                mismatch = Mismatch("reference", str(fault))
            row.passed += not mismatch
            row.failed += bool(mismatch)
            if mismatch and row.failed == 1:
                rerun = selection.rerun(name, None, None, case.id)
                self.report.failures.append(
                    Failure(
                        name,
                        REFERENCE,
                        row.mode,
                        mismatch.check,
                        mismatch.message,
                        case.id,
                        rerun=rerun,
                    )
                )
            elif mismatch:
                self.report.failures[-1].count += 1
        self.report.rows.append(row)

    def _skip(self, backend: Backend, ops: list[Op], reason: str) -> None:
        modes = self._session.modes(backend)
        self.report.rows += [
            Row(op.name, backend.name, m.name, not_run=collections.Counter([reason]))
            for op in ops
            for m in modes
        ]

    def _run_backend(self, process: BackendProcess) -> None:
        session, backend = self._session, process.start.backend
        try:
            ready = process.ready
            self.report.backends[backend.name] = {
                "versions": ready.versions,
                "device": ready.device,
            }
            signatures = 0
            for number, suite in enumerate(session.suites.values(), 1):
                if signatures > _SIGNATURES_A_PROCESS:
                    process.stop()
                    signatures = 0
                rows, compiled = self._run_op(process, suite)
                signatures += compiled
                if self._stopping.is_set():
                    return
                self._progress(
                    f"[{backend.name} {number}/{len(session.ops)}] {suite.op.name}: {cell(rows)}"
                )
                self._finish(suite, rows)
        except Unavailable as error:
            raise UsageError(f"the {backend.name} backend cannot start: {error}") from None
        finally:
            process.stop()

    def _finish(self, suite: OpSuite, rows: list[Row]) -> None:
        with self._lock:
            self.report.rows += rows
            self._finished[suite.op.name] += 1
            if self._finished[suite.op.name] == len(self._installed):
                self._note_gaps(suite)
                suite.release()

    def _note_gaps(self, suite: OpSuite) -> None:
        op, generated = suite.op, [case for case in suite.cases if not case.stated]
        reached = {suite.broken_rule(case) for case in generated}
        used = {dtype for case in generated if not suite.broken_rule(case) for dtype in case.dtypes}
        gaps = [
            f"no generated case breaks the rule {rule}"
            for rule in op.rule_errors
            if rule not in reached
        ]
        gaps += [
            f"no valid generated case has the dtype {dtype}"
            for dtype in _spec_dtypes(op)
            if dtype not in used and used
        ]
        if None not in reached:
            counts = collections.Counter(suite.broken_rule(case) for case in generated)
            hardest = "".join(f"; most break {rule}" for rule, _ in counts.most_common(1))
            message = f"the generator finds no valid call{hardest}; add hints to the spec, or check that its rules can all hold"
            self.report.failures.append(Failure(op.name, REFERENCE, "stated", "generator", message))
            next(
                row for row in self.report.rows if (row.op, row.backend) == (op.name, REFERENCE)
            ).failed += 1
        if gaps:
            self.report.gaps[op.name] = gaps

    def _run_op(self, process: BackendProcess, suite: OpSuite) -> tuple[list[Row], int]:
        """The op's rows, and how many signatures were compiled."""
        session, backend, op = self._session, process.start.backend, suite.op
        subject, version = session.subject(op, backend), next(iter(process.ready.versions.values()))
        try:
            problem = process.resolve(subject.target)
        except Died as death:
            problem = str(death)
        if problem and not subject.is_binding:
            raise UsageError(f"cannot load --impl {subject.target}: {problem}")
        if problem:
            message = f"cannot load {subject.target}: {problem}; has 'opspec generate' run, and is the kernel written?"
            self.report.failures.append(
                Failure(op.name, backend.name, backend.modes[0].name, "import", message)
            )
            return [Row(op.name, backend.name, backend.modes[0].name, failed=1)], 0
        planned = plan(session, suite, backend, version)
        rows = [
            Row(
                op.name,
                backend.name,
                mode.name,
                not_run=collections.Counter(
                    ["the data decides an output's size, which this mode cannot compile"]
                ),
            )
            for mode in session.modes(backend)
            if op.data_dependent and mode.static_outputs
        ]
        failed: dict[str, Failed] = {}
        tallies: dict[Limitation, LimitationTally] = {}
        seen: set[str] = set()
        abandoned = ""
        for mode, cases in planned.items():
            rows.append(row := Row(op.name, backend.name, mode.name))
            limitations = session.concerning(op, backend, version, mode)
            for each in limitations:
                tallies.setdefault(
                    each, LimitationTally(each.place, each.reason, op.name, backend.name)
                )
            for case in cases:
                if self._stopping.is_set():
                    return rows, 0
                mismatch = None if abandoned else suite.attempt(process, subject, mode, case)
                excuses = excuse(limitations, suite, case, mode)
                known = [each for each in excuses if mismatch and each.message in mismatch.message]
                if mismatch and mismatch.check == "crash" and "crash" in failed and not known:
                    abandoned = f"{op.name} crashed or hung a second time, at case {case.id}; the rest of it was left out"
                if abandoned:
                    row.not_run[abandoned] += 1
                    continue
                row.new_cases += case.id not in seen
                seen.add(case.id)
                for each in excuses:
                    tallies[each].matched += 1
                    tallies[each].failed += each in known
                if known:
                    row.known += 1
                elif mismatch:
                    row.failed += 1
                    _keep_smallest(failed, Failed(case, mode, mismatch))
                else:
                    row.passed += 1
                    row.rules.update(filter(None, [suite.broken_rule(case, mode.narrows)]))
                    row.dtypes.update(
                        case.dtypes if suite.expect(case, mode.narrows).verdict.runs else ()
                    )
                    row.kinds.update(case.kinds)
        self.report.failures += [self._failure(process, suite, each) for each in failed.values()]
        # A run of some modes or one case cannot tell that a limitation never fails.
        whole = [
            t
            for each, t in tallies.items()
            if t.failed or not (session.selection.case or _omits_modes(session, each))
        ]
        self.report.limitations += whole
        return rows, sum(
            len({case.signature for case in cases})
            for mode, cases in planned.items()
            if mode.cost == 2
        )

    def _failure(self, process: BackendProcess, suite: OpSuite, failed: Failed) -> Failure:
        session, backend, mode = self._session, process.start.backend, failed.mode
        subject, mismatch = session.subject(suite.op, backend), failed.mismatch
        rule = suite.broken_rule(failed.case, mode.narrows)

        def still_fails(case: Case) -> bool:
            nonlocal mismatch
            try:
                if suite.broken_rule(case, mode.narrows) != rule or not applies(
                    suite.expect(case, mode.narrows), mode, subject
                ):
                    return False
            except UNEVALUABLE:
                return False
            found = suite.attempt(process, subject, mode, case)
            if found and found.check == failed.mismatch.check:
                mismatch = found
            return found is mismatch

        small, text = failed.case, ""
        if mismatch.check not in ("crash", "reference"):
            small = shrink(failed.case, still_fails)
        if mismatch.check != "reference":
            text = script(
                request_for(suite.expect(small, mode.narrows), mode, subject),
                process.ready.scripts[mode.name],
            )
            self.shrunk.append(small)
        return Failure(
            op=suite.op.name,
            backend=backend.name,
            mode=mode.name,
            check=mismatch.check,
            message=mismatch.message + (f" ({small.label})" if small.stated else ""),
            case=failed.case.id,
            dtypes=sorted(small.dtypes),
            count=failed.count,
            size=small.size,
            rerun=session.selection.rerun(suite.op.name, backend.name, mode.name, failed.case.id),
            script=text,
        )


def _omits_modes(session: Session, limitation: Limitation) -> bool:
    chosen = session.selection.modes
    every = [
        mode.name
        for backend in session.backends
        if backend.name == limitation.backend
        for mode in backend.modes
    ]
    return bool(chosen) and not set(limitation.modes or every) <= set(chosen)


def _keep_smallest(failed: dict[str, Failed], new: Failed) -> None:
    old = failed.setdefault(new.mismatch.check, new)
    if old is not new:
        kept = new if new.case.size < old.case.size else old
        kept.count = old.count + 1
        failed[new.mismatch.check] = kept
