"""The namespace of portable kernels on PyTorch: array-api-compat's, with what would fail replaced."""

from __future__ import annotations

import functools
from typing import Any

import torch
from array_api_compat import torch as _compat
from array_api_compat.torch import *  # noqa: F403

from opspec.runtimes.common.portable import Kernel, Signature
from opspec.runtimes.torch._algorithms.dtypes import WIDE_UNSIGNED, order_keys, signed


def _of_any_integers(name: str, stand_in: Kernel = signed) -> Kernel:
    """Return a function of two operands that also takes the unsigned dtypes without kernels."""
    native, promoting = getattr(torch, "eq" if name == "equal" else name), getattr(_compat, name)

    def function(x1: Any, x2: Any, /) -> Any:
        dtype, other = getattr(x1, "dtype", None), getattr(x2, "dtype", None)
        if dtype not in WIDE_UNSIGNED or dtype is not other:
            return (native if dtype is other else promoting)(x1, x2)
        result = native(stand_in(x1), stand_in(x2))
        # Order keys flip the top bit, so a second flip gives the value back.
        return result if result.dtype is torch.bool else stand_in(result.to(dtype)).to(dtype)

    return function


add, subtract, multiply = map(_of_any_integers, ("add", "subtract", "multiply"))
bitwise_and, bitwise_or, bitwise_xor = map(
    _of_any_integers, ("bitwise_and", "bitwise_or", "bitwise_xor")
)
equal, not_equal = map(_of_any_integers, ("equal", "not_equal"))
less, less_equal, greater, greater_equal, maximum, minimum = (
    _of_any_integers(name, order_keys)
    for name in ("less", "less_equal", "greater", "greater_equal", "maximum", "minimum")
)


def where(condition: torch.Tensor, x1: Any, x2: Any, /) -> Any:
    dtype = getattr(x1, "dtype", None)
    if dtype is not getattr(x2, "dtype", None):
        return _compat.where(condition, x1, x2)
    if dtype in WIDE_UNSIGNED:
        return torch.where(condition, signed(x1), signed(x2)).to(dtype)
    return torch.where(condition, x1, x2)


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: Any = None) -> Any:
    # `torch.asarray` may detach a tensor, and takes no symbolic size.
    if isinstance(obj, torch.Tensor):
        return obj.to(device=device, dtype=dtype, copy=copy is True)
    if isinstance(obj, torch.SymInt | torch.SymFloat):
        return torch.full((), obj, dtype=dtype, device=device)
    return _compat.asarray(obj, dtype=dtype, device=device, copy=copy)


def take_along_axis(x: torch.Tensor, indices: torch.Tensor, /, *, axis: int = -1) -> torch.Tensor:
    return _compat.take_along_axis(x, indices.long(), axis=axis)  # It takes no other integers.


def sign(x: torch.Tensor, /) -> torch.Tensor:
    return torch.where(x.isnan(), x.detach(), x.sgn()) if x.is_floating_point() else x.sgn()


# The next three would go by way of an alias for which `torch.func.vmap` has no rule.
moveaxis = torch.movedim


def unstack(x: torch.Tensor, /, *, axis: int = 0) -> tuple[torch.Tensor, ...]:
    return x.unbind(axis)


def vecdot(x1: torch.Tensor, x2: torch.Tensor, /, *, axis: int = -1) -> torch.Tensor:
    products = x1.movedim(axis, -1).conj() * x2.movedim(axis, -1)
    return products.sum(-1, dtype=products.dtype)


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
