"""What an op's cases and expected results depend on.

Most of it is known beforehand, and goes into the key: the spec, the golden vectors, the selection, the
checker's source, the installed libraries, and whatever the reference's source says that it imports.
The rest shows only when the reference runs. An audit hook notes the files that it opens, and an entry
holds their digests, to be compared when it is loaded.

A process imports a module once. So it takes each file's digest once too, before the import, and
writes no entry if a file has changed since.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import importlib.util
import os
import platform
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path
from types import FrameType

from opspec._base.diagnostics import Location
from opspec._base.imports import ImportGraph, Reach, checker_sources, is_library
from opspec.conformance.contract import Contract
from opspec.conformance.expected import watch
from opspec.conformance.running.session.selection import Selection

# They choose among the cases or say how to run them, and change none.
_IRRELEVANT = {
    *("ops", "backends", "modes", "case", "implementation", "device", "shard"),
    *("hints", "jobs", "cache", "shrink_seconds"),
}
_READS = {"open", "os.listdir", "os.scandir", "ctypes.dlopen", "sqlite3.connect"}
# What comes back from these cannot be followed.
_ESCAPES = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "socket.connect"}
_SYSTEM = ("/proc/", "/sys/", "/dev/")
_FILE_NAME = re.compile(r"[\w./-]*\w\.[A-Za-z]\w*")
_ENVIRONMENT = {"environ", "environb", "getenv"}


def _described(value: object) -> str:
    """Return all of a value as text, which is the same in every process."""
    if isinstance(value, str | int | None):
        return repr(value)
    if isinstance(value, Location):  # An edit to a sibling in the same file moves it.
        return ""
    if dataclasses.is_dataclass(value):
        parts = [getattr(value, each.name) for each in dataclasses.fields(value)]
        return type(value).__name__ + _described(parts)
    if isinstance(value, Mapping):
        return _described(list(value.items()))
    if isinstance(value, Set):
        return f"{{{','.join(sorted(map(_described, value)))}}}"
    if isinstance(value, tuple | list):
        return f"({','.join(map(_described, value))})"
    return repr(value)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _digest(path: str) -> str:
    try:
        if os.path.isdir(path):
            names = sorted(set(os.listdir(path)) - {"__pycache__"})
            return hashlib.sha256(ascii(names).encode()).hexdigest()
        if not os.path.isfile(path):
            return "missing"
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "unreadable"


def _libraries() -> list[object]:
    """Return Python's version, and each installed distribution's, with when it was installed."""
    found: list[object] = [sys.version, platform.machine(), sys.flags.optimize]
    for folder in sys.path:
        with contextlib.suppress(OSError):
            names = (n for n in os.listdir(folder) if n.endswith((".dist-info", ".egg-info")))
            found += [(n, os.stat(os.path.join(folder, n)).st_mtime_ns) for n in sorted(names)]
    return found


@functools.cache
def _listeners() -> list[Callable[[str, tuple[object, ...], FrameType | None], None]]:
    """Return those that hear what a reference does. A hook cannot be removed, so there is only one."""
    events = _READS | _ESCAPES

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        if event in events and watch.current.under_way():
            for listener in _listeners():
                listener(event, arguments, sys._getframe().f_back)

    sys.addaudithook(hook)
    return []


class Dependencies:
    """One for each checker, made before it imports any reference."""

    def __init__(self) -> None:
        self._graph = ImportGraph(sys.path)
        self._reach = functools.cache(self._reach_of)
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self._digests: dict[str, str] = {}
        # Of every reference so far, since they may share a module that reads a file only once.
        self._read: set[str] = set()
        self._imported: set[str] = set()
        self._has_escaped = False
        self._own = sorted(map(str, checker_sources()))
        self._common = _described([_libraries(), list(map(self.digest, self._own))])
        _listeners()[:] = [self._note]

    def _note(self, event: str, arguments: tuple[object, ...], caller: FrameType | None) -> None:
        is_import = caller is not None and caller.f_code.co_filename.startswith("<frozen importlib")
        if _is_loading_library(caller):
            return
        if event in _ESCAPES:
            self._has_escaped = True
            return
        name, flags = arguments[0], arguments[-1]
        if event == "open" and isinstance(flags, int) and flags & os.O_WRONLY:
            return
        if not isinstance(name, str | bytes | os.PathLike) or (is_import and event != "open"):
            return
        path = os.fsdecode(name)
        if is_import and path.endswith(".pyc"):
            with contextlib.suppress(ValueError):  # It has no source.
                path = importlib.util.source_from_cache(path)
        if not os.path.abspath(path).startswith(_SYSTEM) and not is_library(path):
            # A relative path stays so, since it means another file in another folder.
            (self._imported if is_import else self._read).add(path)
            self._stamps.setdefault(path, _stamp(path))

    def digest(self, path: str) -> str:
        """Return the digest of a file's contents or a folder's names, as this process first saw them."""
        if path not in self._digests:
            self._stamps.setdefault(path, _stamp(path))
            self._digests[path] = _digest(path)
        return self._digests[path]

    def _reach_of(self, modules: tuple[str, ...]) -> Reach:
        """The project's package is searched even if it is installed. A library counts by its version."""
        return self._graph.reach(modules, modules[:1])

    def _known_files(self, contract: Contract) -> list[str]:
        reach = self._reach(contract.reference_modules)
        # C code opens files without Python's knowing, and to test for a file opens none.
        named = [(folder, text) for folder, text in reach.strings if _FILE_NAME.fullmatch(text)]
        files = [*reach.files, *(folder / text for folder, text in named)]
        files += [Path(text) for _, text in named]
        files += [contract.golden] if contract.golden else []
        folders = {op.path.parent for op in contract.others.values()} - {contract.op.path.parent}
        files += [path for folder in folders for path in folder.glob("*.[yY]*")]
        files += contract.op.path.parent.parent.rglob("_*.[yY]*") if folders else ()
        return sorted(set(map(str, files)))

    def key(self, contract: Contract, selection: Selection) -> str:
        """Return a digest of all that is known without running the reference."""
        op, names = contract.op, self._reach(contract.reference_modules).names
        files = ((path, self.digest(path)) for path in self._known_files(contract))
        parts = [
            op,
            [
                each
                for each in contract.others.values()
                if each.family == op.family and each is not op
            ],
            (contract.reference_module, contract.has_state),
            {name: value for name, value in vars(selection).items() if name not in _IRRELEVANT},
            [(path, digest) for path, digest in files if digest != "missing"],
            sorted(os.environ.items()) if names & _ENVIRONMENT else None,
        ]
        text = self._common + _described(parts)
        return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]

    def observed(self, contract: Contract) -> dict[str, str] | None:
        """Return the digests of what references have read, or None if no entry could be trusted."""
        files = set(self._read)
        if self._reach(contract.reference_modules).is_open:
            files |= self._imported
            # A module that appears beside these could be found in place of one, or by a search.
            files |= {os.path.dirname(path) for path in self._imported}
        else:  # A library may import a module by a name that the reference gives it.
            named = {os.path.realpath(path) for path in self._digests}
            files |= {path for path in self._imported if os.path.realpath(path) not in named}
        digests = {path: self.digest(path) for path in files}
        is_steady = self._are_unchanged([*files, *self._known_files(contract), *self._own])
        return digests if is_steady and not self._has_escaped else None

    def _are_unchanged(self, paths: Iterable[str]) -> bool:
        return all(
            self._digests.get(path) == _digest(path)
            if os.path.isdir(path)
            else self._stamps.get(path) == _stamp(path)
            for path in paths
        )


def _is_loading_library(frame: FrameType | None) -> bool:
    """Say whether a frame serves the import of a library. Some look around the machine then."""
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return (
        frame is not None
        and frame.f_globals.get("__name__") != "__main__"
        and is_library(frame.f_code.co_filename)
    )
