"""Lowers conformance reports to the scoreboard's tables."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from opspec._site.tables import NO_SUCH, NOT_RUN, Cell
from opspec.backend import Backend, Mode
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.reports.report import REFERENCE, Failure, Report, Row, declared
from opspec.conformance.reports.terminal import counts
from opspec.conformance.tpu.results import Compiled, TpuReport, program_name


@dataclass(frozen=True)
class Grid:
    columns: list[str]
    rows: dict[str, list[str]]
    #: What each column that is a mode does.
    summaries: tuple[str, ...] = ()

    def cells(self, page: str = "") -> dict[str, list[Cell]]:
        """Return the rows, in which a failure or a limitation links to its reason on `page`."""

        def cell(op: str, text: str) -> Cell:
            if "✗" in text:
                return Cell(text, f"{page}#failures-{op}")
            return Cell(text, f"{page}#limitations-{op}" if "△" in text else "")

        return {op: [cell(op, text) for text in row] for op, row in self.rows.items()}


@dataclass(frozen=True)
class Note:
    """Cases of one op that did not pass, for one reason."""

    op: str
    where: str
    count: int
    reason: str
    rerun: str
    script: str = ""


def _rerun(report: Report, op: str, backend: str, *modes: str) -> str:
    words = ["opspec conform --op", shlex.quote(op), "--backend", shlex.quote(backend)]
    words += [f"--mode {shlex.quote(mode)}" for mode in modes]
    if report.profile != "quick":
        words.append(f"--profile {report.profile}")
    if report.seed:
        words.append(f"--seed {report.seed}")
    return " ".join([*words, *report.steering])


def _counts(passed: int, failed: int, known: int, unchecked: int = 0) -> str:
    if failed:
        return f"✗ {failed:,} failed"
    marks = {"✓": passed, "△": known, "?": unchecked}
    return " ".join(f"{mark} {count:,}" for mark, count in marks.items() if count) or NOT_RUN


def _state(row: Row) -> str:
    if row.failed:
        return "✗ fails"
    if row.known:
        return "△ has a known limitation"
    return "✓ passes" if row.passed else "? is unchecked"


def _cell(rows: list[Row]) -> str:
    return _counts(*counts(rows))


def _tpu_cell(programs: list[Compiled]) -> str:
    passed, known = sum(p.ok for p in programs), sum(bool(p.limitation) for p in programs)
    return _counts(passed, len(programs) - passed - known, known)


class Scoreboard:
    """Where reports overlap, the later one counts. A report on an `--impl` says nothing of the bindings."""

    def __init__(self, project: Project, reports: list[Report], compiled: TpuReport) -> None:
        self._project, self._compiled = project, compiled
        self.reports = reports = [report for report in reports if not report.implementation]
        current = {name: declared(op) for name, op in project.ops.items()}
        #: The ops whose spec has changed since a report on them.
        self.outdated = sorted(
            {op for r in reports for op in r.ops if current.get(op, r.ops[op]) != r.ops[op]}
        )
        self._rows = {
            (row.op, row.backend, row.mode): row
            for report in reports
            for row in report.rows
            if row.ran and report.ops.get(row.op) == current.get(row.op)
        }
        runs = [
            f"{', '.join(map(' '.join, about['versions'].items()))}, on {about['device']}; profile {report.profile}, seed {report.seed}"
            for report in reports
            for about in report.backends.values()
            if about
        ]
        if slices := ", ".join(dict.fromkeys(each.topology for each in compiled.programs)):
            versions = ", ".join(map(" ".join, compiled.versions.items()))
            runs.append(f"{versions}, compiling for {slices}; nothing was run there")
        self.runs = list(dict.fromkeys(runs))
        self.has_tpu = any(backend.tpu_compiler for backend in project.backends)

    def _shown(self, report: Report, op: str, backend: str) -> list[Row]:
        """Return those of a report's rows that no later report and no change of the spec has outdated."""
        own = (row for row in report.rows if (row.op, row.backend) == (op, backend))
        return [row for row in own if self._rows.get((op, backend, row.mode)) is row]

    def _tpu_notes(self, known: bool) -> Iterator[Note]:
        for each in self._compiled.programs:
            if not each.ok and bool(each.limitation) == known:
                ops = (op for op in self._project.ops.values() if program_name(op) == each.op)
                op = next((op.name for op in ops if self._programs(op)), each.op)
                reason = each.limitation or f"{each.call} {each.verdict()}"
                rerun = f"opspec tpu --op {op} --topology {shlex.quote(each.topology)}"
                yield Note(op, "the TPU's compiler", 1, reason, rerun)

    def _failure(self, failure: Failure) -> Note:
        where = ", ".join([f"{failure.backend}/{failure.mode}", *failure.dtypes])
        flags = failure.rerun or f"--op {failure.op} --backend {failure.backend}"
        return Note(
            failure.op,
            where,
            failure.count,
            failure.message,
            f"opspec conform {flags}",
            failure.script,
        )

    @property
    def failures(self) -> list[Note]:
        return [
            self._failure(failure)
            for report in self.reports
            for failure in report.failures
            if any(row.failed for row in self._shown(report, failure.op, failure.backend))
        ] + list(self._tpu_notes(known=False))

    @property
    def limitations(self) -> list[Note]:
        notes = [
            Note(t.op, t.backend, t.failed, t.reason, _rerun(report, t.op, t.backend, *modes))
            for report in self.reports
            for t in report.limitations
            if t.failed
            and (modes := [r.mode for r in self._shown(report, t.op, t.backend) if r.known])
        ]
        compiled = Counter(self._tpu_notes(known=True))
        return notes + [replace(note, count=count) for note, count in compiled.items()]

    @property
    def unchecked(self) -> dict[str, list[Note]]:
        """By reason, the cases of each op and backend that ran but were not judged."""
        notes: dict[str, list[Note]] = {}
        for report in self.reports:
            for op, backend in dict.fromkeys((r.op, r.backend) for r in report.rows if r.unchecked):
                rows = self._shown(report, op, backend) if backend != REFERENCE else []
                for reason, count in sum((row.unchecked for row in rows), Counter[str]()).items():
                    note = Note(op, backend, count, reason, _rerun(report, op, backend))
                    notes.setdefault(reason, []).append(note)
        return notes

    @property
    def nearness(self) -> dict[str, Counter[str]]:
        """By op, the passes on all backends by the share of their bound that they took."""
        found = {op: Counter[str]() for op in self._project.ops}
        for row in self._rows.values():
            found[row.op] += row.nearness
        return {op: shares for op, shares in found.items() if shares}

    def _programs(self, op: Op) -> list[Compiled] | None:
        """Return the op's TPU programs, or None for an op that cannot be compiled."""
        if op.effects.eager_only if op.effects else op.data_dependent or op.kernel_is_foreign:
            return None
        return [each for each in self._compiled.programs if each.op == program_name(op)]

    def compiles_for_tpu(self, op: Op) -> str:
        programs = self._programs(op)
        return NO_SUCH if programs is None else _tpu_cell(programs)

    def _found(self, op: Op, backend: Backend, modes: tuple[Mode, ...]) -> list[Row]:
        return [
            row for mode in modes if (row := self._rows.get((op.name, backend.name, mode.name)))
        ]

    def _modes(self, backend: Backend) -> list[Mode]:
        """Return the project's modes, and any other that a report has."""
        reported = {mode for _, name, mode in self._rows if name == backend.name}
        usual = self._project.modes_of(backend)
        return [mode for mode in backend.modes if mode in usual or mode.name in reported]

    @property
    def totals(self) -> tuple[int, int, int, int]:
        """How many cases passed, failed, are known limitations, and are unchecked."""
        return counts([row for row in self._rows.values() if row.backend != REFERENCE])

    def _result(self, op: Op, backend: Backend, modes: tuple[Mode, ...]) -> str:
        has_op = self._project.implements(backend, op)
        return _cell(self._found(op, backend, modes)) if has_op else NO_SUCH

    @property
    def overview(self) -> Grid:
        ops, backends = self._project.ops, self._project.all_backends
        rows = {name: [self._result(op, b, b.modes) for b in backends] for name, op in ops.items()}
        titles = [backend.title for backend in backends]
        if self.has_tpu:
            titles.append("Compiles for TPU")
            for name, op in ops.items():
                rows[name].append(self.compiles_for_tpu(op))
        return Grid(titles, rows)

    def by_mode(self, backend: Backend) -> Grid:
        modes = self._modes(backend)
        rows = {
            name: [
                self._result(op, backend, (m,)) if self._project.has_mode(op, m) else NO_SUCH
                for m in modes
            ]
            for name, op in self._project.ops.items()
        }
        return Grid([m.name for m in modes], rows, tuple(m.summary for m in modes))

    def support(self, op: Op) -> dict[str, dict[str, list[str]]]:
        """For each backend's title, its modes by how they did."""
        support: dict[str, dict[str, list[str]]] = {}
        for backend in self._project.all_backends:
            if not self._project.implements(backend, op):
                support[backend.title] = {f"{NO_SUCH} does not have this op": []}
                continue
            for mode in (mode for mode in self._modes(backend) if self._project.has_mode(op, mode)):
                row = self._rows.get((op.name, backend.name, mode.name))
                state = _state(row) if row else NOT_RUN
                if row and not row.failed and op.effects and op.effects.refuses(mode):
                    state = "refuses to be traced"
                support.setdefault(backend.title, {}).setdefault(state, []).append(mode.name)
        if self.has_tpu and (programs := self._programs(op)) is not None:
            slices = list(dict.fromkeys(each.topology for each in programs))
            support["Compiles for TPU"] = {_tpu_cell(programs): slices}
        return support
