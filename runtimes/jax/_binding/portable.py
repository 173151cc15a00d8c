"""Compiles a portable kernel whole, so that an eager call is one fused program."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import jax

from opspec.runtimes.common.portable import Kernel, Signature
from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._private import give_tracers

_in_kernel = ContextVar("in_portable_kernel", default=False)


def _device(_: object) -> None:
    if not _in_kernel.get():
        raise AttributeError("device")


# The standard gives each array a `device`, but a tracer has none. Inside a portable kernel it gets
# None, which leaves placing to JAX.
give_tracers("device", property(_device))


def _key(value: Any) -> object:
    """Tell apart what `==` does not: 0.0 from -0.0, and 1 from 1.0."""
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    return type(value), repr(value) if isinstance(value, float | complex) else value


@dataclass(unsafe_hash=True)
class _Static:
    key: object
    #: The kernel's arguments, with None for each tensor.
    args: list[Any] = field(compare=False)


def compiled(kernel: Kernel, signature: Signature) -> Kernel:
    def standard(*args: Any, **masks: Any) -> Any:
        token = _in_kernel.set(True)
        try:
            # The Array API broadcasts, whatever the caller has set. By default a TPU multiplies
            # float32 matrices in bfloat16, and a GPU in TensorFloat-32.
            with (
                jax.numpy_rank_promotion("allow"),
                jax.numpy_dtype_promotion("standard"),
                jax.default_matmul_precision("highest"),
            ):
                return kernel(*(a[...] if isinstance(a, jax.Ref) else a for a in args), **masks)
        finally:
            _in_kernel.reset(token)

    if not signature.compiles:
        return standard

    def joined(static: _Static, tensors: dict[int, Any], masks: dict[str, Any]) -> Any:
        return standard(*(tensors.get(*pair) for pair in enumerate(static.args)), **masks)

    joined.__name__ = joined.__qualname__ = getattr(kernel, "__name__", "kernel")
    program = jitted(0)(joined)

    def run(*args: Any, **masks: Any) -> Any:
        others, tensors = list(args), {}
        for place in signature.tensors:
            tensors[place], others[place] = args[place], None
        return program(_Static(_key(others), others), tensors, masks)

    return run
