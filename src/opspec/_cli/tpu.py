"""The command that compiles for a TPU."""

from __future__ import annotations

import importlib.util
import sys
from argparse import Namespace

from opspec._base import installing
from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import UsageError, suggestion
from opspec._cli.flags import prepare_files
from opspec._cli.progress import say
from opspec._cli.projects import project_here
from opspec.codegen.project import Project
from opspec.conformance.profiles import FULL
from opspec.conformance.running.processes.checkers import Checkers, Lost
from opspec.conformance.running.processes.jobs import Job
from opspec.conformance.running.session.projects import open_session
from opspec.conformance.running.session.resources import default_jobs
from opspec.conformance.running.session.selection import Selection
from opspec.conformance.running.session.session import Session
from opspec.conformance.tpu.calls import read_settings
from opspec.conformance.tpu.compiling import compile_on_slice
from opspec.conformance.tpu.results import TOPOLOGIES, TpuReport, program_name

(_BACKEND,) = (backend for backend in BUILT_IN.values() if backend.tpu_compiler)


def _chosen(project: Project, names: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return the ops without state, and for each family with state the function that is its step."""
    steps = {program_name(op): op.family for op in project.ops.values() if op.effects}
    for name in names:
        if name not in steps and name not in project.ops:
            project.refuse_draft(name)
            raise UsageError(f"unknown op {name!r}{suggestion(name, [*project.ops, *steps])}")
        if name in project.ops and project.ops[name].effects:
            step = program_name(project.ops[name])
            raise UsageError(f"{name} has state; its family compiles as --op {step}")
    ops = [name for name, op in project.ops.items() if not op.effects and name in (names or [name])]
    return ops, {
        name: f"{project.kernels}.{_BACKEND.name}.{family}:example_step"
        for name, family in steps.items()
        if name in (names or [name])
    }


def _stale_limitations(session: Session, report: TpuReport) -> list[str]:
    seen = {program.limitation for program in report.programs}
    return [
        f"the limitation at {each.place} no longer fails; remove or correct it"
        for each in session.limitations
        if "tpu" in each.devices
        and each.message
        and each.reason not in seen
        and each.version.contains(report.versions[_BACKEND.name], prereleases=True)
    ]


def tpu(arguments: Namespace) -> int:
    settings, project = read_settings(arguments.arg), project_here()
    if not all(map(importlib.util.find_spec, (_BACKEND.requires, "libtpu"))):
        raise UsageError(f"compiling for a TPU needs libtpu; run: {installing.TPU}")
    if settings and len(arguments.op) != 1:
        raise UsageError("--arg describes one call: name one --op")
    (ops, steps), is_quick = _chosen(project, arguments.op), arguments.profile == "quick"
    # With no op named, a selection would take them all.
    named = ops or [name for name, op in project.ops.items() if op.effects]
    selection = Selection(tuple(named), (_BACKEND.name,), profile=FULL, jobs=default_jobs())
    session = open_session(project, selection)
    prepare_files(arguments.json)
    slices = dict.fromkeys(TOPOLOGIES.get(name, name) for name in arguments.topology or TOPOLOGIES)
    with Checkers(session, (lambda _: None) if settings else say) as checkers:
        results = checkers.run_all(
            Job(compile_on_slice, topology, steps, settings, is_quick) for topology in slices
        )
    for lost in (each for each in results if isinstance(each, Lost)):
        print(f"choosing calls needs a working reference: {lost.message}", file=sys.stderr)
        return 1
    parts = [each for each in results if isinstance(each, TpuReport)]
    report = parts[0]
    report.programs = [program for part in parts for program in part.programs]
    # Which shapes the compiler refuses differs by op and generation, so a part of a run cannot tell.
    if not (arguments.op or is_quick or arguments.topology):
        report.stale = _stale_limitations(session, report)
    if arguments.json:
        report.write_json(arguments.json)
    if settings and report.programs:
        print(report.verdicts_text())
        return 0 if report.fits else 1
    print(report.text())
    return 0 if report.ok else 1
