"""The commands that hold runtimes from outside to the built-in ops."""

from __future__ import annotations

import shlex
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import msgspec

from opspec._base.backends import is_installed
from opspec._base.diagnostics import UsageError, suggestion
from opspec._cli.flags import ops_of, prepare_files
from opspec._cli.progress import run_progress, say
from opspec.codegen.project import Project, built_in_project
from opspec.conformance.accuracy.arithmetic import Arithmetic
from opspec.conformance.builtin.runtimes import SCOREBOARD, Runtime, onnx_runtime, torch_runtime
from opspec.conformance.external import trial
from opspec.conformance.external.results import results_of, results_text, store_results
from opspec.conformance.judging.limitations import read_limitations
from opspec.conformance.profiles import PROFILES
from opspec.conformance.reports.documents import plain, write_document
from opspec.conformance.reports.junit import write_junit
from opspec.conformance.reports.report import FORMAT, Report
from opspec.conformance.running.session.projects import open_session
from opspec.conformance.running.session.resources import cache_folder, default_jobs
from opspec.conformance.running.session.selection import Selection

# A runtime may have a fault in most ops, and each is shrunk.
_SHRINK_SECONDS = 2


def _selection(project: Project, arguments: Namespace, on_cpu: bool = True) -> Selection:
    return Selection(
        ops=ops_of(project, arguments),
        profile=PROFILES[arguments.profile],
        seed=arguments.seed,
        case=arguments.case,
        timeout=arguments.timeout,
        jobs=arguments.jobs or (default_jobs() if on_cpu else 1),
        cache=None if arguments.no_cache else cache_folder(),
        shrink_seconds=_SHRINK_SECONDS,
    )


def _runtime(arguments: Namespace) -> Runtime:
    is_torch = arguments.torch_device or arguments.torch_compile or arguments.torch_import
    if bool(arguments.onnx) == bool(is_torch):
        raise UsageError(
            "name one thing to test: --onnx MODULE, or --torch-device DEVICE, --torch-compile BACKEND or both"
        )
    if arguments.onnx:
        return onnx_runtime(arguments.onnx, arguments.onnx_device or "CPU")
    if arguments.onnx_device:
        raise UsageError("--onnx-device goes with --onnx; for PyTorch use --torch-device")
    return torch_runtime(
        arguments.torch_device or "cpu",
        arguments.torch_compile or "",
        tuple(arguments.torch_import),
    )


def _command(arguments: Namespace) -> str:
    """Return the command line, but for what chooses the cases and the files."""
    words = ["opspec", "test-backend"]
    flags = (
        "onnx",
        "onnx_device",
        "torch_device",
        "torch_compile",
        "torch_import",
        "intermediates",
        "arithmetic",
    )
    for flag in flags:
        given = getattr(arguments, flag)
        for value in given if isinstance(given, list) else filter(None, [given]):
            words += [f"--{flag.replace('_', '-')}", value]
    return shlex.join(words)


def test_backend(arguments: Namespace) -> int:
    project, runtime = built_in_project(), _runtime(arguments)
    backend = runtime.backend
    if not is_installed(backend):
        raise UsageError(f"{backend.requires} is not installed; run: {backend.install}")
    on_cpu = (arguments.torch_device or arguments.onnx_device or "cpu").lower() == "cpu"
    selection = replace(
        _selection(project, arguments, on_cpu),
        intermediates=arguments.intermediates,
        arithmetic=Arithmetic.of(arguments.arithmetic),
    )
    path, runtimes = arguments.limitations, {backend.name: runtime}
    known = tuple(read_limitations(path, project.ops, [backend])) if path else ()
    session = trial.session_for(
        open_session(project, selection), runtimes, known, (str(Path.cwd()),)
    )
    prepare_files(arguments.json, arguments.junit)

    def publish(report: Report) -> int:
        results = results_of(report, {})
        try:
            print(results_text(report, results, arguments.verbose), flush=True)
        finally:  # A pipe that has closed must not cost the files.
            if arguments.json:
                more = {"results": msgspec.to_builtins(results)}
                write_document(
                    arguments.json, {"format": FORMAT, "ok": report.ok, **plain(report), **more}
                )
            if arguments.junit:
                write_junit(report, arguments.junit)
        return 0 if report.ok else 1

    with run_progress(session) as finished:
        report, _ = trial.run(
            session, runtimes, {backend.name: _command(arguments)}, finished, publish
        )
    return publish(report)


def scoreboard(arguments: Namespace) -> int:
    project, runtimes = built_in_project(), {}
    for name in dict.fromkeys(arguments.runtime or SCOREBOARD):
        if name not in SCOREBOARD:
            raise UsageError(f"unknown runtime {name!r}{suggestion(name, SCOREBOARD)}")
        if is_installed(backend := SCOREBOARD[name].backend):
            runtimes[name] = SCOREBOARD[name]
        elif arguments.runtime:
            raise UsageError(f"{name} is not installed; run: {backend.install}")
        else:
            say(f"{name} is not scored, since it is not installed; run: {backend.install}")
    if arguments.out and arguments.case:
        raise UsageError("one --case is no score, so it cannot go to --out")
    selection = replace(_selection(project, arguments), golden=False)
    session = trial.session_for(open_session(project, selection), runtimes)
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
    commands = {name: f"opspec scoreboard --runtime {name}" for name in runtimes}
    with run_progress(session) as finished:
        report, calls = trial.run(session, runtimes, commands, finished)
    results = results_of(report, calls)
    if not arguments.verbose:  # The results keep them.
        report.failures = [replace(failure, script="") for failure in report.failures]
    text = results_text(report, results, arguments.verbose)
    if arguments.out:
        store_results(arguments.out, report, results)
    print(text)
    return 0
