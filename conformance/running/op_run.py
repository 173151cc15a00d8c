"""Runs one op on one backend, and keeps the smallest case of each kind of failure."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

from opspec._base.diagnostics import UsageError
from opspec.backend import Mode
from opspec.conformance.expected.expectation import ReferenceFault
from opspec.conformance.judging.comparison import Mismatch
from opspec.conformance.judging.limitations import Limitation
from opspec.conformance.reports.report import Failure, LimitationTally, Row
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.protocol import Died
from opspec.conformance.running.session import Session
from opspec.conformance.running.suites import Suite

_SHRINK_SECONDS = 10


@dataclass
class Failed:
    case: Any
    mode: Mode
    mismatch: Mismatch
    count: int = 1


class OpRun:
    def __init__(self, session: Session, suite: Suite[Any], process: BackendProcess) -> None:
        self._session, self._suite, self._process = session, suite, process
        self._backend = process.start.backend
        self._subject = session.subject(suite.op, self._backend)
        self._version = next(iter(process.ready.versions.values()))
        self._failed: dict[str, Failed] = {}
        self._tallies: dict[Limitation, LimitationTally] = {}
        self._seen: set[str] = set()
        self._abandoned = ""
        self.rows: list[Row] = []
        self.failures: list[Failure] = []
        #: The smallest form of each failure's case.
        self.shrunk: list[Any] = []
        self.compilations = 0

    @property
    def tallies(self) -> list[LimitationTally]:
        """Without those that never failed in a run too narrow to show that they never do."""
        selection = self._session.selection
        every = [mode.name for mode in self._session.project.modes_of(self._backend)]
        return [
            tally
            for each, tally in self._tallies.items()
            if tally.failed
            or not (selection.case or set(each.modes or every) - set(selection.modes or every))
        ]

    def run(self, stopping: threading.Event) -> None:
        op = self._suite.op
        if not self._session.lacks(self._backend, op) and (problem := self.load_problem()):
            return self._fail_outright("import", problem)
        try:
            planned = self._session.plan(self._suite, self._backend, self._version)
        except ReferenceFault as fault:
            return self._fail_outright("reference", str(fault))
        for mode, cases in planned.items():
            self.rows.append(row := Row(op.name, self._backend.name, mode.name))
            if isinstance(cases, str):
                row.not_run[cases] += 1
                continue
            for each in self._session.concerning(op, self._backend, self._version, mode):
                self._tallies.setdefault(
                    each, LimitationTally(each.place, each.reason, op.name, self._backend.name)
                )
            self.compilations += len({case.signature for case in cases}) * (mode.cost == 2)
            for case in cases:
                if stopping.is_set():
                    return None
                self._count(row, mode, case)
        self.failures = [self.describe(failed) for failed in self._failed.values()]
        return None

    def load_problem(self) -> str | None:
        target = self._subject.target
        try:
            problem = self._process.resolve(target)
        except Died as death:
            problem = str(death)
        if problem and not self._subject.is_binding:
            raise UsageError(f"cannot load --impl {target}: {problem}")
        return (
            problem
            and f"cannot load {target}: {problem}; has 'opspec generate' run, and is the kernel written?"
        )

    def _fail_outright(self, check: str, message: str) -> None:
        where = (
            self._suite.op.name,
            self._backend.name,
            self._session.modes(self._backend)[0].name,
        )
        self.failures.append(Failure(*where, check, message))
        self.rows.append(Row(*where, failed=1))

    def attempt(
        self, mode: Mode, case: Any
    ) -> tuple[Mismatch | None, list[Limitation], list[Limitation]]:
        """What went wrong, the limitations that expect this case to fail, and those that it fails by."""
        suite = self._suite
        mismatch = suite.attempt(self._process, self._subject, mode, case)
        concerning = self._session.concerning(suite.op, self._backend, self._version, mode)
        expected = [
            each
            for each in concerning
            if each.matches(case, suite.broken_rules(case, mode.narrows))
        ]
        # A limitation is the backend's, and excuses no fault of the reference.
        excusable = None if mismatch and mismatch.check == "reference" else mismatch
        return (
            mismatch,
            expected,
            [each for each in expected if excusable and each.message in excusable.message],
        )

    def _count(self, row: Row, mode: Mode, case: Any) -> None:
        if self._abandoned:
            row.not_run[self._abandoned] += 1
            return
        mismatch, expected, known = self.attempt(mode, case)
        if mismatch and mismatch.check == "crash" and "crash" in self._failed and not known:
            self._abandoned = f"{row.op} crashed or hung a second time, at case {case.id}; the rest of it was left out"
            row.not_run[self._abandoned] += 1
            return
        row.new_cases += case.id not in self._seen
        self._seen.add(case.id)
        for each in expected:
            self._tallies[each].matched += 1
            self._tallies[each].failed += each in known
        if known:
            row.known += 1
        elif mismatch:
            row.failed += 1
            old = self._failed.get(mismatch.check)
            kept = old if old and old.case.size <= case.size else Failed(case, mode, mismatch)
            kept.count = old.count + 1 if old else 1
            self._failed[mismatch.check] = kept
        else:
            row.passed += 1
            row.rules.update(self._suite.broken_rules(case, mode.narrows))
            row.dtypes.update(case.dtypes if self._suite.valid_calls_in(case) else ())
            row.kinds.update(case.kinds)

    def describe(self, failed: Failed) -> Failure:
        """Shrinks a failure, and says how to repeat it."""
        suite, mode, mismatch = self._suite, failed.mode, failed.mismatch

        def still_fails(case: Any) -> bool:
            nonlocal mismatch
            if not suite.applies(case, mode, self._subject):
                return False
            found, _, known = self.attempt(mode, case)
            if found and found.check == mismatch.check and not known:
                mismatch = found
            return found is mismatch

        small, script = failed.case, ""
        if mismatch.check not in ("crash", "reference"):
            small = suite.shrink(failed.case, mode, still_fails, _SHRINK_SECONDS)
        if mismatch.check != "reference":
            script = suite.script(small, mode, self._subject, self._process.ready)
            self.shrunk.append(small)
        return Failure(
            op=suite.op.name,
            backend=self._backend.name,
            mode=mode.name,
            check=mismatch.check,
            message=mismatch.message + (f" ({small.label})" if small.stated else ""),
            case=failed.case.id,
            dtypes=sorted(small.dtypes),
            count=failed.count,
            size=small.size,
            rerun=self._session.selection.rerun(
                suite.op.name, self._backend.name, mode.name, failed.case.id
            ),
            script=script,
        )
