"""Generates the cases of one op. The quick profile's are among the full profile's, but smoke's are its own.

Generation has two stages. The shape solver turns each recipe into a signature (see `shapes`), and
the value generator fills that signature several times, once for each theme (see `values`). Invalid
calls come from small changes to valid ones, and from unsolved draws. After the first round, further
cases cover what chance has missed: each choice and form of an attribute, pairs of settings, memory
layouts, and special values in long rows. Last come large ints and calls like a model's.

All randomness comes from the op's name and the seed, so a case's id is the same in every run.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from opspec._base.diagnostics import FileErrors, Location, UsageError
from opspec.codegen.model import Op
from opspec.conformance.case import ArgumentDict, Arguments, Case
from opspec.conformance.cases.shapes import rare_calls
from opspec.conformance.cases.shapes.forms import Spelling
from opspec.conformance.cases.shapes.invalid_calls import perturbations
from opspec.conformance.cases.shapes.models import Windows, defaults, model_recipe
from opspec.conformance.cases.shapes.pairs import PairSearch, bluntness
from opspec.conformance.cases.shapes.recipes import Choices, Recipe, Recipes, Scale
from opspec.conformance.cases.shapes.short_sums import short_sums
from opspec.conformance.cases.shapes.signatures import ShapeSolver
from opspec.conformance.cases.steering import WHERE, Steering, blame, keeps_hints
from opspec.conformance.cases.values.filling import ValueGenerator
from opspec.conformance.cases.values.themes import (
    ELEMENTWISE_THEMES,
    FURTHER_THEMES,
    THEMES,
    Random,
)
from opspec.conformance.cases.values.variants import Variants
from opspec.conformance.expected.closures import PastLimit
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator, interpret
from opspec.conformance.kinds import ORDINARY_ELEMENTS, Purpose
from opspec.conformance.layouts import FORMS
from opspec.conformance.profiles import Profile
from opspec.conformance.tensors import arrays_in

_PERTURBED_BASES = 14
_GIVE_UP_AFTER = 8
# The searches for a call that is only wished for, and for one whose absence is reported.
_ATTEMPTS, _ATTEMPTS_FOR_A_CHOICE = 6, 80
_ELEMENTS_LIKE_A_MODEL = 20_000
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


def _looks_elementwise(op: Op) -> bool:
    """Say whether an op takes one tensor of any shape and at most dtypes, and gives that shape."""
    if len(op.inputs) != 1 or any(attr.type != "dtype" for attr in op.attrs):
        return False
    shape = op.inputs[0].shape
    is_any_shape = [dim.is_run for dim in shape.dims] == [True]
    return is_any_shape and all(str(output.pattern) == str(shape) for output in op.outputs)


def _elements(arguments: ArgumentDict) -> int:
    return sum(array.size for array in arrays_in(arguments))


def _causes(solver: ShapeSolver) -> str:
    rules = [blame(rule) for rule, _ in solver.unmet.most_common(2)]
    return " together with ".join(rules) or "its values"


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
        self._further_gaps: dict[str, None] = {}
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
            if self._filled:
                cases |= {case.id: case for case in self._short_sums()}
            if self._filled and not profile.is_sample:
                for case in itertools.chain(self._rare(), self._models(Purpose.LIKE_A_MODEL)):
                    cases.setdefault(case.id, case)
            if profile.is_exhaustive:
                cases |= {case.id: case for case in self._models(Purpose.MODEL)}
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
        return [*gaps, *self._further_gaps]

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
        yield from self._missing_values()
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

    def _is_filled(self, signature: Arguments) -> bool:
        return self._bluntness(signature) < math.inf

    def _attempts(
        self, recipe: Recipe, count: int, solver: ShapeSolver, recipes: Recipes
    ) -> Iterator[ArgumentDict]:
        """Yield what `count` searches find, each with other values for the choices left open."""
        scales = (recipe.scale, recipe.scale, Scale.SMALL, Scale.MEDIUM)
        for scale in itertools.islice(itertools.cycle(scales), count):
            each = replace(recipe, scale=scale, choices=recipes.deal("rare") | recipe.choices)
            draw = solver.attempt(
                each, max(_ELEMENTS_LIKE_A_MODEL, 2 * self._solver.least_elements)
            )
            if draw is not None and self._is_filled(signature := draw.arguments()):
                yield signature

    def _shown(self, arguments: Arguments) -> set[tuple[str, object]]:
        analysis = interpret(self._op, arguments, self._evaluator, values=False)
        if bluntness(self._op, arguments, analysis) == math.inf:
            return set()
        return rare_calls.shown_by(self._op, arguments, analysis)

    def _missing_values(self) -> Iterator[Case]:
        """Yield calls for the choices and forms of attributes that no valid call has had so far."""
        wanted = list(rare_calls.wanted(self._op))
        shown = {pair for case in self._plain if wanted for pair in self._shown(case.arguments)}
        for attr, value in wanted:
            if (attr.name, value) in shown:
                continue
            is_form, known = isinstance(value, Spelling), len(self._plain)
            given = (value,) if attr.is_list and value not in attr.words else value
            choices: Choices = {f"form {attr.name}": value} if is_form else {attr.name: given}
            recipe = Recipe(Scale.NO_UNIT_AXES, choices, held=() if is_form else (attr.name,))
            solver = ShapeSolver(self._steered, self._op, self._rng, self._evaluator)
            count = _ATTEMPTS if is_form or self._steering.where else _ATTEMPTS_FOR_A_CHOICE
            found = self._attempts(recipe, count, solver, self._recipes)
            having = (each for each in found if (attr.name, value) in self._shown(each))
            for signature in itertools.islice(having, 1 if is_form else 4):
                yield from self._filled_in(self._steered, signature, recipe)
            shown.update(*(self._shown(case.arguments) for case in self._plain[known:]))
            # The rules may well forbid a form, and `--where` a choice.
            if not ((attr.name, value) in shown or is_form or self._steering.where):
                gap = f"found no valid call with {attr.name}={value!r} that is not empty"
                self._further_gaps[f"{gap}, for {_causes(solver)}"] = None

    def _reseeded(self, phase: str) -> tuple[ShapeSolver, Recipes]:
        """Start a phase whose cases are the same in every profile."""
        self._rng.seed(f"{self._op.name} {self._seed} {phase}")
        solver = ShapeSolver(self._steered, self._op, self._rng, self._evaluator)
        return solver, Recipes(self._op, self._rng)

    def _rare(self) -> Iterator[Case]:
        """Yield each way to broadcast, large ints, and the layers of common networks."""
        (solver, recipes), op = self._reseeded("rare"), self._op
        common = recipes.common_dtypes()
        targets = [
            Recipe(Scale.NO_UNIT_AXES, runs, held=tuple(runs)) for runs in rare_calls.broadcasts(op)
        ]
        targets += [
            Recipe(Scale.NO_UNIT_AXES, common | {name: n}, purpose=Purpose.LARGE_INT, held=(name,))
            for name, n in rare_calls.large_ints(op, self._rng)
        ]
        if windows := Windows.of(op):  # As a model calls it, and then with any dtype and flags.
            targets += [*windows.recipes(common | defaults(op), 0), *windows.recipes({}, 1)]
        for recipe in targets:
            for signature in itertools.islice(
                self._attempts(recipe, _ATTEMPTS, solver, recipes), 1
            ):
                yield from self._filled_in(self._steered, signature, recipe)

    def _models(self, purpose: Purpose) -> Iterator[Case]:
        """Yield calls with the sizes of each of the spec's models: whole, or else scaled down."""
        (plain_solver, recipes), is_whole = self._reseeded(purpose), purpose == Purpose.MODEL
        usual = recipes.common_dtypes() | defaults(self._op)
        for (model, sizes), choices in itertools.product(self._op.sizes.items(), (usual, {})):
            recipe = model_recipe(self._op, sizes, choices, purpose)
            op = self._steering.steered(self._op, recipe.conditions)
            solver = ShapeSolver(op, self._op, self._rng, self._evaluator)
            dealt = (recipes.deal("model") | recipe.choices for _ in range(2 * _ATTEMPTS))
            draws = (solver.attempt(replace(recipe, choices=each)) for each in dealt)
            draw = next(
                (d for d in draws if d is not None and self._is_filled(d.arguments())), None
            )
            is_found = draw is not None
            if draw is not None and not is_whole:
                draw, op = plain_solver.scaled_down(draw, _ELEMENTS_LIKE_A_MODEL), self._steered
            cases = [] if draw is None else self._filled_in(op, draw.arguments(), recipe)
            yield from cases
            if not cases and (is_whole or not self._steering.where):
                gap = f"no call has the sizes of the model {model}, for {_causes(solver)}"
                if is_found and draw is None:
                    gap = f"the rules keep the model {model} so large that only `full` runs it"
                self._further_gaps[gap] = None

    def _short_sums(self) -> Iterator[Case]:
        solver, _ = self._reseeded("short sums")
        for recipe in short_sums(self._op, self._rng):
            if (signature := solver.valid(recipe)) is not None:
                yield from self._filled_in(self._steered, signature, recipe)

    def _themes(self, recipe: Recipe, elements: int) -> list[str]:
        """Choose the themes to fill a signature with: fewer, the more elements it has."""
        if recipe.purpose in (Purpose.LIKE_A_MODEL, Purpose.LARGE_INT):
            return ["plain", "whole"]
        if recipe.scale == Scale.NO_UNIT_AXES and self._op.attrs and _looks_elementwise(self._op):
            return ["plain", "special", "near-ties"]  # It covers a pair of dtypes.
        if recipe.scale == Scale.NO_UNIT_AXES and recipe.held:
            return ["plain", "special"]
        # It covers a pair of settings. Other recipes cover values.
        if recipe.scale == Scale.NO_UNIT_AXES:
            return ["plain", "special", next(self._further)]
        if not recipe.purpose:
            themes = [*THEMES, "mixed", next(self._further), next(self._further)]
            if _looks_elementwise(self._op):
                themes += ELEMENTWISE_THEMES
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
        scalars = [signature.get(attr.name) or 0 for attr in op.attrs if attr.dtype]
        if self._steering.finite and any(
            type(n) is float and not math.isfinite(n) for n in scalars
        ):
            return []
        rng, elements = Random(zlib.crc32(self._rng.randbytes(8))), _elements(signature)
        values = ValueGenerator(op, signature, self._evaluator, rng, self._steering)
        layout = self._rng.choice(FORMS if elements <= ORDINARY_ELEMENTS else FORMS[:1] * 4 + FORMS)
        # A pair, or a call like a model's, must reach the kernel's usual path.
        if recipe.scale == Scale.NO_UNIT_AXES or recipe.purpose == Purpose.LIKE_A_MODEL:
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
