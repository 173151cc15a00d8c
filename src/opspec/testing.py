"""What references and tests import from opspec."""

from typing import Any, TypeVar

__all__ = ["may_round"]

_Array = TypeVar("_Array")


def may_round(x: _Array, dtype: Any = None) -> _Array:
    """Mark a value in a reference as one that a kernel may round, but need not.

    It may be rounded to the dtype of the op's inputs, or to `dtype`: a floating dtype's name, or
    "tfloat32". The value is returned unchanged, and only its derived bound grows.
    """
    mark = getattr(x, "may_round", None)
    return mark(getattr(dtype, "name", getattr(dtype, "__name__", dtype))) if mark else x
