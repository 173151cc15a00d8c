"""The commands that work on specs alone."""

from __future__ import annotations

import gc
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from opspec._base.diagnostics import display_path
from opspec._cli.projects import project_here
from opspec.codegen.emit.generation import pending_changes, update
from opspec.codegen.project import find_project
from opspec.codegen.reading.loader import load_specs


def check(_: Namespace) -> int:
    count = len(load_specs(project_here().specs, allow_drafts=False).ops)
    print(f"{count} {'spec' if count == 1 else 'specs'}, no mistakes")
    return 0


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pause the garbage collector. The model only grows, so each collection would free nothing."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_collection()
def generate(arguments: Namespace) -> int:
    project = project_here() if arguments.check else find_project()
    if arguments.check:
        changes = pending_changes(project)
        for change in changes:
            print(change.diff(), end="")
        print(
            "the bindings are stale; run: opspec generate"
            if changes
            else "the bindings are up to date"
        )
        return 1 if changes else 0
    project.require_root("generate")
    changes = update(project)
    for change in changes:
        print("removed" if change.new is None else "wrote", display_path(change.path))
    if not changes:
        print("the bindings are up to date")
    return 0
