"""One op's cases, and how to plan, run and shrink them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Generic, TypeVar

from opspec._base.diagnostics import FileErrors, Location
from opspec.backend import Mode
from opspec.codegen.model import Example
from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.case import Case, CaseLike, from_state, state_of
from opspec.conformance.cases.generator import Shortfall
from opspec.conformance.cases.shapes.recipes import size_names
from opspec.conformance.cases.shapes.signatures import numbers_in
from opspec.conformance.cases.stored.examples import example_case
from opspec.conformance.cases.stored.golden import Vector, read_vectors
from opspec.conformance.contract import Contract
from opspec.conformance.expected.budget import Budget
from opspec.conformance.expected.interpreter import UNEVALUABLE, CallAnalysis
from opspec.conformance.expected.reference import BrokenReference, Reference, TooLarge
from opspec.conformance.expected.store import Store
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.limitations import Limitation
from opspec.conformance.judging.outcome import Outcome, failed
from opspec.conformance.profiles import FULL, PROFILES, QUICK, Profile
from opspec.conformance.protocol import Ready
from opspec.conformance.running.planning.received import Received
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.session.selection import Selection
from opspec.conformance.tensors import arrays_in

#: A `Case`, or for an op with state a `Sequence`.
C = TypeVar("C", bound=CaseLike)
LimitationsOf = Callable[[Mode], Iterable[Limitation]]


def outcome_of(fault: BrokenReference) -> Outcome:
    is_large = isinstance(fault, TooLarge)
    return Outcome(not_run=str(fault)) if is_large else failed("reference", str(fault))


def unless_reference_fails(judge: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """Return `judge(*arguments)`, or a failure if the reference that it asks has a fault."""
    try:
        return judge(*arguments)
    except BrokenReference as fault:
        return outcome_of(fault)


class Suite(ABC, Generic[C]):
    #: Whether a run gives the op up then. Otherwise the suite sets its own limit.
    stops_at_second_crash = True

    def __init__(
        self, contract: Contract, selection: Selection, store: Store | None = None
    ) -> None:
        self.contract, self.selection, self.op = contract, selection, contract.op
        seconds = selection.timeout * (FULL if selection.case else selection.profile).reference_time
        self.budget = Budget(seconds, selection.timeout / 2)
        self.reference = Reference(contract, self.budget)
        self.store = self.reference.store = store or Store()
        #: What the generator did not reach, once it has run.
        self.shortfall = Shortfall()
        examples = [self.from_example(each, n) for n, each in enumerate(self.op.examples, 1)]
        self.vectors = read_vectors(contract)
        recorded = examples + [self.from_vector(vector) for vector in self.vectors]
        self.store.admit(recorded)
        for number, case in enumerate(recorded):
            try:
                self.broken_rules(case)
            except BrokenReference:
                continue  # Reported as a failure of the reference.
            except UNEVALUABLE as error:
                path = (number >= len(examples) and contract.golden) or self.op.path
                raise FileErrors.at(
                    Location(path), f"the spec's rules cannot be applied to {case.label}: {error}"
                ) from None
        #: The examples and golden vectors.
        self.recorded: list[C] = (
            list(filter(self.is_asked_for, recorded)) if selection.golden else []
        )

    def from_example(self, example: Example, number: int) -> C:
        return self.from_case(example_case(self.op, example, number, self.reference.evaluator()))

    def is_asked_for(self, case: C) -> bool:
        """Say whether the selection's steering admits the case."""
        return True

    @cached_property
    def cases(self) -> list[C]:
        """Those of the selection's profile, or else of the smallest that has the selected case."""
        wanted = self.selection.case
        for profile in PROFILES.values() if wanted else [self.selection.profile]:
            cases = self.recorded + self._drawn(profile)
            if any(case.id == wanted for case in cases):
                break
        return cases

    def _drawn(self, profile: Profile) -> list[C]:
        """Return what `generate` gives, or has given in an earlier run."""
        cases: list[C] = []

        def draw() -> tuple[list[tuple[type[C], dict[str, object]]], Shortfall]:
            cases.extend(self.generate(profile))
            return [(type(case), state_of(case)) for case in cases], self.shortfall

        states, self.shortfall = self.store.result(("cases", profile.name), draw)
        cases = cases or [from_state(kind, self.op, state) for kind, state in states]
        self.store.admit(cases)
        return cases

    @cached_property
    def valid_calls(self) -> list[Case]:
        """The valid calls of the quick profile but those for tiles and layouts, whatever the profile is."""
        cases = [case for case in (*self._drawn(QUICK), *self.recorded) if not case.is_variant]
        return [call for case in cases for call in self.valid_calls_in(case) if not call.purpose]

    def sizes(self, case: C) -> Counter[str]:
        """Return the largest size of each dimension in the case's valid calls that are not empty."""
        sizes: Counter[str] = Counter()
        summed = [name for tensor in self.op.inputs for name in tensor.each]
        for analysis in (analysis for analysis in self.analyses(case) if not analysis.broken):
            inputs = (arrays_in(analysis.names.get(tensor.name)) for tensor in self.op.inputs)
            if all(any(array.size for array in arrays) for arrays in inputs if arrays):
                found = {name: numbers_in(analysis.names.get(name)) for name in self._size_names}
                found |= {f"sum({name})": [sum(found.get(name, ()))] for name in summed}
                sizes |= Counter({name: max(each, default=0) for name, each in found.items()})
        return sizes

    @cached_property
    def _size_names(self) -> list[str]:
        return size_names(self.op)

    def broken_rules(self, case: C, narrows: bool = False) -> list[str]:
        """Return the rule that each of the case's invalid calls of the op must report."""
        return [broken.rule for each in self.analyses(case, narrows) for broken in each.broken[:1]]

    def has_values(self, case: C) -> bool:
        """Say whether a valid case has elements in each input, and in some output."""
        return True

    @cached_property
    def valid_generated(self) -> list[C]:
        return [case for case in self.cases if not case.recorded and self.valid_calls_in(case)]

    @cached_property
    def loose_outputs(self) -> list[str]:
        """A message for each output whose accuracy is too loose to show a wrong result."""
        return self.loose_outputs_with(self.selection.allowances)

    def loose_outputs_with(self, allowances: Allowances) -> list[str]:
        return []

    def attempt(
        self, process: BackendProcess, implementation: Implementation, mode: Mode, case: C
    ) -> Outcome:
        return next(self.attempt_all(process, implementation, mode, [case]))[1]

    def check_recorded(self, case: C) -> Outcome:
        """Judge the model and the reference by an example or a golden vector."""
        return unless_reference_fails(self._check_recorded, case)

    @abstractmethod
    def _check_recorded(self, case: C) -> Outcome: ...

    @abstractmethod
    def from_case(self, case: Case) -> C: ...

    @abstractmethod
    def from_vector(self, vector: Vector) -> C: ...

    @abstractmethod
    def generate(self, profile: Profile) -> list[C]: ...

    @abstractmethod
    def plan(
        self, implementation: Implementation, modes: list[Mode], limitations: LimitationsOf
    ) -> dict[str, list[C]]:
        """Return the cases of each of `modes`, which do not depend on which others are chosen."""

    @abstractmethod
    def applies(self, case: C, mode: Mode, implementation: Implementation) -> bool: ...

    @abstractmethod
    def received(self, case: C, mode: Mode, implementation: Implementation) -> Received:
        """Return the dtypes and kinds that the function really gets of the case."""

    @abstractmethod
    def analyses(self, case: C, narrows: bool = False) -> list[CallAnalysis]:
        """Return what the spec says of each of the case's calls of the op."""

    @abstractmethod
    def valid_calls_in(self, case: C) -> list[Case]:
        """Return the case's valid calls of the op."""

    @abstractmethod
    def attempt_all(
        self, process: BackendProcess, implementation: Implementation, mode: Mode, cases: list[C]
    ) -> Iterator[tuple[C, Outcome]]:
        """Run the cases, and yield each with its outcome, in any order."""

    @abstractmethod
    def shrink(
        self, case: C, mode: Mode, still_fails: Callable[[C], bool], is_spent: Callable[[], bool]
    ) -> C: ...

    @abstractmethod
    def script(self, case: C, mode: Mode, implementation: Implementation, ready: Ready) -> str: ...

    @abstractmethod
    def frozen(self, case: C, name: str) -> Vector:
        """Return the case as a golden vector, with the reference's results."""
