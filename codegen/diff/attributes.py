"""What a new revision of an attribute breaks: the values that it takes, and what they stand for."""

from __future__ import annotations

import operator
from collections.abc import Iterator

from opspec._base import dtypes
from opspec.codegen.diff.conditions import Meanings
from opspec.codegen.diff.evidence import Evidence, Quantity, unless_cleared
from opspec.codegen.emit import descriptions
from opspec.codegen.language.expressions import Expr, Form
from opspec.codegen.model import Attr, Op

# For a type, the others that take all of its values.
_WIDER = {
    "int": ("size", "float", "scalar"),
    "float": ("scalar",),
    "bool": ("scalar",),
    "pair": ("list[int]", "list[int | None]"),
    "list[int]": ("list[float]", "list[int | None]", "list[float | None]"),
    "list[float]": ("list[float | None]",),
    "list[int | None]": ("list[float | None]",),
}


def _takes_all_of(new: Attr, old: Attr) -> bool:
    if new.type == "object" or (
        old.type == "str" and old.choices and set(old.choices) <= set(new.words)
    ):
        return True
    taken = set(new.accepted_types)
    if new.item_type == "pair" and new.accepts_single:  # An int stands for any of the pairs.
        taken.add("list[int]")
    if new.type == "str":
        taken.update(map(repr, old.words))
    return all(not taken.isdisjoint((each, *_WIDER.get(each, ()))) for each in old.accepted_types)


def is_converted_anew(old: Op, new: Op, name: str) -> bool:
    """Say whether rules and kernels may see another value of an attribute than before."""

    def conversion(op: Op) -> object:
        attr = op.arguments[name]
        assert isinstance(attr, Attr)
        parts = (attr.count, attr.rank, attr.dtype)
        digests = [part and Meanings(op, old).of(part.expr).digest for part in parts]
        return attr.is_list, attr.item_type == "pair", digests

    return conversion(old) != conversion(new)


def _seen(op: Op, name: str) -> Quantity:
    symbol = op.symbols[name]
    return Quantity(Expr(Form.NAME, symbol.type, symbol.stage, name))


def attribute_breaks(old: Op, was: Attr, new: Op, now: Attr, calls: Evidence) -> Iterator[str]:
    name, seen = was.name, (_seen(old, was.name), _seen(new, now.name))
    before, after = descriptions.default_source(was), descriptions.default_source(now)
    # 1 and 1.0 are one default, and so are two NaNs.
    if before and not after:
        yield f"{name} loses its default"
    elif before and before != after and was.default != now.default:
        # One item may stand for the same list, and a negative axis for the same axis.
        may_agree = now.accepts_single or was.accepts_single or now.rank
        answer = calls.difference(*seen, operator.eq, without=name) if may_agree else None
        yield from unless_cleared(f"{name} changes its default from {before} to {after}", answer)
    if not _takes_all_of(now, was):
        yield f"{name} changes its type from {was.type_text} to {now.type_text}"
    elif lost := tuple(
        repr(c) for c in was.choices if now.choices and c not in (*now.choices, *now.words)
    ):
        yield f"{name} no longer takes {dtypes.describe(lost)}"
    elif was.type == now.type and is_converted_anew(old, new, name):
        answer = calls.difference(*seen, operator.eq)
        yield from unless_cleared(f"{name} may stand for another value", answer)
    if was.takes_none and not (now.takes_none or now.nullable):
        yield f"{name} no longer takes None"
