"""Finds what `--impl` declares. The module is imported in a process of its own, as its kernels are."""

from __future__ import annotations

import importlib
import pkgutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from opspec._base.declarations import (
    Declaration,
    declarations_in,
    declarations_of,
    parameters_of,
    refuse_nameless,
    with_submodules,
)
from opspec._base.diagnostics import FileErrors, UsageError
from opspec.conformance.running.processes.process import START_SECONDS, Died, Process
from opspec.conformance.tracebacks import place_of


class Found(NamedTuple):
    declarations: list[Declaration]
    #: Those of the function, if the target names one, as in `Declaration`.
    parameters: dict[str, bool] | None = None


class Finder:
    def __init__(
        self, start: tuple[str, Sequence[str], bool], _send: Callable[[Any], None]
    ) -> None:
        self._target, paths, self._with_submodules = start
        sys.path[:0] = paths

    def ready(self) -> Found | FileErrors | str:
        module, _, function = self._target.partition(":")
        try:
            if function:
                named = pkgutil.resolve_name(self._target)
                return Found(declarations_of(named, self._target), parameters_of(named))
            imported = importlib.import_module(module)
            modules = with_submodules(imported) if self._with_submodules else [imported]
            for each in modules:
                refuse_nameless(each)
            return Found(declarations_in(*modules))
        except FileErrors as errors:
            return errors
        except (Exception, SystemExit) as error:
            text, place = f"{type(error).__name__}: {error}", place_of(error, module)
            return f"{text}, at {place}" if place else text


def discover(
    target: str, import_paths: Sequence[str], environment: Mapping[str, str], submodules: bool
) -> Found:
    """Return the declarations of "module" or "module:function". Raises UsageError and FileErrors."""
    with tempfile.TemporaryFile() as log:
        process = Process(
            f"{__name__}:Finder", (target, import_paths, submodules), environment, log
        )
        try:
            found: Found | FileErrors | str = process.receive(process.after(START_SECONDS))
        except Died as death:
            found = f"the process {death}"
        finally:
            process.stop()
    if isinstance(found, str):
        raise UsageError(f"cannot load --impl {target}: {found}")
    if isinstance(found, FileErrors):
        raise found
    return found
