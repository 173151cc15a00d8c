"""The namespace of portable kernels on PyTorch: array-api-compat's, with what would not trace replaced."""

from __future__ import annotations

import functools
from typing import Any

import torch
from array_api_compat import torch as _compat
from array_api_compat.torch import *  # noqa: F403

from opspec.runtimes.common.portable import Kernel, Signature


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: Any = None) -> Any:
    # `torch.asarray` may detach a tensor, and takes no symbolic size.
    if isinstance(obj, torch.Tensor):
        return obj.to(device=device, dtype=dtype, copy=copy is True)
    if isinstance(obj, torch.SymInt | torch.SymFloat):
        return torch.full((), obj, dtype=dtype, device=device)
    return _compat.asarray(obj, dtype=dtype, device=device, copy=copy)


def sign(x: torch.Tensor, /) -> torch.Tensor:
    return torch.where(x.isnan(), x.detach(), x.sgn()) if x.is_floating_point() else x.sgn()


def _on_inputs_device(kernel: Kernel, signature: Signature) -> Kernel:
    """Let the kernel make new tensors where its inputs are, as it does on the other backends."""
    places = signature.tensors

    @functools.wraps(kernel)
    def run(*args: Any, **masks: Any) -> Any:
        for place in places:
            value = args[place]
            tensor = value[0] if type(value) is tuple and value else value
            if not getattr(tensor, "is_cpu", True):
                with tensor.device:
                    return kernel(*args, **masks)
        return kernel(*args, **masks)

    return run
