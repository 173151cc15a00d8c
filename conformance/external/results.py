"""How each runtime did on each op, in short: for a terminal, and in the scoreboard's files."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from opspec._base.files import write_file
from opspec.conformance.audit.findings import NativeCall
from opspec.conformance.external.excuses import DIFFERENCE, NO_COUNTERPART, NOT_MAPPED, UNSUPPORTED
from opspec.conformance.reports.documents import read_document
from opspec.conformance.reports.report import REFERENCE, Report, Row
from opspec.conformance.reports.terminal import failure_text, stale_text, table

FORMAT = 1
# The line that raised lies in a file of one machine, and the results are shared.
_PLACE = re.compile(r" \([^()]*\.py:\d+\)")
# A runtime's own messages name its source files by where it was built.
_FOLDERS = re.compile(r"(?<!\S)/(?:[\w.-]+/)+")
_MOST_REFUSALS = 2
_LONGEST_STORED_SCRIPT = 20_000


class Fault(msgspec.Struct, omit_defaults=True):
    """The smallest of `cases` that went wrong in one way."""

    message: str
    cases: int
    dtypes: list[str] = []
    script: str = ""


class Result(msgspec.Struct, omit_defaults=True):
    """One op on one runtime. The numbers count cases."""

    op: str
    runtime: str
    version: str = ""
    passed: int = 0
    faults: list[Fault] = []
    #: The faults that a limitation excuses.
    known: int = 0
    #: By reason.
    differences: dict[str, int] = {}
    unsupported: int = 0
    #: The dtypes of those calls that no other call was run in, and some of the runtime's own words.
    lacks: list[str] = []
    refusals: list[str] = []
    no_counterpart: int = 0
    #: The cases that were not run or not judged for any other reason.
    unchecked: int = 0
    #: What the mapping calls, its source and its notes.
    call: str = ""
    source: str = ""
    notes: list[str] = []

    @property
    def counts(self) -> dict[str, int]:
        return {
            "passed": self.passed,
            "faults": sum(fault.cases for fault in self.faults),
            "known": self.known,
            "differences": sum(self.differences.values()),
            "unsupported": self.unsupported,
            "no counterpart": self.no_counterpart,
            "unchecked": self.unchecked,
        }


def _without_paths(text: str) -> str:
    return _FOLDERS.sub("", _PLACE.sub("", text))


def _reasons(row: Row, start: str) -> Counter[str]:
    return Counter(
        {r.removeprefix(start): n for r, n in row.not_run.items() if r.startswith(start)}
    )


def results_of(report: Report, calls: Mapping[tuple[str, str], NativeCall]) -> list[Result]:
    """Return a result for each op and runtime that has a mapping. `calls` has the mappings by those."""
    found = []
    for row in (r for r in report.rows if r.backend != REFERENCE and NOT_MAPPED not in r.not_run):
        differences, refused, absent = (
            _reasons(row, each) for each in (DIFFERENCE, UNSUPPORTED, NO_COUNTERPART)
        )
        failures = [f for f in report.failures if (f.op, f.backend) == (row.op, row.backend)]
        ran = {*row.dtypes, *(dtype for each in failures for dtype in each.dtypes)}
        named = {dtype for text in refused for dtype in text.partition(": ")[0].split(", ")}
        said = (_without_paths(text.partition(": ")[2]) for text, _ in refused.most_common())
        versions = report.backends.get(row.backend, {}).get("versions", {})
        result = Result(
            row.op,
            row.backend,
            version=next(iter(versions.values()), ""),
            passed=row.passed,
            faults=[
                Fault(_without_paths(f.message), f.count, f.dtypes, f.script) for f in failures
            ],
            known=row.known,
            differences=dict(differences),
            unsupported=refused.total(),
            lacks=sorted(named - ran - {""}),
            refusals=list(dict.fromkeys(said))[:_MOST_REFUSALS],
            no_counterpart=absent.total(),
            unchecked=row.unchecked.total()
            + row.not_run.total()
            - differences.total()
            - refused.total()
            - absent.total(),
        )
        if call := calls.get((row.op, row.backend)):
            result.call, result.source, result.notes = call.name, call.source, call.notes
        found.append(result)
    return found


def _notes(result: Result, where: str) -> Iterable[str]:
    for reason, cases in result.differences.items():
        yield f"difference: {where}, {cases} cases: {reason}"
    if result.unsupported:
        lacking = f" in {', '.join(result.lacks)}" if result.lacks else ""
        yield f"unsupported: {where}{lacking}, {result.unsupported} cases: {result.refusals[0]}"


def results_text(report: Report, results: list[Result], verbose: bool) -> str:
    """Return the faults, then what was no fault, then a row for each op and the verdict."""
    is_one = len(report.backends) == 1
    places = [each.op if is_one else f"{each.op} on {each.runtime}" for each in results]
    lines = [f"{failure_text(failure)}\n" for failure in report.failures]
    lines += [f"FAIL {stale_text(tally)}" for tally in report.stale_limitations]
    lines += [
        f"known: {t.op}, {t.failed} cases: {t.reason}" for t in report.limitations if t.failed
    ]
    lines += [note for pair in zip(results, places, strict=True) for note in _notes(*pair)]
    for row in report.rows if verbose else ():
        reasons = (row.not_run + row.unchecked).items()
        lines += [f"{row.op} on {row.backend}, {n} cases: {text}" for text, n in reasons]
    if unmapped := sorted(set(report.ops) - {each.op for each in results}):
        lines.append(f"no mapping, so not checked: {', '.join(unmapped)}")
    totals = sum((Counter(each.counts) for each in results), Counter[str]())
    titles = [t for t in Result("", "").counts if totals[t] or t in ("passed", "faults")]
    rows = [
        [place, *(str(each.counts[t] or "-") for t in titles)]
        for each, place in zip(results, places, strict=True)
    ]
    verdict = "ok" if report.ok else "STOPPED" if report.stopped else "FAILED"
    if not (report.executed or report.failures or report.stopped):
        verdict += ", since no case could be checked"
    summary = ", ".join(f"{totals[title]} {title}" for title in titles)
    ending = f"{verdict}: {summary} (profile {report.profile}, seed {report.seed})"
    return "\n".join([*lines, "", *table([["op", *titles], *rows]), "", ending]).lstrip("\n")


@dataclass
class _File:
    results: list[Result] = field(default_factory=list)


def _read(path: Path) -> list[Result]:
    return read_document(path, _File, FORMAT, "scoreboard", "results").results


def read_results(folder: Path) -> list[Result]:
    return [result for path in sorted(folder.glob("*.json")) for result in _read(path)]


def store_results(folder: Path, report: Report, results: list[Result]) -> None:
    """Put a run's results in place of the earlier ones for its ops and runtimes.

    Each family has a file, and each result a line in it, so that updates seldom meet.
    """
    for family in sorted(set(report.families.values())):
        path = folder / f"{family}.json"
        earlier = _read(path) if path.exists() else []
        kept = [r for r in earlier if r.op not in report.ops or r.runtime not in report.backends]
        own = [result for result in results if report.families[result.op] == family]
        for fault in (fault for result in own for fault in result.faults):
            fault.script = fault.script if len(fault.script) <= _LONGEST_STORED_SCRIPT else ""
        ordered = sorted(kept + own, key=lambda result: (result.op, result.runtime))
        lines = ",\n".join(json.dumps(msgspec.to_builtins(result)) for result in ordered)
        if ordered or earlier:
            write_file(path, f'{{"format": {FORMAT}, "results": [\n{lines}\n]}}\n')
