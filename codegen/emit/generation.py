"""Brings the generated folder up to date with the specs."""

from __future__ import annotations

import difflib
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from opspec._base.diagnostics import Diagnostic, FileErrors, Location, display_path
from opspec.codegen.emit.rendering import HEADER, render
from opspec.codegen.project import Project

_STAGED = ".opspec-new"


@dataclass(frozen=True)
class Change:
    """None stands for a file that is not there."""

    path: Path
    old: str | None
    new: str | None

    def diff(self) -> str:
        name = display_path(self.path)
        old, new = ((text or "").splitlines(keepends=True) for text in (self.old, self.new))
        return "".join(difflib.unified_diff(old, new, name, f"{name} (from the specs)"))


def _read(path: Path) -> str | None:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else None


def pending_changes(project: Project) -> list[Change]:
    """What `apply` would do. Raises FileErrors if a spec is wrong or a file in the way is not ours."""
    wanted = {project.generated / path: text for path, text in render(project).items()}
    changes, foreign = [], []
    for path in sorted(wanted.keys() | set(project.generated.glob("*/_*.py"))):
        old, new = _read(path), wanted.get(path)
        ours = old is not None and HEADER in old.splitlines()[:5]
        if old != new and (ours or not old):
            if new is not None or ours:
                changes.append(Change(path, old, new))
        elif old != new and new is not None:
            foreign.append(
                Diagnostic(
                    Location(path),
                    "opspec did not write this file and will not replace it; move it away",
                )
            )
    if foreign:
        raise FileErrors(foreign)
    return changes


def apply(changes: list[Change], folder: Path) -> None:
    """Writes every new file beside its place first, then renames them all.

    A run that is killed while writing changes nothing, and no file is ever half written. Packages
    are switched after their modules and stale files go last, so that every import still resolves.
    """
    for leftover in folder.glob(f"*/*{_STAGED}"):
        leftover.unlink()
    ordered = sorted(
        changes, key=lambda change: (change.new is None, change.path.name == "__init__.py")
    )
    staged = {
        change.path: change.path.with_suffix(_STAGED)
        for change in ordered
        if change.new is not None
    }
    try:
        for change in ordered:
            if change.new is not None:
                change.path.parent.mkdir(parents=True, exist_ok=True)
                staged[change.path].write_text(change.new, encoding="utf-8", newline="\n")
        with _signals_postponed():
            for change in ordered:
                if change.new is None:
                    change.path.unlink()
                else:
                    os.replace(staged[change.path], change.path)
    finally:
        for path in staged.values():
            path.unlink(missing_ok=True)
    for package in {change.path.parent for change in changes}:
        if not any(package.iterdir()):
            package.rmdir()


@contextmanager
def _signals_postponed() -> Iterator[None]:
    received: list[int] = []
    stops = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    handlers = {
        stop: signal.signal(stop, lambda number, _: received.append(number)) for stop in stops
    }
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in received:
            signal.raise_signal(number)
