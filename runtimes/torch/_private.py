"""Every use of PyTorch's private names."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
import torch.utils._pytree


def outside_transforms() -> AbstractContextManager[Any]:
    """Return a context in which `torch.func` wraps no result, so that its memory can be read."""
    return torch._C._DisableFuncTorch()


def has_fake_mode() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


def next_node_number() -> int:
    """Return the number that this thread will give its next node of the autograd graph."""
    return torch.autograd._get_sequence_nr()


def node_number(node: Any) -> int:
    return node._sequence_nr()


def running_node() -> Any:
    """Return the node that the autograd engine is running on this thread, or None."""
    return torch._C._current_autograd_node()


def in_forward_mode() -> bool:
    """Say whether any tensor may have a tangent, which is quicker than asking each."""
    return torch.autograd.forward_ad._current_level >= 0


def map_tensors(function: Callable[[Any], Any], nest: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, nest)


def name_for_saving(named_tuple: type, name: str) -> None:
    """Let `torch.export.save` store a program that returns this class."""
    torch.utils._pytree._register_namedtuple(named_tuple, serialized_type_name=name)


def swap_memory(storage: Any, other: Any) -> None:
    """Exchange what two storages hold, and whether it can be resized. Their tensors follow."""
    storage._swap_data_ptr_(other)
