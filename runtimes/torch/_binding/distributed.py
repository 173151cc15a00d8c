"""Lets every binding take DTensors.

PyTorch has sharding rules for only some of its operators, and none for a tensor that a kernel makes.
So replicated DTensors are unwrapped, and each process runs the op on its own copy. Sharded ones go
through the kernel as they are, and stay sharded. Only where a step has no rule are they gathered first.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

from opspec import errors
from opspec.runtimes.torch._binding.nests import tensors_in, with_tensors_mapped

_PLAIN = frozenset({torch.Tensor, torch.nn.Parameter, int, float, bool, str, type(None)})


def _dtensors_in(nest: object) -> list[Any]:
    # No DTensor exists before its module is imported, which takes most of a second.
    module = sys.modules.get("torch.distributed.tensor")
    kind = getattr(module, "DTensor", None)
    return [leaf for leaf in tensors_in(nest) if isinstance(leaf, kind)] if kind else []


def gathered(tensor: torch.Tensor) -> torch.Tensor:
    """Return a DTensor's whole value, so that every process applies a rule alike. Another tensor stays."""
    return tensor.detach().full_tensor() if _dtensors_in(tensor) else tensor


def needs_whole(*tensors: torch.Tensor | None) -> None:
    """Have a kernel's call made again on gathered tensors, if any of these is a DTensor.

    It is for a step whose sharding rule is wrong, or is found to be missing only in the backward pass.
    """
    if not _PLAIN.issuperset(map(type, tensors)) and _dtensors_in(tensors):
        raise NotImplementedError("this kernel has no sharding rule")


def _lacks_sharding_rule(error: RuntimeError) -> bool:
    text = str(error).lower()
    return not isinstance(error, errors.OpError) and ("dtensor" in text or "sharding" in text)


def _is_replicated(tensor: Any) -> bool:
    return all(placement.is_replicate() for placement in tensor.placements)


def _on_whole_tensors(
    binding: Callable[..., Any], args: Any, kwargs: dict[str, Any], dtensors: list[Any]
) -> Any:
    from torch.distributed.tensor import DTensor

    whole = {id(x): x.to_local() if _is_replicated(x) else x.full_tensor() for x in dtensors}
    given = {id(whole[id(x)]): x for x in dtensors}

    def distributed(result: torch.Tensor) -> torch.Tensor:
        source = given.get(id(result))
        if source is not None and _is_replicated(source):
            return source
        replicated = DTensor.from_local(result, dtensors[0].device_mesh)
        if source is None:
            return replicated
        # An op returns what it writes in place, and here that was a copy.
        return source.copy_(replicated.redistribute(placements=source.placements))

    args, values = with_tensors_mapped(lambda x: whole.get(id(x), x), (args, [*kwargs.values()]))
    return with_tensors_mapped(
        distributed, binding(*args, **dict(zip(kwargs, values, strict=True)))
    )


def taking_dtensors(binding: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(binding)
    def call(*args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        if _PLAIN.issuperset(map(type, values)):
            return binding(*args, **kwargs)
        dtensors = _dtensors_in(values)
        if len({x.device_mesh for x in dtensors}) != 1:  # PyTorch refuses to mix meshes.
            return binding(*args, **kwargs)
        if not all(map(_is_replicated, dtensors)):
            try:
                return binding(*args, **kwargs)
            except RuntimeError as error:
                if not _lacks_sharding_rule(error):
                    raise
        return _on_whole_tensors(binding, args, kwargs, dtensors)

    return call
