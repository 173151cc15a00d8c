"""The shape solver: finds the dtypes, shapes and attributes of a valid call.

Such a call, with zeros in its tensors, is a *signature*. Random shapes almost never satisfy rules
such as `heads % kv_heads == 0`, so this treats the op as a constraint satisfaction problem and
solves it by stochastic local search, in the manner of WalkSAT and min-conflicts:

- The variables are the call's free names: dimensions, runs of dimensions, dtypes and attributes.
  A `Draw` is one assignment of them (see `draws`).
- The hard constraints are the rules that read no tensor values (see `conditions`). An assignment's
  cost is the number of comparisons that it violates.
- The soft constraints are the targets in a `Recipe`, such as bfloat16 with 257 rows (see `recipes`).
- An assignment's neighbours come from inverting a violated constraint (see `moves`).

A search starts at a random assignment that has the recipe's targets. Each step picks a violated
constraint at random, and goes to the neighbour of least cost, even if that is uphill. Ties go to
the one nearest to the targets, and visited assignments are tabu. After `_STEPS` steps the search
restarts. The first restarts hold the targets fixed, and later ones relax them (`_ATTEMPTS`). A
solution with too many elements is then shrunk, by halving one size at a time and solving again.

The search is incomplete, so a failure does not prove that no call exists. It counts the rules that
were in its way, for the report. It is sound, because the interpreter checks every solution.
"""

from __future__ import annotations

import collections
import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from opspec.codegen.model import Op
from opspec.conformance.case import ArgumentDict
from opspec.conformance.cases.shapes import moves
from opspec.conformance.cases.shapes.conditions import Condition, conditions, violations
from opspec.conformance.cases.shapes.draws import Draw
from opspec.conformance.cases.shapes.query_sizes import QuerySizes
from opspec.conformance.cases.shapes.recipes import Recipe, Scale, options, size_names
from opspec.conformance.expected.closures import PastLimit
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator, interpret
from opspec.conformance.tensors import arrays_in

#: No tensor has more elements, whatever the rules or a model ask for.
MOST_ELEMENTS = 2**28
_USUAL_RANK = 6
# The longest size that a model's call keeps, such as a filter's, and how far it may pass its limit.
_SHORT, _MOST_EXCESS = 11, 16
_STEPS, _MOVES_PER_STEP, _SHRINKS = 14, 24, 40
# For each restart, whether the recipe's choices are held fixed, and whether its sizes are.
_ATTEMPTS = (
    *[(True, True)] * 3,
    *[(False, True), (True, False)] * 2,
    *[(False, False)] * 9,
)
_TOO_LARGE = "the limit on a tensor's size"
# The value of a dimension, of a run, or of a list of either.
_Sizes = int | tuple["_Sizes", ...]


class _Solution(NamedTuple):
    draw: Draw
    #: The elements of its largest tensor, and of them all.
    largest: int
    total: int
    rank: int
    #: Whether the rules allowed the recipe's sizes.
    kept_sizes: bool = True


def numbers_in(value: object) -> list[int]:
    """Return the sizes in the value of a dimension, a run or a list of runs."""
    if isinstance(value, tuple):
        return [number for item in value for number in numbers_in(item)]
    return [value] if type(value) is int else []


def _is_huge(found: _Solution, name: str) -> bool:
    return sum(numbers_in(found.draw.chosen.get(name))) >= 2**16


def _size_deviation(draw: Draw) -> float:
    """Measure how far the sizes are from their targets, by log ratio and by remainder mod 16."""
    deviation = 0.0
    for name, targets in draw.recipe.sizes.items():
        found = numbers_in(draw.chosen.get(name))
        if draw.owner(name):
            found.append(sum(found))
        for size in targets:
            gaps = {n: abs(math.log((abs(n) + 1) / (size + 1))) for n in found}
            gaps = {n: gap + (n % 16 != size % 16) / 2 for n, gap in gaps.items()}
            deviation += min(gaps.values(), default=20)
            if found:
                found.remove(min(gaps, key=gaps.__getitem__))
    return deviation


def _smaller(value: _Sizes, largest: int) -> _Sizes:
    """Return a size or a run with `largest` about halved. Above 40, it keeps its remainder mod 16."""
    if isinstance(value, tuple):
        return tuple(_smaller(item, largest) for item in value)
    rest = (value + 8) % 16 - 8
    halved = (value - rest) // 32 * 16 + rest if value > 40 else value // 2
    return halved if value >= largest - 1 and value > 1 else value


class ShapeSolver:
    """Solves recipes for one op, and counts the rules that it could not satisfy.

    `spec` is the op as written. `op` also has a rule for each hint and `--where` (see `steering`).
    """

    def __init__(self, op: Op, spec: Op, rng: random.Random, evaluator: Evaluator) -> None:
        self._op, self._spec, self._rng, self._evaluator = op, spec, rng, evaluator
        self._conditions, self._options, self._sizes = conditions(op), options(op), size_names(op)
        self._queries = QuerySizes(op, self._conditions)
        #: For each search that failed, the rule that was most often in its way.
        self.given_up: collections.Counter[str] = collections.Counter()
        #: How often each rule was in the way of those searches.
        self.obstacles: collections.Counter[str] = collections.Counter()
        #: For each size that could not be made huge, the rule or limit that prevents it.
        self.held: dict[str, str] = {}
        #: The rules that the last search left unmet, by how often.
        self.unmet: collections.Counter[str] = collections.Counter()

    def _draw(self, recipe: Recipe) -> Draw:
        return Draw(self._op, recipe, self._rng, self._evaluator).settled()

    def any_call(self, recipe: Recipe) -> ArgumentDict | None:
        """Return a small random call, valid or not, or None if it is too large or cannot be built."""
        try:
            arguments = self._draw(recipe).arguments()
        except PastLimit:
            raise
        except UNEVALUABLE:
            return None
        shapes = [array.shape for array in arrays_in(arguments)]
        is_small = all(len(s) <= _USUAL_RANK and _elements(s) <= recipe.elements for s in shapes)
        return arguments if is_small else None

    @cached_property
    def least_elements(self) -> int:
        """An estimate of the smallest that the largest tensor of a valid call can be."""
        found = (self._search(self._any_choices(Recipe(Scale.SMALL)), 0) for _ in range(3))
        return min((each.largest for each in found if each), default=0)

    def _any_choices(self, recipe: Recipe) -> Recipe:
        return replace(recipe, choices={n: self._rng.choice(v) for n, v in self._options.items()})

    def valid(self, recipe: Recipe) -> ArgumentDict | None:
        """Return a valid signature as near to the recipe as the rules allow, or None."""
        # Where the rules ask for large tensors, leave room for the other sizes to vary.
        room = min(6 * self.least_elements, self.least_elements + 2_000_000)
        found = self._search(recipe, max(recipe.elements, room))
        blamed = next((rule for rule, _ in self.unmet.most_common(1)), _TOO_LARGE)
        if not found:
            self.given_up[blamed] += 1
            self.obstacles += self.unmet
            return None
        if name := recipe.huge:
            if found.kept_sizes and not _is_huge(found, name) and recipe.more_elements:
                larger = self._search(recipe, recipe.more_elements)
                found = larger if larger and _is_huge(larger, name) else found
            self.held[name] = _TOO_LARGE if found.kept_sizes else blamed
            if _is_huge(found, name):
                del self.held[name]
        return found.draw.arguments()

    def attempt(self, recipe: Recipe, elements: int = MOST_ELEMENTS) -> Draw | None:
        """Search once, for a valid draw that has what the recipe holds and is small enough as it is."""
        draw = self._local_search(self._draw(recipe), False, False)
        found = None if draw is None else self._measured(draw)
        if found and found.largest > elements:
            self.unmet[_TOO_LARGE] += 1
        return draw if found and found.largest <= elements else None

    def scaled_down(self, draw: Draw, elements: int) -> Draw | None:
        """Cut a model's batch, and then its longest sizes. Keep its attributes and short sizes.

        An attribute that keeps the call far too large, such as a count of groups, may then change.
        """
        sizes = {name: numbers_in(draw.chosen.get(name)) for name in self._sizes}
        batch = next((dim.name for t in self._op.inputs[:1] for dim in t.shape.dims[:1]), None)
        first_rank = max((a.ndim for a in arrays_in(draw.arguments())[:1]), default=0)
        short = [name for name in sizes if max(sizes[name], default=0) <= _SHORT]
        attrs = [attr.name for attr in self._op.attrs if attr.name not in sizes]
        for held in (short + attrs, short, []):
            recipe = replace(draw.recipe, held=tuple(n for n in held if n in draw.chosen))
            start = Draw(self._op, recipe, self._rng, self._evaluator, **draw.chosen)
            if not (found := self._measured(start)):
                return None
            # In an image the first axis is the batch. Of a matrix it is the rows, which matter.
            if batch and type(draw.chosen.get(batch)) is int and first_rank > 2:
                cut = start.changed({batch: min(draw.chosen[batch], 2)})
                if found.largest > elements and not self._unmet(cut):
                    found = self._measured(cut) or found
            found = self._fitted(found, elements, _SHORT if held else 1)
            if found.largest <= _MOST_EXCESS * elements:
                return found.draw
            draw = found.draw
        return None

    def _search(self, recipe: Recipe, elements: int) -> _Solution | None:
        """Search with restarts, for a solution whose tensors have about `elements` at most."""
        self.unmet = collections.Counter()
        for number, keeps in enumerate(_ATTEMPTS):
            is_late = number > len(_ATTEMPTS) - 4
            start = self._any_choices(replace(recipe, sizes={})) if is_late else recipe
            draw = self._local_search(self._queries.fitted(self._draw(start)), *keeps)
            if draw is not None and (found := self._measured(draw)):
                found = self._fitted(found, elements)._replace(kept_sizes=keeps[1] and not is_late)
                # `elements` leaves room for what the rules need, so any excess is due to the recipe.
                if found.largest > (2 * elements if elements and not is_late else MOST_ELEMENTS):
                    self.unmet[_TOO_LARGE] += 1
                elif found.rank <= _USUAL_RANK or is_late:
                    return found
        return None

    def _unmet(self, draw: Draw) -> list[tuple[Condition, int]]:
        return [(c, cost) for c in self._conditions if (cost := violations(draw, c))]

    def _zeros(self, draw: Draw) -> int:
        return sum(numbers_in(draw.chosen.get(name)).count(0) for name in self._sizes)

    def _local_search(self, start: Draw, keeps_choices: bool, keeps_sizes: bool) -> Draw | None:
        """Return an assignment near `start` that satisfies every constraint, or None."""
        draw, unmet, seen = start, self._unmet(start), {repr(start.chosen)}
        deviation, zeros, stuck = _size_deviation(start), self._zeros(start), list[str]()
        for _ in range(_STEPS):
            if not unmet:
                return draw
            condition, ranked = self._rng.choice(unmet)[0], []
            stuck.append(condition.rule)
            proposed = itertools.islice(moves.towards(draw, condition.expr, True), _MOVES_PER_STEP)
            for is_random, move in (
                *((False, move) for move in proposed),
                *((True, move) for move in moves.redrawn(draw, condition.expr)),
            ):
                changed = sum(move.chosen[name] != start.chosen[name] for name in self._options)
                moved = _size_deviation(move) - deviation
                is_forbidden = (keeps_choices and changed) or (keeps_sizes and moved > 1e-9)
                if any(move.chosen.get(n) != start.chosen[n] for n in start.recipe.held):
                    continue
                if is_forbidden or repr(move.chosen) in seen:
                    continue
                left, emptied = self._unmet(move), max(self._zeros(move) - zeros, 0)
                # An empty tensor satisfies most rules but tests little, so a new 0 has a penalty.
                cost = sum(each for _, each in left) + 1.5 * emptied
                ranked.append(((cost, changed, moved, is_random, self._rng.random()), move, left))
            if not ranked:
                break
            _, draw, unmet = min(ranked, key=lambda entry: entry[0])
            seen.add(repr(draw.chosen))
        if unmet and not keeps_choices:  # Otherwise another dtype or choice might have met them.
            in_the_way = {*stuck[-4:], *(condition.rule for condition, _ in unmet)}
            # Of rules that are in the way equally often, the one where the search ended is blamed.
            self.unmet.update(rule for rule in dict.fromkeys(stuck[::-1]) if rule in in_the_way)
        return None if unmet else draw

    def _measured(self, draw: Draw) -> _Solution | None:
        """Return the draw with its size if the interpreter accepts it. An unguarded rule may raise."""
        op = self._spec
        try:
            arguments = draw.arguments()
        except UNEVALUABLE:
            return None
        try:
            analysis = interpret(op, arguments, self._evaluator, values=False)
            self.unmet.update(broken.rule for broken in analysis.broken[:1])
            if analysis.broken:
                return None
            shapes = [s for o in op.outputs if o.shape for _, s, _ in analysis.describe(o, op)]
        except PastLimit:
            if draw.recipe.is_large:  # The rule may be within the limit at ordinary sizes.
                return None
            raise
        shapes += [array.shape for array in arrays_in(arguments)]
        counts = list(map(_elements, shapes))
        return _Solution(
            draw, max(counts, default=0), sum(counts), max(map(len, shapes), default=0)
        )

    def _cuts(self, draw: Draw, kept: int) -> Iterator[Draw]:
        """Yield draws with one size halved: the largest first, and the target sizes last."""
        cuts = []
        for name in self._sizes:
            numbers = numbers_in(draw.chosen.get(name))
            for size in (size for size in set(numbers) if size > kept):
                is_target = name in draw.recipe.sizes and size > 5
                cuts.append((is_target, -size, self._rng.random(), name))
        for _, size, _, name in sorted(cuts):
            value = draw.chosen[name]
            is_run = isinstance(value, tuple) and not draw.owner(name)
            place = value.index(-size) if is_run else 0
            cut = _smaller(value[place] if is_run else value, -size)
            yield draw.changed(
                {name: (*value[:place], cut, *value[place + 1 :]) if is_run else cut}
            )

    def _fitted(self, found: _Solution, elements: int, kept: int = 1) -> _Solution:
        """Cut sizes above `kept` until no tensor has more than `elements`, or the rules allow no less."""
        unmet, zeros = self.unmet.copy(), self._zeros(found.draw)
        for _ in range(_SHRINKS):
            if found.largest <= elements:
                break
            cuts = (self._queries.fitted(cut, min) for cut in self._cuts(found.draw, kept))
            solved = (self._local_search(cut, True, False) for cut in cuts)
            whole = (d for d in solved if d is not None and self._zeros(d) <= zeros)
            smaller = (f for f in map(self._measured, whole) if f and f.total < found.total)
            if not (next_found := next(smaller, None)):
                break
            found = next_found
        self.unmet = unmet
        return found


def _elements(shape: tuple[int | None, ...]) -> int:
    return math.prod(size or 1 for size in shape)
