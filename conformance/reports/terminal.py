"""A report as text: failures, smallest first, and then the op-by-backend table."""

from __future__ import annotations

import textwrap

from opspec.conformance.reports.report import REFERENCE, Failure, LimitationTally, Report, Row

_LONGEST_SCRIPT = 4000


def failure_text(failure: Failure) -> str:
    where = failure.backend if failure.backend == REFERENCE else f"{failure.backend}/{failure.mode}"
    lines = [
        "  ".join(
            filter(None, (f"FAIL {failure.op}", where, ", ".join(failure.dtypes), failure.message))
        )
    ]
    if failure.count > 1:
        lines.append(f"     the smallest of {failure.count} failures of this kind")
    if failure.rerun:
        lines.append(f"     rerun: opspec conform {failure.rerun}")
    if failure.script:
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


def cell(rows: list[Row]) -> str:
    passed, failed, known = (
        sum(getattr(row, name) for row in rows) for name in ("passed", "failed", "known")
    )
    if not passed + failed + known:
        return "not run"
    parts = [
        f"FAIL {failed} of {passed + failed + known}"
        if failed
        else f"pass {passed}"
        if passed
        else ""
    ]
    parts += [f"{known} known"] * bool(known) + ["some not run"] * any(row.not_run for row in rows)
    return ", ".join(filter(None, parts))


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]


def report_text(report: Report) -> str:
    lines = [
        f"{failure_text(failure)}\n"
        for failure in sorted(report.failures, key=lambda f: (f.size, f.op))
    ]
    lines += [f"FAIL {stale_text(tally)}" for tally in report.stale_limitations]
    lines += [
        f"known: {t.op} on {t.backend}, {t.failed} cases: {t.reason}"
        for t in report.limitations
        if t.failed
    ]
    lines += [f"not covered: {op}: {gap}" for op, gaps in report.gaps.items() for gap in gaps]
    reasons = dict.fromkeys((row.backend, reason) for row in report.rows for reason in row.not_run)
    lines += [f"not run on {backend}: {reason}" for backend, reason in reasons]
    for name, about in report.backends.items():
        if about:
            lines.append(
                f"{name}: {', '.join(f'{p} {v}' for p, v in about['versions'].items())}, on {about['device']}"
            )
    columns, coverage = [REFERENCE, *report.backends], report.coverage()
    grid = [["op", *columns, "rules", "dtypes"]]
    for op in report.ops:
        reached = [
            f"{sum(map(bool, coverage[op][key].values()))}/{len(coverage[op][key])}"
            for key in ("rules", "dtypes")
        ]
        grid.append(
            [
                op,
                *(cell([r for r in report.rows if (r.op, r.backend) == (op, c)]) for c in columns),
                *reached,
            ]
        )
    shard = (
        f", shard {report.shards[0]}/{report.shard_count}"
        if len(report.shards) < report.shard_count
        else ""
    )
    passed, failed, known = (
        sum(getattr(row, name) for row in report.rows) for name in ("passed", "failed", "known")
    )
    outcome = (
        "ok"
        if report.ok
        else "FAILED"
        if report.executed
        else "FAILED, since no case ran on any backend"
    )
    summary = f"{outcome}: {passed} passed, {failed} failed, {known} known limitations (profile {report.profile}, seed {report.seed}{shard})"
    return "\n".join([*lines, "", *table(grid), "", summary])
