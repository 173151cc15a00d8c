"""Every use of PyTorch's private names, by the backend and by `assert_accurate`.

Nothing here is looked up at import, so a rename stops only the feature that needs the name.
The names that every call of a binding uses have fallbacks.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.graph import Node

from opspec.runtimes.common.private_names import find, missing, require

# For bindings.


def outside_transforms() -> contextlib.AbstractContextManager[object]:
    """Return a context in which `torch.func` wraps no result, so that its memory can be read."""
    return (find("torch._C:_DisableFuncTorch") or contextlib.nullcontext)()


def has_fake_mode() -> bool:
    """Say whether PyTorch is only working out shapes. Without the names, tensors' classes tell."""
    mode_of = find("torch._C:_get_dispatch_mode")
    key = find("torch._C:_TorchDispatchModeKey.FAKE")
    return mode_of is not None and key is not None and mode_of(key) is not None


def in_forward_mode() -> bool:
    """Say whether any tensor may have a tangent, which is quicker than asking each."""
    return getattr(forward_ad, "_current_level", 0) >= 0


@functools.cache
def _signs_of_transforms() -> tuple[Callable[[], object], ...]:
    """Without one of the names, the slower tests always follow."""
    names = (
        "_are_functorch_transforms_active",
        "_len_torch_dispatch_stack",
        "_len_torch_function_stack",
    )
    return tuple(find(f"torch._C:{name}") or (lambda: True) for name in names)


def may_be_transformed() -> bool:
    """Say whether one of `torch.func`'s transformations or a mode may be at work, which is quick to rule out."""
    in_transform, count_modes, count_function_modes = _signs_of_transforms()
    return bool(in_transform() or count_modes() or count_function_modes())


def name_for_saving(named_tuple: type, name: str) -> None:
    """Let `torch.export.save` store a program that returns this class. It raises otherwise."""
    if register := find("torch.utils._pytree:_register_namedtuple"):
        register(named_tuple, serialized_type_name=name)


# For keeping autocast out of backward passes.

_RUNNING_NODE = "torch._C:_current_autograd_node"


@functools.cache
def _node_counter() -> Callable[[], int]:
    """Return PyTorch's counter of nodes, or else one that stands still, so that no node is hooked."""
    counter = "torch.autograd:_get_sequence_nr"
    for name in (counter, "torch.autograd.graph:Node._sequence_nr", _RUNNING_NODE):
        if find(name) is None:
            warnings.warn(missing(name, "Keeping autocast out of a backward pass"), stacklevel=2)
            return lambda: 0
    return find(counter)


def next_node_number() -> int:
    """Return the number that this thread will give its next node of the autograd graph."""
    return _node_counter()()


def node_number(node: Node) -> int:
    return node._sequence_nr()


def running_node() -> Node | None:
    """Return the node that the autograd engine is running on this thread, or None."""
    return find(_RUNNING_NODE)()


# For the conformance suite.


def map_tensors(function: Callable[[Tensor], Tensor], nest: object) -> Any:
    tree_map_only = require("torch.utils._pytree:tree_map_only", "This mode of the suite")
    return tree_map_only(Tensor, function, nest)


def swap_memory(storage: torch.UntypedStorage, other: torch.UntypedStorage) -> None:
    """Exchange what two storages hold, and whether it can be resized. Their tensors follow."""
    require("torch:UntypedStorage._swap_data_ptr_", "Guarding allocations")(storage, other)


# For `assert_accurate`, which records a reference.

#: The prefix that `torch.compile` gives the names of a module's parameters and buffers.
COMPILED_MODULE_PREFIX = "_orig_mod."


def _for_recording(name: str) -> Any:
    return require(name, "Recording a reference")


def dispatch_mode_class() -> Any:
    """Return `TorchDispatchMode`, whose subclasses see each operator that is dispatched."""
    return _for_recording("torch.utils._python_dispatch:TorchDispatchMode")


def tree_leaves(nest: object) -> list[Any]:
    return _for_recording("torch.utils._pytree:tree_leaves")(nest)


def tree_flatten(nest: object) -> tuple[list[Any], object]:
    return _for_recording("torch.utils._pytree:tree_flatten")(nest)


def tree_unflatten(leaves: Iterable[object], structure: object) -> Any:
    return _for_recording("torch.utils._pytree:tree_unflatten")(leaves, structure)


def private_operator(name: str) -> object:
    """Return `aten._NAME`, or None if this release lacks it, so that no reference can call it."""
    return getattr(torch.ops.aten, f"_{name}", None)


@functools.cache
def _core_decompositions() -> dict[object, Callable[..., Any]]:
    return dict(_for_recording("torch._decomp:core_aten_decompositions")())


def decomposition_by_pytorch(operator: object, beyond_core: bool) -> Callable[..., Any] | None:
    """Return PyTorch's own decomposition of an operator, or of a primitive that one of those calls."""
    table = (
        _for_recording("torch._decomp:decomposition_table")
        if beyond_core
        else _core_decompositions()
    )
    return table.get(operator) or getattr(operator, "impl_aten", None)


def load_decompositions() -> None:
    """Import PyTorch's decompositions, whose import must not run inside a recording."""
    _for_recording("torch._decomp:decomposition_table")


def schema_of(operator: Any) -> torch.FunctionSchema:
    return operator._schema


@contextlib.contextmanager
def plainly() -> Iterator[None]:
    """Call operators as they are written, whatever mode or autocast surrounds the call."""
    with (
        _for_recording("torch._C:DisableTorchFunction")(),
        _for_recording("torch._C:_DisableAutocast")(),
    ):
        yield


@contextlib.contextmanager
def unrecorded() -> Iterator[None]:
    with _for_recording("torch.utils._python_dispatch:_disable_current_modes")(), plainly():
        yield


@contextlib.contextmanager
def without(library: str) -> Iterator[None]:
    """Turn off "cudnn" or "mkldnn". The public switch may be frozen, and its context resets others."""
    before = _for_recording(f"torch._C:_get_{library}_enabled")()
    switch = _for_recording(f"torch._C:_set_{library}_enabled")
    switch(False)
    try:
        yield
    finally:
        switch(before)


@contextlib.contextmanager
def nan_where_unwritten() -> Iterator[None]:
    """Make `torch.empty` fill its memory. The public switch also imports the compiler."""
    before = torch.are_deterministic_algorithms_enabled()
    only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    switch = _for_recording("torch._C:_set_deterministic_algorithms")
    switch(True, warn_only=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        switch(before, warn_only=only_warns)


def is_zero_tensor(tensor: Tensor) -> bool:
    """Say whether autograd has made a tensor of zeros that has no memory."""
    return bool(_for_recording("torch:Tensor._is_zerotensor")(tensor))
