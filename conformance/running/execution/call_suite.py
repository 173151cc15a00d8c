"""The suite of an op without state, where a case is one call."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property

from opspec._base.diagnostics import FileErrors, Location
from opspec.backend import Mode
from opspec.codegen.model import AccuracyKind
from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.case import Case
from opspec.conformance.cases import shrinking
from opspec.conformance.cases.generator import Generator
from opspec.conformance.cases.shapes.pairs import bluntness
from opspec.conformance.cases.steering import Steering, keeps_hints, parse_where
from opspec.conformance.cases.stored.golden import Vector
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.interpreter import UNEVALUABLE, CallAnalysis
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging import width
from opspec.conformance.judging.outcome import Outcome
from opspec.conformance.judging.recorded import judge_reference
from opspec.conformance.profiles import Profile
from opspec.conformance.protocol import Ready
from opspec.conformance.running.execution import scripts
from opspec.conformance.running.execution.batches import Batches
from opspec.conformance.running.execution.suite import LimitationsOf, Suite
from opspec.conformance.running.planning.planner import Planner
from opspec.conformance.running.planning.received import Received, as_narrowed, received
from opspec.conformance.running.planning.requests import applies, request_for
from opspec.conformance.running.processes.backend_process import BackendProcess

_CASES_FOR_WIDTH, _LARGE_CASES_FOR_WIDTH = 100, 10


class CallSuite(Suite[Case]):
    def expect(self, case: Case, narrows: bool = False) -> Expectation:
        return Expectation.of(case, self.reference, narrows)

    def from_case(self, case: Case) -> Case:
        return case

    def from_vector(self, vector: Vector) -> Case:
        if vector.calls:
            raise FileErrors.at(
                Location(self.contract.golden or self.op.path),
                f"{vector.name!r} has 'calls', which are for ops with state",
            )
        label = f"golden {vector.name!r}"
        return Case(self.op, vector.arguments, label, vector.layout, vector.recorded)

    @cached_property
    def _steering(self) -> Steering:
        where = tuple(parse_where(self.op, text) for text in self.selection.where)
        make_inputs = self.reference.made_inputs if self.op.hints.inputs else None
        return Steering(where, self.selection.finite, make_inputs)

    def is_asked_for(self, case: Case) -> bool:
        steers = self.selection.where or self.selection.finite
        return not steers or self._steering.admits(case.arguments, self.expect(case).analysis)

    def generate(self, profile: Profile) -> list[Case]:
        evaluator = self.reference.evaluator()
        generator = Generator(self.op, evaluator, self._steering, self.selection.seed)
        cases = generator.cases(profile)
        self.shortfall = generator.shortfall()
        return cases

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.cases, self.reference, self.selection.profile, self.applies)

    def plan(
        self, implementation: Implementation, modes: list[Mode], limitations: LimitationsOf
    ) -> dict[str, list[Case]]:
        return self._planner.plan(implementation, modes, limitations)

    def applies(self, case: Case, mode: Mode, implementation: Implementation) -> bool:
        expectation = self.expect(case, mode.narrows)
        if (given := as_narrowed(expectation)) is not case and not self.is_asked_for(given):
            return False  # The function would get dtypes that it does not admit.
        return applies(expectation, mode, implementation)

    def received(self, case: Case, mode: Mode, implementation: Implementation) -> Received:
        return received(self.expect(case, mode.narrows), mode, implementation)

    def analyses(self, case: Case, narrows: bool = False) -> list[CallAnalysis]:
        return [self.expect(case, narrows).analysis]

    def valid_calls_in(self, case: Case) -> list[Case]:
        return [] if self.broken_rules(case) else [case]

    def has_values(self, case: Case) -> bool:
        return bluntness(self.op, case.arguments, self.expect(case).analysis) < math.inf

    def loose_outputs_with(self, allowances: Allowances) -> list[str]:
        accuracies = [output.accuracy for output in self.op.outputs]
        sharp = (AccuracyKind.EXACT, AccuracyKind.ROUNDED, AccuracyKind.OPAQUE)
        is_sharp = all(each.kind in sharp for each in accuracies)
        if is_sharp and not any(each.unspecified_where for each in accuracies):
            return []
        valid = [c for c in self.valid_generated if not c.is_variant and "empty" not in c.kinds]
        # Where the rules admit no small call, the smallest must do.
        small = [case for case in valid if not case.is_large]
        small = small or sorted(valid, key=lambda case: case.size)[:_LARGE_CASES_FOR_WIDTH]
        if (hidden := width.hidden_outputs(self.op, map(self.expect, small))) or is_sharp:
            return hidden
        sample = small[:: len(small) // _CASES_FOR_WIDTH + 1]
        return self.store.result(
            ("loose outputs", allowances, [case.id for case in sample]),
            lambda: width.loose_outputs(self.op, map(self.expect, sample), allowances),
            is_timed=any(case.is_large for case in sample),
        )

    def attempt_all(
        self, process: BackendProcess, implementation: Implementation, mode: Mode, cases: list[Case]
    ) -> Iterator[tuple[Case, Outcome]]:
        expectations = [self.expect(case, mode.narrows) for case in cases]
        return Batches(process, implementation, mode).run(expectations)

    def _check_recorded(self, case: Case) -> Outcome:
        return judge_reference(self.expect(case))

    def shrink(
        self,
        case: Case,
        mode: Mode,
        still_fails: Callable[[Case], bool],
        is_spent: Callable[[], bool],
    ) -> Case:
        if self.op.hints.inputs:  # Only that function knows which inputs are fair.
            return case
        rules = self.broken_rules(case, mode.narrows)

        def accepts(smaller: Case) -> bool:
            try:
                alike = self.broken_rules(smaller, mode.narrows) == rules
                return (
                    alike
                    and keeps_hints(self.op, self.expect(smaller).analysis)
                    and self.is_asked_for(smaller)
                    and still_fails(smaller)
                )
            except UNEVALUABLE:
                return False

        return shrinking.shrink(case, accepts, is_spent)

    def script(self, case: Case, mode: Mode, implementation: Implementation, ready: Ready) -> str:
        request = request_for(self.expect(case, mode.narrows), mode, implementation)
        return scripts.script(request, ready)

    def frozen(self, case: Case, name: str) -> Vector:
        recorded = self.expect(case).as_recorded()
        return Vector(name, {"kind": "frozen"}, case.arguments, recorded, layout=case.layout)
