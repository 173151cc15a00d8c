"""Chooses which of an op's cases each mode of a backend runs.

A new signature costs a compilation and new values cost next to nothing. So the cases are grouped by
signature, and a mode takes whole groups, as many as its budget in the profile allows.

Choosing them is a greedy set cover. Each group has features: its dtypes, its attributes' values,
whether it is empty or long, and the rules that it breaks. The planner takes the group that adds most,
again and again. A feature that an earlier mode has had counts for less, so the modes of a backend
together cover more than any one. Signatures for tiles are chosen in the same way, by how their sizes
meet a tile's edges.

On top come the cases that no budget may leave out: every pair of settings and every layout, which
`coverage` chooses, and a few for each known limitation. A user's function gets them in each of its
modes. A binding has many modes over one kernel, so it gets them in the cheapest.
"""

from __future__ import annotations

import collections
import itertools
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from opspec._base import dtypes
from opspec.backend import Mode
from opspec.conformance import layouts
from opspec.conformance.case import Case, CaseLike
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.finite_differences import FiniteDifferences
from opspec.conformance.expected.reference import Reference
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.hessians import has_hessian
from opspec.conformance.judging.limitations import Limitation
from opspec.conformance.kinds import Purpose
from opspec.conformance.profiles import Profile
from opspec.conformance.running.planning import coverage
from opspec.conformance.running.planning.groups import Group
from opspec.conformance.running.planning.received import has_its_layout, received

_C = TypeVar("_C", bound=CaseLike)
# An optional mode's signatures in an exhaustive profile, beyond its first.
_MORE_FOR_OPTIONAL = 6
# Where a mode that compiles nothing runs every golden vector, `quick` compiles one in this many.
_RECORDED_IN_ONE_OF = 6
# The cases of one signature, for a mode that runs once for each element.
_CASES_BY_ELEMENT = 4
# The signatures that are searched for one with second derivatives.
_SEARCHED = 16


def one_of_each_origin(recorded: Sequence[_C]) -> list[_C]:
    """Return the first example and the first golden vector. A case's label begins with which it is."""
    return list({case.label.partition(" ")[0]: case for case in reversed(recorded)}.values())


def _for_tiles(groups: list[Group], budget: int) -> list[Group]:
    """Choose the signatures whose sizes meet tiles in most ways. Of equal ones, the smaller."""
    chosen: list[Group] = []
    uses: collections.Counter[Any] = collections.Counter()

    def worth(group: Group) -> tuple[float, int]:
        # A pair of dimensions counts for less than a dimension.
        gain = math.fsum(
            0.1 ** uses[e] / (4 if isinstance(e, frozenset) else 1) for e in group.edges
        )
        return round(gain, 3), -group.cases[0].size

    left = list(groups)
    while left and len(chosen) < budget:
        chosen.append(best := max(left, key=worth))
        left.remove(best)
        uses.update(best.edges)
    return chosen


class Planner:
    """`applies` says whether a case can be run in a mode."""

    def __init__(
        self,
        cases: list[Case],
        reference: Reference,
        profile: Profile,
        applies: Callable[[Case, Mode, Implementation], bool],
    ) -> None:
        self._reference, self._profile, self._applies = reference, profile, applies
        self._recorded: list[Case] = []
        self._in_other_layouts: list[Case] = []
        self._special_rows: list[Case] = []
        grouped = collections.defaultdict(list)
        for case in cases:
            if case.recorded:
                self._recorded.append(case)
            elif case.layout not in layouts.FORMS:
                self._in_other_layouts.append(case)
            elif case.purpose == Purpose.SPECIAL_ROWS:
                self._special_rows.append(case)
            else:
                grouped[case.signature].append(case)
        self._all = [Group(members, reference) for members in grouped.values()]
        self._groups = [group for group in self._all if not group.cases[0].purpose]

    def _expect(self, case: Case, mode: Mode) -> Expectation:
        return Expectation.of(case, self._reference, mode.narrows)

    def _leads(self, mode: Mode, implementation: Implementation) -> bool:
        """Say whether a mode is the cheapest for many signatures, of those with its dtypes and gradients."""
        alike = [
            other
            for other in implementation.modes
            if (other.gradient, other.narrows) == (mode.gradient, mode.narrows)
            and not other.optional
            and not (self._reference.op.data_dependent and other.static_outputs)
        ]
        return mode is min(alike, key=lambda other: (other.cost > 0, not other.joins), default=None)

    def _large(
        self, mode: Mode, implementation: Implementation, usable: Callable[[Case], bool]
    ) -> list[Group]:
        """Return a mode's groups for tiles, and those with real models' sizes if it gets many."""
        budget = self._profile.budget(mode, implementation.is_binding).tiles
        large = [
            g for g in self._all if budget and g.cases[0].purpose and any(map(usable, g.cases))
        ]
        models = [group for group in large if group.cases[0].purpose != Purpose.TILES]
        tiles = _for_tiles([group for group in large if group not in models], budget)
        if not implementation.is_binding or self._profile.is_exhaustive:
            return tiles + models if budget > 2 else tiles
        if self._leads(mode, implementation) and not mode.gradient and budget > 2:
            return tiles + models
        # A binding's modes share one kernel, so the others get one call like a model's.
        alike = [g for g in models if g.cases[0].purpose == Purpose.LIKE_A_MODEL]
        sums = [g for g in models if g.cases[0].purpose == Purpose.SHORT_SUMS]
        return tiles + sums + alike[:1] if budget > 2 else tiles

    def plan(
        self,
        implementation: Implementation,
        modes: list[Mode],
        limitations: Callable[[Mode], Iterable[Limitation]],
    ) -> dict[str, list[Case]]:
        """Return the cases of each mode. Choosing modes on the command line changes no mode's cases."""
        plans, is_sample = {}, self._profile.is_sample
        uses: collections.Counter[Any] = collections.Counter()
        costly = [mode for mode in implementation.modes if mode.cost and not mode.optional]
        for mode in implementation.modes:
            if mode.optional and mode not in modes:
                continue

            def usable(case: Case, mode: Mode = mode) -> bool:
                return self._applies(case, mode, implementation)

            recorded = [case for case in self._recorded if usable(case)]
            valid = [g for g in self._groups if g.runs and any(map(usable, g.cases))]
            if mode.optional:
                cases = self._few(mode, usable, valid)
                recorded = recorded if self._profile.is_exhaustive else []
            else:
                chosen = self._within_budget(mode, implementation, usable, valid, uses)
                cases = [case for group in chosen for case in group.cases if usable(case)]
                if not implementation.is_binding or (
                    self._leads(mode, implementation) and not is_sample
                ):
                    cases += filter(usable, coverage.for_pairs(valid, chosen, mode, implementation))
                cases += self._variants(mode, implementation, usable)
                if is_sample and mode.budget_class != "plain":
                    recorded = self._few_recorded(recorded, mode)
                elif mode.cost and not self._profile.is_exhaustive:
                    recorded = [
                        c for c in recorded if self._turn(c, implementation, costly) is mode
                    ]
            if not is_sample:
                cases += self._limited(limitations(mode), mode, implementation, usable)
            plans[mode.name] = recorded + list(dict.fromkeys(cases))
        return plans

    def _few_recorded(self, recorded: list[Case], mode: Mode) -> list[Case]:
        """Return an example and a golden vector, where they share a compilation or need none."""
        if mode.gradient or mode.budget_class not in ("eager", "main-compiled", "compiled"):
            return []
        valid = [case for case in recorded if self._expect(case, mode).analysis.runs]
        return one_of_each_origin(valid)

    def _within_budget(
        self,
        mode: Mode,
        implementation: Implementation,
        usable: Callable[[Case], bool],
        valid: list[Group],
        uses: collections.Counter[Any],
    ) -> list[Group]:
        costly = [other for other in implementation.modes if other.cost and not other.optional]
        if (budget := self._profile.budget(mode, implementation.is_binding).ordinary) is None:
            return list(self._all)
        if not (mode.cost or mode.gradient):  # What it covers, the other modes should cover too.
            uses = collections.Counter()
        # The signatures that cover most are often empty, so a sample starts with an ordinary one.
        first = self._most_sensitive(valid, mode) if self._profile.is_sample else []
        rest = [group for group in valid if group not in first]
        return [
            *first,
            *self._cover(rest, budget - len(first), mode, uses),
            *self._refused(mode, costly, usable),
            *self._large(mode, implementation, usable),
        ]

    def _most_sensitive(self, valid: list[Group], mode: Mode) -> list[Group]:
        """Return the best group, if any. In a gradient mode it has a floating output, as not every cast does."""

        def suits(group: Group) -> bool:
            outputs = self._reference.op.outputs
            analysis = self._expect(group.cases[0], mode).analysis
            found = {
                d for o in outputs if o.dtype for d, *_ in analysis.describe(o, self._reference.op)
            }
            usual = dtypes.GROUPS["any"]  # Not every framework differentiates float8.
            return group.cases[0].dtypes <= set(usual) and not found.isdisjoint(
                dtypes.GROUPS["floating"]
            )

        ranked = sorted(valid, key=lambda group: group.sensitivity, reverse=True)
        best = next(filter(suits, ranked), None) if mode.gradient else None
        return ranked[:1] if best is None else [best]

    def _variants(
        self, mode: Mode, implementation: Implementation, usable: Callable[[Case], bool]
    ) -> list[Case]:
        """Return a mode's cases in other layouts, and those with special values in huge rows."""
        gets_all = not implementation.is_binding or self._profile.is_exhaustive

        def takes(case: Case) -> bool:
            return usable(case) and has_its_layout(self._expect(case, mode), mode, implementation)

        cases = []
        if gets_all or not mode.cost:
            cases += coverage.for_layouts(self._in_other_layouts, mode, takes)
        if self._reference.op.written_inputs and mode.variables:
            # Where tensors are immutable, only a variable shows that the op writes.
            groups = [g for g in self._groups if g.has_variable and g.runs and takes(g.cases[0])]
            if groups:
                cases += filter(usable, max(groups, key=lambda g: g.sensitivity).cases)
        if gets_all and self._leads(mode, implementation):
            cases += filter(usable, self._special_rows)
        return cases

    def _limited(
        self,
        limitations: Iterable[Limitation],
        mode: Mode,
        implementation: Implementation,
        usable: Callable[[Case], bool],
    ) -> list[Case]:
        """Return the cases of a few groups for each limitation, which show whether it still holds."""

        def shows(limitation: Limitation, group: Group) -> bool:
            expectations = (self._expect(case, mode) for case in group.cases if usable(case))
            return any(
                limitation.matches(received(each, mode, implementation), group.rules)
                for each in expectations
            )

        return [
            case
            for limitation in limitations
            for group in itertools.islice((g for g in self._all if shows(limitation, g)), 3)
            for case in filter(usable, group.cases)
        ]

    def _few(self, mode: Mode, usable: Callable[[Case], bool], valid: list[Group]) -> list[Case]:
        """Return an optional mode's cases. Its faults seldom depend on the signature."""

        def shows_hessian(case: Case) -> bool:
            return mode.derivative == "second" and has_hessian(
                FiniteDifferences.of(self._expect(case, mode))
            )

        ranked = sorted(valid, key=lambda group: group.sensitivity, reverse=True)
        if mode.gradient and (best := self._most_sensitive(valid, mode)):
            ranked = [*best, *(group for group in ranked if group is not best[0])]
        if mode.derivative == "second":  # Many ops are linear for most of their attributes.
            curved = (
                g for g in ranked[:_SEARCHED] if any(map(shows_hessian, filter(usable, g.cases)))
            )
            if found := next(curved, None):
                ranked = [found, *(g for g in ranked if g is not found)]
        as_variable = [g for g in ranked if mode.variables and g.has_variable][:1]
        chosen = [*as_variable, *[g for g in ranked if not (mode.variables and g.has_variable)][:1]]
        refused = [g for g in self._groups if not g.runs and usable(g.cases[0])]
        if not self._profile.is_exhaustive:
            chosen = chosen[:1] + refused[:1]
        else:
            rest = [g for g in valid if g not in chosen]
            chosen += self._cover(rest, _MORE_FOR_OPTIONAL, mode, collections.Counter())
            chosen += {min(group.rules): group for group in refused}.values()
        most = None if mode.derivative == "reverse" else _CASES_BY_ELEMENT
        cases: list[Case] = []
        for group in chosen:
            ordinary_first = sorted(filter(usable, group.cases), key=group.special_value_rank)
            cases += sorted(ordinary_first, key=lambda case: not shows_hessian(case))[:most]
        return cases

    def _turn(self, case: Case, implementation: Implementation, costly: list[Mode]) -> Mode | None:
        """Return the one costly mode in which the quick profile runs an example or a golden vector."""
        number = zlib.crc32(case.id.encode())
        able = [
            m
            for m in costly
            if self._applies(case, m, implementation)
            and not (case.op.data_dependent and m.static_outputs)
        ]
        free = [mode for mode in implementation.modes if not mode.cost]
        if case.recorded and case.recorded.gradients:
            able = [mode for mode in able if mode.gradient] or able
            free = [mode for mode in free if mode.gradient]
        if free and (
            number % _RECORDED_IN_ONE_OF
            or not Expectation.of(case, self._reference, False).analysis.runs
        ):
            return None  # A mode that compiles nothing checks all of it.
        if not Expectation.of(case, self._reference, False).analysis.runs:
            return costly[0]  # It is refused before anything is compiled.
        if joining := [mode for mode in able if mode.joins]:
            # All in one mode, they share one compilation. 64-bit values need a mode that has them.
            is_wide = not case.dtypes.isdisjoint(dtypes.NARROWED)
            return min(joining, key=lambda mode: (mode.gradient, is_wide and mode.narrows))
        return able[number // _RECORDED_IN_ONE_OF % len(able)] if able else None

    def _cover(
        self, groups: list[Group], budget: int, mode: Mode, uses: collections.Counter[Any]
    ) -> list[Group]:
        """Choose the groups that add most. `uses` counts what earlier modes have had, which adds less."""
        chosen: list[Group] = []
        covered: set[Any] = set()

        def worth(group: Group) -> float:
            wide = not mode.narrows and not group.cases[0].dtypes.isdisjoint(dtypes.NARROWED)
            # A set's order differs between processes, and with it the rounding of a plain sum.
            gain = math.fsum(
                (4 if f in dtypes.ALL else 2) / (1 + uses[f]) + (f in dtypes.ALL)
                for f in group.features - covered
            )
            return (
                gain
                + 50 * len(group.rules - covered)
                + wide
                - uses[id(group)]
                + min(len(group.cases), 9) / 3
                - (3 * group.excess if mode.cost and not self._profile.is_exhaustive else 0)
            )

        left = list(groups)
        while left and len(chosen) < budget:
            chosen.append(left.pop(max(range(len(left)), key=lambda n: worth(left[n]))))
            covered |= chosen[-1].features | chosen[-1].rules
            uses.update([*chosen[-1].features, id(chosen[-1])])
        return chosen

    def _refused(
        self, mode: Mode, costly: list[Mode], usable: Callable[[Case], bool]
    ) -> list[Group]:
        """Return the groups whose calls never reach the kernel. They cost nothing unless the mode traces."""
        refused = [group for group in self._groups if not group.runs and usable(group.cases[0])]
        if not mode.traces:
            return refused
        if self._profile.is_sample:
            return [] if mode.gradient else refused[:1]
        by_rule = {min(group.rules): group for group in reversed(refused)}
        if self._profile.is_exhaustive:
            return list(by_rule.values())
        tracing = [other for other in costly if other.traces and not other.gradient]
        turns = zip(by_rule.values(), itertools.cycle(tracing))
        return [group for group, turn in turns if turn is mode]
