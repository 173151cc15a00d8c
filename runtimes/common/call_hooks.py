"""The methods and attributes of `Call` that a backend overrides.

Each default works on NumPy arrays. A framework that runs eagerly needs only the first section.
The rest of `Call` is written in terms of these hooks; `call.py` says where it is. Of that rest,
a backend with its own dtype objects also overrides `attr`, and one with open shapes `enforce_shape`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import ClassVar, ParamSpec, Self, TypeVar

import numpy as np

from opspec import errors
from opspec.runtimes.common.aliases import RuleValue, Tensor
from opspec.runtimes.common.literals import Array, dtype_name
from opspec.runtimes.interface import refuse_unversioned

_P = ParamSpec("_P")
_R = TypeVar("_R")


class CallHooks:
    # For every framework.

    #: The framework's classes of tensors and variables.
    native: ClassVar[tuple[type, ...]] = ()
    #: The dtypes of Python's numbers.
    defaults: ClassVar[dict[type, str]] = {
        bool: "bool",
        int: "int64",
        float: "float64",
        complex: "complex128",
    }

    def from_host(self, name: str, array: Array) -> Tensor:
        """Return the input `name`, which came as a NumPy array, as the kernel should get it."""
        return array

    def stack(self, items: Sequence[Tensor]) -> Tensor:
        """Return a nested list that holds the framework's tensors, as one tensor."""
        return np.asarray(items)

    def dtype(self, tensor: Tensor) -> str:
        """Return the name of a tensor's dtype, as specs write it."""
        return dtype_name(tensor.dtype)

    def shape(self, tensor: Tensor) -> RuleValue:
        """Return a tuple of a tensor's sizes, with a Deferred for a dynamic dimension."""
        return tensor.shape

    def constant(self, value: Tensor) -> Array | None:
        """Return one of the framework's tensors as a NumPy array, or None while it is traced."""
        return np.asarray(value)

    def values(self, tensor: Tensor) -> RuleValue:
        """Return a tensor's elements for a rule: a NumPy array, or a Deferred while tracing."""
        return tensor if tensor.dtype.kind in "biuc" else tensor.astype(np.float64)

    # For a framework with variables, narrower dtypes or sharding.

    def unwrapped(self, value: Tensor) -> Tensor:
        """Return the tensor or variable inside a layer library's weight, and anything else as it is."""
        return value

    def from_native(self, name: str, value: Tensor, variable: bool) -> Tensor:
        """Return a `native` input as the kernel should get it. With `variable` it may stay one."""
        return value

    def shards(self, value: Tensor) -> Sequence[Tensor] | None:
        """Return the parts of a partitioned variable, or None for any other value."""
        return None

    def narrow(self, dtype: str) -> str:
        """Return the dtype that the framework uses when asked for `dtype`."""
        return dtype

    def leave_meshes_to_kernel(self, *sharded: str) -> None:
        """Note that the kernel handles device meshes, and that these inputs may be sharded by rows."""

    # For a framework that traces.

    def is_tracing(self) -> bool:
        return False

    def is_int(self, value: object) -> bool:
        """Say whether a value is a Python int, or the symbol that stands for one while tracing."""
        return type(value) is int

    def defer(
        self,
        ok: RuleValue,
        error: type[errors.OpError],
        rule: str,
        template: str,
        fields: Sequence[RuleValue],
    ) -> Tensor | None:
        """Apply a rule that cannot raise now. Return the mask for the kernel, if it needs one."""
        raise self.error(error, rule, template, *fields)

    def data_decides(self, sizes: str) -> None:
        """Raise if the framework cannot trace outputs whose `sizes` depend on the data."""

    @staticmethod
    def untraced() -> AbstractContextManager[object]:
        """Return a context that steps out of any trace, in which a family of ops is imported."""
        return nullcontext()

    # For a framework that must know of calls, functions or result classes.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        return None

    def run(self, kernel: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return kernel(*args, **kwargs)

    @staticmethod
    def binding(function: Callable[_P, _R]) -> Callable[_P, _R]:
        """Make a binding known to the framework."""
        refuse_unversioned(function.__module__)
        return function

    @staticmethod
    def result_class(named_tuple: type[_R]) -> type[_R]:
        """Make the class of an op's outputs known to the framework."""
        return named_tuple

    @staticmethod
    def autocast(
        policy: str, *inputs: str, **roles: Sequence[str]
    ) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        """Let a binding convert these inputs under autocast. Only a backend that `autocasts` is asked."""
        return lambda function: function

    @staticmethod
    def over_ragged(argument: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        """Let a binding take one of the framework's ragged tensors for this argument."""
        return lambda function: function

    @staticmethod
    def in_graphs(kernels: ModuleType) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        """Let a graph call a binding with effects on each of its runs, if the framework can."""
        return lambda function: function

    # What a hook may use.

    #: The kernel takes NumPy inputs as they came.
    on_host = False

    def __init__(self, op: str, name: str | None = None) -> None:
        self.op = op
        self.name = name

    def error(
        self, error: type[errors.OpError], rule: str, template: str, *fields: object, at: str = ""
    ) -> errors.OpError:
        return error(self.op, rule, template.format(*fields, at=at))
