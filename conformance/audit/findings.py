"""What an audit found, as text and as JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from opspec.conformance.reports.documents import plain, read_document, write_document
from opspec.conformance.reports.terminal import table

FORMAT = 1


@dataclass(frozen=True)
class NativeResult:
    name: str
    result: str
    differs: bool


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
        """Whether every op that differs raises, so that no user could miss it."""
        return all(n.result.startswith("raises") for n in self.natives if n.differs)


@dataclass
class Audit:
    seed: int
    versions: dict[str, str] = field(default_factory=dict)
    ops: dict[str, list[Finding]] = field(default_factory=dict)

    def text(self) -> str:
        lines = []
        for op, findings in self.ops.items():
            lines += [op, "=" * len(op), *(["no differences", ""] if not findings else [])]
            for finding in findings:
                rows = [
                    ["the spec", "", finding.spec],
                    *([n.name, "differs" * n.differs, n.result] for n in finding.natives),
                ]
                lines += [
                    f"{finding.situation} ({finding.cases} cases)",
                    *(f"  {line}" for line in (finding.call, *table(rows))),
                    "",
                ]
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
