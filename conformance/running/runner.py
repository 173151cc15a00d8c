"""Runs a selection: every backend at once, each in processes of its own."""

from __future__ import annotations

import threading
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from opspec._base.diagnostics import UsageError
from opspec.backend import Backend
from opspec.conformance.expected.expectation import ReferenceFault
from opspec.conformance.judging.comparison import Mismatch
from opspec.conformance.reports.report import REFERENCE, Failure, Report, Row, declared
from opspec.conformance.reports.terminal import cell
from opspec.conformance.running.op_run import OpRun
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.session import Session, is_installed
from opspec.conformance.running.suites import Suite

# XLA never unmaps what it has compiled, and a process may hold only so many mappings.
_COMPILATIONS_A_PROCESS = 600
# With fewer ops left for it, another process would not repay loading its framework.
_OPS_A_PROCESS = 3


def stated_mismatch(suite: Suite[Any], case: Any) -> Mismatch | None:
    try:
        return suite.check_stated(case)
    except ReferenceFault as fault:
        return Mismatch("reference", str(fault))


class Runner:
    def __init__(self, session: Session, progress: Callable[[str], None] = lambda _: None) -> None:
        self._session, self._progress = session, progress
        selection = session.selection
        self.report = Report(
            profile=selection.profile,
            seed=selection.seed,
            shards=[selection.shard[0]],
            shard_count=selection.shard[1],
            ops={op.name: declared(op) for op in session.ops},
            backends={backend.name: {} for backend in session.backends},
            implementation=selection.implementation,
        )
        #: The smallest form of each failure's case.
        self.shrunk: list[Any] = []
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        # For each op its finished backends, and for each backend its finished ops.
        self._finished: Counter[str] = Counter()
        self._done: Counter[str] = Counter()
        self._installed = [backend for backend in session.backends if is_installed(backend)]
        self._waiting = {b.name: deque(session.suites.values()) for b in self._installed}
        self._processes: list[BackendProcess] = []

    def run(self) -> Report:
        session, report = self._session, self.report
        for suite in session.suites.values():
            self.check_reference(suite)
        for backend in session.backends:
            if backend not in self._installed:
                reason = f"not installed; run: {backend.install}"
                report.rows += [
                    Row(op, backend.name, m.name, not_run=Counter([reason]))
                    for op in report.ops
                    for m in session.modes(backend)
                ]
        self._processes += map(session.process, self._installed)
        spare = [None] * (session.selection.jobs - len(self._processes))
        with ThreadPoolExecutor(len(firsts := [*self._processes, *spare]) or 1) as pool:
            try:
                futures = [pool.submit(self._work, first) for first in firsts]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            finally:
                with self._lock:
                    self._stopping.set()
                    for process in self._processes:
                        process.interrupt()
        ops, backends = list(report.ops), [REFERENCE, *report.backends]
        for found in (report.rows, report.failures):
            found.sort(key=lambda each: (ops.index(each.op), backends.index(each.backend)))
        if session.selection.case and not any(row.ran for row in report.rows):
            raise UsageError(
                f"no case {session.selection.case!r} in this selection; check --op, --mode and --seed"
            )
        return report

    def check_reference(self, suite: Suite[Any]) -> None:
        selection, name = self._session.selection, suite.op.name
        checked = [
            (case, stated_mismatch(suite, case))
            for case in suite.stated
            if selection.takes(case.id, case.signature)
        ]
        failed = [(case, mismatch) for case, mismatch in checked if mismatch]
        self.report.rows.append(
            Row(name, REFERENCE, "stated", len(checked) - len(failed), len(failed))
        )
        if failed:
            case, mismatch = min(failed, key=lambda pair: pair[0].size)
            rerun = selection.rerun(name, None, None, case.id)
            self.report.failures.append(
                Failure(
                    name,
                    REFERENCE,
                    "stated",
                    mismatch.check,
                    mismatch.message,
                    case.id,
                    count=len(failed),
                    rerun=rerun,
                )
            )

    def _work(self, first: BackendProcess | None) -> None:
        process = first or self._another_process()
        while process:
            self._run_backend(process)
            with self._lock:
                self._processes.remove(process)
            process = self._another_process()

    def _another_process(self) -> BackendProcess | None:
        """One for the backend that is furthest behind, if a core is free and it is worth starting."""

        def share(backend: Backend) -> float:
            running = sum(process.start.backend is backend for process in self._processes)
            return len(self._waiting[backend.name]) / (running + 1)

        with self._lock:
            if self._stopping.is_set() or len(self._processes) >= self._session.selection.jobs:
                return None
            # Where nothing compiles, the runner's own process sets the pace.
            slow = [b for b in self._installed if any(m.cost for m in self._session.modes(b))]
            if not slow or share(backend := max(slow, key=share)) < _OPS_A_PROCESS:
                return None
            self._processes.append(self._session.process(backend))
            return self._processes[-1]

    def _next_suite(self, backend: str) -> Suite[Any] | None:
        with self._lock:
            return self._waiting[backend].popleft() if self._waiting[backend] else None

    def _run_backend(self, process: BackendProcess) -> None:
        name = process.start.backend.name
        with process:
            self.report.backends[name] = {
                "versions": process.ready.versions,
                "device": process.ready.device,
            }
            compilations = 0
            while suite := self._next_suite(name):
                if compilations > _COMPILATIONS_A_PROCESS:
                    process.stop()
                    compilations = 0
                run = OpRun(self._session, suite, process)
                run.run(self._stopping)
                if self._stopping.is_set():
                    return
                compilations += run.compilations
                self._finish(name, suite, run)

    def _finish(self, backend: str, suite: Suite[Any], run: OpRun) -> None:
        with self._lock:
            self._done[backend] += 1
            count = f"{self._done[backend]}/{len(self._session.ops)}"
            self._progress(f"[{backend} {count}] {suite.op.name}: {cell(run.rows)}")
            self.report.rows += run.rows
            self.report.failures += run.failures
            self.report.limitations += run.tallies
            self.shrunk += run.shrunk
            self._finished[suite.op.name] += 1
            if self._finished[suite.op.name] == len(self._installed):
                if not any(failure.check in ("reference", "import") for failure in run.failures):
                    self._note_gaps(suite)
                suite.release()

    def _note_gaps(self, suite: Suite[Any]) -> None:
        op, generated = suite.op, [case for case in suite.cases if not case.stated]
        reached = Counter(rule for case in generated for rule in suite.broken_rules(case))
        valid = [case for case in generated if suite.valid_calls_in(case)]
        used = {dtype for case in valid for dtype in case.dtypes}
        gaps = [
            f"no generated case breaks the rule {rule}"
            for rule in op.rule_errors
            if rule not in reached
        ]
        gaps += [
            f"no valid generated case has the dtype {dtype}"
            for dtype in declared(op)["dtypes"]
            if valid and dtype not in used
        ]
        if gaps:
            self.report.gaps[op.name] = gaps
        # Empty tensors meet any rule on values, and show nothing.
        if all("empty" in case.kinds for case in valid):
            hardest = "".join(f"; most calls break {rule}" for rule, _ in reached.most_common(1))
            message = f"the generator cannot meet the rules{hardest}; add hints to the spec, or check that its rules can all hold"
            self.report.failures.append(Failure(op.name, REFERENCE, "stated", "generator", message))
            next(
                row for row in self.report.rows if (row.op, row.backend) == (op.name, REFERENCE)
            ).failed += 1
