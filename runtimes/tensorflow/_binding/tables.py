"""The forms that a table comes in besides a tensor and a variable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import tensorflow as tf
from tensorflow import Tensor

_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Handle:
    """A variable that is known only by its handle, as raw ops take it."""

    handle: Tensor
    dtype: tf.DType
    shape: tf.TensorShape

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> Tensor:
        return tf.raw_ops.ReadVariableOp(resource=self.handle, dtype=self.dtype)


@dataclass(frozen=True, eq=False)
class Joined:
    """A sharded variable, whose value is its parts joined along the first axis."""

    parts: Sequence[tf.Variable]

    @property
    def dtype(self) -> tf.DType:
        return self.parts[0].dtype

    @property
    def shape(self) -> tf.TensorShape:
        return tf.TensorShape([sum(part.shape[0] for part in self.parts), *self.parts[0].shape[1:]])

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> Tensor:
        return tf.concat([tf.convert_to_tensor(part) for part in self.parts], 0)


def is_stored(table: object) -> bool:
    """Say whether a table has a handle, through which rows are read without copying the rest."""
    return isinstance(table, tf.Variable | Handle)


def takes_any_table(kernel: _F) -> _F:
    """Mark a kernel that takes a `Handle` or a `Joined`. Other kernels get their values."""
    vars(kernel)["takes_any_table"] = True
    return kernel


def values_of_tables(argument: Any) -> Any:
    """Return a kernel's argument with each `Handle` and `Joined` in it read whole."""
    if type(argument) is tuple:
        return tuple(map(values_of_tables, argument))
    return tf.convert_to_tensor(argument) if isinstance(argument, Handle | Joined) else argument
