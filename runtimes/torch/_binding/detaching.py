"""Tells whether a kernel has cut its results off from the derivatives of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad

from opspec.runtimes.torch._binding.tracing import layers
from opspec.runtimes.torch._private import in_forward_mode, may_be_transformed


def _requires_grad(tensor: Tensor) -> bool:
    return torch.is_grad_enabled() and any(layer.requires_grad for layer in layers(tensor))


def _has_tangent(tensor: Tensor) -> bool:
    # What `vmap` wraps a tensor in hides an axis, and cannot be asked.
    return in_forward_mode() and any(
        forward_ad.unpack_dual(layer).tangent is not None
        for layer in layers(tensor)
        if torch.func.debug_unwrap(layer, recurse=False).ndim == layer.ndim
    )


def _loses(has: Callable[[Tensor], bool], source: Tensor, results: Sequence[Tensor]) -> bool:
    if not has(source) or any(map(has, results)):
        return False
    can_have = any(each.is_floating_point() or each.is_complex() for each in results)
    # Under `torch.func`, an outer level may be recording nothing. Then a copy loses as much.
    return can_have and has(source.clone())


def may_be_detached(sources: Iterable[object], result: object) -> bool:
    """Rule out the usual calls quickly: those in plain autograd, or with no gradient at all."""
    if in_forward_mode() or may_be_transformed():
        return True
    if not torch.is_grad_enabled() or getattr(result, "requires_grad", False):
        return False
    for source in sources:  # noqa: SIM110  A generator would double the time.
        if source is not None and getattr(source, "requires_grad", True):
            return True
    return False


def is_detached(source: Tensor, results: Sequence[Tensor]) -> bool:
    """Say whether `source` is being differentiated in a direction in which no floating result is."""
    return _loses(_requires_grad, source, results) or _loses(_has_tangent, source, results)
