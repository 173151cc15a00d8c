"""Reads a spec's attributes: first their types and values, then their expressions."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

from opspec._base import dtypes
from opspec._base.diagnostics import suggestion
from opspec.codegen.language import building, functions
from opspec.codegen.language.expressions import (
    DTYPE,
    FLOAT,
    INT,
    MAX_TENSORS,
    RUN,
    UNKNOWN,
    Expr,
    Form,
    Stage,
    Symbol,
    Type,
)
from opspec.codegen.language.printing import printed
from opspec.codegen.language.scopes import Scope
from opspec.codegen.language.simplifier import simplified
from opspec.codegen.model import Attr, Formula
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.formulas import FormulaReader, of_type, static_condition
from opspec.codegen.reading.yaml_nodes import Node, Scalar, Sequence, is_null

Fields = dict[str, Node]
_PYTHON_TYPES = {
    "int": (int,),
    "size": (int,),
    "float": (int, float),
    "bool": (bool,),
    "scalar": (bool, int, float),
}
_RULE_TYPES = {"size": INT, "axis": INT, "axes": RUN, "pair": RUN, "scalar": FLOAT, "": UNKNOWN}
# A bar that is not inside brackets.
_BAR = re.compile(r"\|(?![^\[]*\])")
_WORD = re.compile(r"""(['"])([\w-]+)\1""", re.ASCII)


def named_type(name: str) -> Type:
    """Return the type that rules see for one of `spec_keys.ATTR_TYPES`."""
    if name.startswith("list["):
        return Type("list", named_type(name[5:-1]))
    if name.endswith(" | None"):
        return named_type(name.removesuffix(" | None")).or_none()
    return _RULE_TYPES.get(name, Type(name))


def symbol_of(attr: Attr) -> Symbol:
    # For axes, None stands for them all, so rules never see it.
    type_ = named_type(attr.type).or_none(attr.nullable and attr.type != "axes")
    stage = Stage.SHAPE if attr.type == "size" else Stage.STATIC
    return Symbol("attribute", type_._replace(words=attr.words), stage)


def read_attr(read: FormulaReader, key: Scalar, fields: Fields) -> Attr:
    """Return the attribute without its expressions, which need every name declared first."""
    attr = Attr(key.text, read.text(fields.get("doc")), "", True, None, (), None, None, None)
    attr = _with_type(read, attr, fields["type"]) if "type" in fields else attr
    if "choices" in fields and attr.item_type == "dtype":
        attr = replace(attr, choices=read.dtype_set(fields["choices"]))
    elif "choices" in fields:
        values = [_item(read, item, attr.item_type) for item in read.items(fields["choices"])]
        attr = replace(attr, choices=tuple(value for value in values if value is not None))
        if not values or attr.item_type in ("size", "object", "pair", "scalar"):
            read.note(fields["choices"], "expected at least one choice, of a plain type")
    if default := fields.get("default"):
        # A default that is a mistake must not make None a valid value.
        value = None if is_null(default) else _default(read, attr, default)
        attr = replace(attr, required=value is None and not is_null(default), default=value)
    if read.flag(fields.get("takes_none")):
        attr = replace(attr, takes_none=not attr.nullable)
        if not default:
            read.note(fields["takes_none"], "'takes_none' needs a default")
    return attr


def _with_type(read: FormulaReader, attr: Attr, node: Node) -> Attr:
    """Read a type such as `int | list[pair] | 'same'`."""
    if not (text := read.text(node)):
        return attr
    parts = [re.sub(r"\s*\|\s*", " | ", part.strip()) for part in _BAR.split(text[:200])]
    words = tuple(found[2] for part in parts if (found := _WORD.fullmatch(part)))
    types = sorted((part for part in parts if not _WORD.fullmatch(part)), key=len)
    if "None" in types:
        read.note(node, "to let an attribute be None, give it 'default: null'")
    elif unknown := [each for each in types if each not in spec_keys.ATTR_TYPES]:
        read.note(
            node, f"unknown type {unknown[0]!r}{suggestion(unknown[0], spec_keys.ATTR_TYPES)}"
        )
    elif not types or (words and types[-1] in ("str", "dtype", "object", "size", "list[str]")):
        read.note(node, "words stand beside numbers; for words alone, use 'str' with 'choices'")
    else:
        single = len(types) > 1 or types == ["axes"]
        typed = replace(attr, type=types[-1], accepts_single=single, words=words)
        if len(types) == 1 or (typed.is_list and list(typed.accepted_types[:2]) == types):
            return typed
        read.note(node, "a union is of a list and one of its items, as in 'int | list[int]'")
    return attr


def _default(read: FormulaReader, attr: Attr, node: Node) -> Any:
    if isinstance(node, Scalar) and node.text in attr.words:
        return node.text
    is_list = attr.is_list and (isinstance(node, Sequence) or not attr.accepts_single)
    values = []
    for item in read.items(node) if is_list else [node]:
        is_int = attr.item_type == "pair" and attr.accepts_single and isinstance(item, Scalar)
        is_none = attr.has_optional_items and is_null(item)
        value = None if is_none else _item(read, item, "int" if is_int else attr.item_type)
        if attr.choices and value is not None and value not in attr.choices:
            hint = suggestion(str(value), map(str, attr.choices))
            read.note(item, f"the default {value!r} is not among the choices{hint}")
        values.append(value)
    return tuple(values) if is_list else values[0]


def _item(read: FormulaReader, node: Node, type_: str) -> Any:
    if type_ == "dtype":
        return read.choice(node, "dtype", dtypes.ALL) or None
    if type_ in ("str", "object") and isinstance(node, Scalar):
        return node.text
    if type_ == "pair" and isinstance(node, Sequence) and len(node.items) == 2:
        return tuple(_item(read, item, "int") for item in node.items)
    if type(node.plain()) in _PYTHON_TYPES.get(type_, ()):
        return float(node.plain()) if type_ == "float" else node.plain()
    if type_:
        read.note(node, f"expected a value of type {type_}")
    return None


def finish_attr(read: FormulaReader, attr: Attr, fields: Fields, scope: Scope) -> Attr:
    is_axis = attr.type in ("axis", "axes")
    for key, applies, is_needed, for_what in (
        ("of", is_axis, is_axis, "an axis or axes"),
        ("dtype", attr.type == "scalar", attr.type == "scalar", "a scalar"),
        ("count", attr.is_list, False, "a list"),
    ):
        if key in fields and attr.type and not applies:
            read.note(fields[key], f"{key!r} is for {for_what}")
        elif is_needed and key not in fields:
            meaning = spec_keys.ATTR.optional[key]
            read.note(fields["type"], f"this type needs the key {key!r}: {meaning}")
    attr = replace(
        attr,
        count=read.formula(fields.get("count"), scope, _item_count),
        rank=read.formula(fields.get("of"), scope, _rank),
        dtype=read.formula(fields.get("dtype"), scope, of_type(DTYPE)),
    )
    if not is_axis:
        return _with_bounds(read, attr, fields, scope)
    for key in fields.keys() & {"min", "max", "when", "choices"}:
        read.note(fields[key], f"an axis has no {key!r}; use 'require' to allow fewer axes")
    if attr.rank is None or attr.rank.expr.type == UNKNOWN:
        return attr
    rank = attr.rank.expr
    ends = (
        functions.node(Form.NEGATE, INT, None, rank),
        functions.binary("-", rank, building.literal(1)),
    )
    low, high = (Formula(printed(end), end) for end in map(simplified, ends))
    return replace(attr, min=low, max=high)


def _item_count(expr: Expr) -> Expr:
    if (functions.constant(expr) or 0) > MAX_TENSORS:
        raise functions.Mistyped(f"a spec asks for at most {MAX_TENSORS:,} items in a list")
    return functions.known(of_type(INT)(expr))


def _rank(expr: Expr) -> Expr:
    """Return the rank of a tensor or of a list's first, or the number that is given in their place."""
    if expr.type.item and expr.type.item.kind == "tensor":
        is_filled = functions.compare(">", building.call("len", expr), building.literal(0))
        first = building.call("rank", building.indexed(expr, building.literal(0)))
        return building.conditional(is_filled, first, building.literal(0))
    return building.call("rank", expr) if expr.type.kind == "tensor" else _item_count(expr)


def _numbers(value: object) -> list[float]:
    if isinstance(value, tuple):
        return [number for item in value for number in _numbers(item)]
    return [value] if isinstance(value, int | float) else []


def _with_bounds(read: FormulaReader, attr: Attr, fields: Fields, scope: Scope) -> Attr:
    when = read.formula(fields.get("when"), scope, static_condition)
    scope = scope.given(when.expr if when else None)
    low, high = (read.formula(fields.get(key), scope, of_type(FLOAT)) for key in ("min", "max"))
    if (low or high) and attr.item_type not in ("int", "size", "float", "pair", "scalar", ""):
        read.note(fields["min" if low else "max"], f"a {attr.type} has no bounds; use 'choices'")
    least, most = (
        bound.expr.value
        if bound and bound.expr.form == Form.LITERAL and bound.expr.type != UNKNOWN
        else open_end
        for bound, open_end in ((low, -math.inf), (high, math.inf))
    )
    if (low or high) and any(not least <= value <= most for value in _numbers(attr.default)):
        read.note(
            fields["default"], f"the default is outside [{least}, {most}]; change one or the other"
        )
    elif least > most:
        read.note(fields["min"], f"no value lies in [{least}, {most}]")
    return replace(attr, min=low, max=high, when=when)
