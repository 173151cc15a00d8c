"""What the flags that several commands share stand for."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from opspec._base.diagnostics import UsageError, suggestion
from opspec.codegen.project import Project
from opspec.conformance.accuracy.arithmetic import Arithmetic
from opspec.conformance.running.session.selection import Selection


def selection_of(arguments: Namespace) -> Selection:
    return Selection(
        ops=tuple(dict.fromkeys(arguments.op)),
        backends=tuple(arguments.backend),
        modes=tuple(arguments.mode),
        seed=arguments.seed,
        case=arguments.case,
        implementation=arguments.impl,
        device=arguments.device,
        where=tuple(arguments.where),
        finite=arguments.finite,
        intermediates=arguments.intermediates,
        arithmetic=Arithmetic.of(arguments.arithmetic),
        timeout=arguments.timeout,
    )


def ops_of(project: Project, arguments: Namespace) -> tuple[str, ...]:
    """Return the ops that `--op` and `--family` name. None stands for all."""
    families = {op.family for op in project.ops.values()}
    for name in (name for name in arguments.family if name not in families):
        raise UsageError(f"unknown family {name!r}{suggestion(name, families)}")
    members = [op.name for op in project.ops.values() if op.family in arguments.family]
    return tuple(dict.fromkeys([*arguments.op, *members]))


def prepare_files(*paths: Path | None) -> None:
    """Fail before the run, not after it, if a report has nowhere to go."""
    for path in filter(None, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name a file for the report")
