"""The command that builds the documentation site."""

from __future__ import annotations

import sys
from argparse import Namespace

from opspec._site.building import build, pages
from opspec._site.scoreboard import Scoreboard
from opspec.codegen.project import find_project
from opspec.conformance.findings import read_audit
from opspec.conformance.report import read_json
from opspec.conformance.tpu.results import TpuReport, read_tpu_report


def docs(arguments: Namespace) -> int:
    project = find_project()
    compiled = read_tpu_report(arguments.tpu) if arguments.tpu else TpuReport()
    board = Scoreboard(project, [read_json(path) for path in arguments.report], compiled)
    audit = read_audit(arguments.audit) if arguments.audit else None
    if not build(project, pages(project, board, audit), arguments.out):
        print("the site has warnings and was not written", file=sys.stderr)
        return 1
    print(f"built {arguments.out / 'index.html'}")
    return 0
