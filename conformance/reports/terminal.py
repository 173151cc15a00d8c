"""A report as text: failures, the most severe first, and then a row for each family."""

from __future__ import annotations

import textwrap
from collections import Counter

from opspec.conformance.accuracy.error_kinds import INFINITY, NAN, ROUNDING, mildness
from opspec.conformance.columns import Column
from opspec.conformance.profiles import SMOKE
from opspec.conformance.reports.report import (
    LACKS_THE_OP,
    REFERENCE,
    Failure,
    LimitationTally,
    Report,
    Row,
    Scope,
)

_LONGEST_SCRIPT = 4000
# With more notes than this, the summary would not fit a screen.
_MOST_NOTES = 8
_LONGEST_NAMES = 24
_KINDS = {NAN: "over a NaN", INFINITY: "over an infinity", ROUNDING: "by a small error"}


def failure_text(failure: Failure, can_pin: bool = True) -> str:
    where = failure.backend if failure.backend == REFERENCE else f"{failure.backend}/{failure.mode}"
    lines = [
        "  ".join(
            filter(None, (f"FAIL {failure.op}", where, ", ".join(failure.dtypes), failure.message))
        )
    ]
    if failure.count > 1:
        kind = _KINDS.get(failure.kind, "of this kind")
        lines.append(f"     the smallest of {failure.count} failures {kind}")
    # Any other command than `conform` states the whole of its line.
    command = "" if failure.rerun.startswith("opspec ") else "opspec conform "
    if failure.rerun:
        lines.append(f"     rerun: {command}{failure.rerun}")
    if failure.worst:
        lines.append(f"     worst: {failure.worst}")
        if failure.worst_rerun != failure.rerun:
            lines.append(f"            {command}{failure.worst_rerun}")
    if failure.script:
        if command and can_pin:
            lines.append(f"     pin:   opspec golden pin {failure.rerun}")
        short = len(failure.script) <= _LONGEST_SCRIPT
        lines.append(
            textwrap.indent(failure.script, " " * 9)
            if short
            else "     the script that repeats it is long; --json saves it"
        )
    return "\n".join(lines)


def stale_text(tally: LimitationTally) -> str:
    cause = "no longer fails" if tally.matched else "matches no case"
    return f"the limitation at {tally.place} {cause} for {tally.op}; remove or correct it"


def set_aside_text(limitation: str) -> str:
    return f"not applied to --impl, since it is about a binding: the limitation at {limitation}"


def counts(rows: list[Row]) -> tuple[int, int, int, int]:
    """Return how many cases passed, failed, are known limitations, and are unchecked."""
    passed, failed, known = (
        sum(getattr(r, name) for r in rows) for name in ("passed", "failed", "known")
    )
    return passed, failed, known, sum(row.unchecked.total() for row in rows)


def counts_text(rows: list[Row]) -> str:
    passed, failed, known, unchecked = counts(rows)
    not_run = sum(row.not_run.total() - row.not_run[LACKS_THE_OP] for row in rows)
    parts = [f"{passed} passed", f"{failed} failed", f"{known} known limitations"]
    parts += [f"{n} {name}" for n, name in ((unchecked, "unchecked"), (not_run, "not run")) if n]
    return ", ".join(parts)


def cell(rows: list[Row]) -> str:
    passed, failed, known, unchecked = found = counts(rows)
    if not any(found):
        return "not run"
    parts = [f"FAIL {failed} of {sum(found)}"] if failed else []
    if passed and not failed:
        parts.append(f"pass {passed}")
    parts += [f"{n} {name}" for n, name in ((known, "known"), (unchecked, "unchecked")) if n]
    if any(row.not_run for row in rows):
        parts.append("some not run")
    return ", ".join(parts)


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]


def _unchecked_lines(report: Report) -> list[str]:
    by_reason: dict[str, Counter[str]] = {}
    for row in report.rows:
        for reason, count in row.unchecked.items():
            by_reason.setdefault(reason, Counter())[row.op] += count
    return [
        f"unchecked, {ops.total()} cases of {', '.join(ops) if len(ops) < 4 else f'{len(ops)} ops'}: {reason}"
        for reason, ops in by_reason.items()
    ]


def _left_to_full(report: Report) -> list[str]:
    """Say how many pairs of an op and a dtype the quick profile has not run on each backend."""
    lines = []
    for backend in report.backends if report.profile == "quick" else ():
        rows = [row for row in report.rows if row.backend == backend and row.passed]
        ops = {row.op for row in rows} - {failure.op for failure in report.failures}
        pairs = {(op, dtype) for op in ops for dtype in report.ops[op]["dtypes"]}
        run = {(row.op, dtype) for row in rows for dtype in row.dtypes}
        left = set() if report.steering or report.scopes else pairs - run
        fewer = any(
            (op, dtype) in run and dtype not in row.dtypes
            for row in rows
            for op, dtype in pairs
            if op == row.op
        )
        if left or (fewer and not report.scopes):
            some = f"{len(left)} of {len(pairs)} pairs of an op and a dtype, and " if left else ""
            lines.append(
                f"left to --profile full on {backend}: {some}most dtypes in each compiled mode"
            )
    return lines


def _sizes_lines(report: Report) -> list[str]:
    reached: dict[str, Counter[str]] = {op: Counter() for op in report.ops}
    for row in report.rows:
        reached[row.op] |= row.sizes
    lines = []
    for op, sizes in reached.items():
        held = report.held.get(op, {})
        parts = [", ".join(f"{name} {size}" for name, size in sorted(sizes.items()))]
        parts += [
            f"{cause} holds {', '.join(name for name in sorted(held) if held[name] == cause)}"
            for cause in dict.fromkeys(held.values())
        ]
        if sizes:
            lines.append(f"largest sizes: {op}: {'; '.join(parts)}")
    return lines


def _scope_line(scope: Scope) -> str:
    parts = [f"where {text}" for text in scope.where]
    if scope.finite:
        parts.append("finite inputs")
    if scope.calls:
        parts.append(f"which leaves {scope.admitted} of the spec's {scope.calls} usual calls")
    parts += [f"none with {name} in {', '.join(left)}" for name, left in scope.left_out.items()]
    calls = ", ".join(parts) or "every valid call"
    rest = f"in {', '.join(scope.modes)}; {scope.intermediates} intermediates"
    if scope.arithmetic:
        rest += f"; {' and '.join(scope.arithmetic)} arithmetic"
    if scope.lacks:
        rest += f"; it has no parameter for {', '.join(scope.lacks)}"
    return f"declared: {scope.function} is {scope.op}: {calls}; {rest}"


def _rows_of(report: Report, op: str, column: str) -> list[Row]:
    return [row for row in report.rows if (row.op, row.backend) == (op, column)]


def _by_function(report: Report) -> list[list[str]]:
    return [["function", "op", "backend", "result", "modes", "share of the calls"]] + [
        [
            scope.function.partition(":")[2],
            scope.op,
            Column.parse(scope.backend).backend,
            cell(_rows_of(report, scope.op, scope.backend)),
            ", ".join(scope.modes),
            f"{scope.admitted / scope.calls:.0%}" if scope.calls else "100%",
        ]
        for scope in report.scopes
    ]


def _by_backend(report: Report, groups: dict[str, list[str]], heading: str) -> list[list[str]]:
    """Return a table with a row for each group of ops."""
    columns, coverage = [REFERENCE, *report.backends], report.coverage()
    grid = [[heading, *columns, "rules", "dtypes"]]
    for title, ops in groups.items():
        rows = [row for row in report.rows if row.op in ops]
        cells = [cell([row for row in rows if row.backend == column]) for column in columns]
        for key in ("rules", "dtypes"):
            counted = [count for op in ops for count in coverage[op][key].values()]
            cells.append(f"{sum(map(bool, counted))}/{len(counted)}")
        grid.append([title, *cells])
    return grid


def _families(report: Report) -> dict[str, list[str]]:
    """Return each family's ops, by its title. A report need not know the families."""
    families: dict[str, list[str]] = {}
    for op in report.ops:
        families.setdefault(report.families.get(op, "all"), []).append(op)

    def listed(ops: list[str]) -> str:
        names = ", ".join(ops)
        return names if len(ops) == 1 or len(names) <= _LONGEST_NAMES else f"{len(ops)} ops"

    return {f"{name}: {listed(ops)}": ops for name, ops in families.items()}


def _notes(report: Report) -> list[str]:
    """Return what was excused, left unchecked or not reached."""
    lines = [
        f"known: {t.op} on {t.backend}, {t.failed} cases: {t.reason}"
        for t in report.limitations
        if t.failed
    ]
    lines += map(_scope_line, report.scopes)
    lines += [f"not covered: {op}: {gap}" for op, gaps in report.gaps.items() for gap in gaps]
    return lines + _unchecked_lines(report)


def _details(report: Report) -> list[str]:
    versions = dict.fromkeys(
        f"{Column.parse(name).backend}: {', '.join(f'{p} {v}' for p, v in about['versions'].items())}, on {about['device']}"
        for name, about in report.backends.items()
        if about
    )
    return [*_sizes_lines(report), *_left_to_full(report), *versions]


def _verdict(report: Report) -> str:
    outcome = "ok" if report.ok else "FAILED"
    if report.stopped:
        outcome = "STOPPED"
    elif not (report.executed or report.failures):
        has_run = any(row.ran for row in report.rows if row.backend != REFERENCE)
        outcome += f", since no case {'was judged' if has_run else 'ran'} on any backend"
    run = [f"profile {report.profile}", f"seed {report.seed}"]
    if len(report.shards) < report.shard_count:
        run.append(f"shard {report.shards[0]}/{report.shard_count}")
    if report.steering:
        run.append(" ".join(report.steering))
    verdict = f"{outcome}: {counts_text(report.rows)} ({', '.join(run)})"
    if report.profile == SMOKE.name:
        return (
            f"{verdict}; a sample of the cases and modes, so use --profile quick to check a kernel"
        )
    return verdict


def report_text(report: Report, verbose: bool = False, can_pin: bool = True) -> str:
    """Without `verbose`, all but the failures fits a screen. Only a project can pin a case."""
    lines = [
        f"{failure_text(failure, can_pin)}\n"
        for failure in sorted(report.failures, key=lambda f: (mildness(f.kind), f.size, f.op))
    ]
    lines += [f"FAIL {stale_text(tally)}" for tally in report.stale_limitations]
    lines += map(set_aside_text, report.set_aside)
    notes = _notes(report)
    if len(notes) > _MOST_NOTES and not verbose:
        notes = [f"{len(notes)} notes on what is known, unchecked or not covered: see --verbose"]
    reasons = dict.fromkeys((row.backend, reason) for row in report.rows for reason in row.not_run)
    not_run = [f"not run on {backend}: {reason}" for backend, reason in reasons]
    if len(not_run) > _MOST_NOTES and not verbose:
        not_run[_MOST_NOTES - 1 :] = [
            f"not run for {len(not_run) - _MOST_NOTES + 1} more reasons: see --verbose"
        ]
    lines += [*notes, *not_run, *(_details(report) if verbose else ())]
    if report.scopes:
        grid = _by_function(report)
    elif verbose:
        grid = _by_backend(report, {op: [op] for op in report.ops}, "op")
    else:
        grid = _by_backend(report, _families(report), "family")
    return "\n".join([*lines, "", *table(grid), "", _verdict(report)]).lstrip("\n")
