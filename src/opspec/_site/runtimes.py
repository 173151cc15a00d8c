"""Lowers the results of outside runtimes to the scoreboard's table, and to a page for each op."""

from __future__ import annotations

from collections import Counter

from opspec._site.markdown import anchor
from opspec._site.tables import NO_SUCH, Cell
from opspec.codegen.project import Project
from opspec.conformance.builtin.runtimes import SCOREBOARD
from opspec.conformance.external.results import Result

_MARKS = {"passed": "✓", "faults": "✗", "differences": "≠", "unsupported": "∅"}


def _cell(counts: dict[str, int]) -> str:
    marks = [f"{mark} {counts[name]:,}" for name, mark in _MARKS.items() if counts.get(name)]
    return " ".join(marks) or NO_SUCH


class Runtimes:
    def __init__(self, project: Project, results: list[Result]) -> None:
        found = {(each.op, each.runtime): each for each in results}
        names = [name for name in SCOREBOARD if any(each.runtime == name for each in results)]
        #: By runtime.
        self.titles = {name: SCOREBOARD[name].backend.title for name in names}
        own = {op: {n: found[op, n] for n in names if (op, n) in found} for op in project.ops}
        #: By op and runtime.
        self.results = {op: results for op, results in own.items() if results}

    def _of(self, runtime: str) -> list[Result]:
        return [results[runtime] for results in self.results.values() if runtime in results]

    @property
    def totals(self) -> list[list[str]]:
        """For each runtime: its title, its versions, its ops, those with a fault, and its cases."""
        return [
            [
                title,
                ", ".join(sorted({each.version for each in self._of(name)})),
                str(len(self._of(name))),
                str(sum(bool(each.faults) for each in self._of(name))),
                _cell(sum((Counter(each.counts) for each in self._of(name)), Counter[str]())),
            ]
            for name, title in self.titles.items()
        ]

    def link(self, result: Result) -> str:
        """Return the path from the site's top to what one runtime did with one op."""
        return f"runtimes/{result.op}.html#{anchor(self.titles[result.runtime])}"

    @property
    def cells(self) -> dict[str, list[Cell]]:
        """By op, a cell for each runtime, which links to whatever did not pass."""

        def cell(result: Result | None) -> Cell:
            if result is None:
                return Cell(NO_SUCH)
            has_more = result.faults or result.differences or result.unsupported
            link = self.link(result) if has_more else ""
            return Cell(_cell(result.counts), link)

        return {op: [cell(own.get(n)) for n in self.titles] for op, own in self.results.items()}
