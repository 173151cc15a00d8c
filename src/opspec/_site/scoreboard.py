"""Lowers conformance reports to the scoreboard's tables."""

from __future__ import annotations

from dataclasses import dataclass

from opspec.backend import Backend, Mode
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.report import Report, Row

_NOT_RUN = "not run"


@dataclass(frozen=True)
class Grid:
    columns: list[str]
    rows: dict[str, list[str]]


def _cell(rows: list[Row]) -> str:
    passed, failed, known = (
        sum(getattr(row, name) for row in rows) for name in ("passed", "failed", "known")
    )
    if failed:
        return f"✗ {failed} failed"
    return " ".join([f"✓ {passed}"] * bool(passed) + [f"△ {known}"] * bool(known)) or _NOT_RUN


class Scoreboard:
    """Where reports overlap, the later one counts. A report on an `--impl` says nothing of the bindings."""

    def __init__(self, project: Project, reports: list[Report]) -> None:
        self._project = project
        reports = [report for report in reports if not report.implementation]
        self._rows = {
            (row.op, row.backend, row.mode): row
            for report in reports
            for row in report.rows
            if row.ran
        }
        self.runs = [
            f"{', '.join(map(' '.join, about['versions'].items()))}, on {about['device']}; profile {report.profile}, seed {report.seed}"
            for report in reports
            for about in report.backends.values()
            if about
        ]
        self.limitations = list(
            dict.fromkeys(
                f"{t.op} on {t.backend}: {t.reason}"
                for r in reports
                for t in r.limitations
                if t.failed
            )
        )

    def _found(self, op: Op, backend: Backend, modes: tuple[Mode, ...]) -> list[Row]:
        return [
            row for mode in modes if (row := self._rows.get((op.name, backend.name, mode.name)))
        ]

    @property
    def grids(self) -> dict[str, Grid]:
        ops, backends = self._project.ops, self._project.all_backends
        overview = {
            name: [_cell(self._found(op, b, b.modes)) for b in backends] for name, op in ops.items()
        }
        grids = {"All backends": Grid([backend.title for backend in backends], overview)}
        for backend in (backend for backend in backends if len(backend.modes) > 1):
            rows = {
                name: [
                    _cell(self._found(op, backend, (m,)))
                    if self._project.has_mode(op, m)
                    else "\N{EN DASH}"
                    for m in backend.modes
                ]
                for name, op in ops.items()
            }
            grids[f"{backend.title} by mode"] = Grid([mode.name for mode in backend.modes], rows)
        return grids

    def support(self, op: Op) -> dict[str, dict[str, list[str]]]:
        """For each backend's title, its modes by how they did."""
        support: dict[str, dict[str, list[str]]] = {}
        for backend in self._project.all_backends:
            for mode in (mode for mode in backend.modes if self._project.has_mode(op, mode)):
                row = self._rows.get((op.name, backend.name, mode.name))
                state = (
                    _NOT_RUN
                    if not row
                    else "✗ fails"
                    if row.failed
                    else "△ has a known limitation"
                    if row.known
                    else "✓ passes"
                )
                if row and not row.failed and mode.traces and op.effects and op.effects.eager_only:
                    state = "refuses to be traced"
                support.setdefault(backend.title, {}).setdefault(state, []).append(mode.name)
        return support
