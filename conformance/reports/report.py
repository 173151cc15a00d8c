"""What a run found, and its JSON form. Reports of the shards of one run merge into one."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from opspec import __version__
from opspec._base.diagnostics import FileErrors, Location, UsageError
from opspec.codegen.model import Op
from opspec.conformance.reports.documents import plain, read_document, write_document

FORMAT = 1
REFERENCE = "reference"
LEAST_NEARNESS = 2**-10
#: The one reason for not running an op that leaves no case out.
LACKS_THE_OP = "the backend lacks the op"


@dataclass
class Row:
    """One op on one backend in one mode. `rules`, `dtypes` and `kinds` count cases that passed."""

    op: str
    backend: str
    mode: str
    passed: int = 0
    failed: int = 0
    known: int = 0
    not_run: Counter[str] = field(default_factory=Counter)
    rules: Counter[str] = field(default_factory=Counter)
    dtypes: Counter[str] = field(default_factory=Counter)
    kinds: Counter[str] = field(default_factory=Counter)
    #: Cases that no earlier mode of this backend ran.
    new_cases: int = 0
    #: By reason, the cases that ran without a mismatch, but whose values or gradients were not judged.
    unchecked: Counter[str] = field(default_factory=Counter)
    #: The largest size of each dimension, in the valid calls that were judged.
    sizes: Counter[str] = field(default_factory=Counter)
    #: Passes within a bound, by the share of it that they took, rounded up to a power of √2.
    nearness: Counter[str] = field(default_factory=Counter)

    def note_nearness(self, share: float | None) -> None:
        if share is not None:
            rounded = 2 ** (math.ceil(2 * math.log2(max(share, LEAST_NEARNESS))) / 2)
            self.nearness[f"{rounded:.2g}"] += 1

    @property
    def ran(self) -> int:
        return self.passed + self.failed + self.known + self.unchecked.total()


@dataclass
class Failure:
    """The smallest of `count` cases that failed the same check in the same way."""

    op: str
    backend: str
    mode: str
    check: str
    message: str
    case: str = ""
    dtypes: list[str] = field(default_factory=list)
    count: int = 1
    size: int = 0
    rerun: str = ""
    script: str = ""
    #: As in `Mismatch`. The excess is that of the worst case.
    kind: str = ""
    excess: float = 0
    #: The dtypes and message of the worst case, and its `rerun`, unless the smallest is the worst.
    worst: str = ""
    worst_rerun: str = ""
    #: What all the cases have in common, by the keys of a limitation.
    common: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Scope:
    """What a declared function is held to."""

    op: str
    backend: str
    function: str
    where: list[str]
    finite: bool
    modes: list[str]
    intermediates: str
    arithmetic: list[str] = field(default_factory=list)
    #: By type variable, the spec's dtypes that none of its calls has.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    #: If it narrows the calls: the quick profile's valid calls without it, and how many it admits.
    calls: int = 0
    admitted: int = 0
    #: The optional arguments that it has no parameter for, and that `where` so holds at their defaults.
    lacks: list[str] = field(default_factory=list)


@dataclass
class LimitationTally:
    place: str
    reason: str
    op: str
    backend: str
    matched: int = 0
    failed: int = 0


@dataclass
class Part:
    """What a checker found for one op on one backend, or for its reference."""

    op: str
    backend: str
    rows: list[Row] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    tallies: list[LimitationTally] = field(default_factory=list)
    #: The backend's versions and device.
    about: dict[str, Any] = field(default_factory=dict)
    #: What the generator could not reach.
    gaps: list[str] = field(default_factory=list)
    held: dict[str, str] = field(default_factory=dict)
    scope: Scope | None = None
    #: An unfinished part has the modes that have run so far, and failures that are not shrunk yet.
    is_finished: bool = True

    def add_failure(self, check: str, message: str) -> None:
        """Fail the first row for a problem that belongs to no single case."""
        self.failures.append(Failure(self.op, self.backend, self.rows[0].mode, check, message))
        self.rows[0].failed += 1


def declared(op: Op) -> dict[str, list[str]]:
    """Return the rules and dtypes that a run of the op should reach."""
    chosen = [dtype for attr in op.attrs if attr.type == "dtype" for dtype in attr.choices]
    used = [dtype for tensor in op.inputs for dtype in tensor.dtypes]
    return {"rules": list(op.rule_errors), "dtypes": list(dict.fromkeys([*used, *chosen]))}


@dataclass
class Report:
    profile: str
    seed: int
    shards: list[int]
    shard_count: int
    #: Each op's rules and dtypes, as its spec has them.
    ops: dict[str, dict[str, list[str]]]
    #: Each backend's package versions and device.
    backends: dict[str, dict[str, Any]] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    limitations: list[LimitationTally] = field(default_factory=list)
    #: What the generator could not reach, by op.
    gaps: dict[str, list[str]] = field(default_factory=dict)
    implementation: str | None = None
    opspec: str = __version__
    #: By op and dimension, what kept a size from growing.
    held: dict[str, dict[str, str]] = field(default_factory=dict)
    #: The flags that narrowed the calls.
    steering: list[str] = field(default_factory=list)
    scopes: list[Scope] = field(default_factory=list)
    #: The place and reason of each limitation of a binding that `--impl` has taken the place of.
    set_aside: list[str] = field(default_factory=list)
    #: Whether the run ended early, by a signal or an error. The report has what was finished by then.
    stopped: bool = False
    #: By op.
    families: dict[str, str] = field(default_factory=dict)

    @property
    def stale_limitations(self) -> list[LimitationTally]:
        """The limitations that never failed. Only a run of all shards can tell, so a part has none."""
        return (
            [t for t in self.limitations if not t.failed]
            if len(self.shards) == self.shard_count
            else []
        )

    @property
    def executed(self) -> int:
        """How many cases on the backends were judged."""
        return sum(row.ran - row.unchecked.total() for row in self.rows if row.backend != REFERENCE)

    @property
    def ok(self) -> bool:
        return bool(self.executed) and not (self.failures or self.stale_limitations or self.stopped)

    def coverage(self) -> dict[str, dict[str, dict[str, int]]]:
        """Return, for each op, how many passing cases broke each rule, used each dtype and ran in each mode."""
        coverage = {}
        for op, listed in self.ops.items():
            rows = [row for row in self.rows if row.op == op and row.backend != REFERENCE]
            counted = {
                key: {n: sum(getattr(row, key)[n] for row in rows) for n in names}
                for key, names in listed.items()
            }
            coverage[op] = counted | {
                "modes": {f"{row.backend}/{row.mode}": row.passed for row in rows}
            }
        return coverage


def write_json(report: Report, path: Path) -> None:
    write_document(
        path, {"format": FORMAT, "ok": report.ok, **plain(report), "coverage": report.coverage()}
    )


def read_json(path: Path) -> Report:
    report = read_document(path, Report, FORMAT, "conform", "rows")
    listed = [names.keys() == {"rules", "dtypes"} for names in report.ops.values()]
    described = [
        isinstance(a.get("versions"), dict) and "device" in a for a in report.backends.values() if a
    ]
    if not (report.shards and all(listed) and all(described)):
        raise FileErrors.at(Location(path), "this is not JSON from 'opspec conform --json'")
    return report


def _run_of(report: Report) -> tuple[Hashable, ...]:
    return (
        report.profile,
        report.seed,
        report.shard_count,
        report.implementation,
        repr(report.ops),
        repr(report.steering),
        *report.backends,
    )


def joined(reports: list[Report]) -> list[Report]:
    """Return whole reports, by merging the shards of each run. Raises UsageError if one is missing."""
    runs: dict[Hashable, list[Report]] = {}
    for number, report in enumerate(reports):
        whole = len(report.shards) == report.shard_count
        runs.setdefault(number if whole else _run_of(report), []).append(report)
    return list(map(merge, runs.values()))


def merge(reports: list[Report]) -> Report:
    """Return one report from every shard of a run."""
    first = reports[0]
    if len(set(map(_run_of, reports))) > 1:
        raise UsageError(
            "these reports are not shards of one run: profile, seed, ops, backends, --where or shard count differ"
        )
    shards = sorted(shard for report in reports for shard in report.shards)
    if len(shards) != first.shard_count or shards != list(range(1, len(shards) + 1)):
        raise UsageError(
            f"expected each of {first.shard_count} shards once, but got {', '.join(map(str, shards))}"
        )
    merged = Report(
        first.profile,
        first.seed,
        shards,
        first.shard_count,
        first.ops,
        first.backends,
        gaps=first.gaps,
        implementation=first.implementation,
        held=first.held,
        families=first.families,
        steering=first.steering,
        scopes=first.scopes,
        set_aside=first.set_aside,
        stopped=any(report.stopped for report in reports),
    )
    merged.rows = _summed([row for report in reports for row in report.rows], 3)
    merged.limitations = _summed([tally for report in reports for tally in report.limitations], 4)
    smallest: dict[tuple[str, ...], Failure] = {}
    for failure in sorted(
        (failure for report in reports for failure in report.failures), key=lambda f: f.size
    ):
        kept = smallest.setdefault(
            (failure.op, failure.backend, failure.check, failure.kind), failure
        )
        kept.count += failure.count if kept is not failure else 0
        kept.common = _in_both(kept.common, failure.common)
        if failure.excess > kept.excess:
            kept.worst = failure.worst or f"{', '.join(failure.dtypes)}  {failure.message}"
            kept.excess, kept.worst_rerun = failure.excess, failure.worst_rerun or failure.rerun
    merged.failures = list(smallest.values())
    return merged


def _in_both(one: dict[str, list[str]], other: dict[str, list[str]]) -> dict[str, list[str]]:
    """Return the traits of two sets of failures together. A limitation has one message at most."""
    traits = {key: sorted({*names, *other[key]}) for key, names in one.items() if key in other}
    return {key: names for key, names in traits.items() if key != "message" or len(names) == 1}


def _summed(records: list[Any], key_fields: int) -> list[Any]:
    """Add up records whose first `key_fields` fields are equal. Of sizes, keep the largest."""
    totals: dict[tuple[Hashable, ...], Any] = {}
    for record in records:
        names = [each.name for each in fields(record)]
        total = totals.setdefault(
            tuple(getattr(record, name) for name in names[:key_fields]), record
        )
        for name in names[key_fields:] if total is not record else ():
            old, new = getattr(total, name), getattr(record, name)
            setattr(total, name, old | new if name == "sizes" else old + new)
    return list(totals.values())
