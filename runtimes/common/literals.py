"""Python numbers and nested lists as arrays, and attribute values as plain Python."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import ml_dtypes  # noqa: F401  Importing it teaches NumPy the name "bfloat16".
import numpy as np
import numpy.typing as npt

from opspec._base import dtypes as table

Array = npt.NDArray[Any]
NUMBERS = (bool, int, float, complex)
#: NumPy's limit on the rank.
DEEPEST = 64


@functools.cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "SUT" else dtype.name


@functools.cache
def accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype that sums of `dtype` are kept in."""
    return np.dtype(table.accumulator(dtype.name))


def leaf_types(value: object, depth: int = 0) -> set[type]:
    """The types at the bottom of nested lists and tuples."""
    if not isinstance(value, list | tuple | range):
        return {type(value)}
    if depth > DEEPEST:
        return {object}
    types = set(map(type, value))
    if not any(issubclass(type_, list | tuple | range) for type_ in types):
        return types
    return set().union(*(leaf_types(item, depth + 1) for item in value))


def is_literal(value: object) -> bool:
    return leaf_types(value) <= set(NUMBERS)


def _holds(dtype: str, array: Array, widest: type | None) -> bool:
    if widest is None or widest is bool or dtype == "bool":
        return widest is None or (widest is bool and dtype == "bool")
    if "int" not in dtype:
        return widest is not complex or "complex" in dtype
    return (
        widest is int
        and np.iinfo(dtype).min <= int(array.min())
        and int(array.max()) <= np.iinfo(dtype).max
    )


def literal_array(
    value: npt.ArrayLike,
    preferred: Sequence[str],
    defaults: dict[type, str],
    allowed: Sequence[str],
) -> Array:
    """Numbers in the first dtype that holds them: a preferred one, the default, then an allowed one.

    Raises ValueError for rows of unequal length, and OverflowError for integers past 64 bits.
    """
    types = leaf_types(value)
    widest = max(types, key=NUMBERS.index, default=None)
    array = np.asarray(value)
    if widest is int and array.dtype.kind not in "iu":
        exact = np.array(value, object)
        if exact.min() < 0:
            raise OverflowError
        array = exact.astype(np.uint64)
    integers = [d for d in (defaults[int], "int64", *reversed(allowed)) if "int" in d]
    others = [defaults[float], defaults[complex], *reversed(allowed)]
    if widest is complex and any("float" in name and name != "float64" for name in preferred[:1]):
        others.insert(0, "complex64")
    candidates = [*preferred, *(others + integers if widest is None else integers + others)]
    chosen = next((d for d in candidates if d in allowed and _holds(d, array, widest)), None)
    if chosen is None and widest is int and any("int" in dtype for dtype in allowed):
        raise OverflowError
    return array.astype(chosen or defaults[widest or float])


@functools.cache
def split_type(type_: str) -> tuple[str, str, tuple[str, ...]]:
    """Return what an attribute's type allows: as one value, as the items of a list, and as words."""
    single, _, rest = type_.partition("list[")
    item = rest.partition("]")[0]
    return single.partition(" | ")[0], item, tuple(type_.split("'")[1::2])


def plain_attr(value: object, type_: str) -> bool | int | float | str:
    """A scalar attribute as its Python type. Raises TypeError for a value of another kind."""
    if type_ == "dtype":
        name = getattr(value, "name", value)
        if not (isinstance(name, str) and name in table.TABLE):
            if not isinstance(value, str | type | np.dtype):
                raise TypeError
            try:
                name = np.dtype(value).name
            except (ValueError, SyntaxError):
                raise TypeError from None
        if name in table.TABLE:
            return name
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if type_ == "str" and isinstance(value, str | bytes):
        return value.decode(errors="replace") if isinstance(value, bytes) else value
    if type_ == "scalar" and isinstance(value, int | float):
        float(value)  # An int past every dtype raises OverflowError.
        return value
    if isinstance(value, bool) == (type_ == "bool") and isinstance(value, int | float):
        if type_ == "float":
            return float(value)
        if type_ in ("bool", "int", "size") and isinstance(value, int):
            return value if type_ == "bool" else int(value)
    raise TypeError
