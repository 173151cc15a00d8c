"""The shape solver's constraints, and the cost function that its local search minimises.

A constraint is an expression on a draw's names. Most come from the spec's rules, less the parts
that read tensor values. A draw builds its tensors from the shape patterns, so the rules derived
from those patterns need no constraint. Only ranks, list lengths and computed sizes do.

True or false alone would not show the search its progress. So `distance` counts violated
comparisons: it adds over a conjunction, and takes the minimum over a disjunction.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from opspec.codegen.language.expressions import BOOL, INT, RUN, Expr, Form, Stage
from opspec.codegen.model import Op, Rule
from opspec.conformance.cases.shapes.draws import Draw
from opspec.conformance.expected.interpreter import UNEVALUABLE

#: A longer list is evaluated whole, and not item by item.
MOST_ITEMS = 64


class Condition(NamedTuple):
    #: The id of the rule to blame where it is not met.
    rule: str
    expr: Expr
    #: It is all in the rule language, so the interpreter can evaluate it whole.
    is_rule: bool = False


def node(form: Form, value: object, *args: Expr) -> Expr:
    """Build an expression to evaluate. Its type and stage are placeholders."""
    return Expr(form, BOOL, Stage.STATIC, value, args)


def constant(value: object) -> Expr:
    return node(Form.LITERAL, value)


def _without_values(expr: Expr) -> Iterator[Expr]:
    """Yield the parts of a conjunction that a signature decides."""
    if expr.form == Form.AND:
        yield from (part for arg in expr.args for part in _without_values(arg))
    elif expr.stage != Stage.VALUES:
        yield expr


def _of_rule(rule: Rule) -> Iterator[Condition]:
    for expr in _without_values(rule.require.expr):
        if rule.when:
            expr = node(Form.OR, None, node(Form.NOT, None, rule.when.expr), expr)
        if rule.loop:
            expr = node(
                Form.CALL, "all", node(Form.EACH, rule.loop.variable, rule.loop.over.expr, expr)
            )
        yield Condition(rule.id, expr, is_rule=True)


def conditions(op: Op) -> list[Condition]:
    """Return the op's constraints, without those that every draw satisfies by construction."""
    found = []
    for tensor in op.inputs:
        absent = node(Form.NOT, None, node(Form.GIVEN, tensor.name))
        for dim in (dim for branch in tensor.shape.branches for dim in branch):
            is_free = dim.name and op.symbols[dim.name].role == "dimension"
            if not is_free and dim.size.expr.type.required() == INT:
                natural = node(Form.COMPARE, ">=", dim.size.expr, constant(0))
                found.append(
                    Condition(f"{tensor.name}'s shape", node(Form.OR, None, absent, natural))
                )
        if tensor.count:
            enough = node(Form.COMPARE, ">=", tensor.count.expr, constant(tensor.min_count))
            found.append(Condition(f"{tensor.name}'s count", node(Form.OR, None, absent, enough)))
    for run, rank in op.ranks.items():
        symbol = op.symbols[run]
        item = node(Form.NAME, run if symbol.type.required() == RUN else " item")
        expr = node(Form.COMPARE, "==", node(Form.CALL, "len", item), rank.expr)
        if item.value != run:
            expr = node(Form.CALL, "all", node(Form.EACH, item.value, node(Form.NAME, run), expr))
        absent = node(Form.NOT, None, node(Form.GIVEN, symbol.guard))
        found.append(Condition(f"the rank of {run}", node(Form.OR, None, absent, expr)))
    of_attrs = tuple(f"{attr.name.replace('_', '-')}-" for attr in op.attrs)
    for rule in op.rules:
        if not rule.derived or rule.id.startswith(of_attrs):
            found += _of_rule(rule)
    return found


class _Tree:
    """An expression as a key that is compared by identity, since hashing one visits every node."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    def __hash__(self) -> int:
        return id(self.expr)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Tree) and other.expr is self.expr


@functools.lru_cache(maxsize=4096)
def _turn(each: _Tree, number: int, is_range: bool) -> tuple[Expr, ...]:
    """Return a comprehension's item and tests in one turn. The interpreter compiles each tree once."""
    source, *rest = each.expr.args
    place = constant(number) if is_range else node(Form.INDEX, None, source, constant(number))
    return tuple(expr.with_name(each.expr.value, place) for expr in rest)


def unrolled(draw: Draw, items: Expr) -> list[Expr] | None:
    """Return an expression for each item of a short list or comprehension, if `items` is one."""
    if items.form == Form.LIST:
        return list(items.args)
    if items.form != Form.EACH or (count := len(draw.value(items.args[0]))) > MOST_ITEMS:
        return None
    source, tree = items.args[0], _Tree(items)
    is_range = source.form == Form.CALL and source.value == "range"
    turns = [_turn(tree, n, is_range) for n in (draw.value(source) if is_range else range(count))]
    return [item for item, *tests in turns if all(map(draw.value, tests))]


def parts(draw: Draw, expr: Expr) -> tuple[bool, list[Expr]] | None:
    """Split a conjunction into `(True, terms)` or a disjunction into `(False, terms)`, or give None."""
    if expr.form in (Form.AND, Form.OR):
        return expr.form == Form.AND, list(expr.args)
    is_reduction = expr.form == Form.CALL and expr.value in ("all", "any")
    items = unrolled(draw, expr.args[0]) if is_reduction else None
    return None if items is None else (expr.value == "all", items)


def distance(draw: Draw, expr: Expr, truth: bool = True) -> int:
    """Return how many comparisons must change for a condition to come out as `truth`."""
    try:
        if expr.form == Form.COMPARE:  # Most are, so it is asked first.
            return bool(draw.value(expr)) != truth
        if expr.form == Form.GIVEN:
            return draw.is_given(expr.value) != truth
        if expr.form == Form.NOT:
            return distance(draw, expr.args[0], not truth)
        if expr.form == Form.NAME and expr.value in draw.op.lets:
            return distance(draw, draw.op.lets[expr.value].expr, truth)
        if split := parts(draw, expr):
            distances = [distance(draw, part, truth) for part in split[1]]
            return sum(distances) if split[0] == truth else min(distances, default=1)
        return bool(draw.value(expr)) != truth
    except UNEVALUABLE:
        return 2  # Worse than false, so that becoming evaluable counts as progress.


def violations(draw: Draw, condition: Condition) -> int:
    """Return a condition's distance from being true. Most hold, which one evaluation shows."""
    try:
        if condition.is_rule and draw.value(condition.expr):
            return 0
    except UNEVALUABLE:
        pass
    return distance(draw, condition.expr)
