"""Memory in which a kernel's stray reads and writes show, whatever the heap holds.

Each tensor lies between two guard bands, inside a buffer that is filled with poison. A read outside
the tensor, or of an element that was never written, then spoils the result. A write outside it
changes a band, and the bands are compared after the call.

For floats the poison is a signalling NaN, so that even adding to it changes its bits. Inputs and
allocations have different poisons, so that copying from past the end of one to past the end of the
other shows too.
"""

from __future__ import annotations

import functools
import math
import mmap
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from opspec.runtimes.common.aliases import Tensor
from opspec.runtimes.common.literals import Array

Bytes = npt.NDArray[np.uint8]

#: A multiple of every alignment that a kernel may ask for.
BAND_BYTES = 8192
#: A larger buffer is left untouched, which costs nothing.
MOST_GUARDED_BYTES = 1 << 30
# Past this, the oldest allocations are compared and let go before the call ends.
_MOST_HELD_BYTES = 1 << 29
_ALIGNMENT = 256
# Linux's MAP_NORESERVE, which `mmap` names only from Python 3.13.
_UNRESERVED = 0x4000 if sys.platform == "linux" else 0
_OF_INPUTS, _OF_ALLOCATIONS = 1, 2


@functools.cache
def _poison(dtype: np.dtype[Any], payload: int) -> bytes:
    if dtype.kind == "b":
        return b"\x01"
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).max - 4 - payload, dtype).tobytes()
    if dtype.kind == "c":
        return 2 * _poison(np.dtype(f"f{dtype.itemsize // 2}"), payload)
    infinity = np.array(np.inf).astype(dtype)
    if not np.isinf(infinity):  # Such a dtype has one NaN of each sign.
        return np.array(np.nan if payload == _OF_INPUTS else -np.nan).astype(dtype).tobytes()
    bits = int.from_bytes(infinity.tobytes(), sys.byteorder) + payload
    return bits.to_bytes(dtype.itemsize, sys.byteorder)


def filled(size: int, pattern: bytes) -> Bytes:
    """Return `size` bytes at an aligned address, which repeat `pattern`."""
    raw = np.ndarray(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    memory = raw[start : start + size]
    word = min(len(pattern), 8)  # Both halves of a wider pattern are alike.
    memory.view(f"u{word}")[:] = int.from_bytes(pattern[:word], sys.byteorder)
    return memory


def _untouched(size: int) -> Bytes:
    """Return zeros that take no memory until they are used. Raises MemoryError."""
    try:
        mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _UNRESERVED)
    except OSError as error:
        raise MemoryError from error
    if sys.platform == "linux":  # A huge page for each row would add up.
        mapping.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(mapping, np.uint8)


class _Guard(NamedTuple):
    title: str
    size: int
    #: Returns where the buffer was written outside its tensor, or nothing.
    compare: Callable[[], str]


class GuardedMemory(ABC):
    """The memory of one call. Without `poison` it holds zeros, to tell whether a result depends on it."""

    #: The memory of the call that is under way, which guards what the framework allocates.
    current: GuardedMemory | None = None

    def __init__(self, poison: bool = True) -> None:
        self._has_poison = poison
        self._inputs: list[_Guard] = []
        self._allocations: list[_Guard] = []
        self._held_bytes = 0
        self._found: list[str] = []
        #: Whether allocations must be able to grow, which they cannot from the middle of a buffer.
        self.resizable = False

    @abstractmethod
    def _view(
        self,
        memory: Bytes,
        like: Array,
        strides: Sequence[int],
        start: int,
    ) -> tuple[Tensor, Callable[[], Bytes]]:
        """Return the framework's view of `memory`, and a function that reads all of that back.

        The view has the shape and dtype of `like`. `strides` and `start` count elements.
        """

    @abstractmethod
    def _is_refused_resize(self, error: Exception) -> bool:
        """Say whether an error comes from resizing a guarded allocation."""

    def _pattern(self, dtype: np.dtype[Any], payload: int) -> bytes:
        return _poison(dtype, payload) if self._has_poison else bytes(dtype.itemsize)

    def allocation_pattern(self, dtype: np.dtype[Any]) -> bytes:
        return self._pattern(dtype, _OF_ALLOCATIONS)

    def place(
        self,
        array: Array,
        title: str,
        strides: Sequence[int] | None = None,
        offset: int = 0,
    ) -> Tensor:
        """Return an input or a cotangent as a view of a larger buffer. Raises MemoryError."""
        has_gaps = strides is not None
        if strides is None:
            sizes = [size or 1 for size in array.shape]
            strides = [math.prod(sizes[axis + 1 :]) for axis in range(array.ndim)]
        item, pattern = array.itemsize, self._pattern(array.dtype, _OF_INPUTS)
        reach = sum((size - 1) * stride for size, stride in zip(array.shape, strides, strict=True))
        start = BAND_BYTES + offset * item
        end = start + (reach + 1) * item if array.size else start
        is_guarded = end <= MOST_GUARDED_BYTES
        memory = filled(end + BAND_BYTES, pattern) if is_guarded else _untouched(end + BAND_BYTES)

        def elements(of: Bytes) -> Array:
            return np.ndarray(array.shape, array.dtype, of, start, [n * item for n in strides])

        elements(memory)[...] = array
        view, read = self._view(memory, array, strides, start // item)

        def compare() -> str:
            found = read()
            if not has_gaps:
                return _side(found[:start], found[end:], pattern)
            found = found.copy()
            elements(found)[...] = np.frombuffer(pattern, array.dtype).reshape(())
            if _holds(found, pattern):
                return ""
            return _side(found[:start], found[end:], pattern) or "between the elements of"

        if is_guarded:
            self._inputs.append(_Guard(title, end, compare))
        return view

    def guard(
        self, title: str, size: int, pattern: bytes, bands: Callable[[], tuple[Bytes, Bytes]]
    ) -> None:
        """Watch an allocation. `bands` reads the bytes before it and after it."""
        self._allocations.append(_Guard(title, size, lambda: _side(*bands(), pattern)))
        self._held_bytes += size + 2 * BAND_BYTES
        while self._held_bytes > _MOST_HELD_BYTES and len(self._allocations) > 1:
            oldest = self._allocations.pop(0)
            self._held_bytes -= oldest.size + 2 * BAND_BYTES
            self._found += _overruns([oldest])

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function, with what it allocates poisoned and guarded."""
        GuardedMemory.current = self
        try:
            return function(*arguments)
        except Exception as error:
            if self.resizable or not self._is_refused_resize(error):
                raise
            self.resizable = True
            return function(*arguments)
        finally:
            GuardedMemory.current = None

    def overruns(self) -> list[str]:
        """Say where the call has written outside its tensors."""
        return self._found + _overruns(self._allocations + self._inputs)


def _overruns(guards: list[_Guard]) -> list[str]:
    return [f"{place} {each.title}" for each in guards if (place := each.compare())]


def _holds(band: Bytes, pattern: bytes) -> bool:
    return band.tobytes() == pattern * (len(band) // len(pattern))


def _side(before: Bytes, after: Bytes, pattern: bytes) -> str:
    if not _holds(after, pattern):
        return "past the end of"
    return "" if _holds(before, pattern) else "before the start of"
