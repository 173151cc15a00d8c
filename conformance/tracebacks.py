"""Finds the line of the user's code that an exception came from."""

from __future__ import annotations

import os
import sysconfig
import traceback

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def place_of(error: BaseException, module: str) -> str:
    """Return "file:line" of the last frame in `module`'s package, or in any other that is no library."""
    package, own, last = module.partition(".")[0], "", ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        path, name = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        is_library = path.startswith(_LIBRARIES) or name.startswith("opspec.")
        is_runner = name.startswith("opspec.conformance.") and name != module
        last = f"{path}:{line}"
        if (name.partition(".")[0] == package or not is_library) and not is_runner:
            own = last if os.path.isfile(path) else own
    return own or last
