"""What PyTorch bindings import."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, ParamSpec, SupportsIndex, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
import torch

from opspec import errors
from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.call_rules import rule_of
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.literals import Array, dtype_name
from opspec.runtimes.torch._algorithms import (  # noqa: F401  For saved programs.
    alignments,
    attention_blocks,
    linear_loss,
)
from opspec.runtimes.torch._arrays import from_numpy, name_of, to_numpy
from opspec.runtimes.torch._binding.autocast import (
    is_autocast_on,
    keep_out_of_backward,
    without_autocast,
)
from opspec.runtimes.torch._binding.detaching import is_detached, may_be_detached
from opspec.runtimes.torch._binding.distributed import gathered, taking_dtensors
from opspec.runtimes.torch._binding.in_place import TorchWrites
from opspec.runtimes.torch._binding.mixed_precision import MixedCalls
from opspec.runtimes.torch._binding.nests import tensors_in
from opspec.runtimes.torch._binding.traced import Traced
from opspec.runtimes.torch._binding.tracing import (
    can_view_in_numpy,
    compilable,
    is_recording,
    readable,
)
from opspec.runtimes.torch._private import name_for_saving, next_node_number, outside_transforms
from opspec.runtimes.torch._sparse import SparseTable, sparse_tables

__all__ = ["Call", "DTypeLike", "Size", "SparseTable", "Tensor", "TensorLike"]

Tensor: TypeAlias = torch.Tensor
TensorLike: TypeAlias = (
    torch.Tensor | SparseTable | torch.nn.ParameterList | npt.ArrayLike | Sequence[Any]
)
DTypeLike: TypeAlias = torch.dtype | npt.DTypeLike
Size: TypeAlias = int | SupportsIndex

_P = ParamSpec("_P")
_R = TypeVar("_R")
_CPU, _STRIDED = torch.device("cpu"), torch.strided
#: What each symbolic number is once a guard has fixed its value.
_GUARDED: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


def _guarded(value: RuleValue) -> RuleValue:
    if isinstance(value, list | tuple):
        return (
            [_guarded(item) for item in value]
            if type(value) is list
            else tuple(map(_guarded, value))
        )
    return _GUARDED[type(value)](value) if type(value) in _GUARDED else value


class Call(BaseCall):
    """Host arrays stay on the host until the kernel runs, and then go where the tensors are."""

    native = (torch.Tensor, SparseTable)
    writer = TorchWrites
    defaults: ClassVar[dict[type, str]] = BaseCall.defaults | {
        float: "float32",
        complex: "complex64",
    }

    plain_tensors: ClassVar[set[type]] = {torch.Tensor, torch.nn.Parameter}
    plain_values = BaseCall.plain_values | {torch.dtype}

    _device: torch.device | None = None
    _device_type = "cpu"
    _has_host_input = False
    _sparse: tuple[torch.Tensor, ...] = ()

    @staticmethod
    def binding(function: Callable[_P, _R]) -> Callable[_P, _R]:
        return compilable(taking_dtensors(function))

    @staticmethod
    def autocast(
        policy: str, *inputs: str, **roles: Sequence[str]
    ) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        return MixedCalls(policy, inputs, **roles)

    @staticmethod
    def result_class(named_tuple: type[_R]) -> type[_R]:
        # Saved programs hold this name. The module is the package, whatever the op's family.
        name_for_saving(named_tuple, f"{named_tuple.__module__}.{named_tuple.__name__}")
        return named_tuple

    def tensor(
        self, name: str, value: Any, dtypes: Sequence[str], *peers: object, variable: bool = False
    ) -> Tensor:
        if type(value) not in self.plain_tensors:
            return super().tensor(name, value, dtypes, *peers, variable=variable)
        if value.is_cpu and value.layout is _STRIDED and not value.is_nested:
            self._device = self._device or _CPU
            return value
        return self.from_native(name, value, variable)

    def from_host(self, name: str, array: Array) -> Tensor:
        self._has_host_input = True
        return array

    def from_native(self, name: str, value: Any, variable: bool) -> Tensor:
        if isinstance(value, SparseTable):
            value = value.weight
            if not (variable and isinstance(value, torch.Tensor)):
                message = (
                    "{} cannot be this SparseTable; only a lookup's table can, around one tensor"
                )
                raise self.error(errors.InvalidArgumentError, rule_of(name, "array"), message, name)
            self._sparse += (value,)
        if value.layout is not torch.strided or value.is_nested:
            message = "{} is a sparse or nested tensor; pass a dense one"
            raise self.error(errors.InvalidArgumentError, rule_of(name, "array"), message, name)
        if not value.is_cpu:
            self._device = value.device
            self._device_type = self._device.type
        elif self._device is None:
            self._device = _CPU
        return value

    def tensors(self, name: str, value: Any, *args: Any, **options: Any) -> Any:
        listed = list(value) if isinstance(value, torch.nn.ParameterList) else value
        return super().tensors(name, listed, *args, **options)

    def stack(self, items: Sequence[Tensor]) -> Tensor:
        parts = [self.stack(item) if isinstance(item, list) else item for item in items]
        device = next((part.device for part in parts if isinstance(part, torch.Tensor)), None)
        try:
            return torch.stack([torch.as_tensor(part, device=device) for part in parts])
        except RuntimeError as error:
            raise ValueError from error

    def constant(self, value: object) -> Array | None:
        if not isinstance(value, torch.Tensor) or is_recording():
            return None
        if (inner := readable(gathered(value))) is None:
            return None
        with outside_transforms():
            return to_numpy(inner)

    def attr(self, name: str, value: RuleValue, type_: str) -> RuleValue:
        if type_ == "size" and isinstance(value, torch.SymInt):
            return value
        if "dtype" in type_ and isinstance(value, list | tuple):
            value = [name_of(item) if isinstance(item, torch.dtype) else item for item in value]
        elif "dtype" in type_ and isinstance(value, torch.dtype):
            value = name_of(value)
        return super().attr(name, value if type_ == "object" else _guarded(value), type_)

    def dtype(self, tensor: Tensor) -> str:
        dtype = (tensor.weight if isinstance(tensor, SparseTable) else tensor).dtype
        return name_of(dtype) if isinstance(dtype, torch.dtype) else dtype_name(dtype)

    def shape(self, tensor: Tensor) -> RuleValue:
        return tuple(tensor.shape)

    def values(self, tensor: Tensor) -> RuleValue:
        if can_view_in_numpy(tensor):
            return tensor.numpy()
        if isinstance(tensor, np.ndarray):
            known = None if is_recording() else tensor
        else:
            known = self.constant(tensor)
        return Traced(self._placed(tensor)) if known is None else super().values(known)

    def vector(self, items: tuple[RuleValue, ...]) -> RuleValue:
        if not any(isinstance(item, torch.SymInt) for item in items):
            return super().vector(items)
        sizes = [torch.full((), item, dtype=torch.int64, device=self._device) for item in items]
        return Traced(torch.stack(sizes))

    def choose(
        self, test: RuleValue, then: Callable[[], RuleValue], otherwise: Callable[[], RuleValue]
    ) -> RuleValue:
        return super().choose(_guarded(test), then, otherwise)

    def all(self, items: RuleValue) -> RuleValue:
        return super().all(_guarded(items))

    def any(self, items: RuleValue) -> RuleValue:
        return super().any(_guarded(items))

    def error(
        self,
        error: type[errors.OpError],
        rule: str,
        template: str,
        *fields: RuleValue,
        at: str = "",
    ) -> errors.OpError:
        return super().error(error, rule, template, *_guarded(fields), at=at)

    def is_int(self, value: object) -> bool:
        return type(value) in (int, torch.SymInt)

    def is_tracing(self) -> bool:
        return is_recording()

    def defer(
        self,
        ok: RuleValue,
        error: type[errors.OpError],
        rule: str,
        template: str,
        fields: Sequence[RuleValue],
    ) -> Tensor:
        return ok.tensor if isinstance(ok, Deferred) else self._placed(np.asarray(ok))

    def _placed(self, value: Any) -> Any:
        """Move host arrays, and ids or lengths on the CPU, to the device of the call's tensors."""
        if type(value) is tuple:
            return tuple(map(self._placed, value))
        if isinstance(value, np.ndarray):
            return from_numpy(value, self._device)
        if isinstance(value, torch.Tensor) and value.is_cpu and not value.is_floating_point():
            return value if value.device == self._device else value.to(self._device)
        return value

    def run(self, kernel: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        kind, first_node = self._device_type, next_node_number()
        moves = not self.on_host and (self._has_host_input or kind != "cpu")
        given = self._placed(args) if moves else args
        if self.name is None and not self._sparse and not is_autocast_on(kind):
            result = kernel(*given, **kwargs)
        else:
            with ExitStack() as stack:
                self._enter_contexts(stack)
                result = kernel(*given, **kwargs)
        if next_node_number() != first_node:
            keep_out_of_backward(kind, first_node, tensors_in(result))
        if self._differentiable and may_be_detached(self._differentiable.values(), result):
            self._refuse_detached(args, tensors_in(result))
        return result

    def _enter_contexts(self, stack: ExitStack) -> None:
        stack.enter_context(without_autocast(self._device_type))
        if self.name is not None and not is_recording():
            stack.enter_context(torch.profiler.record_function(self.name))
        if self._sparse:
            stack.callback(sparse_tables.reset, sparse_tables.set(self._sparse))

    def _refuse_detached(self, args: object, results: list[torch.Tensor]) -> None:
        for name, value in self._differentiable.items():
            is_lost = any(is_detached(source, results) for source in tensors_in(value))
            # Beside an empty tensor a right kernel may return a constant.
            if is_lost and all(tensor.numel() for tensor in (*tensors_in(args), *results)):
                raise self.lost_gradient(name)
