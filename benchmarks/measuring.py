"""Times candidates in turn in one process, after checking that they agree."""

from __future__ import annotations

import ctypes
import gc
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

#: Candidates take one of this many inputs in turn, so that none finds its last in the cache.
ROTATION = 3
#: The speedup of a call that takes 1.2 times as long as its peer.
WITHIN_A_FIFTH = 0.83
# A heavy candidate gets longer, since the heap still grows in its first few rounds.
_SECONDS_IF_HEAVY = 3
_ROUNDS = range(5, 200)


@dataclass(frozen=True)
class Target:
    """The fastest of `ours` should be `speedup` times as fast as the fastest of `peers`.

    Each is the start of candidates' names. With `overhead`, it may instead be that many µs slower.
    """

    ours: str
    peers: str
    speedup: float = 1
    overhead: float | None = None


@dataclass
class Contest:
    #: Each takes the number of an input, and returns only once its result is ready.
    candidates: dict[str, Callable[[int], object]]
    targets: Sequence[Target]
    #: A result as the arrays that candidates must agree on.
    comparable: Callable[[Any], Sequence[Any]] = lambda result: [result]
    tolerance: float = 1e-5
    #: Calls in one timing, for those too short for the clock.
    calls: int = 1
    #: Its calls may take seconds, and all its inputs are the same.
    is_heavy: bool = False
    #: How long each candidate is timed for, unless the contest is heavy.
    seconds_each: float = 0.5


@dataclass
class Measured:
    seconds: dict[str, float] = field(default_factory=dict)
    #: How far one call raises the process's resident memory, in bytes. Only Linux tells.
    memory: dict[str, int] = field(default_factory=dict)


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks, as tcmalloc would. Call it before any thread starts.

    Left alone it maps some results afresh and not others, by what was freed before. The page faults
    then take several times as long as any candidate, and fall on them at random.
    """
    if sys.platform == "linux":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for setting, value in ((trim_threshold, 2**31 - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(setting, value)


def _status(key: str) -> int:
    return int(re.findall(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def peak_growth(call: Callable[[int], object]) -> int:
    ctypes.CDLL(None).malloc_trim(0)  # Or memory that an earlier call freed would come for nothing.
    Path("/proc/self/clear_refs").write_text("5")
    before = _status("VmRSS")
    call(0)
    return max(_status("VmHWM") - before, 0)


def _check(contest: Contest) -> None:
    """Also the warm-up."""
    for number in range(1 if contest.is_heavy else ROTATION):
        expected = None
        for name, call in contest.candidates.items():
            found = [np.asarray(array) for array in contest.comparable(call(number))]
            expected = expected or found
            for a, b in zip(found, expected, strict=True):
                close = np.array_equal(a, b) or np.allclose(
                    a, b, contest.tolerance, contest.tolerance
                )
                if not close:
                    raise AssertionError(
                        f"{name} differs from the first candidate by {abs(a - b).max()}"
                    )


def measure(contest: Contest) -> Measured:
    _check(contest)
    gc.collect()
    samples: dict[str, list[float]] = {name: [] for name in contest.candidates}
    seconds = _SECONDS_IF_HEAVY if contest.is_heavy else contest.seconds_each
    deadline = time.perf_counter() + seconds * len(samples)
    for turn in range(_ROUNDS.stop):
        if turn >= (3 if contest.is_heavy else _ROUNDS.start) and time.perf_counter() > deadline:
            break
        # In a new order each time, since a candidate leaves the caches to the next.
        for name in np.random.default_rng(turn).permutation(list(samples)):
            call, start = contest.candidates[name], time.perf_counter()
            for _ in range(contest.calls):
                call(turn % ROTATION)
            samples[name].append((time.perf_counter() - start) / contest.calls)
    measured = Measured({name: statistics.median(times) for name, times in samples.items()})
    if sys.platform == "linux" and not contest.is_heavy:
        measured.memory = {name: peak_growth(call) for name, call in contest.candidates.items()}
    return measured
