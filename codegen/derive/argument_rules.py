"""Derives the rules on dtypes and attributes."""

from __future__ import annotations

from collections.abc import Mapping

from opspec._base import dtypes
from opspec.codegen.derive.steps import Item, Steps, Words, rule_id
from opspec.codegen.language import building
from opspec.codegen.language.building import call, connect, listed, literal
from opspec.codegen.language.expressions import Expr, Form
from opspec.codegen.language.functions import compare
from opspec.codegen.model import Attr, Convert, Input, Rule


def check_dtypes(steps: Steps, inputs: list[Input]) -> None:
    #: For each type variable, the tensor that gives it its value.
    binders: dict[str, str] = {}
    for tensor in inputs:
        steps.steps.append(Convert(tensor))
        steps.bound.add(tensor.name)
        if tensor.kind != "nested":
            _check_min_count(steps, tensor)
            _check_dtype(steps, tensor, binders)


def _check_min_count(steps: Steps, tensor: Input) -> None:
    if tensor.is_list and tensor.min_count:
        whole = steps.item(tensor.name, False, tensor.optional)
        count, least = call("len", whole.expr), literal(tensor.min_count)
        message: Words = [f"{tensor.name} has ", count, " tensors, but needs at least ", least]
        require = compare(">=", count, least)
        steps.rule(tensor.name, "min-count", "InvalidArgumentError", require, message, whole)


def _check_dtype(steps: Steps, tensor: Input, binders: dict[str, str]) -> None:
    name, variable = tensor.name, tensor.type_variable
    item = steps.item(name, tensor.is_list, tensor.optional)
    found = call("dtype", item.expr)
    has: Words = [*item.shown, " has dtype ", found, ", but "]
    is_first = variable not in binders
    may_be_unbound = steps.symbols[variable or name].type.optional
    if is_first or may_be_unbound:
        require = compare("in", found, listed(list(map(building.dtype, tensor.dtypes))))
        message = [*has, f"must be {dtypes.describe(tensor.dtypes)}"]
        steps.rule(name, "dtype", "DTypeError", require, message, item, tensor.dtypes)
    if variable is None:
        return
    if is_first:
        binders[variable] = f"{name}[0]" if tensor.is_list else name
        steps.bind(variable, steps.from_first(tensor, found), name)
    elif may_be_unbound:
        item = item._replace(when=[*item.when, steps.is_given(variable)])
    bound = steps.name(variable)
    agrees = compare("==", found, bound)
    if tensor.may_be_float32:
        is_half = compare("in", bound, listed(list(map(building.dtype, dtypes.HALF))))
        is_beside = connect(Form.AND, [is_half, compare("==", found, building.dtype("float32"))])
        message = [*has, f"{binders[variable]} has ", bound]
        message += ["; it must be the same, or float32 beside half precision"]
        steps.rule(
            name, "same-dtype", "DTypeError", connect(Form.OR, [agrees, is_beside]), message, item
        )
    elif (tensor.is_list or not is_first) and len(tensor.dtypes) > 1:
        message = [*has, f"{binders[variable]} has ", bound]
        steps.rule(name, "same-dtype", "DTypeError", agrees, message, item)
    elif not (is_first or may_be_unbound):
        steps.rule(name, "dtype", "DTypeError", agrees, [*has, "must be ", bound], item)


def check_attrs(steps: Steps, attrs: list[Attr], written: Mapping[str, Rule]) -> None:
    for attr in attrs:
        rule = None if attr.type == "object" else rule_id(attr.name, "type")
        steps.provide(attr.conversion_expressions, attr.name)
        steps.steps.append(Convert(attr, rule))
        steps.bound.add(attr.name)
    for attr in attrs:
        may_be_none = steps.symbols[attr.name].type.optional
        if attr.count:
            _check_count(steps, attr, attr.count.expr, steps.item(attr.name, False, may_be_none))
        item = steps.item(attr.name, attr.is_list, may_be_none)
        if attr.has_optional_items:
            is_given = compare("is not", item.expr, literal(None))
            value = item.expr._replace(type=item.expr.type.required())
            item = item._replace(expr=value, when=[is_given])
        if attr.dtype:
            _check_fits(steps, attr, attr.dtype.expr, item)
        if attr.when:
            item.when.append(attr.when.expr)
        if attr.choices and attr.choices != dtypes.ALL:
            _check_choice(steps, attr, item)
        if attr.rank:
            _check_axis(steps, attr, attr.rank.expr, item)
        elif attr.min or attr.max:
            _check_range(steps, attr, item)
        if attr.name in written:
            steps.add(written[attr.name], attr.name)


def _check_count(steps: Steps, attr: Attr, expected: Expr, whole: Item) -> None:
    # A count below 0 comes of a rank that is too low, which a later rule reports.
    count, least = call("len", whole.expr), call("max", expected, literal(0))
    message: Words = [f"{attr.name} has ", count, " items, but must have ", least]
    steps.rule(
        attr.name, "count", "InvalidArgumentError", compare("==", count, least), message, whole
    )


def _check_fits(steps: Steps, attr: Attr, dtype: Expr, item: Item) -> None:
    message: Words = [f"{attr.name} is ", item.expr, ", which ", dtype, " cannot hold"]
    steps.rule(attr.name, "fits", "OutOfRangeError", call("fits", item.expr, dtype), message, item)


def _check_axis(steps: Steps, attr: Attr, rank: Expr, item: Item) -> None:
    """Conversion has added the rank to each negative axis in range, so any other is out of range."""
    require = connect(
        Form.AND, [compare("<=", literal(0), item.expr), compare("<", item.expr, rank)]
    )
    message: Words = [*item.shown, " is ", item.expr, ", which is out of range for rank ", rank]
    steps.rule(attr.name, "range", "InvalidArgumentError", require, message, item)
    if attr.is_list:
        earlier = building.indexed(steps.name(attr.name), building.sliced(None, steps.index, None))
        message = [f"{attr.name} names the axis ", item.expr, " twice"]
        require = compare("not in", item.expr, earlier)
        steps.rule(attr.name, "distinct", "InvalidArgumentError", require, message, item)


def _check_choice(steps: Steps, attr: Attr, item: Item) -> None:
    is_dtype = attr.item_type == "dtype"
    quote = "'" if attr.item_type == "str" else ""
    choices = [building.dtype(choice) if is_dtype else literal(choice) for choice in attr.choices]
    words = dtypes.describe(tuple(map(str if is_dtype else repr, attr.choices)))
    steps.rule(
        attr.name,
        "choice",
        "DTypeError" if is_dtype else "InvalidArgumentError",
        compare("in", item.expr, listed(choices)),
        [*item.shown, f" is {quote}", item.expr, f"{quote}, but must be {words}"],
        item,
        attr.choices if is_dtype else (),
    )


def _check_range(steps: Steps, attr: Attr, item: Item) -> None:
    value, (low, high) = (
        item.expr,
        (bound.expr if bound else None for bound in (attr.min, attr.max)),
    )
    is_pair = attr.item_type == "pair"
    least, most = (call("min", value), call("max", value)) if is_pair else (value, value)
    allowed: Words
    if low and high:
        require = connect(Form.AND, [compare("<=", low, least), compare("<=", most, high)])
        allowed = ["in [", low, ", ", high, "]"]
    elif low:
        require, allowed = compare(">=", least, low), ["at least ", low]
    else:
        assert high
        require, allowed = compare("<=", most, high), ["at most ", high]
    message = [*item.shown, " is ", value, ", but must be ", *allowed]
    steps.rule(attr.name, "range", "InvalidArgumentError", require, message, item)
