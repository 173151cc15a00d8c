"""The forms in which a caller may give an attribute: an int for a list, a negative axis, a word.

Rules and kernels see one converted value, but a binding converts each form by other code, and a
kernel takes other paths for an empty list or an uneven pair. So each form is drawn at least once.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from enum import Enum, auto

from opspec._base import dtypes
from opspec.codegen.model import Attr
from opspec.conformance.case import Value
from opspec.conformance.tensors import float_limits, integer_limits, is_inexact


class Spelling(Enum):
    NONE = auto()
    SINGLE = auto()
    LIST = auto()
    EMPTY_LIST = auto()
    NONE_IN_LIST = auto()
    UNEVEN_PAIR = auto()
    NEGATIVE_AXIS = auto()
    POSITIVE_AXIS = auto()
    #: A scalar at an end of its dtype's finite range.
    LEAST = auto()
    GREATEST = auto()


#: A spelling, or one of the attribute's words.
AttrForm = Spelling | str


def is_converted(attr: Attr) -> bool:
    """Say whether the attribute has more forms than a plain value or a plain list has."""
    is_union = attr.accepts_single or attr.words or attr.has_optional_items
    return bool(is_union or attr.conversion_expressions or attr.item_type == "pair")


def forms(attr: Attr) -> list[AttrForm]:
    """Return the forms that the attribute's type allows. Its rules may allow fewer."""
    if not is_converted(attr):
        return []
    allowed = {
        Spelling.NONE: attr.nullable,
        Spelling.SINGLE: attr.accepts_single,
        Spelling.LIST: attr.is_list,
        Spelling.EMPTY_LIST: attr.is_list,
        Spelling.NONE_IN_LIST: attr.has_optional_items,
        Spelling.UNEVEN_PAIR: attr.item_type == "pair",
        Spelling.NEGATIVE_AXIS: attr.rank,
        Spelling.POSITIVE_AXIS: attr.rank,
        Spelling.LEAST: attr.dtype,
        Spelling.GREATEST: attr.dtype,
    }
    return [*(form for form, is_allowed in allowed.items() if is_allowed), *attr.words]


def forms_of(attr: Attr, value: Value, dtype: str | None = None) -> list[AttrForm]:
    """Return the forms that a given value has. The ends of a scalar's range need its `dtype`."""
    if value is None or value in attr.words:
        return [form for form in forms(attr) if form == (value or Spelling.NONE)]
    is_list = attr.is_list and isinstance(value, tuple)
    items = value if is_list else (value,)
    has = {
        Spelling.SINGLE: not is_list,
        Spelling.LIST: is_list and items,
        Spelling.EMPTY_LIST: not items,
        Spelling.NONE_IN_LIST: None in items,
        Spelling.UNEVEN_PAIR: any(isinstance(n, tuple) and n[0] != n[1] for n in items),
        Spelling.NEGATIVE_AXIS: attr.rank and any(axis < 0 for axis in items),
        Spelling.POSITIVE_AXIS: attr.rank and any(axis >= 0 for axis in items),
        Spelling.LEAST: dtype and value == _ends(dtype)[0],
        Spelling.GREATEST: dtype and value == _ends(dtype)[1],
    }
    return [form for form in forms(attr) if isinstance(form, Spelling) and has.get(form)]


def _ends(dtype: str) -> tuple[float, float]:
    if not is_inexact(dtype):
        return (False, True) if dtype == "bool" else integer_limits(dtype)
    return float(float_limits(dtype).min), float(float_limits(dtype).max)


def drawn_scalar(dtype: str, form: AttrForm | None, rng: random.Random) -> float:
    least, greatest = _ends(dtype)
    if form in (Spelling.LEAST, Spelling.GREATEST):
        return least if form == Spelling.LEAST else greatest
    pool = [0, 1, True, 1.0, least, greatest]
    if dtype in dtypes.INTEGER:
        pool += [2, 3, 7, 100, max(least, -1), max(least, -5), greatest - 1]
    elif dtype != "bool":
        pool += [2, -1, 0.1, 0.1, 0.5, -1.5, 2.5, 6.0, float(float_limits(dtype).smallest_normal)]
        pool += [-0.0, math.inf, -math.inf, math.nan]
    return rng.choice(pool)


def drawn_axes(
    attr: Attr, rank: int, count: int | None, form: AttrForm | None, rng: random.Random
) -> int | tuple[int, ...]:
    is_single = not attr.is_list or form == Spelling.SINGLE
    if count is None:
        count = 0 if form == Spelling.EMPTY_LIST else rng.randint(min(rank, 1), rank)
    share = 1 if form == Spelling.NEGATIVE_AXIS else 0 if form == Spelling.POSITIVE_AXIS else 0.4
    order = [axis - rank * (rng.random() < share) for axis in rng.sample(range(rank), rank)]
    return next(iter(order), 0) if is_single else tuple(order[:count])


def drawn_list(
    attr: Attr, length: int, form: AttrForm | None, item: Callable[[], Value], rng: random.Random
) -> Value:
    """Return a list of `length` items, or the one item that stands for it."""
    if form == Spelling.SINGLE:
        return item()[0] if attr.item_type == "pair" else item()
    items = [item() for _ in range(0 if form == Spelling.EMPTY_LIST else length)]
    if items and form == Spelling.NONE_IN_LIST:
        items[rng.randrange(length)] = None
    if attr.item_type == "pair" and attr.accepts_single and form != Spelling.UNEVEN_PAIR:
        items = [pair[0] if rng.random() < 0.2 else pair for pair in items]
    return tuple(items)


def spelled_like(attr: Attr, given: Value, old: Value, new: Value, rank: int) -> list[Value]:
    """Return ways to give about `new` in the form of `given`, which converts to `old`.

    The solver moves converted values. Without this, its calls would all end in that one form.
    """
    if new is None or new in attr.words:
        return [new]
    if attr.rank:

        def signed(axis: int, like: Value) -> int:
            return axis - rank if type(like) is int and like < 0 <= axis < rank else axis

        if not attr.is_list:
            return [signed(new, given)]
        if type(given) is int and len(new) == 1:
            return [signed(new[0], given)]
        likes = given if isinstance(given, tuple) else ()
        return [tuple(map(signed, new, likes + (0,) * len(new)))]
    is_single = attr.accepts_single and isinstance(old, tuple) and not isinstance(given, tuple)
    changed = [item for item in new if item not in old] if is_single else []
    if not changed or changed[0] is None:
        return [new]
    return [min(changed[0]) if attr.item_type == "pair" else changed[0], new]
