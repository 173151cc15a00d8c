"""Turns a portable kernel, which takes an Array API namespace first, into one backend's kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes  # noqa: F401  Importing it teaches NumPy their names.
import numpy as np

from opspec._base.dtypes import LOW_PRECISION, TABLE
from opspec.runtimes.common.aliases import Tensor
from opspec.runtimes.common.call import BaseCall

Kernel: TypeAlias = Callable[..., Any]


class Signature(NamedTuple):
    """What a spec says of its kernel. Arguments are known by their positions."""

    #: The arguments that are tensors, or tuples of them.
    tensors: tuple[int, ...]
    #: Each output's dtype: that of a tensor argument, a name, or a function that gives the name
    #: from a `Call` and the arguments. None leaves the output as it is.
    results: tuple[int | str | Callable[..., str] | None, ...]
    #: The arguments that are names of dtypes, or tuples of them.
    dtypes: tuple[int, ...] = ()
    #: Tensors of low precision reach the kernel as float32.
    widens: bool = True
    #: The outputs' shapes follow from the inputs' shapes and from plain Python values.
    compiles: bool = True


def _each(function: Callable[..., Any], value: Any, *others: object) -> Any:
    """Apply a function to a value or to each item of a list. What is absent stays None."""
    if isinstance(value, list | tuple):
        return type(value)([_each(function, item, *others) for item in value])
    return None if value is None else function(value, *others)


def _dtypes_in(xp: Any) -> dict[str, Any]:
    """Return a namespace's dtypes by name, in the form that its arrays have them."""
    found = {name: getattr(xp, name, name) for name in TABLE}
    return {name: np.dtype(d) if isinstance(d, type | str) else d for name, d in found.items()}


def for_backend(kernel: Kernel, signature: Signature, xp: Any, call: BaseCall) -> Kernel:
    """Return the kernel with `xp` given, its inputs widened and its results cast."""
    by_name = _dtypes_in(xp)
    widens = signature.widens and not hasattr(kernel, "is_unwidened")
    low, float32 = frozenset(by_name[name] for name in LOW_PRECISION), by_name["float32"]
    widened_places, dtype_places = signature.tensors if widens else (), signature.dtypes
    results = signature.results

    def named(name: str) -> Any:
        return by_name.get(call.narrow(name), name)  # An attribute may also take words.

    def widened(tensor: Tensor) -> Tensor:
        return xp.astype(tensor, float32) if tensor.dtype in low else tensor

    def cast(tensor: Tensor, dtype: object) -> Tensor:
        if not hasattr(tensor, "dtype"):
            found = type(tensor).__name__
            raise TypeError(f"the portable kernel of {call.op} must return arrays, not {found}")
        return tensor if tensor.dtype == dtype else xp.astype(tensor, dtype)

    def finished(result: Any, source: Any, args: tuple[Any, ...]) -> Any:
        if source is None:
            return result
        if type(source) is int:
            dtype = (args[source][0] if type(args[source]) is tuple else args[source]).dtype
        else:
            dtype = named(source if type(source) is str else source(call, *args))
        return result if getattr(result, "dtype", None) is dtype else _each(cast, result, dtype)

    @functools.wraps(kernel)
    def run(*args: Any, **masks: Tensor) -> Any:
        given = list(args)
        for place in widened_places:
            dtype = getattr(args[place], "dtype", None)
            if dtype is None or dtype in low:
                given[place] = _each(widened, args[place])
        for place in dtype_places:
            given[place] = _each(named, args[place])
        result = kernel(xp, *given, **masks)
        if len(results) == 1:
            return finished(result, results[0], args)
        if not isinstance(result, list | tuple) or len(result) != len(results):
            raise TypeError(
                f"the portable kernel of {call.op} must return a tuple of {len(results)} outputs"
            )
        return tuple([finished(*pair, args) for pair in zip(result, results, strict=True)])

    del run.__wrapped__  # Its parameters are not the kernel's.
    return run
