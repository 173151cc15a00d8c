"""Gives each expression of the rule language its meaning, as a Python closure.

Drawing an op's cases evaluates the same few expressions some hundred thousand times. So a tree is
walked once, and each node becomes a function that calls those of its operands. Operands are
evaluated from left to right, which matters because reading a name of a `Draw` may draw it.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import ChainMap
from collections.abc import Callable, Collection, Iterator, MutableMapping
from typing import Protocol, assert_never

import numpy as np

from opspec._base import dtypes
from opspec.codegen.language.expressions import MAX_ITEMS, Expr, Form, Stage
from opspec.conformance.case import Value
from opspec.conformance.tensors import Array, arrays_in, dtype_of, exact, integer_limits

Names = MutableMapping[str, Value]
# Inside a loop, this name holds the product of the iteration counts of all enclosing loops.
_ITERATIONS = " turns"
_MAX_BITS = 4096
_GROWING = ("range", "prod")
# The shape solver makes expressions without end, so the cache starts afresh at this size.
_MOST_CLOSURES = 20_000


class Context(Protocol):
    """What an expression needs beside its names."""

    @property
    def queries(self) -> Callable[..., object] | None: ...

    def dtype(self, name: str) -> str: ...


Closure = Callable[[Context, Names], Value]
# By the `id` of an expression, which is kept so that no other gets that `id`. To compare trees
# would take as long as to evaluate them, and would confuse the literals 1, 1.0 and True.
_closures: dict[int, tuple[Expr, Closure]] = {}


class PastLimit(ValueError):
    """An expression would take more time or memory than any rule needs."""


def _iterations(count: int, names: Names) -> int:
    if (total := count * names.get(_ITERATIONS, 1)) > MAX_ITEMS:
        raise PastLimit(
            f"a list in a rule has at most {MAX_ITEMS:,} items, counting the loops around it"
        )
    return int(total)


def inside(
    variable: str, items: Collection[object], names: Names
) -> Iterator[tuple[object, Names]]:
    total = _iterations(len(items), names)
    if type(names) is dict:  # A copy is quicker to read, but would not draw a `Draw`'s names.
        return ((item, {**names, variable: item, _ITERATIONS: total}) for item in items)
    return ((item, ChainMap({variable: item, _ITERATIONS: total}, names)) for item in items)


def _within_limits(value: object, names: Names) -> object:
    if type(value) is int:
        if value.bit_length() > _MAX_BITS:
            raise PastLimit(f"a number in a rule has at most {_MAX_BITS} bits")
    elif isinstance(value, (tuple, range)):
        _iterations(len(value[: MAX_ITEMS + 1]), names)
        return tuple(value)
    return value


def _on_arrays(elementwise: Callable[..., object], *operands: object) -> Array:
    objects = [np.asarray(o, object) if type(o) is int else o for o in operands]
    with np.errstate(all="ignore"):
        return np.asarray(elementwise(*objects))


def _both_ways(
    plain: Callable[..., object], elementwise: Callable[..., object]
) -> Callable[..., object]:
    """Return an operator that is `plain` on Python values, and `elementwise` if given an array."""
    return lambda *operands: (
        _on_arrays(elementwise, *operands)
        if np.ndarray in map(type, operands)
        else plain(*operands)
    )


def broadcastable(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1], strict=False))


def _fits(values: Array, dtype: str) -> Array:
    least, most = integer_limits(dtype)
    # Beside floats, `most` may round up to the power of two that follows it.
    return np.asarray((values >= least) & (values <= most) & (values < most + 1), bool)


def holds_number(number: float, dtype: str) -> bool:
    if dtype != "bool" and dtype not in dtypes.INTEGER:
        return True
    least, most = (0, 1) if dtype == "bool" else integer_limits(dtype)
    return math.isfinite(number) and number % 1 == 0 and least <= number <= most


def _sorted(items: Array | tuple[float, ...]) -> Array | tuple[float, ...]:
    if not isinstance(items, np.ndarray):
        return tuple(sorted(items))
    return np.sort(items) if items.ndim else items


def _reduce(plain: Callable[..., object]) -> Callable[[object], object]:
    return lambda items: (
        np.asarray(plain(items.flat)) if isinstance(items, np.ndarray) else plain(items)
    )


_NOT = _both_ways(operator.not_, np.logical_not)
_INFIX: dict[str, Callable[[Value, Value], object]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_NEGATE = functools.partial(_both_ways(operator.sub, operator.sub), 0)
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "is": operator.is_, "is not": operator.is_not,
    "in": lambda item, items: item in items, "not in": lambda item, items: item not in items,
    "rank": np.ndim, "shape": np.shape, "size": np.size, "len": len, "prod": math.prod,
    "range": range,
    "sum": _reduce(sum), "all": _reduce(all), "any": _reduce(any),
    "min": lambda items: min(items, default=0), "max": lambda items: max(items, default=0),
    "minimum": _both_ways(min, np.minimum), "maximum": _both_ways(max, np.maximum),
    "abs": _both_ways(abs, abs),
    "isfinite": _both_ways(math.isfinite, lambda values: np.isfinite(values.astype(complex))),
    "broadcast": np.broadcast_shapes, "broadcastable": broadcastable,
    "position": lambda tensor, axis: np.indices(tensor.shape)[axis],
    "sorted": _sorted, "fits": _fits, "holds_number": holds_number,
    "leaves": lambda nested: tuple(arrays_in(nested)),
}  # fmt: skip


def closure_of(expr: Expr) -> Closure:
    """Return the function that evaluates an expression."""
    if (entry := _closures.get(id(expr))) is None:
        if len(_closures) >= _MOST_CLOSURES:
            _closures.clear()
        entry = _closures[id(expr)] = expr, _compile(expr, list(map(closure_of, expr.args)))
    return entry[1]


def _compile(expr: Expr, args: list[Closure]) -> Closure:
    form, value = expr.form, expr.value
    match form:
        case Form.NAME:
            return lambda _, names: names[value]
        case Form.LITERAL:
            return lambda _, __: value
        case Form.COMPARE if value in _INFIX and Form.VALUES in (arg.form for arg in expr.args):
            return _comparison(_INFIX[value], *expr.args)
        case Form.CALL | Form.BINARY | Form.COMPARE:
            call = _call(value, args)
            if form == Form.BINARY or value in _GROWING:
                return lambda context, names: _within_limits(call(context, names), names)
            return call
        case Form.AND | Form.OR:
            return _connective(form == Form.AND, expr.args[0].stage, *args)
        case Form.NOT:
            return _applied(_NOT, args)
        case Form.INDEX | Form.PART:
            return _applied(operator.getitem, args)
        case Form.DTYPE:
            return lambda context, _: context.dtype(value)
        case Form.LIST:
            return _applied(lambda *items: items, args)
        case Form.IF:
            return _choice(*args)
        case Form.EACH:
            return _comprehension(value, *args)
        case Form.KNOWN:
            return args[0]
        case Form.VALUES:
            return _applied(_elements, args)
        case Form.VECTOR:
            return _applied(lambda items: np.array(items, object), args)
        case Form.NEGATE:
            return _applied(_NEGATE, args)
        case Form.SLICE:
            return _applied(slice, args)
        case Form.SUBSCRIPT:
            return _applied(lambda array, *keys: np.asarray(array[keys], array.dtype), args)
        case Form.QUERY | Form.GIVEN:
            return _query(expr, args)
        case _:
            assert_never(form)


def _applied(function: Callable[..., object], args: list[Closure]) -> Closure:
    match args:
        case [only]:
            return lambda context, names: function(only(context, names))
        case [left, right]:
            return lambda context, names: function(left(context, names), right(context, names))
    return lambda context, names: function(*[arg(context, names) for arg in args])


def _call(function: str, args: list[Closure]) -> Closure:
    if function in _INFIX:
        return _infix(_INFIX[function], *args)
    if function in ("dtype", "result_type"):
        wide = _applied(dtype_of if function == "dtype" else dtypes.promoted, args)
        return lambda context, names: context.dtype(wide(context, names))
    return _applied(_FUNCTIONS[function], args)


def _infix(function: Callable[[Value, Value], object], left: Closure, right: Closure) -> Closure:
    def evaluate(context: Context, names: Names) -> Value:
        a, b = left(context, names), right(context, names)
        if type(a) is np.ndarray or type(b) is np.ndarray:
            return _on_arrays(function, a, b)
        return function(a, b)

    return evaluate


def _elements(tensor: Array | None) -> Array | None:
    return None if tensor is None else exact(tensor)


def _is_machine_integer(value: object) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "iu"
    return type(value) is int and value.bit_length() < 64


def _comparison(function: Callable[[Value, Value], object], *sides: Expr) -> Closure:
    """Compare a tensor's elements. NumPy compares its integers exactly, and far faster than Python's."""
    are_tensors = [side.form == Form.VALUES for side in sides]
    on_elements = _both_ways(function, function)

    def compare(*operands: Value) -> object:
        if all(map(_is_machine_integer, operands)):
            return np.asarray(function(*map(np.asarray, operands)))
        pairs = zip(operands, are_tensors, strict=True)
        return on_elements(*[_elements(each) if is_tensor else each for each, is_tensor in pairs])

    unconverted = [side.args[0] if side.form == Form.VALUES else side for side in sides]
    return _applied(compare, list(map(closure_of, unconverted)))


def _connective(is_and: bool, left_stage: Stage, left: Closure, right: Closure) -> Closure:
    if left_stage == Stage.VALUES:  # No short circuit: both sides give the mask its shape.
        combine = np.logical_and if is_and else np.logical_or
        return _applied(lambda a, b: np.asarray(combine(a, b)), [left, right])
    if is_and:
        return lambda context, names: left(context, names) and right(context, names)
    return lambda context, names: left(context, names) or right(context, names)


def _choice(condition: Closure, then: Closure, otherwise: Closure) -> Closure:
    def evaluate(context: Context, names: Names) -> Value:
        if isinstance(truth := condition(context, names), np.ndarray):
            return np.where(truth, then(context, names), otherwise(context, names))
        return (then if truth else otherwise)(context, names)

    return evaluate


def _comprehension(variable: str, source: Closure, item: Closure, *tests: Closure) -> Closure:
    return lambda context, names: tuple(
        item(context, each)
        for _, each in inside(variable, source(context, names), names)
        if not tests or all(test(context, each) for test in tests)
    )


def _as_tuples(value: object) -> object:
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value


def _query(expr: Expr, args: list[Closure]) -> Closure:
    def evaluate(context: Context, names: Names) -> Value:
        if expr.form != Form.QUERY or not context.queries:
            raise LookupError(f"cannot evaluate a {expr.form}")
        answer = context.queries(expr.value, *[arg(context, names) for arg in args])
        return _as_tuples(answer) if expr.type.kind == "list" else answer

    return evaluate
