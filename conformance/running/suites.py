"""One op's cases, and how to plan, run and shrink them."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from opspec._base.diagnostics import FileErrors, Location
from opspec.backend import Backend, Mode
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.case import Case, Stated, example_case
from opspec.conformance.cases import shrinking
from opspec.conformance.cases.filling import keeps_hints
from opspec.conformance.cases.generator import generate
from opspec.conformance.cases.golden import Vector, golden_path, read_vectors
from opspec.conformance.expected.expectation import Expectation, Reference, ReferenceFault
from opspec.conformance.expected.interpreter import UNEVALUABLE
from opspec.conformance.judging import replies as judging
from opspec.conformance.judging.comparison import Mismatch
from opspec.conformance.judging.limitations import Limitation
from opspec.conformance.running import scripts as reproduction
from opspec.conformance.running.planning import Planner
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.protocol import Died, Ready
from opspec.conformance.running.requests import Subject, request_for
from opspec.conformance.running.selection import Selection
from opspec.conformance.tensors import cast

#: A `Case`, or for an op with state a `Sequence`. Both have `id`, `label`, `signature`, `size`,
#: `dtypes`, `kinds` and `stated`.
C = TypeVar("C", bound=Any)
Concerning = Callable[[Mode], Iterable[Limitation]]


class Suite(ABC, Generic[C]):
    def __init__(self, project: Project, reference: Reference, selection: Selection) -> None:
        self.project, self.reference, self.selection = project, reference, selection
        self.op: Op = reference.op
        self._lock = threading.RLock()
        self._cases: list[C] | None = None
        examples = [
            example_case(self.op, example, n, reference.evaluator())
            for n, example in enumerate(self.op.examples, 1)
        ]
        stated = [self.from_case(case) for case in examples] + [
            self.from_vector(v) for v in read_vectors(project, self.op)
        ]
        for number, case in enumerate(stated):
            try:
                self.broken_rules(case)
            except ReferenceFault:
                continue  # Reported as a failure of the reference.
            except UNEVALUABLE as error:
                path = self.op.path if number < len(examples) else golden_path(project, self.op)
                raise FileErrors.at(
                    Location(path), f"the spec's rules cannot be applied to {case.label}: {error}"
                ) from None
        #: The examples and golden vectors.
        self.stated: list[C] = stated if selection.golden else []

    @property
    def cases(self) -> list[C]:
        with self._lock:
            if self._cases is None:
                self._cases = self.stated + self.generate(
                    "full" if self.selection.case else self.selection.profile
                )
            return self._cases

    def release(self) -> None:
        """Frees the generated cases and their expected results."""
        self._cases = None

    def attempt(
        self, process: BackendProcess, subject: Subject, mode: Mode, case: C
    ) -> Mismatch | None:
        try:
            return self.run(process, subject, mode, case)
        except Died as death:
            return Mismatch("crash", str(death))
        except ReferenceFault as fault:
            return Mismatch("reference", str(fault))

    @abstractmethod
    def from_case(self, case: Case) -> C: ...

    @abstractmethod
    def from_vector(self, vector: Vector) -> C: ...

    @abstractmethod
    def generate(self, profile: str) -> list[C]: ...

    @abstractmethod
    def plan(
        self, backend: Backend, subject: Subject, limitations: Concerning
    ) -> dict[str, list[C]]:
        """The cases of each mode that has any."""

    @abstractmethod
    def applies(self, case: C, mode: Mode, subject: Subject) -> bool: ...

    @abstractmethod
    def broken_rules(self, case: C, narrows: bool = False) -> list[str]:
        """The rule that each of the case's invalid calls of the op must report."""

    @abstractmethod
    def valid_calls_in(self, case: C) -> list[Case]:
        """The case's valid calls of the op."""

    def valid_calls(self) -> list[Case]:
        """Those of the quick profile, whatever the selection's is."""
        cases = [*self.generate("quick"), *self.stated]
        return [call for case in cases for call in self.valid_calls_in(case)]

    @abstractmethod
    def run(
        self, process: BackendProcess, subject: Subject, mode: Mode, case: C
    ) -> Mismatch | None: ...

    @abstractmethod
    def check_stated(self, case: C) -> Mismatch | None:
        """Whether the model and the reference agree with an example or a golden vector."""

    @abstractmethod
    def shrink(
        self, case: C, mode: Mode, still_fails: Callable[[C], bool], seconds: float
    ) -> C: ...

    @abstractmethod
    def script(self, case: C, mode: Mode, subject: Subject, ready: Ready) -> str: ...

    @abstractmethod
    def frozen(self, case: C, name: str) -> Vector:
        """The case with the reference's results."""


def stated_by_reference(expectation: Expectation) -> Stated:
    op, broken = expectation.case.op, expectation.verdict.broken
    outputs = None
    gives = expectation.verdict.runs and expectation.specified and not (broken and op.effects)
    if gives and all(output.accuracy.kind != "opaque" for output in op.outputs):
        tensors = iter(cast(wanted.values, wanted.dtype) for wanted in expectation.wanted)
        outputs = {
            output.name: tuple(next(tensors) for _ in result)
            if output.loop
            else next(tensors)
            if output.kind == "tensor"
            else result
            for output, result in zip(op.outputs, expectation.results, strict=True)
        }
    return (
        Stated(rule=broken[0].rule, error=broken[0].error, compiled=outputs)
        if broken
        else Stated(outputs=outputs)
    )


class CallSuite(Suite[Case]):
    """For an op without state: a case is one call, drawn from the spec."""

    _planner: Planner | None = None

    def expect(self, case: Case, narrows: bool = False) -> Expectation:
        return Expectation.of(case, self.reference, narrows)

    def release(self) -> None:
        super().release()
        self._planner = None

    def from_case(self, case: Case) -> Case:
        return case

    def from_vector(self, vector: Vector) -> Case:
        if vector.calls:
            raise FileErrors.at(
                Location(golden_path(self.project, self.op)),
                f"{vector.name!r} has 'calls', which are for ops with state",
            )
        return Case(
            self.op, vector.arguments, f"golden {vector.name!r}", vector.layout, vector.stated
        )

    def generate(self, profile: str) -> list[Case]:
        return generate(self.op, self.selection.seed, profile, self.reference.evaluator())

    def plan(
        self, backend: Backend, subject: Subject, limitations: Concerning
    ) -> dict[str, list[Case]]:
        with self._lock:
            planner = self._planner = self._planner or Planner(
                self.cases, self.reference, self.selection.profile
            )
        return planner.plan(backend, subject, limitations)

    def applies(self, case: Case, mode: Mode, subject: Subject) -> bool:
        return judging.applies(self.expect(case, mode.narrows), mode, subject)

    def broken_rules(self, case: Case, narrows: bool = False) -> list[str]:
        return [broken.rule for broken in self.expect(case, narrows).verdict.broken[:1]]

    def valid_calls_in(self, case: Case) -> list[Case]:
        return [] if self.broken_rules(case) else [case]

    def run(
        self, process: BackendProcess, subject: Subject, mode: Mode, case: Case
    ) -> Mismatch | None:
        expectation = self.expect(case, mode.narrows)
        return judging.judge(
            expectation, mode, process.ask("run", request_for(expectation, mode, subject)), subject
        )

    def check_stated(self, case: Case) -> Mismatch | None:
        return judging.judge_reference(self.expect(case))

    def shrink(
        self, case: Case, mode: Mode, still_fails: Callable[[Case], bool], seconds: float
    ) -> Case:
        rules = self.broken_rules(case, mode.narrows)

        def accepts(smaller: Case) -> bool:
            try:
                alike = self.broken_rules(smaller, mode.narrows) == rules
                return (
                    alike
                    and keeps_hints(self.op, self.expect(smaller).verdict)
                    and still_fails(smaller)
                )
            except UNEVALUABLE:
                return False

        return shrinking.shrink(case, accepts, seconds)

    def script(self, case: Case, mode: Mode, subject: Subject, ready: Ready) -> str:
        return reproduction.script(
            request_for(self.expect(case, mode.narrows), mode, subject), ready
        )

    def frozen(self, case: Case, name: str) -> Vector:
        return Vector(
            name,
            {"kind": "frozen"},
            case.arguments,
            stated_by_reference(self.expect(case)),
            layout=case.layout,
        )
