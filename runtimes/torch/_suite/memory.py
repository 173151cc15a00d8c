"""Guarded memory for PyTorch kernels, in the suite's own process.

Allocations are caught where the dispatcher makes them, in the device's own kernels for `aten::empty`
and `aten::empty_strided`. That reaches `torch.zeros`, `empty_like` and their kin from Python and from
C++, in custom ops and in backward passes. A dispatch mode would miss what a custom op allocates, and
would change what `torch.compile` runs.
"""

from __future__ import annotations

import ctypes
import functools
import math
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from opspec._base import dtypes
from opspec.runtimes.common._suite.guarded_memory import (
    BAND_BYTES,
    MOST_GUARDED_BYTES,
    Bytes,
    GuardedMemory,
    filled,
)
from opspec.runtimes.common.literals import Array
from opspec.runtimes.torch import _private
from opspec.runtimes.torch._arrays import name_of

# The allocations that lie between bands. A kernel may keep one as a workspace for later calls.
_guarded: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


def _read(storage: torch.UntypedStorage) -> Bytes:
    on_host = storage.cpu()
    return np.frombuffer(ctypes.string_at(on_host.data_ptr(), on_host.nbytes()), np.uint8)


def _storage_of(memory: Bytes, device: torch.device) -> torch.UntypedStorage:
    """Return the memory itself on a CPU, and a copy on any other device."""
    storage = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
    if device.type == "cpu":
        return storage
    return torch.UntypedStorage(memory.size, device=device).copy_(storage)


class TorchMemory(GuardedMemory):
    def _view(
        self, memory: Bytes, like: Array, strides: Sequence[int], start: int
    ) -> tuple[torch.Tensor, Callable[[], Bytes]]:
        device = torch.get_default_device()
        if device.type != "cpu" and memory.size > MOST_GUARDED_BYTES:
            raise MemoryError  # There, memory that is never touched is taken all the same.
        storage = _storage_of(memory, device)
        view = torch.empty(0, dtype=getattr(torch, like.dtype.name))
        return view.set_(storage, start, like.shape, tuple(strides)), lambda: _read(storage)

    def _is_refused_resize(self, error: Exception) -> bool:
        # An operator resizes its `out` tensor without asking the dispatcher.
        return isinstance(error, RuntimeError) and "not resizable" in str(error)

    def move_inside(self, tensor: torch.Tensor) -> None:
        """Give a tensor that PyTorch has just allocated a poisoned buffer with bands."""
        storage, dtype = tensor.untyped_storage(), name_of(tensor.dtype)
        size = storage.nbytes()
        if not 0 < size <= MOST_GUARDED_BYTES or dtype not in dtypes.ALL:
            return
        pattern = self.allocation_pattern(np.dtype(dtype))
        if self.resizable:
            storage.copy_(_storage_of(filled(size, pattern), tensor.device))
            return
        whole = _storage_of(filled(size + 2 * BAND_BYTES, pattern), tensor.device)
        _private.swap_memory(storage, whole[BAND_BYTES : BAND_BYTES + size])
        _guarded.add(storage)

        def bands() -> tuple[Bytes, Bytes]:
            return _read(whole[:BAND_BYTES]), _read(whole[BAND_BYTES + size :])

        title = f"a tensor that it allocated, {dtype}{list(tensor.shape)}"
        self.guard(title, size, pattern, bands)


def _guarding(allocate: Any) -> Callable[..., torch.Tensor]:
    def guarded(keys: object, *args: Any, **kwargs: Any) -> torch.Tensor:
        tensor, memory = allocate.call_boxed(keys, *args, **kwargs), GuardedMemory.current
        if isinstance(memory, TorchMemory) and not kwargs.get("pin_memory"):
            memory.move_inside(tensor)
        return tensor

    return guarded


def _releasing(resize: Any) -> Callable[..., torch.Tensor]:
    """Let `resize_` grow a guarded tensor, by first moving it to memory of its own."""

    def resized(
        keys: object, tensor: torch.Tensor, size: Sequence[int], **kwargs: Any
    ) -> torch.Tensor:
        storage, elements = tensor.untyped_storage(), tensor.storage_offset() + math.prod(size)
        if storage in _guarded and elements * tensor.itemsize > storage.nbytes():
            _guarded.remove(storage)
            _private.swap_memory(storage, storage.clone())
        return resize.call_boxed(keys, tensor, size, **kwargs)

    return resized


@functools.cache
def intercept_allocations(dispatch_key: str) -> torch.library.Library:
    """Take over a device's allocations. They stay taken over while the result lives, in the cache."""
    library = torch.library.Library("aten", "IMPL")
    wrappers = {"empty.memory_format": _guarding, "empty_strided": _guarding, "resize_": _releasing}
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of replacing its own kernels.
        for name, wrap in wrappers.items():
            own = torch.library.get_kernel(f"aten::{name}", dispatch_key)
            library.impl(name, wrap(own), dispatch_key, with_keyset=True)
    return library
