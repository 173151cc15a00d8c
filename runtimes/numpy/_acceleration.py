"""Decides whether a call takes a loop that Numba has compiled. Only this brings Numba in."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

#: The fewest ids for which a loop is worth its threads and, once, loading Numba. The suite sets it.
LEAST_IDS: ContextVar[float] = ContextVar("least_ids", default=4096)


@functools.cache
def _loops() -> Any:
    try:
        return importlib.import_module("opspec.runtimes.numpy._loops")
    # Numba raises the second if it has no folder to keep its compilations in.
    except (ImportError, RuntimeError):
        return None


def loops_for(ids: int) -> Any:
    """Return the module of compiled loops for a call with so many ids, or None for plain NumPy."""
    return _loops() if ids >= LEAST_IDS.get() else None


def each(function: Callable[[Any], Any], items: Iterable[Any], ids: int) -> list[Any]:
    """Return the function's result for each item, from several threads if each has about so many ids."""
    loops = loops_for(ids)
    return loops.each(function, items) if loops else list(map(function, items))
