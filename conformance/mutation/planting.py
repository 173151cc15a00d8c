"""The part of `opspec mutate` that runs in the NumPy backend's process."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from opspec.conformance.mutation.mutants import Mutant
from opspec.conformance.running.worker.server import Worker

_MEMORY_BYTES = 4 << 30
_lines: set[tuple[str, int]] = set()
_functions: dict[tuple[str, str], list[FunctionType]] = {}
_CACHED = type(functools.cache(print))
_originals: list[tuple[FunctionType, CodeType]] = []


def _trace(frame: FrameType, event: str, _: object) -> Any:
    if event == "line":
        _lines.add((frame.f_code.co_filename, frame.f_lineno))
    return _trace


def _forget_signatures(prefixes: tuple[str, ...]) -> None:
    """Make the bindings run their checks again, which they skip for a signature that has passed."""
    for name in [name for name in sys.modules if name.startswith(prefixes)]:
        vars(sys.modules[name]).get("_checked", {}).clear()


def watch(_: Worker, prefixes: tuple[str, ...] | None) -> set[tuple[str, int]]:
    """Return the lines run since the last call. From now on, notes those of modules with these prefixes."""
    seen = set(_lines)
    _lines.clear()
    _forget_signatures(prefixes or ())

    def entered(frame: FrameType, *_: object) -> Any:
        return (
            _trace
            if prefixes and frame.f_globals.get("__name__", "").startswith(prefixes)
            else None
        )

    sys.settrace(entered if prefixes else None)
    return seen


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _limit_memory() -> None:
    """Cap this process's memory, so that a greedy mutant fails and does not take the machine with it."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))


@functools.cache
def _caches(prefixes: tuple[str, ...]) -> list[Any]:
    """Return the cached functions of the modules whose names have these prefixes."""
    cached = (each for each in gc.get_objects() if type(each) is _CACHED)
    return [each for each in cached if (each.__module__ or "").startswith(prefixes)]


def plant(_: Worker, mutant: Mutant, prefixes: tuple[str, ...]) -> bool:
    """Swap the function's code in place, so that every importer sees it. False if that cannot be done."""
    while _originals:
        function, code = _originals.pop()
        function.__code__ = code
    _limit_memory()
    _forget_signatures(prefixes)
    for cache in _caches(
        prefixes
    ):  # A cached result would hide this mutant, or outlast the last one.
        cache.cache_clear()
    key = (str(mutant.path), mutant.function)
    if key not in _functions:
        for each in gc.get_objects():
            if type(each) is FunctionType:
                _functions.setdefault(
                    (each.__code__.co_filename, each.__code__.co_qualname), []
                ).append(each)
    owner, _dot, name = mutant.function.rpartition(".")
    source = f"class {owner}:\n " + mutant.source.replace("\n", "\n ") if owner else mutant.source
    changed = next(
        code for code in _codes(compile(source, "<mutant>", "exec")) if code.co_name == name
    )
    for function in dict.fromkeys(_functions.get(key, ())):
        with contextlib.suppress(ValueError):  # It needs other closure cells.
            original, function.__code__ = function.__code__, changed
            _originals.append((function, original))
    return bool(_originals)
