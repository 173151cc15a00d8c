"""A value in a rule that is not known yet: a traced tensor, or a dimension that a graph leaves open."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from opspec.runtimes.common.aliases import RuleValue, Tensor

_COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def _forward(name: str) -> Callable[[Deferred, RuleValue], Deferred]:
    return lambda self, other: self.apply(name, self, other)


def _reflected(name: str) -> Callable[[Deferred, RuleValue], Deferred]:
    return lambda self, other: self.apply(name, other, self)


def _comparison(name: str) -> Callable[[Deferred, RuleValue], RuleValue]:
    def compare(self: Deferred, other: RuleValue) -> Deferred:
        if isinstance(other, int) and "int" in self.dtype:
            limits = np.iinfo(self.dtype)
            if not limits.min <= other <= limits.max:
                # The frameworks would wrap the number to the tensor's width.
                always = _COMPARISONS[name](limits.min, other)
                return self.apply("equal" if always else "not_equal", self, self)
        return self.apply(name, self, other)

    return compare


class Deferred(ABC):
    """Gives a framework's tensor the rule language's operators, with exact integer comparison."""

    __array_ufunc__ = None  # So that `array < deferred` comes here.

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    @property
    @abstractmethod
    def dtype(self) -> str: ...

    @abstractmethod
    def apply(self, function: str, *operands: RuleValue) -> Deferred:
        """NumPy's `function` on operands that are numbers, arrays or Deferred. Besides NumPy's own:

        `widen(x)` casts to the widest dtype of its kind; `position(x, axis)` is each element's index
        along an axis; `stack(*scalars)` makes a vector; `subscript(x, key)` is `x[key]`.
        """

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("true_divide"), _reflected("true_divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("mod"), _reflected("mod")
    __and__ = __rand__ = _forward("logical_and")
    __or__ = __ror__ = _forward("logical_or")
    __xor__ = __rxor__ = _forward("logical_xor")
    __lt__, __le__ = _comparison("less"), _comparison("less_equal")
    __gt__, __ge__ = _comparison("greater"), _comparison("greater_equal")
    __eq__, __ne__ = _comparison("equal"), _comparison("not_equal")
    __getitem__ = _forward("subscript")

    def __neg__(self) -> Deferred:
        return self.apply("negative", self)

    def __bool__(self) -> bool:
        raise TypeError("this value is not known until the traced function runs")

    def __repr__(self) -> str:
        return "None"


class Unknown(Deferred):
    """A size that nothing will compute."""

    dtype = "unknown"

    def apply(self, function: str, *operands: RuleValue) -> Deferred:
        return Unknown(None)  # A new one, since a query takes the same object for the same size.
