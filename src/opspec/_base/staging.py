"""New files that wait beside the ones that they will replace.

While a writer has files waiting in a folder, it holds a lock on `.TOKEN.opspec-new` there, and names
them `.TOKEN.NUMBER.opspec-new`. The system frees the lock of a killed writer. So files whose lock can
be taken are abandoned, and the next writer in that folder removes them.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import secrets
import stat
import sys
from pathlib import Path
from typing import BinaryIO

import filelock

_SUFFIX = ".opspec-new"
_ACCESS_LIST = "system.posix_acl_access"
_OWNER_ONLY = 0o600


class Staging:
    """One writer's new files in one folder. `close` removes those that were not renamed."""

    def __init__(self, folder: Path) -> None:
        remove_abandoned(folder)
        self._folder = folder
        self._numbers = itertools.count()
        while not self._claim_token():
            self._lock.release()

    def _claim_token(self) -> bool:
        """Return False if another writer found the lock free just now, and took it for abandoned."""
        self._token = secrets.token_hex(8)
        self._lock = _lock_of(self._folder, self._token)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            return False
        except (OSError, NotImplementedError):
            return True  # Where nobody can lock, nobody removes another's files.
        return os.path.exists(self._lock.lock_file)

    def create(self, place: Path) -> tuple[Path, BinaryIO]:
        """Return the path and the open file that will replace `place`, with its permissions already."""
        new = self._folder / f".{self._token}.{next(self._numbers)}{_SUFFIX}"
        try:
            old = place.stat()
        except FileNotFoundError:
            return new, open(new, "xb")
        # Whoever opens a file keeps it open, so it must be private from its first moment.
        mode = old.st_mode & _OWNER_ONLY
        file = open(new, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        with contextlib.suppress(OSError):  # Some file systems have no permissions to set.
            _copy_permissions(place, old, file.fileno())
        return new, file

    def close(self) -> None:
        _remove(self._folder, self._token, self._lock)


def remove_abandoned(folder: Path) -> None:
    """Remove what killed writers have left in the folder, and nothing of one that is alive."""
    for token in {path.name.split(".")[1] for path in folder.glob(f".*{_SUFFIX}")}:
        lock = _lock_of(folder, token)
        try:
            lock.acquire()
        except (OSError, NotImplementedError):  # A Timeout is an OSError.
            continue
        _remove(folder, token, lock)


def _lock_of(folder: Path, token: str) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / f".{token}{_SUFFIX}", timeout=0, mode=_OWNER_ONLY)


def _remove(folder: Path, token: str, lock: filelock.BaseFileLock) -> None:
    for path in [*folder.glob(f".{token}.*{_SUFFIX}"), Path(lock.lock_file)]:
        with contextlib.suppress(OSError):
            path.unlink()
    lock.release()


def _copy_permissions(place: Path, old: os.stat_result, descriptor: int) -> None:
    if sys.platform == "win32":
        return
    mode = stat.S_IMODE(old.st_mode)
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    has_same_group = os.fstat(descriptor).st_gid == old.st_gid
    if not has_same_group:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # It gets no more than everyone.
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The folder may have passed one down.
            os.removexattr(descriptor, _ACCESS_LIST)
        if has_same_group:
            with contextlib.suppress(OSError):
                os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(place, _ACCESS_LIST))
    os.fchmod(descriptor, mode)
