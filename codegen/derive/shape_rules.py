"""Matches shape patterns: names their dimensions, and derives the rules on ranks and sizes.

Inputs are taken in their declared order, except that one waits while its pattern needs a name that
only a later input can bind. Each pattern is laid on its tensor: the items before a run of unknown
length count axes from the start, and those after it from the end. That gives a rule on the rank.
The first place where a name appears then binds it, and every other place becomes a rule that the
size there is equal.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opspec.codegen.derive.steps import Item, Steps, Underivable, Words
from opspec.codegen.language import building
from opspec.codegen.language.building import call, connect, indexed, key, literal
from opspec.codegen.language.expressions import INT, Expr, Form
from opspec.codegen.language.functions import binary, compare
from opspec.codegen.language.simplifier import simplified
from opspec.codegen.model import Attr, Dimension, Formula, Input, ShapePattern

_ZERO = literal(0)


def _total(lengths: list[Expr]) -> Expr:
    return simplified(functools.reduce(functools.partial(binary, "+"), lengths, _ZERO))


def _from_end(lengths: list[Expr], rank: Expr) -> Expr:
    """Return the axis at which items of these lengths start, if they end a shape."""
    total = _total(lengths)
    return (
        literal(-total.value)
        if total.form == Form.LITERAL and total.value
        else binary("-", rank, total)
    )


def _all(tests: list[Expr]) -> Expr:
    return connect(Form.AND, tests) if tests else literal(True)


def _without_known(expr: Expr) -> Expr:
    """Return the expression without its demand to be known while tracing."""
    return expr.args[0] if expr.form == Form.KNOWN else expr


def _by_branch(pattern: ShapePattern, values: list[Expr]) -> Expr:
    """Return the value for the branch of the pattern that applies."""
    if pattern.condition is None or values[0] == values[1]:
        return values[0]
    return building.conditional(_without_known(pattern.condition.expr), *values)


@dataclass
class _Match:
    """How one branch of a pattern lies on a tensor."""

    rank_tests: list[Expr]
    #: The rank that it needs, in words.
    needs: Words
    #: Where each item of the pattern stands in the tensor's shape.
    places: list[tuple[Dimension, Expr]]


class ShapeRules:
    def __init__(self, steps: Steps, ranks: Mapping[str, Formula], attrs: Sequence[Attr]) -> None:
        self._steps, self._ranks = steps, ranks
        least = {attr.name: attr.min.expr for attr in attrs if attr.min and not attr.when}
        #: The names that cannot be negative.
        self._non_negative = {
            n for n, bound in least.items() if bound.form == Form.LITERAL and bound.value >= 0
        }
        self._non_negative |= {attr.name for attr in attrs if attr.type == "axis"}
        self._non_negative |= {
            n for n, symbol in steps.symbols.items() if symbol.role == "dimension"
        }
        for name, formula in steps.lets.items():  # A let reads only those before it.
            if formula.expr.type == INT and self._never_negative(formula.expr):
                self._non_negative.add(name)

    def check(self, inputs: list[Input]) -> None:
        waiting = [tensor for tensor in inputs if tensor.kind != "nested"]
        for tensor in waiting:
            if tensor.count:
                self._check_count(tensor, _without_known(tensor.count.expr))
        while waiting:
            ready = next((n for n, each in enumerate(waiting) if not self._obstacle(each)), None)
            if ready is None:
                raise Underivable(waiting[0].name, self._obstacle(waiting[0]) or "")
            self._check_shape(waiting.pop(ready))

    def _check_count(self, tensor: Input, expected: Expr) -> None:
        whole = self._steps.item(tensor.name, False, tensor.optional)
        count = call("len", whole.expr)
        message: Words = [f"{tensor.name} has ", count, " tensors, but must have ", expected]
        require = compare("==", count, expected)
        self._steps.rule(tensor.name, "count", "InvalidArgumentError", require, message, whole)

    def _is_new(self, dim: Dimension) -> bool:
        name = dim.name or ""
        return (
            name not in self._steps.bound
            and name in self._steps.symbols
            and self._steps.symbols[name].role == "dimension"
        )

    def _length(self, dim: Dimension) -> Expr | None:
        """Return how many axes an item of a pattern takes, or None if it takes what is left."""
        if not dim.is_run:
            return literal(1)
        if not self._is_new(dim):
            return call("len", dim.size.expr)
        rank = self._ranks.get(dim.name or "")
        return rank.expr if rank else None

    def _obstacle(self, tensor: Input) -> str | None:
        """Say why the input's pattern cannot be matched yet, if it cannot."""
        branches = tensor.shape.branches
        fresh = [{dim.name for dim in dims if self._is_new(dim)} for dims in branches]
        if fresh[0] != fresh[-1]:
            return f"both branches of a conditional shape must name {', '.join(sorted(map(str, fresh[0] ^ fresh[-1])))}"
        for name in map(str, fresh[0]):
            if (
                tensor.may_be_absent
                and not self._steps.symbols[name].type.optional
                and name not in tensor.each
            ):
                return f"the shape of {tensor.name!r} needs {name!r}, which no other input settles first"
        for dims in branches:
            open_runs = [str(dim) for dim in dims if self._length(dim) is None]
            if len(open_runs) > 1:
                return (
                    f"the shape of {tensor.name!r} is ambiguous: nothing says where {open_runs[0]!r} ends and "
                    f"{open_runs[1]!r} starts; give the length of one under 'ranks'"
                )
            early = [
                self._ranks[str(d.name)].expr
                for d in dims
                if self._is_new(d) and d.name in self._ranks
            ]
            early += [d.size.expr for d in dims if d.is_run and not self._is_new(d)]
            early += [tensor.shape.condition.expr] if tensor.shape.condition else []
            late = [
                name
                for name in self._steps.missing(d.size.expr for d in dims)
                if name not in fresh[0]
            ]
            if missing := self._steps.missing(early) + late:
                return f"the shape of {tensor.name!r} needs {missing[0]!r}, which no other input settles first"
        return None

    def _never_negative(self, expr: Expr) -> bool:
        match expr.form:
            case Form.LITERAL:
                return expr.value >= 0
            case Form.NAME:
                return expr.value in self._non_negative
            case Form.CALL:
                return expr.value in ("len", "rank")
            case Form.KNOWN:
                return self._never_negative(expr.args[0])
            case Form.BINARY if expr.value in "+*":
                return all(map(self._never_negative, expr.args))
        return False

    def _match(self, dims: tuple[Dimension, ...], tensor: Expr) -> _Match:
        """Lay a pattern on a tensor. Items before its open run count from the start, and later ones from the end."""
        rank, shape = call("rank", tensor), call("shape", tensor)
        lengths = [self._length(dim) for dim in dims]
        gap = lengths.index(None) if None in lengths else len(dims)
        known = [length or _ZERO for length in lengths]
        edges = [
            _total(known[:k]) if k <= gap else _from_end(known[k:], rank) for k in range(len(dims))
        ]
        places = []
        for k, dim in enumerate(dims):
            start = None if edges[k] == _ZERO else key(edges[k])
            stop = key(edges[k + 1]) if k + 1 < len(dims) else None
            if not dim.is_run:
                places.append((dim, indexed(shape, key(edges[k]))))
            elif start or stop:
                places.append((dim, indexed(shape, building.sliced(start, stop, None))))
            else:
                places.append((dim, shape))
        total, is_open = _total(known), gap < len(dims)
        tests = []
        if not is_open or total != _ZERO:
            tests.append(compare(">=" if is_open else "==", rank, total))
        declared_ranks = [
            self._ranks[str(d.name)].expr for d in dims if self._is_new(d) and d.name in self._ranks
        ]
        tests += [
            compare(">=", length, _ZERO)
            for length in declared_ranks
            if not self._never_negative(length)
        ]
        return _Match(tests, ["at least " if is_open else "", total], places)

    def _check_shape(self, tensor: Input) -> None:
        steps, name, pattern = self._steps, tensor.name, tensor.shape
        item = steps.item(name, tensor.is_list, tensor.optional)
        matches = [self._match(dims, item.expr) for dims in pattern.branches]
        has: Words = [*item.shown, " has shape ", call("shape", item.expr), ", but "]
        if any(match.rank_tests for match in matches):
            is_one_rank = matches[0].needs == matches[-1].needs
            needs = [" needs rank ", *matches[0].needs] if is_one_rank else [" has another rank"]
            require = _by_branch(pattern, [_all(match.rank_tests) for match in matches])
            steps.rule(name, "rank", "ShapeError", require, [*has, str(pattern), *needs], item)
        dims = {dim.size.source: dim for match in matches for dim, _ in match.places}
        #: For each size, its places in each branch.
        places = {
            size: [[place for dim, place in m.places if dim.size.source == size] for m in matches]
            for size in dims
        }
        new = [size for size, dim in dims.items() if self._is_new(dim)]
        for size in new:
            place = _by_branch(pattern, [found[0] for found in places[size]])
            if size not in tensor.each:
                steps.bind(size, steps.from_first(tensor, place), name)
            elif item.loop:
                steps.bind(
                    size, building.for_each(item.loop.variable, item.loop.over.expr, place), name
                )
        for position, (size, dim) in enumerate(dims.items()):
            # The place that has just given a size its value needs no test.
            settled = size in new and (not tensor.is_list or size in tensor.each)
            untested = [found[settled:] for found in places[size]]
            if any(untested):
                self._check_size(tensor, item, has, dim, f"dim-{dim.name or position}", untested)

    def _check_size(
        self,
        tensor: Input,
        item: Item,
        has: Words,
        dim: Dimension,
        suffix: str,
        places: list[list[Expr]],
    ) -> None:
        steps, pattern, expected = self._steps, tensor.shape, dim.size.expr
        for name in tensor.each:
            expected = expected.with_name(name, indexed(steps.name(name), steps.index))
        tests = [_all([compare("==", place, expected) for place in found]) for found in places]
        message = [*has, f"must match {pattern}"]
        if expected.form != Form.LITERAL:
            message += [f" with {dim.size.source} = ", expected]
        steps.rule(tensor.name, suffix, "ShapeError", _by_branch(pattern, tests), message, item)
        repeats = dim.name and steps.symbols[dim.name].role == "dimension" and all(places)
        if repeats and not (item.when or item.loop):
            last = _by_branch(pattern, [found[-1] for found in places])
            steps.bind(dim.size.source, last, tensor.name)
