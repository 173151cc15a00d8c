"""The commands that run the conformance suite."""

from __future__ import annotations

import functools
import importlib.util
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from opspec._base import installing
from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import UsageError
from opspec._cli.changed import changed_only, publish_nothing
from opspec._cli.flags import ops_of, prepare_files, selection_of
from opspec._cli.progress import run_progress, say
from opspec._cli.projects import project_here
from opspec.codegen.project import Project
from opspec.conformance.mutation import scoring
from opspec.conformance.mutation.score import Score
from opspec.conformance.profiles import PROFILES
from opspec.conformance.reports import report as reports
from opspec.conformance.reports.drafts import drafts
from opspec.conformance.reports.junit import write_junit
from opspec.conformance.reports.terminal import report_text
from opspec.conformance.running.processes.checkers import Checkers, Lost
from opspec.conformance.running.processes.jobs import Job
from opspec.conformance.running.session import runner
from opspec.conformance.running.session.projects import open_session
from opspec.conformance.running.session.resources import cache_folder, default_jobs
from opspec.conformance.running.session.selection import Selection
from opspec.conformance.running.session.session import Session


def _publish(report: reports.Report, arguments: Namespace, can_pin: bool = True) -> int:
    try:
        print(report_text(report, arguments.verbose, can_pin), flush=True)
    finally:  # A pipe that has closed, as after `| head`, must not cost the files.
        if arguments.json:
            reports.write_json(report, arguments.json)
        if arguments.junit:
            write_junit(report, arguments.junit)
    return 0 if report.ok else 1


@contextmanager
def _opened(
    project: Project, selection: Selection, arguments: Namespace
) -> Iterator[tuple[Session, runner.Check]]:
    """Yield the session, and what checks its ops: local processes, or the cluster."""
    if not arguments.scheduler:
        yield open_session(project, selection), runner.check_locally
        return
    if importlib.util.find_spec("distributed") is None:
        raise UsageError(f"--scheduler needs the cluster extra; run: {installing.CLUSTER}")
    from opspec.conformance.running.cluster.dispatch import Cluster, connected
    from opspec.conformance.running.cluster.host import request_for

    with connected(arguments.scheduler) as client:
        project.select(list(selection.ops))  # A mistake here needs no worker to find it.
        cluster = Cluster(client, request_for(project.root, selection), arguments.jobs, say)
        yield cluster.open_session(), cluster.check


def conform(arguments: Namespace) -> int:
    project = project_here()
    selection = replace(
        selection_of(arguments),
        ops=ops_of(project, arguments),
        profile=PROFILES[arguments.profile],
        shard=arguments.shard,
        golden=not arguments.no_golden,
        jobs=arguments.jobs or default_jobs(arguments.device),
        cache=None if arguments.no_cache else cache_folder(),
    )
    if arguments.changed is not None:
        affected = changed_only(project, open_session(project, selection), arguments)
        if not affected.contracts:
            prepare_files(arguments.json, arguments.junit)
            return publish_nothing(affected, arguments)
        selection = replace(selection, ops=tuple(affected.contracts))
    publish = functools.partial(_publish, arguments=arguments, can_pin=project.root is not None)
    with _opened(project, selection, arguments) as (session, check):
        prepare_files(arguments.json, arguments.junit)
        with run_progress(session) as finished:
            report = runner.run(session, finished, publish, check)
    return publish(report)


def merge(arguments: Namespace) -> int:
    merged = reports.merge([reports.read_json(path) for path in arguments.reports])
    prepare_files(arguments.json, arguments.junit)
    return _publish(merged, arguments)


def limitations(arguments: Namespace) -> int:
    print(drafts(reports.read_json(arguments.report)))
    return 0


def mutate(arguments: Namespace) -> int:
    project, jobs = project_here(), default_jobs()
    (backend,) = (backend.name for backend in BUILT_IN.values() if backend.numpy_tensors)
    selection = Selection(
        tuple(arguments.op),
        (backend,),
        seed=arguments.seed,
        golden=False,
        timeout=arguments.timeout,
        jobs=jobs,
    )
    packages = (backend, "portable", "common", "embedding_engine")
    prefixes = (f"{project.package}.{backend}.", *(f"{project.kernels}.{p}." for p in packages))
    with Checkers(open_session(project, selection), say) as checkers:
        scores = checkers.run_all(
            Job(scoring.score, prefixes, arguments.sample, n, jobs) for n in range(jobs)
        )
    for lost in (score for score in scores if isinstance(score, Lost)):
        print(f"the suite fails with no fault planted: {lost.message}", file=sys.stderr)
        return 1
    score = sum((each for each in scores if isinstance(each, Score)), Score())
    print(score.text())
    return 0 if score.percent >= arguments.min_score else 1
