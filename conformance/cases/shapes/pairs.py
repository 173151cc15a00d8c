"""Pairwise (all-pairs) coverage of settings, such as bfloat16 with `approximate`.

A kernel chooses its code by dtype and by flag, and a fault often hides in one combination. So each
dtype must meet each value of each flag, and the flags must meet each other. Two dtypes need not
meet, since an op with 15 dtypes of data and 8 of ids would then compile 120 times.

The pairs are made of the settings that valid calls have been seen to have, which leaves out what
the rules or a declaration forbid. A pair counts as covered only by a signature of the least
`bluntness`. The rest are covered greedily: a recipe fixes one missing pair, and takes for each
other setting the value that adds the most missing pairs.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping

from opspec.codegen.model import Attr, Op
from opspec.conformance.case import ArgumentDict, Arguments
from opspec.conformance.cases.shapes.recipes import (
    OMITTED,
    Choices,
    Recipe,
    Scale,
    dtype_choice,
    float32_choice,
)
from opspec.conformance.expected.interpreter import CallAnalysis
from opspec.conformance.tensors import arrays_in, dtype_of

#: A choice's name, as in a `Recipe`, and as much of its value as may choose a path in a kernel.
Setting = tuple[str, object]
Pair = frozenset[Setting]
_ATTEMPTS = 3
_DTYPE = "dtype "


def _is_listed(attr: Attr) -> bool:
    return not attr.is_list and bool(attr.choices or attr.type == "bool")


def _is_optional_number(attr: Attr) -> bool:
    return not attr.required and attr.item_type in ("int", "float", "size", "pair", "scalar")


def settings_of(op: Op, arguments: Arguments) -> dict[Setting, object]:
    """Return a call's settings, each with the value that a recipe would give it.

    An optional number is a flag too: it has its default, or it has not. So are a word, and an empty
    list of axes.
    """
    found: dict[Setting, object] = {}
    for tensor in (tensor for tensor in op.inputs if tensor.dtypes):
        given = arguments.get(tensor.name)
        for array in arrays_in(given)[:1]:
            setting = dtype_choice(tensor), dtype_of(array)
            if tensor.may_be_float32:  # An earlier input has given its type variable's setting.
                found[float32_choice(tensor), setting not in found] = setting not in found
            else:
                found[setting] = dtype_of(array)
        if tensor.optional:
            found[f"given {tensor.name}", given is not None] = given is not None
    for attr in op.attrs:
        value, choice = arguments.get(attr.name, attr.default), arguments.get(attr.name, OMITTED)
        if _is_listed(attr) or value in attr.words or (attr.type == "axes" and value == ()):
            found[attr.name, value] = choice
        elif _is_optional_number(attr) or attr.words:
            default = tuple(attr.default) if isinstance(attr.default, list) else attr.default
            found[attr.name, attr.name not in arguments or value == default] = choice
    return found


def pairs_of(settings: Mapping[Setting, object]) -> set[Pair]:
    """Return each setting alone, and paired with each other one. Two dtypes make no pair."""
    twos = itertools.combinations(settings, 2)
    return {frozenset([each]) for each in settings} | {
        frozenset((one, other))
        for one, other in twos
        if one[0] != other[0] and not (one[0].startswith(_DTYPE) and other[0].startswith(_DTYPE))
    }


def bluntness(op: Op, arguments: Arguments, analysis: CallAnalysis) -> float:
    """Count what may hide a fault in a valid signature: axes of size 1, scalars, and factors of 0.

    It is infinite if an input or every output is empty.
    """
    shapes = [array.shape for array in arrays_in(dict(arguments))]
    outputs = [shape for o in op.outputs if o.shape for _, shape, _ in analysis.describe(o, op)]
    if any(0 in shape for shape in shapes) or (outputs and all(0 in shape for shape in outputs)):
        return math.inf
    zeros = [
        attr
        for attr in op.attrs
        if attr.type in ("int", "float") and arguments.get(attr.name) == 0 and attr.default != 0
    ]
    return sum(shape.count(1) + (not shape) for shape in shapes) + len(zeros)


class PairSearch:
    """Finds the signatures for the pairs that are missing from those that it has been shown."""

    def __init__(self, op: Op, rng: random.Random) -> None:
        self._op, self._rng = op, rng
        self._choices: dict[Setting, list[object]] = {}
        #: For each pair that has been seen, the least bluntness of a signature that has it.
        self._best: dict[Pair, float] = {}

    def note(self, arguments: Arguments, blunt: float) -> None:
        """Take note of a valid signature."""
        settings = settings_of(self._op, arguments) if blunt < math.inf else {}
        for setting, choice in settings.items():
            self._choices.setdefault(setting, []).append(choice)
        for pair in pairs_of(settings):
            self._best[pair] = min(blunt, self._best.get(pair, math.inf))

    def _recipe(self, pinned: Pair, missing: set[Pair], choices: Choices) -> Recipe:
        chosen = dict.fromkeys(sorted(pinned, key=repr))
        for name in dict.fromkeys(name for name, _ in self._choices):
            if all(name != taken for taken, _ in chosen):
                own = [setting for setting in self._choices if setting[0] == name]
                self._rng.shuffle(own)
                best = max(own, key=lambda each: len(pairs_of(chosen | {each: None}) & missing))
                chosen[best] = None
        picked = {setting[0]: self._rng.choice(self._choices[setting]) for setting in chosen}
        return Recipe(Scale.NO_UNIT_AXES, choices | picked)

    def signatures(
        self,
        deal: Callable[[], Choices],
        solve: Callable[[Recipe], tuple[ArgumentDict, float] | None],
    ) -> Iterator[tuple[Recipe, ArgumentDict]]:
        """Yield a signature for each missing pair that the rules allow.

        `deal` gives a value for every choice, and `solve` a valid signature with its bluntness.
        """
        all_pairs = sorted(pairs_of(self._choices), key=lambda p: (-len(p), sorted(map(repr, p))))
        sharpest = min(self._best.values(), default=0)
        for pair in all_pairs:
            for _ in range(_ATTEMPTS):
                missing = {each for each in all_pairs if self._best.get(each, math.inf) > sharpest}
                if pair not in missing:
                    break
                recipe = self._recipe(pair, missing, deal())
                signature, blunt = solve(recipe) or ({}, math.inf)
                has = pairs_of(settings_of(self._op, signature))
                if pair in has and blunt < self._best.get(pair, math.inf):
                    self.note(signature, blunt)
                    yield recipe, signature
