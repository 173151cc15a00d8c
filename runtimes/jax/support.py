"""What JAX bindings import."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, Self, SupportsIndex, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from opspec import errors
from opspec._base.dtypes import LOW_PRECISION, NARROWED
from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.call_rules import rule_of
from opspec.runtimes.common.call_signatures import Checked
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.literals import Array, dtype_name
from opspec.runtimes.jax import _deduplication_data  # noqa: F401
from opspec.runtimes.jax._binding.checking import (
    asarray,
    checked,
    checking,
    emit_check,
    unfit_message,
    unwrapped,
)
from opspec.runtimes.jax._binding.in_place import JaxWrites
from opspec.runtimes.jax._binding.mesh import partitioned_by_xla
from opspec.runtimes.jax._binding.symbolic_sizes import with_stand_ins, without_stand_ins
from opspec.runtimes.jax._binding.traced import Traced
from opspec.runtimes.jax._private import concrete_value, is_tracer
from opspec.runtimes.jax._sharded_table import (
    ShardedTable,
    explicit_sharding,
    laid_out,
    named_sharding,
    shard_table,
    to_host,
)

__all__ = [
    "Call",
    "DTypeLike",
    "ShardedTable",
    "Size",
    "Tensor",
    "TensorLike",
    "asarray",
    "checked",
    "shard_table",
]

Tensor: TypeAlias = jax.Array
TensorLike: TypeAlias = jax.typing.ArrayLike | jax.Ref | ShardedTable | Sequence[Any]
Size: TypeAlias = int | SupportsIndex

_P = ParamSpec("_P")
_R = TypeVar("_R")
# `isinstance` takes a microsecond on JAX's classes, so arrays are known by their exact class. That has no public name.
_CONCRETE: set[type] = set()
_RESULT_CLASSES: dict[str, dict[tuple[str, ...], Any]] = {}


def _on_device(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_on_device, value))
    # `jnp.asarray` would compile a program for each new shape.
    return jax.device_put(value) if isinstance(value, np.ndarray) else value


class Call(BaseCall):
    """Host arrays stay on the host, and at their full width, until every rule has seen them."""

    native = (jax.Array, jax.Ref, ShardedTable)
    writer = JaxWrites

    plain_tensors = _CONCRETE

    _scope: Any = None
    #: None unless the kernel sees to meshes itself.
    _sharded: tuple[str, ...] | None = None
    _explicit: jax.sharding.NamedSharding | None = None
    _has_traced_input = False
    _has_host_input = False
    _unfit: errors.OpError | None = None

    def __enter__(self) -> Self:
        if self.name is not None:
            self._scope = jax.named_scope(self.name)
            self._scope.__enter__()
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._scope is not None:
            self._scope.__exit__(None, None, None)

    @staticmethod
    def result_class(named_tuple: type[_R]) -> type[_R]:
        # Exported programs hold this name. The module is the package, whatever the op's family.
        name = f"{named_tuple.__module__}.{named_tuple.__name__}"
        # JAX takes a name once. A reloaded module keeps its earlier class, unless the fields changed.
        known, fields = _RESULT_CLASSES.setdefault(name, {}), named_tuple._fields  # type: ignore[attr-defined]
        if fields not in known:
            known[fields] = jax.export.register_namedtuple_serialization(
                named_tuple, serialized_name=f"{name}{list(fields) if known else ''}"
            )
        return known[fields]

    @staticmethod
    def untraced() -> AbstractContextManager[object]:
        return jax.ensure_compile_time_eval()

    def data_decides(self, sizes: str) -> None:
        if self._has_traced_input:
            message = (
                "the data decides the size {}, so JAX cannot trace this op; call it outside jit"
            )
            raise self.error(errors.ShapeError, "known-shape", message, sizes)

    def leave_meshes_to_kernel(self, *sharded: str) -> None:
        # A table that is to be sharded must not pass through one device.
        self._sharded, self.on_host = sharded, self.on_host or bool(sharded)

    def tensor(
        self, name: str, value: Any, dtypes: Sequence[str], *peers: object, variable: bool = False
    ) -> Any:
        if type(value) in _CONCRETE and type(value.sharding) is not jax.sharding.NamedSharding:
            return value
        if isinstance(value, jax.Array) and not is_tracer(value):
            _CONCRETE.add(type(value))
        return super().tensor(name, value, dtypes, *peers, variable=variable)

    def recall(
        self, checked: Checked, inputs: tuple[Any, ...], *attrs: object
    ) -> tuple[RuleValue, ...] | None:
        # The flag decides what a 64-bit dtype means.
        return super().recall(checked, inputs, *attrs, int(jax.enable_x64.value))

    def unwrapped(self, value: Any) -> Any:
        return unwrapped(value)

    def from_native(self, name: str, value: Any, variable: bool) -> Any:
        if type(value) is ShardedTable:
            if name.partition("[")[0] not in (self._sharded or ()):
                message = "{} cannot be a ShardedTable; this op would gather it onto one device"
                raise self.error(errors.ShapeError, rule_of(name, "array"), message, name)
            self.from_native(name, value.array, True)
        elif not variable and isinstance(value, jax.Ref):
            value = value[...]
        self._explicit = explicit_sharding(value) or self._explicit
        if is_tracer(value) and concrete_value(value) is None:
            self._has_traced_input = True
        return value

    def from_host(self, name: str, array: Array) -> Array:
        self._has_host_input = True
        if self._unfit is None and (message := unfit_message(name, array)):
            self._unfit = errors.OutOfRangeError(self.op, rule_of(name, "fits"), message)
        return array

    def stack(self, items: Sequence[Any]) -> Tensor:
        return jnp.asarray(items)

    def vector(self, items: tuple[RuleValue, ...]) -> RuleValue:
        if any(map(jax.export.is_symbolic_dim, items)):
            return Traced(jnp.stack([jnp.asarray(item, int) for item in items]))
        return super().vector(items)

    def query(
        self, query: Callable[..., RuleValue], names: str, *arguments: RuleValue
    ) -> RuleValue:
        try:
            return super().query(query, names, *arguments)
        except jax.errors.InconclusiveDimensionOperation:
            return without_stand_ins(super().query(query, names, *with_stand_ins(arguments)))

    def constant(self, value: Any) -> Array | None:
        if isinstance(value, jax.Ref):
            value = value[...]
        if is_tracer(value):
            value = concrete_value(value)
        return None if value is None else to_host(value)

    def attr(self, name: str, value: RuleValue, type_: str) -> RuleValue:
        if type_ == "size" and type(value) is not int and jax.export.is_symbolic_dim(value):
            return value
        return BaseCall.attr(self, name, value, type_)

    def narrow(self, dtype: str) -> str:
        return NARROWED[dtype] if dtype in NARROWED and not jax.enable_x64.value else dtype

    def dtype(self, tensor: Any) -> str:
        name = dtype_name(tensor.dtype)
        return self.narrow(name) if name in NARROWED else name

    def values(self, tensor: Any) -> RuleValue:
        known = to_host(tensor) if type(tensor) in _CONCRETE else self.constant(tensor)
        if known is not None:
            return BaseCall.values(self, known)
        tensor = jax.lax.stop_gradient(tensor[...])
        if (sharding := named_sharding(tensor)) and any(sharding.spec):
            # Along explicit axes, JAX refuses the slices that a rule may take.
            tensor = laid_out(tensor, sharding.update(spec=jax.sharding.PartitionSpec()))
        return Traced(tensor.astype(np.float32) if tensor.dtype.name in LOW_PRECISION else tensor)

    def is_int(self, value: Any) -> bool:
        return type(value) is int or jax.export.is_symbolic_dim(value)

    def is_tracing(self) -> bool:
        if self._has_traced_input:
            return True
        # Under jit even arithmetic on constants is staged.
        with jax.transfer_guard("allow"):
            return is_tracer(jax.lax.add(0, 0))

    def defer(
        self,
        ok: RuleValue,
        error: type[errors.OpError],
        rule: str,
        template: str,
        fields: Sequence[RuleValue],
    ) -> Tensor:
        mask = jnp.asarray(ok.tensor if isinstance(ok, Deferred) else ok)
        if checking.value:
            emit_check(self.op, rule, error, mask, template, fields)
        return mask

    def run(self, kernel: Callable[_P, _R], /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if self._unfit:
            raise self._unfit
        moves = self._has_host_input and not self.on_host
        if self._explicit is not None and self._sharded is None:
            kernel = partitioned_by_xla(kernel, self._explicit)
        return kernel(*(_on_device(args) if moves else args), **kwargs)
