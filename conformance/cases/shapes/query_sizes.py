"""Finds sizes that meet the rules on queries, which the local search cannot invert.

A query is a black box, so it is probed, once for each value of the attributes that it reads:

1. With every size equal, which most rules on shapes allow, find the *forms* that it accepts: how
   many tensors a list has, and how long each run is.
2. In a form, find the *ties*: the smallest sets of sizes that it lets change together. For `einsum`
   they are the places of one letter.

A draw is then given an accepted form, and each tie one of the sizes that the draw had there.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from opspec.codegen.language.expressions import RUN, Expr, Form, Stage
from opspec.codegen.model import Op
from opspec.conformance.case import Value
from opspec.conformance.cases.shapes.conditions import Condition, distance
from opspec.conformance.cases.shapes.draws import Draw
from opspec.conformance.cases.shapes.recipes import size_names

_EQUAL, _OTHER = 2, 3
_LONGEST_RUN, _LONGEST_LIST, _LARGEST_TIE, _MOST_PROBES = 5, 4, 4, 2000
#: By name, the value of a dimension, a run or a list of either, with `_EQUAL` for every size.
_Form = tuple[tuple[str, Value], ...]


def _flat(value: Value) -> list[int]:
    return [n for item in value for n in _flat(item)] if isinstance(value, tuple) else [value]


def _filled(like: Value, sizes: Iterator[int]) -> Value:
    return tuple(_filled(item, sizes) for item in like) if isinstance(like, tuple) else next(sizes)


def _reached(op: Op, expr: Expr) -> Iterator[Expr]:
    """Yield the nodes of an expression, and of the lets and the inputs' shapes that it reads."""
    pending, seen = [expr], set[str]()
    inputs = {tensor.name: tensor for tensor in op.inputs}
    while pending:
        yield from (current := pending.pop()).walk()
        for name in (name for name in current.names() if name not in seen):
            seen.add(name)
            if name in op.lets:
                pending.append(op.lets[name].expr)
            elif name in inputs:
                pending += [dim.size.expr for dims in inputs[name].shape.branches for dim in dims]


def _asks_about_sizes(node: Expr) -> bool:
    return node.form == Form.QUERY and any(part.stage == Stage.SHAPE for part in node.walk())


class QuerySizes:
    def __init__(self, op: Op, conditions: Sequence[Condition]) -> None:
        reached = [(each.expr, list(_reached(op, each.expr))) for each in conditions if op.queries]
        asking = [nodes for _, nodes in reached if any(map(_asks_about_sizes, nodes))]
        names = {node.value for nodes in asking for node in nodes if node.form == Form.NAME}
        attrs = {attr.name for attr in op.attrs}
        self._sizes = [name for name in size_names(op) if name in names - attrs]
        self._attrs = sorted(names & attrs)
        # Other rules on the same names count too, since one may settle the ranks for a query.
        self._exprs = [
            expr
            for expr, nodes in reached
            if {n.value for n in nodes if n.form == Form.NAME} & op.symbols.keys() <= names
        ]
        self._forms: dict[str, list[_Form]] = {}
        self._ties: dict[tuple[str, _Form], list[tuple[int, ...]]] = {}

    def fitted(self, draw: Draw, pick: Callable[[list[int]], int] | None = None) -> Draw:
        """Return a draw like this that the queries accept, or else the same one.

        `pick` chooses a tie's size from those that the draw has there.
        """
        if not self._sizes or self._accepts(draw):
            return draw
        names = [name for name in self._sizes if name in draw.chosen]
        key = repr([names, *(draw.chosen.get(name) for name in self._attrs)])
        form = tuple((name, _filled(draw.chosen[name], itertools.repeat(_EQUAL))) for name in names)
        if not self._accepts(self._with(draw, form)):
            if key not in self._forms:
                forms = itertools.islice(self._all_forms(draw, names), _MOST_PROBES)
                self._forms[key] = [f for f in forms if self._accepts(self._with(draw, f))]
            if not self._forms[key]:
                return draw
            form = draw.rng.choice(self._forms[key])
        if (key, form) not in self._ties:
            self._ties[key, form] = self._find_ties(draw, form)
        own = [n for name, like in form for n in self._resized(draw, draw.chosen[name], like)]
        pick = pick or (max if draw.recipe.sizes else draw.rng.choice)
        changes = [(tie, pick([own[place] for place in tie])) for tie in self._ties[key, form]]
        # A size that may be 1 beside the rest of its tie broadcasts.
        changes += [((place,), 1) for place, size in enumerate(own) if size == 1]
        sizes = [_EQUAL] * len(own)
        for places, size in changes:
            tried = [size if place in places else old for place, old in enumerate(sizes)]
            if self._accepts(self._with(draw, form, tried)):
                sizes = tried
        return self._with(draw, form, sizes)

    def _accepts(self, draw: Draw) -> bool:
        return not any(distance(draw, expr) for expr in self._exprs)

    def _with(self, draw: Draw, form: _Form, sizes: Sequence[int] = ()) -> Draw:
        numbers = itertools.chain(sizes, itertools.repeat(_EQUAL))
        changes = {name: _filled(like, numbers) for name, like in form}
        for name, like in form:
            if (owner := draw.owner(name)) and not owner.count:
                changes[f"count {owner.name}"] = len(like)
        return draw.changed(changes)

    def _all_forms(self, draw: Draw, names: list[str]) -> Iterator[_Form]:
        """Yield the forms with short lists first."""
        runs = [(_EQUAL,) * length for length in range(_LONGEST_RUN + 1)]
        has_list = any(map(draw.owner, names))
        for count in range(1, _LONGEST_LIST + 1 if has_list else 2):
            values: list[Sequence[Value]] = []
            for name in names:
                kind = draw.op.symbols[name].type.required()
                if draw.owner(name):
                    items = runs if kind.item == RUN else [_EQUAL]
                    values.append(list(itertools.product(items, repeat=count)))
                else:
                    values.append(runs if kind == RUN else [_EQUAL])
            yield from (tuple(zip(names, each, strict=True)) for each in itertools.product(*values))

    def _find_ties(self, draw: Draw, form: _Form) -> list[tuple[int, ...]]:
        places = range(sum(len(_flat(like)) for _, like in form))
        free, ties = set(places), []
        for count in range(1, _LARGEST_TIE + 1):
            if math.comb(len(free), count) > _MOST_PROBES:
                break
            for tie in itertools.combinations(sorted(free), count):
                sizes = [_OTHER if place in tie else _EQUAL for place in places]
                if free.issuperset(tie) and self._accepts(self._with(draw, form, sizes)):
                    ties.append(tie)
                    free -= set(tie)
        return [*ties, tuple(sorted(free))] if free else ties

    def _resized(self, draw: Draw, value: Value, like: Value) -> list[int]:
        """Return a size for each of `like`: those of `value`, less the smallest or with new ones."""
        if isinstance(like, tuple) and like and isinstance(like[0], tuple):
            runs = zip(itertools.chain(value, itertools.repeat(())), like, strict=False)
            return [size for run, each in runs for size in self._resized(draw, run, each)]
        sizes, count = _flat(value), len(_flat(like))
        while len(sizes) > count:
            sizes.remove(min(sizes))
        while len(sizes) < count:
            sizes.insert(draw.rng.randint(0, len(sizes)), draw.size())
        return sizes
