"""Shares work among as many threads as Numba may use: by default, one for each core.

Numba's own parallel loops end the process if two threads call them at once, or after a fork.
"""

from __future__ import annotations

import contextvars
import functools
import itertools
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numba

_T = TypeVar("_T")
_R = TypeVar("_R")
_LEAST_BYTES_A_THREAD = 1 << 19
# Work that is already shared must not wait for the pool, whose threads may all be its own.
_is_shared = contextvars.ContextVar("is_shared", default=False)


def _count() -> int:
    return 1 if _is_shared.get() else int(numba.config.NUMBA_NUM_THREADS)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads. A forked child has none of its parent's."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "opspec")


def each(function: Callable[[_T], _R], items: Iterable[_T]) -> list[_R]:
    """Return the function's result for each item. The calling thread takes its share."""
    listed = list(items)
    results: dict[int, _R] = {}
    turns = iter(range(len(listed)))

    def work() -> None:
        _is_shared.set(True)
        for turn in turns:
            results[turn] = function(listed[turn])

    helpers = range(min(_count(), len(listed)) - 1)
    pending = [_pool(os.getpid()).submit(contextvars.copy_context().run, work) for _ in helpers]
    try:
        contextvars.copy_context().run(work)
    finally:
        wait([future for future in pending if not future.cancel()])
    for future in (future for future in pending if not future.cancelled()):
        future.result()
    return [results[turn] for turn in range(len(listed))]


def in_parts(work: Callable[[int, int], Any], count: int, size: int) -> None:
    """Call `work(start, stop)` on parts of `range(count)`, which together move `size` bytes."""
    parts = min(4 * _count(), size // _LEAST_BYTES_A_THREAD, count)
    if parts < 2 or _count() == 1:
        work(0, count)
    else:
        ends = itertools.pairwise(count * part // parts for part in range(parts + 1))
        each(lambda part: work(*part), ends)
