"""What an audit found, as text and as JSON."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from opspec._base.diagnostics import UsageError
from opspec.conformance.reports.documents import plain, read_document, write_document
from opspec.conformance.reports.terminal import table

FORMAT = 1


@dataclass(frozen=True)
class NativeResult:
    name: str
    result: str
    differs: bool
    framework: str = ""
    #: What the suite objects to, where a result's text may not show it.
    how: str = ""
    #: A script that makes the call, and what it printed.
    script: str = ""
    printed: str = ""

    @property
    def title(self) -> str:
        return f"{self.framework}: {self.name}" if self.framework else self.name

    @property
    def is_loud(self) -> bool:
        return self.result.startswith(("raises", "the process "))


@dataclass(frozen=True)
class NativeCall:
    """The code by which a framework does what an op does, and how its defaults and arguments differ."""

    framework: str
    name: str
    source: str
    notes: list[str]


@dataclass(frozen=True)
class Finding:
    """One cause of difference. `cases` counts the generated cases put down to it."""

    situation: str
    call: str
    spec: str
    natives: list[NativeResult]
    cases: int

    @property
    def is_loud(self) -> bool:
        """Whether every op that differs raises or crashes, so that no user could miss it."""
        return all(n.is_loud for n in self.natives if n.differs)


@dataclass(frozen=True)
class Fault:
    """A library's wrong result or crash. The script shows it without opspec."""

    name: str
    summary: str
    script: str
    cases: int

    @property
    def code(self) -> str:
        """The script without its docstring, which is the summary."""
        return self.script.split('"""', 2)[-1].strip()

    @property
    def is_loud(self) -> bool:
        """Whether the library raises. A script for a wrong result ends in an assertion."""
        return not re.search("^assert ", self.script, re.MULTILINE)


@dataclass(frozen=True)
class Score:
    """How one library's function for one op did."""

    op: str
    library: str
    call: str
    #: The level of intermediates that it meets, apart from its faults.
    level: str
    passed: int
    #: The calls and the modes that it was tried on.
    where: list[str]
    modes: list[str]
    conventions: list[str]
    faults: list[Fault]
    #: The failures that no known fault accounts for.
    unexplained: list[str]
    #: The function that bridges the conventions.
    source: str = ""

    @property
    def cell(self) -> str:
        count = len(self.faults)
        level = "FAIL" if self.unexplained else self.level
        return f"{level}, {count} {'fault' if count == 1 else 'faults'}" if count else level


@dataclass
class Audit:
    seed: int
    versions: dict[str, str] = field(default_factory=dict)
    ops: dict[str, list[Finding]] = field(default_factory=dict)
    scores: list[Score] = field(default_factory=list)
    calls: dict[str, list[NativeCall]] = field(default_factory=dict)

    @property
    def grid(self) -> list[list[str]]:
        """The scores as a table of op by library, with a row of titles."""
        cells = {(score.op, score.library): score.cell for score in self.scores}
        ops, titles = (list(dict.fromkeys(key[n] for key in cells)) for n in (0, 1))
        return [["op", *titles], *([op, *(cells.get((op, t), "") for t in titles)] for op in ops)]

    @property
    def faults(self) -> list[Fault]:
        """Each fault once, though several functions may have it."""
        return list({fault.name: fault for score in self.scores for fault in score.faults}.values())

    def updated(self, newer: Audit) -> Audit:
        """Return this audit with a later one's results in place of its own for the same ops."""
        for op, calls in newer.calls.items():
            before = {call.framework for call in self.calls.get(op, [])}
            # A finding shows the frameworks side by side, so one of them cannot be kept.
            if lost := sorted(before - {call.framework for call in calls}):
                raise UsageError(
                    f"the earlier audit has {op} on {', '.join(lost)} and this one has not, so it was not updated"
                )
        scores = {(score.op, score.library): score for score in (*self.scores, *newer.scores)}
        return Audit(
            newer.seed,
            self.versions | newer.versions,
            self.ops | newer.ops,
            list(scores.values()),
            self.calls | newer.calls,
        )

    def _scores_text(self) -> list[str]:
        lines = ["Real libraries", "=" * 14, *table(self.grid), ""]
        for score in self.scores:
            lines.append(f"{score.op} in {score.library}: {score.call}; {score.passed} passed")
            notes = {
                "tried only where": score.where,
                "convention:": score.conventions,
                "fault:": [f"{fault.name}, in {fault.cases} cases" for fault in score.faults],
                "FAIL:": score.unexplained,
            }
            lines += [f"  {label} {text}" for label, texts in notes.items() for text in texts]
        for fault in self.faults:
            lines += ["", f"{fault.name}:", textwrap.indent(fault.script.rstrip(), "    ")]
        return [*lines, ""]

    def text(self) -> str:
        lines = []
        for op, findings in self.ops.items():
            lines += [op, "=" * len(op), *(["no differences", ""] if not findings else [])]
            for finding in findings:
                rows = [
                    ["the spec", "", finding.spec],
                    *([n.title, "differs" if n.differs else "", n.result] for n in finding.natives),
                ]
                lines += [
                    f"{finding.situation} ({finding.cases} cases)",
                    *(f"  {line}" for line in (finding.call, *table(rows))),
                    "",
                ]
        lines += self._scores_text() if self.scores else []
        versions = ", ".join(map(" ".join, self.versions.items()))
        return "\n".join(
            [
                *lines,
                f"{sum(map(len, self.ops.values()))} differences in {len(self.ops)} ops ({versions})",
            ]
        )

    def write_json(self, path: Path) -> None:
        write_document(path, {"format": FORMAT, **plain(self)})


def read_audit(path: Path) -> Audit:
    return read_document(path, Audit, FORMAT, "audit", "versions")
