"""The cases of one signature, and what they would add to a plan."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from opspec._base import dtypes
from opspec.conformance.case import Case
from opspec.conformance.cases.shapes.pairs import bluntness
from opspec.conformance.cases.shapes.recipes import size_names
from opspec.conformance.cases.shapes.signatures import numbers_in
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.reference import Reference
from opspec.conformance.kinds import HUGE, LARGE, TILE
from opspec.conformance.tensors import arrays_in

_LONG = 1000
_MILLION = 2**20


def _setting(value: object) -> object:
    """Return as much of an attribute's value as is likely to choose another path in a kernel."""
    if isinstance(value, tuple):
        return min(len(value), 2)
    is_special = isinstance(value, int) and value in (-1, 0, 1, 2)
    return value if is_special or isinstance(value, str) else None


@dataclass(eq=False)
class Group:
    """The generated cases of one signature."""

    cases: list[Case]
    reference: Reference

    @cached_property
    def rules(self) -> set[str]:
        return {
            b.rule
            for case in self.cases
            for b in Expectation.of(case, self.reference, False).analysis.broken[:1]
        }

    @cached_property
    def runs(self) -> bool:
        return Expectation.of(self.cases[0], self.reference, False).analysis.runs

    @cached_property
    def has_variable(self) -> bool:
        case = self.cases[0]
        takes_one = case.op.written_inputs or any(t.kind == "variable" for t in case.op.inputs)
        return case.layout == "variable" and bool(takes_one)

    @cached_property
    def excess(self) -> int:
        """How many more tensors than two its longest list has. Each costs as much again to trace."""
        lists = [value for value in self.cases[0].arguments.values() if isinstance(value, tuple)]
        return max([0, *(len(arrays_in(items)) - 2 for items in lists)])

    def special_value_rank(self, case: Case) -> tuple[bool, ...]:
        """Rank first the valid, finite cases, whose derivatives can be judged, and then repeated ids."""
        is_broken = bool(Expectation.of(case, self.reference, False).analysis.broken)
        return is_broken, bool(case.kinds & {"nan", "infinity"}), "duplicates" not in case.kinds

    @cached_property
    def sensitivity(self) -> tuple[int, ...]:
        """A key that ranks highest a small signature with ordinary dtypes and many arguments."""
        case = self.cases[0]
        return (
            not any(min(map(self.special_value_rank, self.cases))[:2]),
            not case.kinds & {"empty", "large"},
            case.size <= 200,
            not case.dtypes & {*dtypes.LOW_PRECISION, *dtypes.COMPLEX},
            all(array.size > 2 for array in case.arrays),
            any(array.ndim > 1 for array in case.arrays),
            len(self.cases) > 2,
            "size-1" not in case.kinds,
            not self.excess,
            sum(value is not None for value in case.arguments.values()),
            -case.size,
        )

    @cached_property
    def bluntness(self) -> float:
        """How much in the signature may hide a fault. A strided one may miss the kernel's usual path."""
        case = min(self.cases, key=self.special_value_rank)
        analysis = Expectation.of(case, self.reference, False).analysis
        if analysis.broken:
            return math.inf
        return bluntness(case.op, case.arguments, analysis) + (case.layout == "strided")

    @cached_property
    def _sizes(self) -> list[tuple[str, int]]:
        case = self.cases[0]
        names = Expectation.of(case, self.reference, False).analysis.names
        return [(n, size) for n in size_names(case.op) for size in numbers_in(names.get(n))]

    @cached_property
    def long_sizes(self) -> set[str]:
        return {name for name, size in self._sizes if size >= LARGE}

    @cached_property
    def edges(self) -> set[Hashable]:
        """How the sizes meet tiles: for each dimension and each set of them, in whole tiles or not."""
        case = self.cases[0]
        tiled = [(name, size) for name, size in self._sizes if size > 2 * TILE]
        ends = {(name, size % TILE == 0) for name, size in tiled}
        huge = {(name, "huge") for name, size in tiled if size > HUGE}
        together = {frozenset(pair) for pair in itertools.combinations(ends, 2)}
        millions = ["millions"] if case.size > _MILLION else []
        return {*ends, *huge, *together, len(tiled), *millions}

    @cached_property
    def features(self) -> set[Hashable]:
        case = self.cases[0]
        forms = case.kinds & {"empty", "scalar", "size-1", "large", "variable"}
        fragile = {(d, "large") for d in case.dtypes & set(dtypes.FRAGILE) if "large" in forms}
        settings = {(name, _setting(value)) for name, value in case.arguments.items()}
        empty = {
            (n, a.index(0))
            for n, a in enumerate(array.shape for array in case.arrays[:4])
            if 0 in a
        }
        expectation = Expectation.of(case, self.reference, False)
        results = [expectation.analysis.describe(o, case.op) for o in case.op.outputs if o.shape]
        if empty and all(0 not in shape for result in results for _, shape, _ in result):
            forms |= {"something from nothing"}
        # Kernels take other paths for long inputs.
        long = {
            (name, "long")
            for name, value in case.arguments.items()
            if any(max(array.shape, default=0) >= _LONG for array in arrays_in(value))
        }
        return {*long, *case.dtypes, *forms, *fragile, *settings, *empty}
