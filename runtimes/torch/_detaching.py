"""Tells whether a kernel has cut its results off from the derivatives of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad

from opspec.runtimes.torch._tracing import layers


def _requires_grad(tensor: Tensor) -> bool:
    return torch.is_grad_enabled() and any(layer.requires_grad for layer in layers(tensor))


def _has_tangent(tensor: Tensor) -> bool:
    # What `vmap` wraps a tensor in hides an axis, and cannot be asked.
    return any(
        forward_ad.unpack_dual(layer).tangent is not None
        for layer in layers(tensor)
        if torch.func.debug_unwrap(layer, recurse=False).ndim == layer.ndim
    )


def _loses(has: Callable[[Tensor], bool], source: Tensor, results: Sequence[Tensor]) -> bool:
    # Under `torch.func`, an outer level may be recording nothing. Then a copy loses as much.
    return has(source) and not any(map(has, results)) and has(source.clone())


def is_detached(source: Tensor, results: Sequence[Tensor]) -> bool:
    """Say whether `source` is being differentiated in a direction in which no floating result is."""
    inexact = [each for each in results if each.is_floating_point() or each.is_complex()]
    return bool(inexact) and (
        _loses(_requires_grad, source, inexact) or _loses(_has_tangent, source, inexact)
    )
