"""What references and tests import from opspec."""

from collections.abc import Callable
from typing import Any, TypeVar

from opspec._assertion.marks import marker as _marker

__all__ = ["assert_accurate", "may_round"]

_Array = TypeVar("_Array")


def may_round(x: _Array, dtype: Any = None) -> _Array:
    """Mark a value in a reference as one that a kernel may round, but need not.

    It may be rounded to the dtype of the op's inputs, or to `dtype`: a floating dtype or its name, or
    "tfloat32". The value is returned unchanged, and only its derived bound grows.
    """
    named = getattr(dtype, "name", getattr(dtype, "__name__", dtype))
    name = named and str(named).rpartition(".")[2]
    if own := getattr(x, "may_round", None):
        return own(name)
    mark = _marker.get()
    return mark(x, name) if mark else x


def assert_accurate(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    *args: Any,
    gradients: bool = False,
    intermediates: str = "float32",
) -> None:
    """Raise AssertionError unless `function(*args)` is what `reference(*args)` means, but for rounding.

    The bound on each element comes from the reference's own steps, which may be in NumPy, PyTorch or
    JAX. Each function gets its own copies of the tensors in `args`. With `gradients`, the gradient by
    each floating tensor is judged too. A kernel may round a value to less than float32 only where the
    reference casts it or calls `may_round`, or with `intermediates="storage"` after any step.

    Raises NotImplementedError for a step of the reference that has no known bound.
    """
    __tracebackhide__ = True
    # References import this module, and need less.
    from opspec._assertion.checking import objection

    if message := objection(function, reference, args, gradients, intermediates):
        raise AssertionError(message)
