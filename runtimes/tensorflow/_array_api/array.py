"""The arrays that portable kernels get on TensorFlow.

A `tf.Tensor` lacks parts of the standard, and TensorFlow can add them only for the whole process.
So a kernel's tensors are wrapped. An open dimension is a `Size`: a scalar tensor that, like a Python
number, takes the dtype of the array beside it.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec._base import dtypes
from opspec.runtimes.common.portable import Kernel, Signature
from opspec.runtimes.tensorflow._algorithms.tensors import sizes

Function = Callable[..., Any]
_NUMBERS = {bool: tf.bool, int: tf.int32, float: tf.float32, complex: tf.complex64}
_FLOAT8 = (tf.as_dtype("float8_e4m3fn"), tf.as_dtype("float8_e5m2"))


def _operator(name: str, is_reflected: bool = False) -> Function:
    def method(self: Array, *others: object) -> Any:
        function = getattr(self.__array_namespace__(), name)
        return function(*others, self) if is_reflected else function(self, *others)

    return method


def _operators(name: str) -> tuple[Function, Function]:
    return _operator(name), _operator(name, is_reflected=True)


class Array:
    __slots__ = ("tensor",)
    __array_ufunc__ = None  # NumPy's scalars leave operators to this class.
    #: TensorFlow places ops itself.
    device = None

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return sys.modules[__name__.rpartition(".")[0]]

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return tf.convert_to_tensor(self.tensor, dtype, name=name)

    def __repr__(self) -> str:
        return f"Array({self.tensor!r})"

    @property
    def dtype(self) -> tf.DType:
        return self.tensor.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(wrapped(sizes(self.tensor), Size))

    @property
    def ndim(self) -> int:
        return self.tensor.shape.rank

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def to_device(self, device: object, /, *, stream: object = None) -> Array:
        return self

    def _value(self) -> Any:
        if (value := tf.get_static_value(self.tensor)) is None:
            raise TypeError(
                "in a TensorFlow graph this size or value is not known, so it cannot be a Python "
                "number; compute with operators and the functions of xp"
            )
        return value

    def __bool__(self) -> bool:
        return bool(self._value())

    def __int__(self) -> int:
        return int(self._value())

    def __index__(self) -> int:
        return self._value().__index__()

    def __float__(self) -> float:
        return float(self._value())

    def __complex__(self) -> complex:
        return complex(self._value())

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return map(Array, tf.unstack(self.tensor, len(self)))

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError("a portable kernel cannot write into an array; use xp.where or xp.concat")

    __getitem__ = _operator("_indexed")
    T = mT = property(_operator("matrix_transpose"))
    __abs__, __invert__ = _operator("abs"), _operator("bitwise_invert")
    __neg__, __pos__ = _operator("negative"), _operator("positive")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")


class Size(Array):
    """An open dimension, or a number that is computed from such."""

    __slots__ = ()


def _mapped(function: Function, value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return function(value)
    items = [_mapped(function, item) for item in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def unwrapped(value: Any) -> Any:
    return _mapped(lambda item: item.tensor if isinstance(item, Array) else item, value)


def wrapped(value: Any, kind: type[Array] = Array) -> Any:
    def wrap(item: object) -> object:
        return kind(tf.convert_to_tensor(item)) if tf.is_tensor(item) else item

    return _mapped(wrap, value)


def lifted(function: Function) -> Function:
    """Turn a function of tensors into one of arrays."""

    def on_arrays(*args: Any, **options: Any) -> Any:
        named = {name: unwrapped(value) for name, value in options.items()}
        return wrapped(function(*unwrapped(args), **named))

    return on_arrays


def on_tensors(kernel: Kernel, signature: Signature) -> Kernel:
    """Turn a kernel of arrays into one of tensors."""

    @functools.wraps(kernel)
    def run(*args: Any, **masks: Any) -> Any:
        given = [wrapped(a, Array if n in signature.tensors else Size) for n, a in enumerate(args)]
        named = {name: tf.nest.map_structure(wrapped, mask) for name, mask in masks.items()}
        return unwrapped(kernel(*given, **named))

    return run


def _kind(dtype: tf.DType) -> int:
    return [dtype.is_bool, dtype.is_integer, dtype.is_floating, dtype.is_complex].index(True)


def is_number(value: object) -> bool:
    return type(value) in _NUMBERS or type(value) is Size


def _dtype_of(value: Any) -> tf.DType:
    return _NUMBERS.get(type(value)) or tf.as_dtype(getattr(value, "dtype", value))


def result_type(*values: Any) -> tf.DType:
    """Numbers count only where they are of a higher kind than every array."""
    typed = {_dtype_of(value) for value in values if not is_number(value)}
    highest = max(map(_kind, typed), default=-1)
    for value in filter(is_number, values):
        if (kind := _kind(_dtype_of(value))) > highest:
            typed.add(list(_NUMBERS.values())[kind])
    if len(typed) == 1:
        return typed.pop()
    return tf.as_dtype(dtypes.promoted([dtype.name for dtype in typed]))


def cast(value: Any, dtype: tf.DType) -> Tensor:
    """Return an array, a tensor or a number as a tensor of `dtype`."""
    value = value.tensor if isinstance(value, Array) else value
    if not isinstance(value, tf.Tensor):
        return tf.constant(np.asarray(value, dtype.as_numpy_dtype), dtype)
    if value.dtype == dtype:
        return value
    if value.dtype.is_complex and dtype.is_bool:
        return tf.not_equal(value, 0)
    if tf.float32 not in (value.dtype, dtype) and (value.dtype in _FLOAT8 or dtype in _FLOAT8):
        return cast(tf.cast(value, tf.float32), dtype)  # Few other casts have a kernel.
    if dtype.is_complex and not value.dtype.is_complex:
        value = tf.cast(value, dtype.real_dtype)
    return tf.cast(value, dtype)


def promoted(*values: Any) -> list[Tensor]:
    dtype = result_type(*values)
    return [cast(value, dtype) for value in values]


def axes_of(axis: Any, rank: int) -> list[int]:
    """Return an axis, several, or with None all, as counted from the start."""
    listed = range(rank) if axis is None else axis if isinstance(axis, list | tuple) else [axis]
    for each in (each for each in listed if not -rank <= each < rank):
        raise IndexError(f"axis {each} is out of range for an array of rank {rank}")
    return [each % rank for each in listed]
