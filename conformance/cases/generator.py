"""Generates the cases of one op. The quick profile's are among the full profile's, but smoke's are its own.

Generation has two stages. The shape solver turns each recipe into a signature (see `shapes`), and
the value generator fills that signature several times, once for each theme (see `values`). Invalid
calls come from small changes to valid ones, and from unsolved draws. After the first round, further
cases cover what chance has missed: pairs of settings, memory layouts, and special values in long
rows.

All randomness comes from the op's name and the seed, so a case's id is the same in every run.
"""

from __future__ import annotations

import collections
import functools
import itertools
import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from opspec._base.diagnostics import FileErrors, Location, UsageError
from opspec.codegen.model import Op
from opspec.conformance.case import ArgumentDict, Arguments, Case
from opspec.conformance.cases.shapes.invalid_calls import perturbations
from opspec.conformance.cases.shapes.pairs import PairSearch, bluntness
from opspec.conformance.cases.shapes.recipes import Recipe, Recipes, Scale
from opspec.conformance.cases.shapes.short_sums import short_sums
from opspec.conformance.cases.shapes.signatures import ShapeSolver
from opspec.conformance.cases.steering import WHERE, Steering, blame, keeps_hints
from opspec.conformance.cases.values.filling import ValueGenerator
from opspec.conformance.cases.values.themes import FURTHER_THEMES, THEMES, Random
from opspec.conformance.cases.values.variants import Variants
from opspec.conformance.expected.closures import PastLimit
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator, interpret
from opspec.conformance.kinds import ORDINARY_ELEMENTS
from opspec.conformance.layouts import FORMS
from opspec.conformance.profiles import Profile
from opspec.conformance.tensors import arrays_in

_PERTURBED_BASES = 14
_GIVE_UP_AFTER = 8
# Small recipes, which are two of each scale; those with one long dimension; and those for tiles.
_RECIPES_IN_A_SAMPLE = 10, 1, 4
_MOST_ELEMENTS_IN_A_SAMPLE, _LEAST_FILLED_IN_A_SAMPLE = 200_000, 4
# The elements of all the cases of one ordinary signature, and of one round's cases.
_ELEMENTS_PER_SIGNATURE, _ELEMENTS_PER_ROUND = 400_000, 2**27
# A signature for tiles with at most this many elements gets this many themes.
_THEME_COUNTS_FOR_TILES = ((10_000, 4), (50_000, 2))
_THEMES_FOR_TILES = (
    "whole",
    "masked",
    "dominant",
    "whole",
    "offset",
    "masked",
    "ties",
    "sparse-special",
)


@contextmanager
def expressions_guarded(op: Op) -> Iterator[None]:
    """Report an expression that raises as a mistake in the spec, since a binding would raise it too."""
    try:
        yield
    except PastLimit as error:
        raise FileErrors.at(Location(op.path), str(error)) from None
    except UNEVALUABLE as error:
        message = f"an expression of {op.name} fails on a call that no earlier rule refuses: {type(error).__name__}: {error}"
        raise FileErrors.at(
            Location(op.path), f"{message}; guard it, or add a rule before it"
        ) from error


def _elements(arguments: ArgumentDict) -> int:
    return sum(array.size for array in arrays_in(arguments))


@dataclass(frozen=True)
class Shortfall:
    """What the generator could not cover, for the report."""

    #: What the generator gave up on.
    gaps: list[str] = field(default_factory=list)
    #: For each size that could not be made huge, the rule or limit that prevents it.
    held: dict[str, str] = field(default_factory=dict)
    #: What most often stood in the way of a valid call.
    obstacle: str = ""


class Generator:
    """Generates an op's cases. Call `cases` once, and then `shortfall`."""

    def __init__(self, op: Op, evaluator: Evaluator, steering: Steering, seed: int) -> None:
        self._op, self._evaluator, self._steering = op, evaluator, steering
        self._rng = rng = random.Random(f"{op.name} {seed}")
        self._seed, self._steered = seed, steering.steered(op)
        self._solver = ShapeSolver(self._steered, op, rng, evaluator)
        self._recipes = Recipes(op, rng)
        self._further = itertools.cycle(FURTHER_THEMES)
        self._with_tiles = itertools.cycle(_THEMES_FOR_TILES)
        self._tried = self._filled = self._left_out = 0
        # By rule, the signatures without an empty tensor for which no valid values were found.
        self._unfilled: collections.Counter[str] = collections.Counter()
        self._model_gaps: dict[str, None] = {}
        # For each signature, its case with plain values, if that is valid.
        self._plain: list[Case] = []

    def cases(self, profile: Profile) -> list[Case]:
        """Return the cases. Raises UsageError if no call meets `--where`."""
        cases: dict[str, Case] = {}
        with expressions_guarded(self._op):
            if profile.is_sample:
                cases = {case.id: case for case in self._sample()}
                if self._filled >= _LEAST_FILLED_IN_A_SAMPLE:
                    return list(cases.values())
            # Where valid calls are hard to find, a sample has too few and a whole round follows.
            for number in range(profile.rounds):
                for case in self._round(millions=1 + number * 3 // 2):
                    cases.setdefault(case.id, case)
                if not self._filled:
                    break
                for case in self._for_coverage() if number == 0 else ():
                    cases.setdefault(case.id, case)
            if profile.is_exhaustive:
                cases |= {case.id: case for case in self._models()}
            if self._filled:
                cases |= {case.id: case for case in self._short_sums()}
        # Empty tensors meet any condition on values, so they count only where no others were tried.
        if self._steering.where and not self._filled and (self._unfilled or not cases):
            raise UsageError(
                f"found no call of {self._op.name} that meets {self.shortfall().obstacle}"
            )
        return list(cases.values())

    def _obstacles(self) -> list[str]:
        """Return the rules that most often prevented a valid call, with any `--where`."""
        counts = self._unfilled or self._solver.obstacles
        most = max(counts.values(), default=0)
        found = [rule for rule, count in counts.most_common(3) if 3 * count >= most]
        asked = [rule.id for rule in self._steered.rules if rule.id.startswith(WHERE)]
        return found if set(found) & set(asked) else asked + found

    def shortfall(self) -> Shortfall:
        held = {name: blame(rule) for name, rule in self._solver.held.items()}
        return Shortfall(self._gaps(), held, " together with ".join(map(blame, self._obstacles())))

    def _gaps(self) -> list[str]:
        of_all = f"of {self._tried} signatures"
        gaps = [
            f"gave up on {count} {of_all}, for {blame(rule)}"
            for rule, count in self._solver.given_up.items()
        ]
        gaps += [
            f"found no valid values for {count} {of_all}, for {blame(rule)}"
            for rule, count in self._unfilled.items()
            if 10 * count > self._tried  # A few have none, such as one class and a blank.
        ]
        if self._left_out:
            gaps.append(f"left out {self._left_out} signatures, since the calls must be so large")
        return [*gaps, *self._model_gaps]

    def _round(self, millions: int) -> Iterator[Case]:
        """Yield one round of valid and invalid cases. The largest has `millions` of elements."""
        ordinary = list(self._recipes.ordinary())
        return self._from_recipes(ordinary, list(self._recipes.tiles(millions)), _PERTURBED_BASES)

    def _sample(self) -> Iterator[Case]:
        """Yield the cases of a few recipes of each kind, and some of those in other layouts."""
        rng, ordinary = self._rng, list(self._recipes.ordinary())
        long = [recipe for recipe in ordinary if recipe.is_large]
        tiles = [
            r
            for r in self._recipes.tiles(1)
            if r.elements <= _MOST_ELEMENTS_IN_A_SAMPLE and not r.huge
        ]
        small, long_count, tile_count = _RECIPES_IN_A_SAMPLE
        yield from self._from_recipes(
            [
                *self._recipes.typical(),
                *ordinary[:small],
                *rng.sample(long, min(len(long), long_count)),
            ],
            rng.sample(tiles, min(len(tiles), tile_count)),
            bases_to_perturb=1,
        )
        yield from Variants(
            self._op, self._evaluator, self._steering, self._plain
        ).in_other_layouts()

    def _from_recipes(
        self, ordinary: list[Recipe], tiles: list[Recipe], bases_to_perturb: int
    ) -> Iterator[Case]:
        bases, elements = list[ArgumentDict](), 0
        for number, recipe in enumerate([*ordinary, *tiles]):
            if number >= _GIVE_UP_AFTER and (not bases or (self._is_stuck and not self._filled)):
                break
            if elements > _ELEMENTS_PER_ROUND:
                self._left_out += 1
                continue
            self._tried += 1
            if (signature := self._solver.valid(recipe)) is not None:
                cases = self._filled_in(self._steered, signature, recipe)
                yield from cases
                elements += sum(case.size for case in cases)
                bases += [dict(case.arguments) for case in cases[:1] if not recipe.is_large]
        small = [base for base in bases if _elements(base) <= ORDINARY_ELEMENTS]
        chosen = self._rng.sample(small, min(len(small), bases_to_perturb))
        if len(chosen) < min(bases_to_perturb, 3):
            chosen += sorted(bases, key=_elements)[:3]
        changed = (
            change
            for base in chosen
            if _elements(base) <= 10 * _ELEMENTS_PER_SIGNATURE
            for change in perturbations(
                self._op, base, interpret(self._op, base, self._evaluator), self._rng
            )
        )
        drawn = (self._solver.any_call(r) for r in ordinary * 2 if not r.is_large)
        yield from self._invalid(itertools.chain(changed, (("drawn", c) for c in drawn if c)))

    def _bluntness(self, signature: Arguments) -> float:
        analysis = interpret(self._op, signature, self._evaluator, values=False)
        return bluntness(self._op, signature, analysis)

    def _for_coverage(self) -> Iterator[Case]:
        """Yield what chance has left out of the first round: pairs of settings, layouts, special rows."""
        search = PairSearch(self._op, self._rng)
        for case in self._plain:
            if not case.purpose and case.layout != "strided":
                search.note(case.arguments, self._bluntness(case.arguments))
        # A pair that the rules forbid is no gap, so this search keeps its own count of failures.
        solver = ShapeSolver(self._steered, self._op, self._rng, self._evaluator)

        def solve(recipe: Recipe) -> tuple[ArgumentDict, float] | None:
            signature = solver.valid(recipe)
            return None if signature is None else (signature, self._bluntness(signature))

        deal = functools.partial(self._recipes.deal, "pairs")
        elements = 0
        for recipe, signature in search.signatures(deal, solve):
            if elements > _ELEMENTS_PER_ROUND:
                self._left_out += 1
                continue
            self._tried += 1
            yield from (cases := self._filled_in(self._steered, signature, recipe))
            elements += sum(case.size for case in cases)
        variants = Variants(self._op, self._evaluator, self._steering, self._plain)
        yield from variants.in_other_layouts()
        yield from variants.with_special_rows()

    @property
    def _is_stuck(self) -> bool:
        return self._unfilled.total() > 4 * _GIVE_UP_AFTER

    def _models(self) -> Iterator[Case]:
        for recipe in self._recipes.models():
            op = self._steering.steered(self._op, recipe.conditions)
            solver = ShapeSolver(op, self._op, self._rng, self._evaluator)
            signature = solver.valid(recipe)
            cases = [] if signature is None else self._filled_in(op, signature, recipe)
            yield from cases
            if not cases:
                causes = " together with ".join(blame(r) for r, _ in solver.unmet.most_common(2))
                gap = f"no call has the sizes of the model {recipe.model}, for {causes or 'its values'}"
                self._model_gaps[gap] = None

    def _short_sums(self) -> Iterator[Case]:
        self._rng.seed(f"{self._op.name} {self._seed} short sums")  # The same in every profile.
        solver = ShapeSolver(self._steered, self._op, self._rng, self._evaluator)
        for recipe in short_sums(self._op, self._rng):
            if (signature := solver.valid(recipe)) is not None:
                yield from self._filled_in(self._steered, signature, recipe)

    def _themes(self, recipe: Recipe, elements: int) -> list[str]:
        """Choose the themes to fill a signature with: fewer, the more elements it has."""
        if (
            recipe.scale == Scale.NO_UNIT_AXES
        ):  # It covers a pair of settings. Other recipes cover values.
            return ["plain", "special", next(self._further)]
        if not recipe.purpose:
            themes = [*THEMES, "mixed", next(self._further), next(self._further)]
            fit = max(_ELEMENTS_PER_SIGNATURE // max(elements, 1), 2)
            return (
                themes if fit >= len(themes) else ["plain", *self._rng.sample(themes[1:], fit - 1)]
            )
        if recipe.huge and elements <= 10 * _ELEMENTS_PER_SIGNATURE:
            return ["plain", "whole"]
        count = next((count for most, count in _THEME_COUNTS_FOR_TILES if elements <= most), 1)
        themes = ["plain", *itertools.islice(self._with_tiles, count - 1)]
        # A masked tile shows only along the axis that the op reduces, which few signatures make long.
        if count > 1 and "masked" not in themes:
            themes.append("masked")
        return themes

    def _filled_in(self, op: Op, signature: ArgumentDict, recipe: Recipe) -> list[Case]:
        """Return the cases of a signature: valid ones, and some that break a rule on values."""
        rng, elements = Random(zlib.crc32(self._rng.randbytes(8))), _elements(signature)
        values = ValueGenerator(op, signature, self._evaluator, rng, self._steering)
        layout = self._rng.choice(FORMS if elements <= ORDINARY_ELEMENTS else FORMS[:1] * 4 + FORMS)
        if recipe.scale == Scale.NO_UNIT_AXES:  # A pair must reach the kernel's usual path.
            layout = "native"
        try:
            filled = [values.valid(theme) for theme in self._themes(recipe, elements)]
        except UNEVALUABLE:
            asked = [rule.id for rule in op.rules if rule.on_values and rule.id.startswith(WHERE)]
            if not asked:
                raise
            self._unfilled[asked[0]] += 1  # Such as an order among complex numbers.
            return []
        if all(array.size for array in arrays_in(signature)):
            self._filled += any(not broken for _, broken in filled)
            if all(broken for _, broken in filled) and all(map(all, recipe.sizes.values())):
                self._unfilled[filled[0][1][0]] += 1
        own = self._op.rule_errors
        calls = [call for call, broken in filled if all(rule in own for rule in broken)]
        if not recipe.purpose:
            bases = calls[:2]
        else:
            bases = calls[:1] if elements <= _THEME_COUNTS_FOR_TILES[0][0] else []
        rules = [rule for rule in self._op.rules if rule.on_values]
        calls += filter(None, (values.violating(call, rule) for rule in rules for call in bases))
        if op.hints.inputs and self._steering.finite:
            analyses = [interpret(self._op, call, self._evaluator) for call in calls]
            calls = list(itertools.compress(calls, map(self._steering.admits, calls, analyses)))
        cases = [Case(self._op, call, layout=layout, purpose=recipe.purpose) for call in calls]
        valid = [call for call, broken in filled if not broken]
        self._plain += [case for case in cases if valid and case.arguments is valid[0]]
        return cases

    def _invalid(self, calls: Iterator[tuple[str, ArgumentDict]]) -> Iterator[Case]:
        """Yield a few calls for each rule and kind of change; and a few that break two, to see which is reported.

        An attribute changed to a value that is still valid is kept too: it lies just inside a boundary.
        """
        op = self._op
        kept: collections.Counter[tuple[object, ...]] = collections.Counter()
        for kind, arguments in calls:
            analysis = interpret(op, arguments, self._evaluator)
            is_inside = kind.startswith("attribute") and not op.hints.inputs
            if analysis.runs and not (is_inside and keeps_hints(op, analysis)):
                continue
            rules = tuple(broken.rule for broken in analysis.broken)
            key = (rules, kind) if len(rules) < 2 else rules[:2]
            if kept[key] < (6 if kind == "drawn" else 2 if len(rules) < 2 else 1) and (
                self._steering.admits(arguments, analysis)
            ):
                kept[key] += 1
                yield Case(op, arguments)
