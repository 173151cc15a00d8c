"""Lowers conformance reports to the scoreboard's tables."""

from __future__ import annotations

from dataclasses import dataclass

from opspec.backend import Backend, Mode
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.reports.report import Report, Row, declared
from opspec.conformance.reports.terminal import counts
from opspec.conformance.tpu.results import Compiled, TpuReport, program_name

_NOT_RUN = "not run"
_NO_SUCH = "\N{EN DASH}"


@dataclass(frozen=True)
class Grid:
    columns: list[str]
    rows: dict[str, list[str]]


def _counts(passed: int, failed: int, known: int, unchecked: int = 0) -> str:
    if failed:
        return f"✗ {failed:,} failed"
    marks = {"✓": passed, "△": known, "?": unchecked}
    return " ".join(f"{mark} {count:,}" for mark, count in marks.items() if count) or _NOT_RUN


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
        known = [(t.backend, t.reason, t.op) for r in reports for t in r.limitations if t.failed]
        known += [
            ("the TPU's compiler", p.limitation, p.op) for p in compiled.programs if p.limitation
        ]
        #: By where it holds and why, the ops that each known limitation concerns.
        self.limitations: dict[tuple[str, str], list[str]] = {}
        for where, reason, op in dict.fromkeys(known):
            self.limitations.setdefault((where, reason), []).append(op)
        self.has_tpu = any(backend.tpu_compiler for backend in project.backends)

    def _programs(self, op: Op) -> list[Compiled] | None:
        """Return the op's TPU programs, or None for an op that cannot be compiled."""
        if op.effects.eager_only if op.effects else op.data_dependent:
            return None
        return [each for each in self._compiled.programs if each.op == program_name(op)]

    def compiles_for_tpu(self, op: Op) -> str:
        programs = self._programs(op)
        return _NO_SUCH if programs is None else _tpu_cell(programs)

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
    def grids(self) -> dict[str, Grid]:
        ops, backends = self._project.ops, self._project.all_backends
        overview = {
            name: [_cell(self._found(op, b, b.modes)) for b in backends]
            + [self.compiles_for_tpu(op)] * self.has_tpu
            for name, op in ops.items()
        }
        titles = [backend.title for backend in backends] + ["Compiles for TPU"] * self.has_tpu
        grids = {"All backends": Grid(titles, overview)}
        for backend in (backend for backend in backends if len(backend.modes) > 1):
            modes = self._modes(backend)
            rows = {
                name: [
                    _cell(self._found(op, backend, (m,)))
                    if self._project.has_mode(op, m)
                    else _NO_SUCH
                    for m in modes
                ]
                for name, op in ops.items()
            }
            grids[f"{backend.title} by mode"] = Grid([mode.name for mode in modes], rows)
        return grids

    def support(self, op: Op) -> dict[str, dict[str, list[str]]]:
        """For each backend's title, its modes by how they did."""
        support: dict[str, dict[str, list[str]]] = {}
        for backend in self._project.all_backends:
            for mode in (mode for mode in self._modes(backend) if self._project.has_mode(op, mode)):
                row = self._rows.get((op.name, backend.name, mode.name))
                state = (
                    _NOT_RUN
                    if not row
                    else "✗ fails"
                    if row.failed
                    else "△ has a known limitation"
                    if row.known
                    else "✓ passes"
                    if row.passed
                    else "? is unchecked"
                )
                if row and not row.failed and op.effects and op.effects.refuses(mode):
                    state = "refuses to be traced"
                support.setdefault(backend.title, {}).setdefault(state, []).append(mode.name)
        if self.has_tpu and (programs := self._programs(op)) is not None:
            slices = list(dict.fromkeys(each.topology for each in programs))
            support["Compiles for TPU"] = {_tpu_cell(programs): slices}
        return support
