"""Guarded memory for NumPy kernels, in the suite's own process."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec.runtimes.common._suite.guarded_memory import (
    BAND_BYTES,
    MOST_GUARDED_BYTES,
    Bytes,
    GuardedMemory,
    filled,
)
from opspec.runtimes.common.literals import Array


@functools.cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name  # NumPy takes several microseconds over this.


@functools.cache
def _has_poison(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and _name(dtype) in dtypes.ALL


class NumPyMemory(GuardedMemory):
    def _view(
        self, memory: Bytes, like: Array, strides: Sequence[int], start: int
    ) -> tuple[Array, Callable[[], Bytes]]:
        in_bytes = [stride * like.itemsize for stride in strides]
        view = np.ndarray(like.shape, like.dtype, memory, start * like.itemsize, in_bytes)
        return view, lambda: memory

    def _is_refused_resize(self, error: Exception) -> bool:
        return isinstance(error, ValueError) and "does not own its data" in str(error)

    def guarded(self, array: Array, is_initialized: bool) -> Array:
        """Return an array to hand out in place of one that NumPy has just allocated."""
        pattern = self.allocation_pattern(array.dtype)
        memory = filled(array.nbytes + 2 * BAND_BYTES, pattern)
        inside = np.ndarray(array.shape, array.dtype, memory, BAND_BYTES, array.strides)
        if is_initialized:
            inside[...] = array
        if self.resizable:
            return inside.copy("K")
        bands = memory[:BAND_BYTES], memory[-BAND_BYTES:]
        title = f"an array that it allocated, {_name(array.dtype)}{list(array.shape)}"
        self.guard(title, array.nbytes, pattern, lambda: bands)
        return inside


def _guarding(allocate: Callable[..., Any], initializes: bool) -> Callable[..., Any]:
    @functools.wraps(allocate)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        array, memory = allocate(*args, **kwargs), GuardedMemory.current
        is_plain = type(array) is np.ndarray and _has_poison(array.dtype)
        if isinstance(memory, NumPyMemory) and is_plain and array.nbytes <= MOST_GUARDED_BYTES:
            return memory.guarded(array, initializes)
        return array

    return guarded


@functools.cache
def intercept_allocations() -> None:
    """Replace `np.empty` and its kin for good, before kernels import them or Numba registers them."""
    for stem in ("empty", "zeros", "ones", "full"):
        for name in (stem, f"{stem}_like"):
            setattr(np, name, _guarding(getattr(np, name), initializes=stem != "empty"))
