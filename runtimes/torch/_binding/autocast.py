"""Keeps autocast out of a kernel's backward pass, as the spec decides the dtypes there too.

A node of the autograd graph does not remember that autocast was off when it was made. It runs under
the autocast of whoever calls `backward()`, and `torch.compile` traces it under that of the compiled
function's caller. So each node that a kernel made gets a hook that turns autocast off. The engine
restores its thread's settings after every node, so the hook reaches no other.

Hooks serve any kernel, a user's too, and leave PyTorch's own derivatives in place.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from opspec.runtimes.torch._binding.tracing import layers
from opspec.runtimes.torch._private import (
    may_be_transformed,
    next_node_number,
    node_number,
    running_node,
)


def is_autocast_on(device_type: str) -> bool:
    has_autocast = device_type == "cpu" or torch.amp.is_autocast_available(device_type)
    return has_autocast and torch.is_autocast_enabled(device_type)


def without_autocast(device_type: str) -> AbstractContextManager[object]:
    is_on = is_autocast_on(device_type)
    return torch.autocast(device_type, enabled=False) if is_on else nullcontext()


def _before_node(device_type: str, _: object) -> None:
    # Compiled autograd calls hooks outside the engine, where nothing would turn autocast on again.
    if torch.compiler.is_dynamo_compiling() or (node := running_node()) is None:
        return
    if is_autocast_on(device_type):
        torch.set_autocast_enabled(device_type, False)
    if not torch.is_grad_enabled():
        return
    first = next_node_number()

    def cover_second_derivative(gradients: Iterable[Tensor | None], _: object) -> None:
        hook.remove()
        keep_out_of_backward(device_type, first, [each for each in gradients if each is not None])

    hook = node.register_hook(cover_second_derivative)


def keep_out_of_backward(device_type: str, first: int, results: Iterable[Tensor]) -> None:
    """Turn autocast off in the derivatives of `results`, back to the node with the number `first`."""
    hook, numbers = functools.partial(_before_node, device_type), range(first, next_node_number())
    if may_be_transformed() or torch.compiler.is_compiling():
        results = [layer for result in results for layer in layers(result)]
    waiting = [result.grad_fn for result in results]
    hooked = set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in hooked and node_number(node) in numbers:
            hooked.add(node)
            node.register_prehook(hook)
            waiting += [earlier for earlier, _ in node.next_functions]
