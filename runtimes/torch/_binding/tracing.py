"""Tells whether a tensor's values can be read now, and makes bindings known to `torch.compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from opspec.runtimes.torch._private import has_fake_mode, may_be_transformed
from opspec.runtimes.torch._sparse import SparseTable

_in_graph = ContextVar("in_graph", default=False)
_INDEX_DTYPES = (torch.int64, torch.int32)


def is_recording() -> bool:
    """Say whether PyTorch is making a graph of the ops that run, or working out their shapes."""
    if _in_graph.get() or torch.jit.is_tracing():
        return True
    return may_be_transformed() and (has_fake_mode() or get_proxy_mode() is not None)


def can_view_in_numpy(tensor: torch.Tensor) -> bool:
    """Say whether `tensor.numpy()` gives an integer tensor's values now. It is the usual case, and quick."""
    is_usual = type(tensor) is torch.Tensor and tensor.dtype in _INDEX_DTYPES and tensor.is_cpu
    return is_usual and not (may_be_transformed() or _in_graph.get() or torch.jit.is_tracing())


def readable(tensor: torch.Tensor) -> torch.Tensor | None:
    """Return the tensor inside the wrappers of `torch.func`, or None if it has no one set of values."""
    inner = torch.func.debug_unwrap(tensor)
    is_batched = inner.ndim != tensor.ndim
    is_foreign = type(inner).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    is_captured = inner.is_cuda and torch.cuda.is_current_stream_capturing()
    return None if is_batched or is_foreign or is_captured or inner.is_meta else inner


def layers(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """Yield a tensor, and what each of the wrappers of `torch.func` holds. Each has its own graph."""
    yield tensor
    while (inner := torch.func.debug_unwrap(tensor, recurse=False)) is not tensor:
        yield (tensor := inner)


def is_plain(tensor: torch.Tensor) -> bool:
    """Say whether a tensor is outside `torch.func`'s transformations, and has no tangent."""
    is_wrapped = torch.func.debug_unwrap(tensor) is not tensor
    return not is_wrapped and forward_ad.unpack_dual(tensor).tangent is None


def is_eager(*tensors: torch.Tensor | None) -> bool:
    """Say whether a kernel may look at these tensors' values to choose a faster way, at no cost.

    On another device than the CPU it would have to wait for them.
    """
    return not is_recording() and all(
        each is None or (each.is_cpu and is_plain(each) and readable(each) is not None)
        for each in tensors
    )


def may_be_differentiated(tensor: torch.Tensor) -> bool:
    """Say whether a kernel must take care of this tensor's derivatives, in either direction."""
    return tensor.is_floating_point() and (
        (tensor.requires_grad and torch.is_grad_enabled())
        or not is_plain(tensor)
        or torch.compiler.is_exporting()
    )


def _listed(value: object) -> object:
    return list(value) if isinstance(value, torch.nn.ParameterList) else value


def _has_sparse_table(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(_has_sparse_table(item) for item in value)
    return isinstance(value, SparseTable)


def compilable(binding: Callable[..., Any]) -> Callable[..., Any]:
    """Return a binding that Dynamo takes as one node, which the later stages trace by running it.

    Dynamo cannot read the NumPy in a binding's checks, nor a kernel with a forward derivative.
    """
    eagerly = torch.compiler.disable(binding)

    def in_graph(*args: Any, **kwargs: Any) -> Any:
        token = _in_graph.set(True)
        try:
            return binding(*args, **kwargs)
        finally:
            _in_graph.reset(token)

    def call(*args: Any, **kwargs: Any) -> Any:
        # No compiled graph has a sparse gradient.
        if not torch.compiler.is_dynamo_compiling() or _has_sparse_table([*args, *kwargs.values()]):
            return eagerly(*args, **kwargs)
        named = {name: _listed(value) for name, value in kwargs.items()}
        return in_graph(*[_listed(value) for value in args], **named)

    in_graph.__name__ = binding.__name__
    torch.compiler.allow_in_graph(in_graph)
    # Dynamo counts recompilations by code object, and would add up those of all ops.
    call.__code__ = call.__code__.replace(co_name=binding.__name__)
    return functools.update_wrapper(call, binding)
