"""The command that compiles for a TPU."""

from __future__ import annotations

import sys
from argparse import Namespace

from opspec._cli.suite import prepare_files, progress
from opspec.codegen.project import find_project
from opspec.conformance.expected.expectation import ReferenceFault
from opspec.conformance.tpu.calls import read_settings
from opspec.conformance.tpu.compiling import TpuRun


def tpu(arguments: Namespace) -> int:
    settings = read_settings(arguments.arg)
    try:
        run = TpuRun(find_project(), arguments.op, settings, arguments.profile == "quick")
    except ReferenceFault as fault:
        print(f"choosing calls needs a working reference: {fault}", file=sys.stderr)
        return 1
    prepare_files(arguments.json)
    report = run.run(arguments.topology, (lambda _: None) if settings else progress)
    if arguments.json:
        report.write_json(arguments.json)
    if settings and report.programs:
        print(report.verdicts_text())
        return 0 if report.fits else 1
    print(report.text())
    return 0 if report.ok else 1
