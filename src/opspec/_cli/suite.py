"""The commands that run the conformance suite."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from opspec._base.diagnostics import UsageError
from opspec.codegen.project import find_project
from opspec.conformance.audit.causes import audit as run_audit
from opspec.conformance.expected.expectation import ReferenceFault
from opspec.conformance.mutation.scoring import FailsUnchanged, Mutation
from opspec.conformance.reports import report as reports
from opspec.conformance.reports.junit import write_junit
from opspec.conformance.reports.terminal import report_text
from opspec.conformance.running.runner import Runner
from opspec.conformance.running.selection import Selection
from opspec.conformance.running.session import Session

# The runner computes every expected result itself, and cannot keep more processes busy.
_JOBS = 8


def progress(line: str) -> None:
    sys.stderr.write(f"{line}\n")
    sys.stderr.flush()


def selection_of(arguments: Namespace) -> Selection:
    return Selection(
        ops=tuple(dict.fromkeys(arguments.op)),
        backends=tuple(arguments.backend),
        modes=tuple(arguments.mode),
        seed=arguments.seed,
        case=arguments.case,
        implementation=arguments.impl,
        device=arguments.device,
        timeout=arguments.timeout,
    )


def prepare_files(*paths: Path | None) -> None:
    """Fails before the run, not after it, if a report has nowhere to go."""
    for path in filter(None, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name a file for the report")


def _publish(report: reports.Report, arguments: Namespace) -> int:
    print(report_text(report))
    if arguments.json:
        reports.write_json(report, arguments.json)
    if arguments.junit:
        write_junit(report, arguments.junit)
    return 0 if report.ok else 1


def conform(arguments: Namespace) -> int:
    selection = replace(
        selection_of(arguments),
        profile=arguments.profile,
        shard=arguments.shard,
        golden=not arguments.no_golden,
        # One process may claim all of an accelerator.
        jobs=arguments.jobs
        or (min(os.cpu_count() or 1, _JOBS) if arguments.device == "cpu" else 1),
    )
    session = Session(find_project(), selection)
    prepare_files(arguments.json, arguments.junit)
    return _publish(Runner(session, progress).run(), arguments)


def merge(arguments: Namespace) -> int:
    merged = reports.merge([reports.read_json(path) for path in arguments.reports])
    prepare_files(arguments.json, arguments.junit)
    return _publish(merged, arguments)


def mutate(arguments: Namespace) -> int:
    selection = Selection(
        ops=tuple(arguments.op), backends=("numpy",), seed=arguments.seed, golden=False
    )
    session = Session(find_project(), selection)
    with session.process(session.backends[0]) as process:
        try:
            score = Mutation(session, process).score(progress)
        except (FailsUnchanged, ReferenceFault) as problem:
            print(f"the suite fails with no fault planted: {problem}", file=sys.stderr)
            return 1
    print(score.text())
    return 0 if score.percent >= arguments.min_score else 1


def audit(arguments: Namespace) -> int:
    selection = Selection(
        ops=tuple(arguments.op),
        backends=tuple(arguments.backend),
        seed=arguments.seed,
        golden=False,
    )
    session = Session(find_project(), selection)
    prepare_files(arguments.json)
    try:
        found = run_audit(session, progress)
    except ReferenceFault as fault:
        print(f"the audit needs a working reference: {fault}", file=sys.stderr)
        return 1
    print(found.text())
    if arguments.json:
        found.write_json(arguments.json)
    return 0
