"""The rule language's functions, on Python numbers, NumPy arrays and Deferred values alike."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy as np

from opspec import errors
from opspec._base import dtypes
from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.call_hooks import CallHooks
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.query_paths import QueryPaths

_FEW = 32


def _all_between(low: int, integers: np.ndarray, high: int) -> bool:
    # Each call into NumPy costs as much as Python takes for some twenty numbers.
    if integers.size <= _FEW:
        ordered = sorted(integers.ravel().tolist()) or [low]
        return bool(low <= ordered[0] and ordered[-1] < high)
    if low == 0 and high <= 2 ** (8 * integers.itemsize - 1):
        # One pass will do: read without its sign, a negative number is at least `high`.
        return int(integers.view(integers.dtype.str.replace("i", "u")).max()) < high
    return low <= int(integers.min()) and int(integers.max()) < high


def _apply(function: str, plain: Callable[..., RuleValue], *operands: RuleValue) -> RuleValue:
    """`plain` for Python's numbers, and NumPy's or the framework's `function` for anything else."""
    for operand in operands:
        if isinstance(operand, Deferred):
            return operand.apply(function, *operands)
    if any(isinstance(operand, np.ndarray | np.generic) for operand in operands):
        return getattr(np, function)(*operands)
    return plain(*operands)


def _aligned(
    first: tuple[RuleValue, ...], second: tuple[RuleValue, ...]
) -> Iterator[tuple[RuleValue, RuleValue]]:
    """Pairs of dimensions from the last to the first."""
    return itertools.zip_longest(reversed(first), reversed(second), fillvalue=1)


class RuleFunctions(CallHooks):
    #: None until a query meets an open size.
    _query_paths: QueryPaths | None = None

    def query(
        self, query: Callable[..., RuleValue], names: str, *arguments: RuleValue
    ) -> RuleValue:
        """Ask a query about sizes, which may be open. `names` are what its arguments read."""
        if not any(isinstance(item, Deferred) for item in self.leaves(arguments)):
            return self.tuples(query(*arguments))
        self._query_paths = self._query_paths or QueryPaths(self.choose)
        return self._query_paths.answer(query, arguments, lambda: self._refuse_open(names))

    def tuples(self, items: RuleValue) -> RuleValue:
        """Return a query's result with its lists as tuples, which is how rules hold them."""
        return tuple(map(self.tuples, items)) if isinstance(items, list | tuple) else items

    def _refuse_open(self, names: str) -> NoReturn:
        message = "{} must be known while tracing; set that dimension"
        raise self.error(errors.ShapeError, "known-shape", message, names)

    def both(self, first: RuleValue, second: Callable[[], RuleValue]) -> RuleValue:
        return first & second() if isinstance(first, Deferred) else first and second()

    def either(self, first: RuleValue, second: Callable[[], RuleValue]) -> RuleValue:
        return first | second() if isinstance(first, Deferred) else first or second()

    def choose(
        self, test: RuleValue, then: Callable[[], RuleValue], otherwise: Callable[[], RuleValue]
    ) -> RuleValue:
        if isinstance(test, bool):
            return then() if test else otherwise()
        return _apply("where", np.where, test, then(), otherwise())

    def between(self, low: RuleValue, values: RuleValue, high: RuleValue) -> RuleValue:
        """The mask `low <= values < high`, or True if a glance shows that it holds everywhere."""
        if (
            type(values) is np.ndarray
            and type(low) is type(high) is int
            and values.dtype.kind in "iu"
            and _all_between(low, values, high)
        ):
            return True
        return (low <= values) & (values < high)

    def same(self, first: RuleValue, second: RuleValue) -> RuleValue:
        if not (isinstance(first, tuple) and isinstance(second, tuple)):
            return first is second or first == second
        return len(first) == len(second) and self.all(tuple(map(self.same, first, second)))

    def refine(self, first: RuleValue, second: RuleValue) -> RuleValue:
        """Of two equal dimensions or runs, the one that says more."""
        if isinstance(first, tuple):
            return tuple(map(self.refine, first, second))
        return second if isinstance(first, Deferred) and not isinstance(second, Deferred) else first

    def all(self, items: RuleValue) -> RuleValue:
        if not isinstance(items, tuple):
            return _apply("all", bool, items)
        open_items = [item for item in items if item is not True]
        return not any(item is False for item in open_items) and functools.reduce(
            operator.and_, open_items, True
        )

    def any(self, items: RuleValue) -> RuleValue:
        if not isinstance(items, tuple):
            return _apply("any", bool, items)
        return self.all(tuple(item ^ True for item in items)) ^ True

    def sum(self, items: RuleValue) -> RuleValue:
        return (
            sum(items)
            if isinstance(items, tuple)
            else _apply("sum", lambda x: x, self.widen(items))
        )

    def prod(self, items: tuple[RuleValue, ...]) -> RuleValue:
        return math.prod(items)

    def minimum(self, first: RuleValue, second: RuleValue) -> RuleValue:
        return _apply("minimum", min, self.widen(first), self.widen(second))

    def maximum(self, first: RuleValue, second: RuleValue) -> RuleValue:
        return _apply("maximum", max, self.widen(first), self.widen(second))

    def min(self, items: tuple[RuleValue, ...]) -> RuleValue:
        """0 for no items, as is `max`."""
        return functools.reduce(self.minimum, items or (0,))

    def max(self, items: tuple[RuleValue, ...]) -> RuleValue:
        return functools.reduce(self.maximum, items or (0,))

    def abs(self, number: RuleValue) -> RuleValue:
        return _apply("abs", abs, number)

    def isfinite(self, number: RuleValue) -> RuleValue:
        return _apply("isfinite", math.isfinite, number)

    def sorted(self, items: RuleValue) -> RuleValue:
        """A list in ascending order, or a tensor's values along its last axis."""
        if isinstance(items, tuple):
            return tuple(sorted(items))
        if isinstance(items, Deferred):
            return _apply("sort", sorted, self.widen(items)) if len(items.tensor.shape) else items
        # NumPy cannot order the NaNs of a dtype that is not its own.
        wide = items.astype(dtypes.accumulator(items.dtype.name))
        return np.sort(wide) if items.ndim else items

    def result_type(self, names: tuple[str, ...]) -> str:
        return self.narrow(dtypes.promoted(names))

    def broadcastable(
        self, first: tuple[RuleValue, ...], second: tuple[RuleValue, ...]
    ) -> RuleValue:
        return self.all(
            tuple(self.any((a == b, a == 1, b == 1)) for a, b in _aligned(first, second))
        )

    def broadcast(
        self, first: tuple[RuleValue, ...], second: tuple[RuleValue, ...]
    ) -> tuple[RuleValue, ...]:
        def wider(a: RuleValue, b: RuleValue) -> RuleValue:
            a, b = (b, a) if isinstance(a, Deferred) else (a, b)
            return self.choose(a == 1, lambda: b, lambda: a)

        return tuple(itertools.starmap(wider, _aligned(first, second)))[::-1]

    def vector(self, items: tuple[RuleValue, ...]) -> RuleValue:
        if any(isinstance(item, Deferred) for item in items):
            return _apply("stack", np.stack, *items)
        return np.array(items, np.int64)

    def widen(self, values: RuleValue) -> RuleValue:
        if isinstance(values, Deferred):
            return values.apply("widen", values)
        is_narrow = isinstance(values, np.ndarray | np.generic) and values.dtype.kind in "biu"
        return values.astype(np.int64) if is_narrow and values.dtype != np.uint64 else values

    def position(self, values: RuleValue, axis: int) -> RuleValue:
        if isinstance(values, Deferred):
            return values.apply("position", values, axis)
        return np.broadcast_to(np.indices(values.shape, sparse=True)[axis], values.shape)

    def fits(self, values: RuleValue, dtype: str) -> RuleValue:
        if np.can_cast(values.dtype, dtype):
            return values == values  # A mask, whose shape counts beside another condition.
        limits = np.iinfo(dtype)
        ok = (values >= int(limits.min)) & (values <= int(limits.max))
        # As a float, the greatest integer may round up to the power of two that follows it.
        return ok & (values < float(limits.max + 1)) if "float" in str(values.dtype) else ok

    def holds_number(self, number: float, dtype: str) -> bool:
        """Say whether a dtype holds a Python number. A floating one holds any, once it is rounded."""
        if dtype == "bool":
            return number in (0, 1)
        if "int" not in dtype:
            return True
        limits = np.iinfo(dtype)
        return int(limits.min) <= number <= int(limits.max) and number == int(number)

    def leaves(self, nested: RuleValue) -> tuple[RuleValue, ...]:
        if not isinstance(nested, tuple):
            return (nested,)
        return tuple(leaf for item in nested for leaf in self.leaves(item))
