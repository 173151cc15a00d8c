"""What shape functions import: a `Call` on anything with a shape and a dtype."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from opspec import errors
from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.deferred import Deferred, Unknown
from opspec.runtimes.common.literals import dtype_name
from opspec.runtimes.interface import refuse_unversioned

__all__ = ["Call", "DTypeLike", "ShapeDtype", "Size", "TensorLike"]

TensorLike: TypeAlias = Any
DTypeLike: TypeAlias = Any
Size: TypeAlias = Any


class ShapeDtype(NamedTuple):
    """A tensor without its values. A dimension that is not known is None."""

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]


class _Described(NamedTuple):
    sizes: tuple[int | Deferred, ...]
    dtype_name: str


def _size(dimension: RuleValue) -> int | Deferred:
    try:
        return operator.index(dimension)
    except (TypeError, ValueError):  # None, or a framework's symbolic dimension.
        return Unknown(None)


def _is_described(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


class ShapeCall(BaseCall):
    def tensor(
        self,
        name: str,
        value: TensorLike,
        dtypes: Sequence[str],
        *peers: object,
        variable: bool = False,
    ) -> RuleValue:
        if not _is_described(value):
            value = super().tensor(name, value, dtypes, *peers)
        if value.shape is None or getattr(value.shape, "rank", 0) is None:
            raise self.error(errors.ShapeError, "known-shape", "the rank of {} must be known", name)
        dtype = value.dtype
        named = dtype if isinstance(dtype, np.dtype) else getattr(dtype, "name", dtype)
        try:
            known = dtype_name(np.dtype(named))
        except TypeError:
            known = str(named)
        return _Described(tuple(map(_size, value.shape)), known)

    def tensors(
        self,
        name: str,
        value: TensorLike,
        dtypes: Sequence[str],
        *peers: object,
        variable: bool = False,
        or_single: bool = False,
    ) -> RuleValue:
        value = [value] if or_single and _is_described(value) else value
        return super().tensors(name, value, dtypes, *peers, or_single=or_single)

    def nested(self, name: str, value: TensorLike) -> RuleValue:
        if isinstance(value, list | tuple) and not _is_described(value):
            return tuple(self.nested(name, item) for item in value)
        return self.tensor(name, value, tuple(self.defaults.values()))

    def leaves(self, nested: RuleValue) -> tuple[RuleValue, ...]:
        return (nested,) if isinstance(nested, _Described) else super().leaves(nested)

    def _peer_dtypes(self, peers: Sequence[object]) -> list[str]:
        described = [self.tensor("", peer, ()) if _is_described(peer) else peer for peer in peers]
        return [
            p.dtype_name for p in described if isinstance(p, _Described)
        ] or super()._peer_dtypes(peers)

    def attr(self, name: str, value: RuleValue, type_: str) -> RuleValue:
        if type_ == "size" and value is None:
            return Unknown(None)
        return super().attr(
            name,
            np.asarray(value)
            if hasattr(value, "__array__") and not isinstance(value, type | np.generic)
            else value,
            type_,
        )

    def dtype(self, tensor: TensorLike) -> str:
        return tensor.dtype_name if isinstance(tensor, _Described) else super().dtype(tensor)

    def shape(self, tensor: TensorLike) -> RuleValue:
        return tensor.sizes

    def defer(self, *_: object) -> None:
        """A rule on a dimension that is not known is taken to hold."""

    def open_size(self) -> Deferred:
        return Unknown(None)

    def describe(self, shape: tuple[RuleValue, ...], dtype: str) -> ShapeDtype:
        return ShapeDtype(
            tuple(None if isinstance(size, Deferred) else size for size in shape), np.dtype(dtype)
        )


if TYPE_CHECKING:
    Call = ShapeCall
else:

    def __getattr__(name: str) -> type[ShapeCall]:
        """Give `Call`. Shape functions have no decorator, so only this import can refuse stale ones."""
        if name != "Call":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        refuse_unversioned(sys._getframe(1).f_globals.get("__name__", ""))
        return ShapeCall
