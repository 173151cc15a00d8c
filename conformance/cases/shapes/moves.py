"""The neighbourhood of the local search: changes to a draw that may satisfy a violated constraint.

A target value is propagated down the expression tree, inverting one operator at a time, until it
reaches a free name. For `n % k == 0` with n = 10 and k = 4, `towards` asks for `n % k` to be 0, and
`with_value` proposes n = 12, n = 8, k = 5 and a few more. `redrawn` adds random moves, which serve
where an operator has no inverse here.

A move is only a proposal. The search evaluates it, so an inexact inverse costs only time.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import ParamSpec

from opspec.codegen.language.expressions import MAX_TENSORS, Expr, Form
from opspec.codegen.model import Attr, Input
from opspec.conformance.case import Value
from opspec.conformance.cases.shapes.conditions import (
    MOST_ITEMS,
    constant,
    distance,
    node,
    parts,
    unrolled,
)
from opspec.conformance.cases.shapes.draws import Draw, even_parts
from opspec.conformance.cases.shapes.forms import is_converted, spelled_like
from opspec.conformance.cases.shapes.recipes import OMITTED, dtype_choice, float32_choice, options
from opspec.conformance.expected.attributes import has_type
from opspec.conformance.expected.interpreter import UNEVALUABLE

Moves = Iterator[Draw]
P = ParamSpec("P")
_OPPOSITE = {"==": "!=", "<": ">=", ">": "<=", "in": "not in", "is": "is not"}
_OPPOSITE |= {second: first for first, second in _OPPOSITE.items()}
_LONGEST_RUN = 8
_LARGEST_DIVISOR_TRIED = 1024


def _until_unevaluable(moves: Callable[P, Moves]) -> Callable[P, Moves]:
    """End a generator of moves where an expression cannot be evaluated on the draw."""

    @functools.wraps(moves)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> Moves:
        with contextlib.suppress(*UNEVALUABLE):
            yield from moves(*arguments, **keywords)

    return guarded


@_until_unevaluable
def towards(draw: Draw, expr: Expr, truth: bool) -> Moves:
    """Yield draws on which a condition may be nearer to coming out as `truth`."""
    match expr.form:
        case Form.GIVEN:
            yield from _given(draw, expr.value, truth)
        case Form.NOT:
            yield from towards(draw, expr.args[0], not truth)
        case Form.NAME if expr.value in draw.op.lets:
            yield from towards(draw, draw.op.lets[expr.value].expr, truth)
        case Form.AND | Form.OR | Form.CALL if split := parts(draw, expr):
            unmet = [part for part in split[1] if distance(draw, part, truth)]
            needs_all = split[0] == truth
            for part in unmet[:1] if needs_all else unmet[:4]:
                yield from towards(draw, part, truth)
            if needs_all and len(unmet) > 1:
                for part in unmet:
                    draw = _any_of(draw, towards(draw, part, truth))
                yield draw
        case Form.COMPARE:
            yield from _compared(draw, expr.value if truth else _OPPOSITE[expr.value], *expr.args)
        case Form.CALL if expr.value == "broadcastable" and truth:
            yield from _broadcastable(draw, expr.args)
        case Form.IF:
            yield from towards(draw, expr.args[1 if draw.value(expr.args[0]) else 2], truth)
            yield from towards(draw, expr.args[0], not draw.value(expr.args[0]))
        case _:
            yield from with_value(draw, expr, truth)


def _broadcastable(draw: Draw, runs: tuple[Expr, ...]) -> Moves:
    for run, other in itertools.permutations(runs):
        pairs = zip(draw.value(run)[::-1], [*draw.value(other)[::-1], *[1] * 9], strict=False)
        sizes = [a if 1 in (a, b) or a == b else draw.rng.choice((b, b, 1)) for a, b in pairs]
        yield from with_value(draw, run, tuple(sizes[::-1]))


def redrawn(draw: Draw, expr: Expr) -> Moves:
    """Yield draws in which one of the free names that an expression reads is drawn again."""
    op, pending, listed = draw.op, expr.names(), options(draw.op)
    for name in pending:
        if isinstance(tensor := op.arguments.get(name), Input):
            found = [n for dims in tensor.shape.branches for d in dims for n in d.size.expr.names()]
            found += [dtype_choice(tensor), f"count {name}", f"given {name}"]
            found += [float32_choice(tensor)] if tensor.may_be_float32 else []
        else:
            found = op.lets[name].expr.names() if name in op.lets else [f"dtype {name}"]
        pending += [n for n in found if n not in pending and (n in op.symbols or n in listed)]
    free = [name for name in pending if name in draw.chosen]
    for name in draw.rng.choices(free, k=4) if free else ():
        changes = {name: draw.rng.choice(listed[name])} if name in listed else {}
        yield draw.changed(changes, without=name)


def _given(draw: Draw, name: str, given: bool) -> Moves:
    if given in options(draw.op).get(f"given {name}", ()):
        yield draw.changed({f"given {name}": given}).settled()


def _any_of(draw: Draw, moves: Moves) -> Draw:
    """Return one of the first few moves, or the draw itself if there is none."""
    return draw.rng.choice(list(itertools.islice(moves, 3)) or [draw])


def _all_of(draw: Draw, exprs: Iterable[Expr], targets: Iterable[object]) -> Moves:
    """Yield one draw that moves each expression towards its target in turn."""
    for expr, target in zip(exprs, targets, strict=True):
        if draw.value(expr) != target:
            draw = _any_of(draw, with_value(draw, expr, target))
    yield draw


def _compared(draw: Draw, operator: str, left: Expr, right: Expr) -> Moves:
    """Yield moves that make a comparison true, by changing either side."""
    rng = draw.rng
    if operator in ("is", "is not") and left.form == Form.NAME:
        name = draw.op.symbols[left.value].guard or left.value
        if isinstance(attr := draw.op.arguments.get(name), Attr):
            yield from with_value(draw, left, None if operator == "is" else draw.item(attr))
        yield from _given(draw, name, operator != "is")
        return
    a, b = draw.value(left), draw.value(right)
    if operator == "==":
        yield from with_value(draw, left, b)
        yield from with_value(draw, right, a)
    elif operator == "in":
        for item in rng.sample(b, min(len(b), 6)):
            yield from with_value(draw, left, item)
        yield from with_value(draw, right, (*b, a))
    elif operator in ("!=", "not in"):
        for step in (1, -1, rng.randint(-3, 3)) if type(a) is int else ():
            yield from with_value(draw, left, a + step)
            yield from with_value(draw, right, b + step) if operator == "!=" else ()
        if operator == "not in":
            yield from with_value(draw, right, tuple(item for item in b if item != a))
    else:
        low, high, a, b = (left, right, a, b) if "<" in operator else (right, left, b, a)
        gap = (operator in "<>") * (1 if type(a) is type(b) is int else abs(a - b) / 4 or 0.5)
        for slack in (0, rng.randint(1, 3)):
            yield from with_value(draw, low, b - gap - slack)
            yield from with_value(draw, high, a + gap + slack)


@_until_unevaluable
def with_value(draw: Draw, expr: Expr, target: Value) -> Moves:
    """Yield draws on which an expression may have the value `target`."""
    args = expr.args
    match expr.form:
        case Form.NAME:
            yield from _named(draw, expr.value, target)
        case Form.KNOWN:
            yield from with_value(draw, args[0], target)
        case Form.NEGATE:
            yield from with_value(draw, args[0], -target)
        case Form.BINARY:
            yield from _operand(draw, expr.value, args[0], args[1], target)
        case Form.CALL:
            yield from _argument(draw, expr.value, args, target)
        case Form.IF:
            is_first = bool(draw.value(args[0]))
            yield from with_value(draw, args[1 if is_first else 2], target)
            for flipped in itertools.islice(towards(draw, args[0], not is_first), 2):
                yield flipped
                yield from with_value(flipped, args[2 if is_first else 1], target)
        case Form.INDEX | Form.PART:
            items = list(draw.value(args[0]))
            items[draw.value(args[1])] = target
            yield from with_value(draw, args[0], tuple(items))
        case Form.LIST | Form.EACH:
            if (exprs := unrolled(draw, expr)) is not None and len(exprs) != len(target):
                draw = _any_of(draw, _with_length(draw, expr, len(target)))
                exprs = unrolled(draw, expr)
            yield from _all_of(draw, exprs, target) if exprs is not None else ()
        case Form.AND | Form.OR | Form.NOT | Form.COMPARE:
            yield from towards(draw, expr, target)


def _is_size(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_size, value))
    return value >= 0 and value == int(value)


def _whole(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(_whole, value))
    return value if value is None or isinstance(value, str) else int(value)


def _named(draw: Draw, name: str, target: Value) -> Moves:
    """Yield the move that assigns `target` to a name, if the name can take it."""
    op, attr = draw.op, draw.op.arguments.get(name)
    if name in op.lets:
        yield from with_value(draw, op.lets[name].expr, target)
    elif name in op.types:
        if target in op.types[name]:
            yield draw.changed({f"dtype {name}": target})
    elif isinstance(attr, Attr) and target is None:
        if attr.nullable:
            yield draw.changed({name: OMITTED})
    elif isinstance(attr, Attr):
        value = _whole(target) if attr.item_type in ("int", "size", "pair") else target
        if attr.is_list and not isinstance(value, tuple) and value not in attr.words:
            value = (value,)
        if not is_converted(attr):
            yield draw.changed({name: value})
        elif has_type(value, attr):
            old, rank = draw[name], draw.value(attr.rank.expr) if attr.rank else 0
            for given in spelled_like(attr, draw.as_given(attr), old, value, rank):
                yield draw.changed({name: given})
    elif attr is None and _is_size(target):
        if owner := draw.owner(name):
            if len(target) != len(draw[name]):
                draw = _any_of(draw, _with_length(draw, node(Form.NAME, owner.name), len(target)))
        elif isinstance(target, tuple) and len(target) > _LONGEST_RUN:
            return
        yield draw.changed({name: _whole(target)})


def _divisors(number: int) -> list[int]:
    tried = range(1, min(math.isqrt(number), _LARGEST_DIVISOR_TRIED) + 1)
    return sorted({d for n in tried if not number % n for d in (n, number // n)})


def _operand(draw: Draw, operator: str, left: Expr, right: Expr, target: Value) -> Moves:
    """Invert a binary operator: yield moves of either operand that may give `target`."""
    a, b, rng = draw.value(left), draw.value(right), draw.rng
    if isinstance(a, tuple):
        for cut in dict.fromkeys((len(a), max(len(target) - len(b), 0))):
            yield from _all_of(draw, (left, right), (target[:cut], target[cut:]))
    elif operator in ("+", "-"):
        yield from with_value(draw, left, target - b if operator == "+" else target + b)
        yield from with_value(draw, right, target - a if operator == "+" else a - target)
        if operator == "+" and type(target) is int and 1 < target < max(a, b):
            share = rng.randint(1, target - 1)
            yield from _all_of(draw, (left, right), (share, target - share))
    elif operator == "*":
        # Where it does not divide, the nearest on either side serve an inequality.
        for expr, other in ((left, b), (right, a)):
            exact = [target / other] if other and float in (type(a), type(b)) else []
            near = dict.fromkeys((target // other, -(-target // other))) if other else ()
            yield from (move for value in exact or near for move in with_value(draw, expr, value))
        if type(target) is int and target > 0:
            factor = rng.choice(_divisors(target))
            yield from _all_of(draw, (left, right), (factor, target // factor))
    elif operator == "%":
        above = a + (target - a) % b if b else a
        for value in dict.fromkeys((above, above - b, above + b * rng.randint(0, 2), target)):
            yield from with_value(draw, left, value)
        divisors = [d for d in _divisors(int(abs(a - target))) if d > target] or [target + 2]
        for divisor in {min(divisors, key=lambda d: abs(d - b)), rng.choice(divisors)}:
            yield from with_value(draw, right, divisor)
    else:
        rest = rng.randrange(b) if operator == "//" and type(b) is int and b > 0 else 0
        yield from (move for r in {0, rest} for move in with_value(draw, left, target * b + r))
        yield from with_value(draw, right, a // target) if target else ()


def _input(draw: Draw, tensor: Expr) -> Input:
    name = (tensor if tensor.form == Form.NAME else tensor.args[0]).value
    return {each.name: each for each in draw.op.inputs}[name]


def _shape(draw: Draw, tensor: Expr) -> Expr:
    """Return a tensor's shape in terms of its pattern."""
    owner, shape = _input(draw, tensor), node(Form.LIST, None)
    for dim in draw.dims(owner):
        size = dim.size.expr
        size = node(Form.INDEX, None, size, tensor.args[1]) if dim.name in owner.each else size
        shape = node(Form.BINARY, "+", shape, size if dim.is_run else node(Form.LIST, None, size))
    return shape


def _argument(draw: Draw, function: str, args: tuple[Expr, ...], target: Value) -> Moves:
    """Invert a function: yield moves of its arguments that may give `target`."""
    first, rng = args[0], draw.rng
    match function:
        case "dtype" if target in (tensor := _input(draw, first)).dtypes:
            changes: dict[str, object] = {dtype_choice(tensor): target}
            if tensor.may_be_float32:
                changes[float32_choice(tensor)] = False
                if target == "float32":
                    yield draw.changed({float32_choice(tensor): True})
            yield draw.changed(changes)
        case "result_type" if items := unrolled(draw, first):
            yield from (move for item in items for move in with_value(draw, item, target))
            yield from _all_of(draw, items, [target] * len(items))
        case "shape":
            yield from with_value(draw, _shape(draw, first), target)
        case "rank" | "size":
            outer = "len" if function == "rank" else "prod"
            yield from _argument(draw, outer, (_shape(draw, first),), target)
        case "len":
            yield from _with_length(draw, first, target)
        case "range" if len(args) == 1:
            yield from with_value(draw, first, len(target))
        case "sorted":
            yield from with_value(draw, first, tuple(rng.sample(target, len(target))))
        case "abs":
            yield from with_value(draw, first, target * rng.choice((1, -1)))
        case "minimum" | "maximum" | "broadcast":
            yield from (move for arg in args for move in with_value(draw, arg, target))
            yield from _all_of(draw, args, [target] * len(args))
        case "sum" | "prod" | "min" | "max":
            for numbers in _reducing_to(draw, function, draw.value(first), target):
                yield from with_value(draw, first, tuple(numbers))


def _reducing_to(
    draw: Draw, function: str, items: Value, target: Value
) -> Iterator[Iterable[object]]:
    """Yield lists like `items` whose sum, product, least or greatest is `target`."""
    rng, count = draw.rng, len(items)
    if not items:
        yield (target,)
        return
    place = rng.randrange(count)
    before, after = items[:place], items[place + 1 :]
    if function == "sum":
        yield *before, target - sum(before + after), *after
        if type(target) is int and target >= 0:
            yield even_parts(target, count)
            cuts = sorted(rng.randint(0, target) for _ in range(count - 1))
            yield (b - a for a, b in itertools.pairwise([0, *cuts, target]))
    elif function == "prod":
        if others := math.prod(before + after):
            yield from ((*before, n, *after) for n in {target // others, -(-target // others)})
        factors: list[int] = []
        for _ in range(count - 1):
            factors.append(rng.choice(_divisors(target // math.prod(factors)) or [1]))
        yield rng.sample([*factors, target // math.prod(factors)], count)
    else:
        clip = max if function == "min" else min
        yield (clip(item, target) for item in (*before, target, *after))


@_until_unevaluable
def _with_length(draw: Draw, items: Expr, length: int) -> Moves:
    """Yield moves that may give a list this length."""
    op, name = draw.op, items.value if items.form == Form.NAME else ""
    if name in op.lets:
        yield from _with_length(draw, op.lets[name].expr, length)
    elif isinstance(tensor := draw.owner(name) or op.arguments.get(name), Input):
        if tensor.count:
            yield from with_value(draw, tensor.count.expr, length)
        elif tensor.min_count <= length <= MAX_TENSORS:
            yield draw.changed({f"count {tensor.name}": length})
    elif items.form == Form.BINARY:
        for part, other in itertools.permutations(items.args):
            yield from _with_length(draw, part, max(length - len(draw.value(other)), 0))
    elif items.form == Form.EACH and len(items.args) > 2:
        # To count one item fewer or more, change whether one passes the filter.
        source, _, test = items.args
        is_short = len(draw.value(items)) < length
        places = list(range(min(len(draw.value(source)), MOST_ITEMS)))
        tests = [
            test.with_name(items.value, node(Form.INDEX, None, source, constant(place)))
            for place in draw.rng.sample(places, len(places))
        ]
        for each in [each for each in tests if distance(draw, each, is_short)][:2]:
            yield from towards(draw, each, is_short)
        yield from _with_length(draw, source, len(places) + (1 if is_short else -1))
    elif items.form == Form.EACH or (items.form, items.value) == (Form.CALL, "sorted"):
        yield from _with_length(draw, items.args[0], length)
    elif items.form != Form.LIST and 0 <= length <= MOST_ITEMS:
        values, attr = list(draw.value(items)), op.arguments.get(name)
        while len(values) > length:
            keeps_large = draw.recipe.is_large and None not in values
            values.remove(min(values) if keeps_large else draw.rng.choice(values))
        while len(values) < length:
            values.append(draw.item(attr) if isinstance(attr, Attr) else draw.size())
        yield from with_value(draw, items, tuple(values))
