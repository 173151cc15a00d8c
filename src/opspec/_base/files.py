"""Lists users' files, and writes files whole or not at all, so that a full disk breaks none."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import filelock

from opspec._base.diagnostics import UsageError, display_path
from opspec._base.staging import Staging, remove_abandoned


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


def local_path(path: str | os.PathLike[str]) -> Path:
    """Return a path that a program gave, with `~` for the home folder. Raise ValueError for a URL."""
    text = os.fsdecode(path)
    if _is_url(text):
        raise ValueError(f"{text} is a URL, but only local files are supported; use a local copy")
    expanded = os.path.expanduser(text)
    if re.match(r"~[^/]*/", expanded):
        raise ValueError(f"{text} starts with a home folder that is not known")
    return Path(expanded)


def _is_url(text: str) -> bool:
    # `Path` has already turned "gs://bucket" into "gs:/bucket".
    return bool(re.match(r"[A-Za-z][\w+.:-]*:/", os.path.splitdrive(text)[1]))


def write_file(path: Path, content: str) -> None:
    write_files({path: content})


def write_files(contents: Mapping[Path, str]) -> None:
    """Write every file beside its place, and only then rename them all, in the order given.

    If one cannot be written, this raises UsageError with its name, and no file has changed.
    """
    with contextlib.closing(_Replacements()) as replacements:
        for path, content in contents.items():
            if _is_url(str(path)):
                raise UsageError(f"cannot write {path}: it is a URL, and not a local file")
            try:
                with replacements.open(path) as file:
                    file.write(content.encode("utf-8", "surrogateescape"))
            except OSError as error:
                raise UsageError(f"cannot write {display_path(path)}: {error.strerror}") from None
        with _signals_postponed():
            replacements.rename_all()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once it is written whole."""
    with contextlib.closing(_Replacements()) as replacements:
        with replacements.open(path) as file:
            yield file
        replacements.rename_all()


class _Replacements:
    """New files for places in any folders. `close` undoes all that `rename_all` has not made final."""

    def __init__(self) -> None:
        self._places: dict[Path, Path] = {}
        self._stagings: dict[Path, Staging] = {}
        self._new_folders: list[Path] = []

    def open(self, path: Path) -> BinaryIO:
        if path.exists() and not path.is_file():  # A device or a pipe, which cannot be replaced.
            return path.open("wb")
        place = path.resolve()  # A link stays a link.
        if place.parent not in self._stagings:
            self._new_folders += reversed([each for each in place.parents if not each.exists()])
            place.parent.mkdir(parents=True, exist_ok=True)
            self._stagings[place.parent] = Staging(place.parent)
        new, file = self._stagings[place.parent].create(place)
        self._places[new] = place
        return file

    def rename_all(self) -> None:
        for new, place in self._places.items():
            os.replace(new, place)

    def close(self) -> None:
        for staging in self._stagings.values():
            staging.close()
        for folder in reversed(self._new_folders):
            with contextlib.suppress(OSError):  # Only those that stayed empty go.
                folder.rmdir()


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait for any other run that writes below `folder`, and remove what a killed one has staged."""
    digest = hashlib.sha256(os.fsencode(f"{Path.home()} {folder.resolve()}")).hexdigest()
    with _temporary_lock(Path(tempfile.gettempdir(), f"opspec-{digest[:16]}.lock")):
        for subfolder in folder.glob("*/"):
            remove_abandoned(subfolder)
        yield


@contextlib.contextmanager
def _temporary_lock(path: Path) -> Iterator[None]:
    """Hold a lock whose file is removed afterwards.

    A waiter may so get the lock of a file that is gone. It sees that by a handle from before it waited.
    """
    while True:
        with path.open("ab") as handle, filelock.FileLock(path):
            if not os.fstat(handle.fileno()).st_nlink:
                # Its own lock may be on a newer file, which the next turn takes and removes.
                continue
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    path.unlink()
            return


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
