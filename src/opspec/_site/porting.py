"""Lowers an audit, and the frameworks' results on the scoreboard, to the porting guide."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from opspec._base import dtypes
from opspec._base.backends import BUILT_IN
from opspec._site.markdown import anchor
from opspec._site.runtimes import Runtimes
from opspec._site.tables import NO_SUCH, Cell
from opspec.codegen.project import Project
from opspec.conformance.audit.findings import Audit, Finding, NativeCall, Score
from opspec.conformance.external.results import Result

# A failure's message, and a mapping's own words for a difference. Whatever else counts as silent.
_FAILS_LOUDLY = re.compile("raised |the process ")
_DIFFERS_LOUDLY = re.compile(r"\b(raises|refuses)\b")


@dataclass(frozen=True)
class Difference:
    """One way in which frameworks or a library part from the spec."""

    owners: tuple[str, ...]
    #: Whether it raises or crashes, so that no user could miss it.
    is_loud: bool


@dataclass(frozen=True)
class Scored:
    """A framework's own op that did not pass all of the scoreboard's cases."""

    framework: str
    result: Result
    link: str


@dataclass
class Section:
    calls: list[NativeCall] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    libraries: list[Score] = field(default_factory=list)
    scored: list[Scored] = field(default_factory=list)

    def _differences(self) -> Iterator[Difference]:
        for finding in self.findings:
            for is_loud in (False, True):
                if own := [n for n in finding.natives if n.differs and n.is_loud == is_loud]:
                    yield Difference(tuple(n.framework or n.name for n in own), is_loud)
        for score in self.libraries:
            louds = [fault.is_loud for fault in score.faults]
            louds += [bool(_FAILS_LOUDLY.match(message)) for message in score.unexplained]
            louds += [False] if score.level == dtypes.STORAGE_LEVEL else []
            yield from (Difference((score.library,), is_loud) for is_loud in louds)
        for each in self.scored:
            louds = [bool(_FAILS_LOUDLY.match(fault.message)) for fault in each.result.faults]
            louds += [bool(_DIFFERS_LOUDLY.search(text)) for text in each.result.differences]
            yield from (Difference((each.framework,), is_loud) for is_loud in louds)

    @property
    def silent(self) -> list[Difference]:
        return [each for each in self._differences() if not each.is_loud]

    @property
    def loud(self) -> list[Difference]:
        return [each for each in self._differences() if each.is_loud]

    @property
    def cells(self) -> list[Cell]:
        """The op's row in the guide's index."""
        owners = dict.fromkeys(owner for each in self.silent for owner in each.owners)
        return [Cell(str(len(self.silent)), detail=" · ".join(owners)), Cell(str(len(self.loud)))]


def sections(project: Project, audit: Audit, runtimes: Runtimes) -> dict[str, Section]:
    """Return a section for each op that the audit says something of, or whose own call is scored."""
    found = {
        op: Section(
            list(audit.calls.get(op, [])),
            sorted(audit.ops.get(op, []), key=lambda finding: finding.is_loud),
            [score for score in audit.scores if score.op == op],
        )
        for op in project.ops
    }
    for op, results in runtimes.results.items():
        section = found[op]
        audited = {call.framework for call in section.calls}
        # A library's function has what it calls for its first note.
        of_libraries = [[score.call] for score in section.libraries]
        for name, result in (pair for pair in results.items() if pair[0] in BUILT_IN):
            title = runtimes.titles[name]
            if title not in audited and result.notes[:1] not in of_libraries:
                section.calls.append(NativeCall(title, result.call, result.source, result.notes))
            if result.faults or result.differences:
                section.scored.append(Scored(title, result, runtimes.link(result)))
    return {op: s for op, s in found.items() if s.calls or s.findings or s.libraries or s.scored}


def library_table(
    guide: Mapping[str, Section], audit: Audit
) -> tuple[list[str], dict[str, list[Cell]]]:
    """Return the libraries, and by op a cell for each, which links to its part of the op's page."""
    titles = list(dict.fromkeys(score.library for score in audit.scores))

    def cell(op: str, title: str) -> Cell:
        score = next((each for each in guide[op].libraries if each.library == title), None)
        if score is None:
            return Cell(NO_SUCH)
        link = f"porting/{op}.html#{anchor(f'In {title}')}"
        return Cell(score.cell, link)

    return titles, {op: [cell(op, t) for t in titles] for op in guide if guide[op].libraries}
