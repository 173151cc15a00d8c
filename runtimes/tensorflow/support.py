"""What TensorFlow bindings import."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from types import ModuleType
from typing import Any, ClassVar, ParamSpec, Self, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from opspec import errors
from opspec._base.dtypes import TABLE
from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.call_rules import rule_of
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.literals import Array, dtype_name
from opspec.runtimes.tensorflow._algorithms.gradients import ensure_shape
from opspec.runtimes.tensorflow._algorithms.tensors import shape_of, with_sizes_apart
from opspec.runtimes.tensorflow._binding import callbacks as _callbacks
from opspec.runtimes.tensorflow._binding import ragged as _ragged
from opspec.runtimes.tensorflow._binding.in_place import TensorFlowWrites
from opspec.runtimes.tensorflow._binding.symbolic import Symbolic, assertion
from opspec.runtimes.tensorflow._binding.tables import Handle, Joined, values_of_tables
from opspec.runtimes.tensorflow._private import (
    EagerTensor,
    held_by,
    host_view,
    is_watched,
    keep_autograph_out,
    known_sizes,
    may_differentiate,
    parts_of,
    under_xla,
)

__all__ = ["Call", "DTypeLike", "Size", "Tensor", "TensorLike"]

Tensor: TypeAlias = tf.Tensor
TensorLike: TypeAlias = tf.types.experimental.TensorLike
DTypeLike: TypeAlias = tf.DType | np.typing.DTypeLike
Size: TypeAlias = int | tf.Tensor

_P = ParamSpec("_P")
_R = TypeVar("_R")
# A DType is slow to name and to hash, and there is one object for each.
_NAMES = {
    id(dtype): str(dtype.name) for dtype in vars(tf.dtypes).values() if isinstance(dtype, tf.DType)
}
_INSTEAD_OF = {
    tf.RaggedTensor: "pass its flat_values or to_tensor(), or give its values and row_splits to embedding_lookup_ragged",
    tf.SparseTensor: "pass its values or tf.sparse.to_dense of it, or give the values and row_splits of tf.RaggedTensor.from_sparse to embedding_lookup_ragged",
}


def _reads_in_place(value: object) -> bool:
    """Outside a replica, a distributed variable has a value but no one handle."""
    try:
        return isinstance(value, tf.Variable) and value.handle is not None
    except ValueError:
        return False


def _for_kernel(value: Any, sizes_checked: bool) -> Any:
    """An open size reaches a kernel as `tf.shape` gives it.

    A tensor passes through an op that waits for the checks. An op of the kernel's would wait only by way
    of some other input, such as a shape, which the graph's optimizer may fold into a constant.
    """
    if type(value) is tuple:
        return tuple(_for_kernel(item, sizes_checked) for item in value)
    if isinstance(value, Deferred):
        return tf.cast(value.tensor, tf.int32) if value.tensor.dtype.is_integer else value.tensor
    if not isinstance(value, tf.Tensor):
        return value
    is_open = not value.shape.is_fully_defined()
    return tf.identity(with_sizes_apart(value) if sizes_checked and is_open else value)


def _tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, tf.Tensor) or _reads_in_place(value) else []


def _as_taped(tensor: Tensor) -> Tensor:
    """A tape knows a variable by its handle."""
    return tensor.handle if isinstance(tensor, tf.Variable) else tensor


class Call(BaseCall):
    defaults: ClassVar[dict[type, str]] = {
        bool: "bool",
        int: "int32",
        float: "float32",
        complex: "complex128",
    }
    native = (tf.Tensor, tf.Variable, tf.IndexedSlices, tf.RaggedTensor, tf.SparseTensor, Joined)
    writer = TensorFlowWrites

    # The name scope, and the checks that every later op waits for. None in eager code.
    _graph: ExitStack | None = None
    _checks_open_sizes = False
    _has_other_tables = False

    def __enter__(self) -> Self:
        if not tf.executing_eagerly():
            self._graph = ExitStack()
            self._graph.enter_context(tf.name_scope(self.name or self.op))
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._graph is not None:
            self._graph.close()

    @staticmethod
    def binding(function: Callable[_P, _R]) -> Callable[_P, _R]:
        keep_autograph_out(function)
        return BaseCall.binding(function)

    @staticmethod
    def over_ragged(argument: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        return functools.partial(_ragged.over_ragged, argument)

    @staticmethod
    def in_graphs(kernels: ModuleType) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        return functools.partial(_callbacks.in_graphs, kernels)

    def tensor(
        self, name: str, value: Any, dtypes: Sequence[str], *peers: object, variable: bool = False
    ) -> Tensor:
        if type(value) is EagerTensor and value.dtype is not tf.resource:
            return value
        return super().tensor(name, value, dtypes, *peers, variable=variable)

    def unwrapped(self, value: Any) -> Tensor:
        if isinstance(value, self.native):
            return value
        if hasattr(value, "__tf_tensor__") and hasattr(value, "value"):  # A Keras variable.
            value = value if callable(value.value) else value.value
        if parts := parts_of(value):
            joins_rows = all(part.shape[1:] == value.shape[1:] for part in parts)
            return Joined(parts) if joins_rows else tf.convert_to_tensor(value)
        is_convertible = hasattr(value, "__tf_tensor__") and not isinstance(value, self.native)
        return tf.convert_to_tensor(value) if is_convertible else value

    def _behind(self, name: str, handle: Tensor) -> Handle:
        if (held := held_by(handle)) is None:
            message = "{} is a handle that does not say what it holds; pass the variable itself"
            raise self.error(errors.ShapeError, rule_of(name, "array"), message, name)
        return Handle(handle, *held)

    @staticmethod
    def untraced() -> AbstractContextManager[object]:
        return tf.init_scope()

    def from_native(self, name: str, value: Any, variable: bool) -> Tensor:
        if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
            kind = tf.RaggedTensor if isinstance(value, tf.RaggedTensor) else tf.SparseTensor
            message = "{} must be a dense tensor, not a {}; " + _INSTEAD_OF[kind]
            raise self.error(
                errors.ShapeError, rule_of(name, "array"), message, name, kind.__name__
            )
        if isinstance(value, tf.Tensor) and value.dtype == tf.resource:
            value = self._behind(name, value)
        if variable and isinstance(value, Handle | Joined):
            self._has_other_tables = True
        elif not isinstance(value, tf.Tensor) and not (variable and _reads_in_place(value)):
            value = tf.convert_to_tensor(value)
        if self._graph is not None and value.shape.rank is None:
            message = "the rank of {} must be known while tracing; set it with tf.ensure_shape"
            raise self.error(errors.ShapeError, "known-shape", message, name)
        return value

    def from_host(self, name: str, array: Array) -> Tensor:
        if self.on_host:
            return array
        try:
            return (
                tf.constant(array)
                if array.dtype.kind in "biufc" or array.dtype.name in TABLE
                else array
            )
        except (TypeError, ValueError):  # The rule on its dtype will refuse it.
            return array

    def stack(self, items: Sequence[Tensor]) -> Tensor:
        try:
            return tf.convert_to_tensor(items)
        except tf.errors.InvalidArgumentError as error:
            raise ValueError from error

    def shards(self, value: Tensor) -> Sequence[Tensor] | None:
        return None if isinstance(value, tf.Tensor) else parts_of(value)

    def constant(self, value: Tensor) -> Array | None:
        known = (
            value.numpy()
            if self._graph is None and hasattr(value, "numpy")
            else tf.get_static_value(value)
        )
        return None if known is None else np.asarray(known)

    def attr(self, name: str, value: RuleValue, type_: str) -> RuleValue:
        if (
            type_ == "size"
            and isinstance(value, tf.Tensor | tf.Variable)
            and value.shape.rank == 0
            and value.dtype.is_integer
            and self.constant(value) is None
        ):
            return Symbolic(tf.cast(value, tf.int64))
        return BaseCall.attr(self, name, value, type_)

    def dtype(self, tensor: Tensor) -> str:
        dtype = tensor.dtype
        return _NAMES.get(id(dtype)) or (
            dtype_name(dtype) if isinstance(dtype, np.dtype) else str(dtype.name)
        )

    def shape(self, tensor: Tensor) -> RuleValue:
        declared = known_sizes(tensor)
        if type(declared) is tuple:
            return declared
        if declared.rank is not None and None not in (sizes := tuple(declared)):
            return sizes
        at_run_time = shape_of(tensor, tf.int64)
        if self._graph is None:  # A variable that may change its shape.
            return tuple(at_run_time.numpy().tolist())
        return tuple(
            Symbolic(at_run_time[axis]) if size is None else size for axis, size in enumerate(sizes)
        )

    def values(self, tensor: Tensor) -> RuleValue:
        if self._graph is None:
            return BaseCall.values(self, host_view(values_of_tables(tensor)))
        wide = tensor.dtype
        if wide.is_floating:
            wide = tf.float64
        elif wide.is_integer and wide not in (tf.int32, tf.uint64):
            wide = tf.int64
        return Symbolic(tf.stop_gradient(tf.cast(tensor, wide)))

    # In eager code no dimension is open, and these take a fraction of the time.

    def same(self, first: RuleValue, second: RuleValue) -> RuleValue:
        return first == second if self._graph is None else super().same(first, second)

    def refine(self, first: RuleValue, second: RuleValue) -> RuleValue:
        return first if self._graph is None else super().refine(first, second)

    def known(self, value: RuleValue, names: str) -> RuleValue:
        return value if self._graph is None else super().known(value, names)

    def is_tracing(self) -> bool:
        return self._graph is not None

    def defer(
        self,
        ok: RuleValue,
        error: type[errors.OpError],
        rule: str,
        template: str,
        fields: Sequence[RuleValue],
    ) -> Tensor:
        mask = ok.tensor if isinstance(ok, Deferred) else tf.constant(ok)
        self._wait_for(
            assertion(
                mask,
                lambda *shown, at: str(self.error(error, rule, template, *shown, at=at)),
                fields,
            )
        )
        return mask

    def enforce_shape(
        self,
        ok: RuleValue,
        error: type[errors.OpError],
        rule: str,
        template: str,
        *fields: RuleValue,
    ) -> None:
        self.enforce(ok, error, rule, template, *fields)
        self._checks_open_sizes = not under_xla()
        # XLA drops assertions, but it knows every shape and refuses this one if the rule is broken.
        self._wait_for(tf.ensure_shape(tf.zeros([tf.cast(ok.tensor, tf.int32)]), [1], name=rule))

    def _wait_for(self, check: tf.Operation | Tensor) -> None:
        if self._graph is not None:
            self._graph.enter_context(tf.control_dependencies([check]))

    def run(self, kernel: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        given: Any = args
        if self._has_other_tables and not hasattr(kernel, "takes_any_table"):
            given = values_of_tables(given)
        if self._graph is not None:
            given = _for_kernel(given, self._checks_open_sizes)
        result = kernel(*given, **kwargs)
        if self._differentiable and may_differentiate():
            self._refuse_detached(args, _tensors_in(result))
        return result

    def _refuse_detached(self, args: Any, results: list[Tensor]) -> None:
        inexact = [each for each in results if each.dtype.is_floating or each.dtype.is_complex]
        if not inexact or is_watched(list(map(_as_taped, inexact))):
            return
        # Beside an empty tensor a right kernel may return a constant.
        if any(each.shape.num_elements() == 0 for each in (*_tensors_in(args), *results)):
            return
        for name, value in self._differentiable.items():
            if is_watched(list(map(_as_taped, _tensors_in(value)))):
                raise self.lost_gradient(name)

    def open_size(self) -> Deferred:
        return Symbolic(None)

    def shaped(self, tensor: Tensor, shape: tuple[RuleValue, ...]) -> Tensor:
        """An output, with all that the spec knows of its shape."""
        # A graph runs every read, and would copy a variable that a kernel has written in place.
        if self._graph is None or isinstance(tensor, tf.Variable):
            return tensor
        return ensure_shape(
            tensor, [None if isinstance(size, Deferred) else size for size in shape]
        )
