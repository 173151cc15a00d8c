"""Lists users' files, and writes files whole or not at all, so that a full disk breaks none."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import filelock

from opspec._base.diagnostics import UsageError, display_path

_STAGED = ".opspec-new"


def files_below(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """Return the files at any depth that are not hidden, in order, following links to folders."""
    if not folder.is_dir() or (real := folder.resolve()) in above:
        return []
    return [
        file
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".")
        for file in (files_below(path, above | {real}) if path.is_dir() else [path])
    ]


def write_file(path: Path, content: str) -> None:
    write_files({path: content})


def write_files(contents: Mapping[Path, str]) -> None:
    """Write every file beside its place, and only then rename them all, in the order given.

    If one cannot be written, this raises UsageError with its name, and no file has changed.
    """
    staged: dict[Path, Path] = {}
    folders: list[Path] = []
    try:
        for path, content in contents.items():
            try:
                _stage(path, content, staged, folders)
            except OSError as error:
                raise UsageError(f"cannot write {display_path(path)}: {error.strerror}") from None
        with _signals_postponed():
            for new, place in staged.items():
                os.replace(new, place)
    finally:
        for new in staged:
            with contextlib.suppress(OSError):
                new.unlink()
        for folder in reversed(folders):
            with contextlib.suppress(OSError):  # Only those that stayed empty go.
                folder.rmdir()


def _write(path: Path, content: str) -> None:
    path.write_text(content, encoding="utf-8", errors="surrogateescape", newline="")


def _stage(path: Path, content: str, staged: dict[Path, Path], folders: list[Path]) -> None:
    if path.exists() and not path.is_file():  # A device or a pipe, which cannot be replaced.
        _write(path, content)
        return
    place = path.resolve()  # A link stays a link.
    folders += reversed([folder for folder in place.parents if not folder.exists()])
    place.parent.mkdir(parents=True, exist_ok=True)
    staged[new := place.with_name(f".{secrets.token_hex(8)}{_STAGED}")] = place
    _write(new, content)
    if place.exists():
        shutil.copymode(place, new)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once it is written whole."""
    place = path.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    new = place.with_name(f".{secrets.token_hex(8)}{_STAGED}")
    try:
        with new.open("wb") as file:
            yield file
        os.replace(new, place)
    finally:
        new.unlink(missing_ok=True)


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait for any other run that writes below `folder`, and remove what a killed one has staged."""
    digest = hashlib.sha256(os.fsencode(f"{Path.home()} {folder.resolve()}")).hexdigest()
    with filelock.FileLock(Path(tempfile.gettempdir(), f"opspec-{digest[:16]}.lock")):
        for leftover in folder.glob(f"*/*{_STAGED}"):
            leftover.unlink()
        yield


@contextlib.contextmanager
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
