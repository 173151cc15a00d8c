"""The command that builds the documentation site."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Mapping

from opspec._base.diagnostics import UsageError
from opspec._cli.projects import project_here
from opspec._site.building import build
from opspec._site.pages import pages
from opspec._site.scoreboard import Scoreboard
from opspec.conformance.audit.findings import read_audit
from opspec.conformance.external.results import read_results
from opspec.conformance.reports.report import joined, read_json
from opspec.conformance.tpu.results import TpuReport, read_tpu_report


def docs(arguments: Namespace) -> int:
    project = project_here()
    compiled = read_tpu_report(arguments.tpu) if arguments.tpu else TpuReport()
    board = Scoreboard(project, joined([read_json(path) for path in arguments.report]), compiled)
    # The built-in ops come with an audit.
    shipped = project.manual / "audit.json" if project.is_built_in and project.manual else None
    audit = read_audit(path) if (path := arguments.audit or shipped) else None
    folder = arguments.runtimes or (shipped and shipped.with_name("runtimes"))
    results = read_results(folder) if folder else []
    if arguments.runtimes and not results:
        raise UsageError(f"{folder} has no results from 'opspec scoreboard --out'")
    for name in board.outdated:
        print(
            f"{name} shows as not run where its report is from other rules or dtypes",
            file=sys.stderr,
        )
    about: list[Mapping[str, object]] = [report.ops for report in board.reports]
    about += [audit.ops] if audit and audit.ops else []
    if any(ops.keys().isdisjoint(project.ops) for ops in about):
        raise UsageError("a report or the audit is about none of this project's ops")
    if not build(project, pages(project, board, audit, results), arguments.out):
        print("the site has warnings and was not written", file=sys.stderr)
        return 1
    print(f"built {arguments.out / 'index.html'}")
    return 0
