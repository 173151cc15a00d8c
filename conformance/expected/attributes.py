"""Which values an attribute takes, and what rules, references and kernels see of them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opspec._base import dtypes
from opspec.codegen.language.expressions import Expr
from opspec.codegen.model import Attr
from opspec.conformance.case import Value
from opspec.conformance.expected.closures import holds_number

_PYTHON_TYPES = {
    "int": (int,),
    "size": (int,),
    "float": (int, float),
    "bool": (bool,),
    "str": (str,),
    "scalar": (bool, int, float),
}


def _is_item(value: object, attr: Attr) -> bool:
    if attr.item_type == "dtype":
        return isinstance(value, str) and value in dtypes.ALL
    if attr.item_type != "pair":
        return type(value) in _PYTHON_TYPES[attr.item_type]
    if isinstance(value, tuple):
        return list(map(type, value)) == [int, int]
    return attr.accepts_single and type(value) is int


def _is_word(value: object, attr: Attr) -> bool:
    return isinstance(value, str) and value in attr.words


def has_type(value: object, attr: Attr) -> bool:
    if attr.is_list and isinstance(value, tuple):
        return all(_is_item(n, attr) or (n is None and attr.has_optional_items) for n in value)
    return _is_word(value, attr) or (
        (attr.accepts_single or not attr.is_list) and _is_item(value, attr)
    )


def converted(value: Value, attr: Attr, evaluate: Callable[[Expr], Value]) -> Value:
    """Return a value of the attribute's type as rules see it: a list in full, with no negative axis."""
    if value is None and attr.type == "axes" and attr.rank:
        return tuple(range(evaluate(attr.rank.expr)))
    if value is None or _is_word(value, attr):
        return value
    if not attr.is_list:
        return _item(value, attr, evaluate)
    if not isinstance(value, tuple):
        value = (value,) * (evaluate(attr.count.expr) if attr.count and not attr.rank else 1)
    return tuple(None if item is None else _item(item, attr, evaluate) for item in value)


def _item(value: Value, attr: Attr, evaluate: Callable[[Expr], Value]) -> Value:
    if attr.rank:
        rank = evaluate(attr.rank.expr)
        return value % rank if value in range(-rank, 0) else value
    if attr.dtype:
        if not holds_number(value, dtype := evaluate(attr.dtype.expr)):
            return value
        if dtype == "bool" or dtype in dtypes.INTEGER:
            return np.array(int(value), dtype).item()
        with np.errstate(over="ignore"):
            return np.float64(value).astype(dtype).astype(np.complex128).real.item()
    if attr.item_type == "pair":
        return value if isinstance(value, tuple) else (value, value)
    return float(value) if attr.item_type == "float" else value
