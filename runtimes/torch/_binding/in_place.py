"""Writes an op's results to the caller's PyTorch tensors."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from opspec.runtimes.common.in_place import REPEATS_ELEMENTS, Writes, repeats_elements, share_memory
from opspec.runtimes.common.literals import Array
from opspec.runtimes.torch._binding.tracing import is_plain, is_recording, readable
from opspec.runtimes.torch._sparse import SparseTable

# Stands for the start of a storage that has no address. NumPy takes 0 for no data.
_ANY_ADDRESS = 4096


def _addresses(tensor: torch.Tensor, start: int) -> Array:
    """Return an array over the tensor's addresses, on any device. Its elements must never be read."""
    item = tensor.element_size()
    interface = {
        "version": 3,
        "data": (start + int(tensor.storage_offset()) * item, True),
        "typestr": f"|V{item}",
        "shape": tuple(map(int, tensor.shape)),
        "strides": tuple(int(stride) * item for stride in tensor.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _starts(first: torch.Tensor, second: torch.Tensor) -> tuple[int, int] | None:
    """Return the addresses of two tensors' storages, or None if those lie apart."""
    one, other = first.untyped_storage(), second.untyped_storage()
    if one is other:
        return _ANY_ADDRESS, _ANY_ADDRESS
    if first.device != second.device or readable(first) is None or readable(second) is None:
        return None
    # Two storages may wrap the same memory, as those of `from_numpy` do.
    a, b = one.data_ptr(), other.data_ptr()
    return (a, b) if a < b + other.nbytes() and b < a + one.nbytes() else None


class TorchWrites(Writes):
    def obstacle(self, given: Any) -> str | None:
        if isinstance(given, SparseTable):
            return "it is a SparseTable; pass its weight"
        if not isinstance(given, torch.Tensor):
            return super().obstacle(given)
        if given.requires_grad and torch.is_grad_enabled():
            return "it requires grad, and the op has no gradient; call it under torch.no_grad()"
        if not is_recording() and given.is_inference() and not torch.is_inference_mode_enabled():
            return "it was made in inference mode; call the op in that mode, or pass a clone"
        if not given.is_contiguous() and repeats_elements(given.shape, given.stride()):
            return REPEATS_ELEMENTS
        return None

    def overlap(self, target: Any, other: Any) -> bool:
        other = other.weight if isinstance(other, SparseTable) else other
        if not isinstance(other, torch.Tensor) or other.layout != torch.strided:
            return False  # A NumPy array reaches the kernel as a copy.
        pair = torch.func.debug_unwrap(target), torch.func.debug_unwrap(other)
        starts = _starts(*pair)
        return starts is not None and share_memory(*map(_addresses, pair, starts))

    def is_whole(self, target: Any, result: Any) -> bool:
        if not isinstance(result, torch.Tensor) or is_recording():
            return False
        has_memory = all(is_plain(t) and readable(t) is not None for t in (target, result))
        return has_memory and target.is_set_to(result)

    def copy(self, tensor: Any) -> torch.Tensor:
        return tensor.clone()

    def store(self, target: Any, result: Any) -> torch.Tensor:
        if result is not target:
            return target.copy_(result)
        if not is_recording() and is_plain(target):
            # A kernel that writes through a pointer leaves autograd trusting a tensor that it saved.
            torch.autograd.graph.increment_version(target)
        return target
