"""Under autocast, converts a call whose floating inputs differ in dtype, as PyTorch's own ops do.

Only a call that its spec has refused is converted, so no other call changes or slows down.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from opspec import errors
from opspec.runtimes.torch._binding.autocast import is_autocast_on
from opspec.runtimes.torch._binding.nests import tensors_in, with_tensors_mapped

_HALF = (torch.float16, torch.bfloat16)
_FLOATING: tuple[torch.dtype, ...] = (*_HALF, torch.float32, torch.float64)


def _converted(value: Any, dtype: torch.dtype, sources: Collection[torch.dtype]) -> Any:
    return with_tensors_mapped(lambda x: x.to(dtype) if x.dtype in sources else x, value)


def _promoted(tensors: Sequence[Tensor]) -> torch.dtype:
    """As in PyTorch, a tensor of rank 0 does not widen one of a higher rank."""
    leading = [tensor for tensor in tensors if tensor.ndim] or tensors
    return functools.reduce(torch.promote_types, [tensor.dtype for tensor in leading])


@dataclass(frozen=True)
class MixedCalls:
    """A decorator of bindings. Its fields are the spec's."""

    #: The spec's `autocast`.
    policy: str
    #: Those that may be floating.
    inputs: Sequence[str]
    written: Sequence[str] = ()
    may_be_float32: Sequence[str] = ()

    def __call__(self, binding: Callable[..., Any]) -> Callable[..., Any]:
        signature = functools.cache(lambda: inspect.signature(binding))

        @functools.wraps(binding)
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return binding(*args, **kwargs)
            except errors.DTypeError as refusal:
                with contextlib.suppress(errors.DTypeError):
                    return self._call_converted(binding, signature().bind(*args, **kwargs), refusal)
                raise  # The first error names the dtypes that the caller gave.

        return call

    def _call_converted(
        self, binding: Callable[..., Any], call: inspect.BoundArguments, refusal: Exception
    ) -> Any:
        given = call.arguments
        inputs = [given.get(name) for name in (*self.written, *self.inputs)]
        tensors = [x for x in tensors_in(inputs) if x.dtype in _FLOATING]
        device_type = next((x.device.type for x in tensors if not x.is_cpu), "cpu")
        if len({x.dtype for x in tensors}) < 2 or not is_autocast_on(device_type):
            raise refusal
        first, sources = tensors[0].dtype, _FLOATING
        if self.written:
            dtype = first
        elif self.policy == "lower":
            dtype, sources = torch.get_autocast_dtype(device_type), (*_HALF, torch.float32)
        else:
            dtype = _promoted(tensors)
        for name in self.inputs:
            if name in given and name not in self.written:
                keeps_float32 = name in self.may_be_float32 and dtype in _HALF
                kept = {torch.float32} if keeps_float32 else set()
                given[name] = _converted(given[name], dtype, set(sources) - kept)
        result = binding(*call.args, **call.kwargs)
        return _converted(result, first, _FLOATING) if self.policy == "first" else result
