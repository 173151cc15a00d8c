"""The suite of an op whose family has state."""

from __future__ import annotations

import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from opspec.backend import Backend, Mode
from opspec.conformance.calls import Call, Earlier
from opspec.conformance.case import Case
from opspec.conformance.cases.generator import expressions_guarded
from opspec.conformance.cases.golden import Vector
from opspec.conformance.cases.scenarios import generate_sequences
from opspec.conformance.cases.sequences import Sequence, expectations
from opspec.conformance.expected.expectation import Expectation, ReferenceFault
from opspec.conformance.expected.interpreter import UNEVALUABLE, Broken
from opspec.conformance.judging import replies as judging
from opspec.conformance.judging.comparison import Mismatch
from opspec.conformance.running import scripts as reproduction
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.protocol import Ready, Request
from opspec.conformance.running.requests import Subject, request_for
from opspec.conformance.running.suites import Concerning, Suite, stated_by_reference

# Sequences for a mode that compiles. A backend's first mode gets twice as many.
_BUDGETS = {"quick": 1, "full": 6}


class SequenceSuite(Suite[Sequence]):
    def expect(self, case: Sequence, narrows: bool = False) -> list[Expectation]:
        return expectations(self.project, case, narrows)

    def from_case(self, case: Case) -> Sequence:
        return Sequence(
            self.op, (Call(self.op.name, case.arguments, stated=case.stated),), case.label, True
        )

    def from_vector(self, vector: Vector) -> Sequence:
        calls = vector.calls or (Call(self.op.name, vector.arguments, stated=vector.stated),)
        return Sequence(self.op, calls, f"golden {vector.name!r}", True)

    def generate(self, profile: str) -> list[Sequence]:
        with expressions_guarded(self.op):
            return generate_sequences(self.project, self.reference, self.selection.seed, profile)

    def plan(
        self, backend: Backend, subject: Subject, limitations: Concerning
    ) -> dict[str, list[Sequence]]:
        modes, profile = backend.modes, self.selection.profile
        left = [case for case in self.cases if not case.stated]
        costly = [mode for mode in modes if mode.cost]
        plans = {mode.name: self.cases for mode in modes if not mode.cost}
        for turn, mode in enumerate(costly):
            chosen = [
                case
                for case in self.stated
                if profile == "full" or zlib.crc32(case.id.encode()) % len(costly) == turn
            ]
            covered: set[str] = set()
            for _ in range(min(len(left), _BUDGETS[profile] * (2 if mode is modes[0] else 1))):
                best = max(left, key=lambda case: len(set(self.broken_rules(case)) - covered))
                covered.update(self.broken_rules(best))
                left.remove(best)
                chosen.append(best)
            plans[mode.name] = chosen
        return plans

    def applies(self, case: Sequence, mode: Mode, subject: Subject) -> bool:
        return mode.effects

    def _own(self, case: Sequence, narrows: bool) -> list[Expectation]:
        return [each for each in self.expect(case, narrows) if each.case.op is self.op]

    def broken_rules(self, case: Sequence, narrows: bool = False) -> list[str]:
        return [
            broken.rule for each in self._own(case, narrows) for broken in each.verdict.broken[:1]
        ]

    def valid_calls_in(self, case: Sequence) -> list[Case]:
        return [each.case for each in self._own(case, False) if not each.verdict.broken]

    def _requests(
        self, case: Sequence, mode: Mode, subject: Subject
    ) -> Iterator[tuple[Expectation, Subject, Request, bool]]:
        """Each call's request, and whether it traces an op that must refuse to be traced."""
        eager = replace(mode, name="eager", traces=False, value_rules="raise")
        refused = False
        for position, (call, expectation) in enumerate(
            zip(case.calls, self.expect(case, mode.narrows), strict=True)
        ):
            op, broken = expectation.case.op, expectation.verdict.broken
            own = subject if op is self.op else Subject.binding(self.project, subject.backend, op)
            if broken and not own.is_binding:
                continue
            eager_only = bool(op.effects and op.effects.eager_only)
            traceable = (
                mode.traces
                and judging.applies(expectation, mode, own)
                and not (broken and expectation.verdict.runs)
            )
            earlier = {
                name: value for name, value in call.arguments.items() if isinstance(value, Earlier)
            }
            context = (
                (f"{self._kernels(subject)}:{call.context[0]}", *call.context[1:])
                if call.context
                else ()
            )
            if (
                traceable
                and eager_only
                and op is self.op
                and own.is_binding
                and not (refused or broken)
            ):
                refused = True
                yield (
                    expectation,
                    own,
                    replace(request_for(expectation, mode, own, earlier), context=context),
                    True,
                )
            request = request_for(
                expectation, mode if traceable and not eager_only else eager, own, earlier
            )
            # A shape function has no state, so it is asked only about calls that need none to be valid.
            describes = None if broken or earlier else request.shape_function
            yield (
                expectation,
                own,
                replace(request, context=context, position=position, shape_function=describes),
                False,
            )

    def _kernels(self, subject: Subject) -> str:
        return f"{self.project.kernels_of(subject.backend)}.{self.op.family}"

    def run(
        self, process: BackendProcess, subject: Subject, mode: Mode, case: Sequence
    ) -> Mismatch | None:
        if problem := process.ask("reset", f"{self._kernels(subject)}:reset_state"):
            return Mismatch("exception", f"reset_state() raised {judging.describe_raised(problem)}")
        for expectation, own, request, must_refuse in self._requests(case, mode, subject):
            reply, name = process.ask("run", request), expectation.case.op.name
            if must_refuse:
                refusal = Broken(
                    "not-traced",
                    "FailedPreconditionError",
                    reply.raised.text if reply.raised else "",
                )
                mismatch = judging.error_mismatch(name, refusal, mode, reply.raised)
            else:
                mismatch = judging.judge(expectation, request.mode, reply, own)
            if mismatch:
                where = (
                    "while tracing"
                    if must_refuse
                    else f"at call {request.position} of the sequence"
                )
                return Mismatch(mismatch.check, f"{where}, {name}: {mismatch.message}")
        return None

    def check_stated(self, case: Sequence) -> Mismatch | None:
        return next(
            (
                found
                for each in self.expect(case)
                if each.case.stated and (found := judging.judge_reference(each))
            ),
            None,
        )

    def shrink(
        self, case: Sequence, mode: Mode, still_fails: Callable[[Sequence], bool], seconds: float
    ) -> Sequence:
        """Leaves out runs of calls, longest first."""
        deadline, length = time.monotonic() + seconds, len(case.calls) // 2
        while length:
            for start in range(len(case.calls) - length, -1, -length):
                kept = [n for n in range(len(case.calls)) if not start <= n < start + length]
                try:
                    positions = {old: new for new, old in enumerate(kept)}
                    shorter = Sequence(
                        self.op, tuple(case.calls[n].renumbered(positions) for n in kept)
                    )
                    self.expect(shorter, mode.narrows)
                except (*UNEVALUABLE, ReferenceFault):
                    continue
                if time.monotonic() < deadline and still_fails(shorter):
                    case = shorter
            length //= 2
        return case

    def script(self, case: Sequence, mode: Mode, subject: Subject, ready: Ready) -> str:
        steps = [
            (request, refuses or bool(each.verdict.broken))
            for each, _, request, refuses in self._requests(case, mode, subject)
        ]
        return reproduction.sequence_script(steps, mode, ready)

    def frozen(self, case: Sequence, name: str) -> Vector:
        calls = []
        for call, expectation in zip(case.calls, self.expect(case), strict=True):
            stated = stated_by_reference(expectation)
            calls.append(replace(call, stated=stated if stated.rule or stated.outputs else None))
        return Vector(name, {"kind": "frozen"}, calls=tuple(calls))
