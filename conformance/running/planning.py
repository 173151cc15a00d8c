"""Chooses which of an op's cases each mode of a backend runs.

A new signature costs a compilation and new values cost next to nothing, so cases are taken by whole
signatures, and a mode that compiles takes few: those that add most to what is already covered.
"""

from __future__ import annotations

import collections
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from opspec._base import dtypes
from opspec.backend import Mode
from opspec.conformance.case import Case
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.reference import Reference
from opspec.conformance.expected.slopes import Slopes
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.curvature import is_curved
from opspec.conformance.judging.limitations import Limitation
from opspec.conformance.running.requests import applies
from opspec.conformance.tensors import arrays_in

# Signatures for a mode, by profile and the mode's cost. A backend's first mode gets `_FIRST` times more.
_BUDGETS = {"quick": {0: 4, 1: 2, 2: 2}, "full": {0: 40, 1: 24, 2: 16}}
_OPTIONAL_IN_FULL = 6
# The cases of one signature, for a mode that runs once for each element.
_CASES_BY_ELEMENT = 4
# The signatures that are searched for one with second derivatives.
_SEARCHED = 16
_LONG = 1000
_FIRST = {"quick": 2, "full": 4}


@dataclass
class _Group:
    """The generated cases of one signature."""

    cases: list[Case]
    reference: Reference

    @cached_property
    def rules(self) -> set[str]:
        return {
            b.rule
            for case in self.cases
            for b in Expectation.of(case, self.reference, False).verdict.broken[:1]
        }

    @cached_property
    def runs(self) -> bool:
        return Expectation.of(self.cases[0], self.reference, False).verdict.runs

    @cached_property
    def has_variable(self) -> bool:
        case = self.cases[0]
        return case.layout == "variable" and any(t.kind == "variable" for t in case.op.inputs)

    def oddity(self, case: Case) -> tuple[bool, ...]:
        """Rank first the valid, finite cases, whose derivatives can be judged, and then repeated ids."""
        is_broken = bool(Expectation.of(case, self.reference, False).verdict.broken)
        return is_broken, bool(case.kinds & {"nan", "infinity"}), "duplicates" not in case.kinds

    @cached_property
    def telling(self) -> tuple[int, ...]:
        """Rank highest a small signature with ordinary dtypes and sizes, and many arguments."""
        case = self.cases[0]
        return (
            not any(min(map(self.oddity, self.cases))[:2]),
            not case.kinds & {"empty", "large"},
            case.size <= 200,
            not case.dtypes & {*dtypes.LOW_PRECISION, *dtypes.COMPLEX},
            all(array.size > 2 for array in case.arrays),
            any(array.ndim > 1 for array in case.arrays),
            len(self.cases) > 2,
            "size-1" not in case.kinds,
            sum(value is not None for value in case.arguments.values()),
            -case.size,
        )

    @cached_property
    def features(self) -> set[Any]:
        case = self.cases[0]
        forms = case.kinds & {"empty", "scalar", "size-1", "large", "variable"}
        fragile = {(d, "large") for d in case.dtypes & set(dtypes.FRAGILE) if "large" in forms}
        settings = {
            (
                name,
                min(len(value), 2)
                if isinstance(value, tuple)
                else value
                if (isinstance(value, int | str) and value in (-1, 0, 1, 2))
                or isinstance(value, str)
                else None,
            )
            for name, value in case.arguments.items()
        }
        empty = {
            (n, a.index(0))
            for n, a in enumerate(array.shape for array in case.arrays[:4])
            if 0 in a
        }
        expectation = Expectation.of(case, self.reference, False)
        results = [expectation.verdict.describe(o, case.op) for o in case.op.outputs if o.shape]
        if empty and all(0 not in shape for result in results for _, shape, _ in result):
            forms |= {"something from nothing"}
        # Kernels take other paths for long inputs.
        long = {
            (name, "long")
            for name, value in case.arguments.items()
            if any(max(array.shape, default=0) >= _LONG for array in arrays_in(value))
        }
        return {*long, *case.dtypes, *forms, *fragile, *settings, *empty}


class Planner:
    def __init__(self, cases: list[Case], reference: Reference, profile: str) -> None:
        self._reference, self._profile = reference, profile
        self._stated = [case for case in cases if case.stated]
        grouped = collections.defaultdict(list)
        for case in cases:
            if not case.stated:
                grouped[case.signature].append(case)
        self._groups = [_Group(members, reference) for members in grouped.values()]

    def plan(
        self,
        implementation: Implementation,
        modes: list[Mode],
        limitations: Callable[[Mode], Iterable[Limitation]],
    ) -> dict[str, list[Case]]:
        """The cases of each mode. Choosing modes on the command line changes no mode's cases."""
        plans = {}
        uses: collections.Counter[Any] = collections.Counter()
        costly = [mode for mode in implementation.modes if mode.cost and not mode.optional]
        for mode in implementation.modes:
            if mode.optional and mode not in modes:
                continue

            def usable(case: Case, mode: Mode = mode) -> bool:
                return applies(
                    Expectation.of(case, self._reference, mode.narrows), mode, implementation
                )

            stated = [case for case in self._stated if usable(case)]
            if mode.optional:
                plans[mode.name] = self._few(mode, usable, stated, limitations(mode))
                continue
            if not (mode.cost or mode.gradient):
                plans[mode.name] = stated + [
                    case for group in self._groups for case in group.cases if usable(case)
                ]
                continue
            if self._profile == "quick" and mode.cost:
                stated = [
                    case for case in stated if self._turn(case, implementation, costly) is mode
                ]
            valid = [
                group for group in self._groups if group.runs and any(map(usable, group.cases))
            ]
            budget = _BUDGETS[self._profile][mode.cost] * (
                _FIRST[self._profile] if mode is implementation.modes[0] else 1
            )
            chosen = self._cover(valid, budget, mode, uses) + self._refused(mode, costly, usable)
            chosen += self._limited(limitations(mode), usable, chosen)
            plans[mode.name] = stated + [
                case for group in chosen for case in group.cases if usable(case)
            ]
        return plans

    def _limited(
        self,
        limitations: Iterable[Limitation],
        usable: Callable[[Case], bool],
        chosen: list[_Group],
    ) -> list[_Group]:
        """Return groups, other than those `chosen`, that show whether each limitation still holds."""
        added: list[_Group] = []
        for limitation in limitations:
            matching = [
                g
                for g in self._groups
                if any(limitation.matches(c, g.rules) and usable(c) for c in g.cases)
            ]
            added += [g for g in matching[:3] if all(g is not other for other in chosen + added)]
        return added

    def _few(
        self,
        mode: Mode,
        usable: Callable[[Case], bool],
        stated: list[Case],
        limitations: Iterable[Limitation],
    ) -> list[Case]:
        """Return an optional mode's cases. Its faults seldom depend on the signature."""

        def is_telling(case: Case) -> bool:
            expectation = Expectation.of(case, self._reference, mode.narrows)
            return mode.derivative == "second" and is_curved(Slopes.of(expectation))

        valid = [g for g in self._groups if g.runs and any(map(usable, g.cases))]
        ranked = sorted(valid, key=lambda group: group.telling, reverse=True)
        if mode.derivative == "second":  # Many ops are linear for most of their attributes.
            curved = (
                g for g in ranked[:_SEARCHED] if any(map(is_telling, filter(usable, g.cases)))
            )
            if found := next(curved, None):
                ranked = [found, *(g for g in ranked if g is not found)]
        as_variable = [g for g in ranked if mode.variables and g.has_variable]
        chosen = [g for g in ranked if not (mode.variables and g.has_variable)][:1] + as_variable[
            :1
        ]
        refused = [g for g in self._groups if not g.runs and usable(g.cases[0])]
        if self._profile == "quick":
            chosen += refused[:1]
        else:
            rest = [g for g in valid if all(g is not other for other in chosen)]
            chosen += self._cover(rest, _OPTIONAL_IN_FULL, mode, collections.Counter())
            chosen += {min(group.rules): group for group in refused}.values()
        most = None if mode.derivative == "reverse" else _CASES_BY_ELEMENT
        cases: list[Case] = []
        for group in chosen:
            ordinary_first = sorted(filter(usable, group.cases), key=group.oddity)
            cases += sorted(ordinary_first, key=lambda case: not is_telling(case))[:most]
        limited = self._limited(limitations, usable, [])
        cases += [c for g in limited for c in g.cases if usable(c) and c not in cases]
        return stated * (self._profile == "full") + cases

    def _turn(self, case: Case, implementation: Implementation, costly: list[Mode]) -> Mode | None:
        """The one costly mode in which the quick profile runs an example or a golden vector."""
        number = zlib.crc32(case.id.encode())
        able = [
            m
            for m in costly
            if applies(Expectation.of(case, self._reference, m.narrows), m, implementation)
            and not (case.op.data_dependent and m.static_outputs)
        ]
        free = [mode for mode in implementation.modes if not mode.cost]
        if case.stated and case.stated.gradients:
            able = [mode for mode in able if mode.gradient] or able
            free = [mode for mode in free if mode.gradient]
        if free and number % 3:
            return None  # A mode that compiles nothing checks all of it.
        return able[number // 3 % len(able)] if able else None

    def _cover(
        self, groups: list[_Group], budget: int, mode: Mode, uses: collections.Counter[Any]
    ) -> list[_Group]:
        """`uses` counts what the backend's earlier modes have had, so that later ones take other things."""
        chosen: list[_Group] = []
        covered: set[Any] = set()

        def worth(group: _Group) -> float:
            wide = not mode.narrows and not group.cases[0].dtypes.isdisjoint(dtypes.NARROWED)
            gain = sum(
                (4 if f in dtypes.ALL else 2) / (1 + uses[f]) + (f in dtypes.ALL)
                for f in group.features - covered
            )
            return (
                gain
                + 50 * len(group.rules - covered)
                + wide
                - uses[id(group)]
                + min(len(group.cases), 9) / 3
            )

        left = list(groups)
        while left and len(chosen) < budget:
            chosen.append(left.pop(max(range(len(left)), key=lambda n: worth(left[n]))))
            covered |= chosen[-1].features | chosen[-1].rules
            uses.update([*chosen[-1].features, id(chosen[-1])])
        return chosen

    def _refused(
        self, mode: Mode, costly: list[Mode], usable: Callable[[Case], bool]
    ) -> list[_Group]:
        """Calls that never reach the kernel. They cost nothing unless the mode traces."""
        refused = [group for group in self._groups if not group.runs and usable(group.cases[0])]
        if not mode.traces:
            return refused
        by_rule = {min(group.rules): group for group in reversed(refused)}
        if self._profile == "full":
            return list(by_rule.values())
        tracing = [other for other in costly if other.traces and not other.gradient]
        return [g for n, g in enumerate(by_rule.values()) if tracing[n % len(tracing)] is mode]
