"""Lowers an audit to the porting guide's sections."""

from __future__ import annotations

from dataclasses import dataclass, field

from opspec._base.backends import BUILT_IN
from opspec._site.runtimes import Runtimes
from opspec.codegen.project import Project
from opspec.conformance.audit.findings import Audit, Fault, Finding, NativeCall


@dataclass
class Section:
    calls: list[NativeCall] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    faults: dict[str, Fault] = field(default_factory=dict)

    @property
    def silent(self) -> int:
        """The number of differences that raise nothing."""
        return sum(not finding.is_loud for finding in self.findings)


def sections(project: Project, audit: Audit | None, runtimes: Runtimes) -> dict[str, Section]:
    """Return a section for each op that the audit says something of, or whose own call is scored."""
    if audit is None:
        return {}
    found = {
        op: Section(
            list(audit.calls.get(op, [])),
            sorted(audit.ops.get(op, []), key=lambda finding: finding.is_loud),
        )
        for op in project.ops
    }
    for score in (score for score in audit.scores if score.op in found and score.source):
        notes = [*score.conventions, *(f"It was tried only where `{c}`." for c in score.where)]
        found[score.op].calls.append(NativeCall(score.library, score.call, score.source, notes))
        found[score.op].faults |= {fault.name: fault for fault in score.faults}
    for op, results in runtimes.results.items():
        shown = {call.source for call in found[op].calls}
        audited = {call.framework for call in audit.calls.get(op, [])}
        for name, result in results.items():
            title = runtimes.titles[name]
            if name in BUILT_IN and title not in audited and result.source not in shown:
                found[op].calls.append(NativeCall(title, result.call, result.source, result.notes))
    return {op: section for op, section in found.items() if section.calls or section.findings}
