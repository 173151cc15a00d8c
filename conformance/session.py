"""What a run works with: its selection, each op's cases, and each backend's process."""

from __future__ import annotations

import importlib.util
import shlex
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from opspec.backend import Backend, Mode
from opspec.codegen.diagnostics import FileErrors, Location, UsageError, suggestion
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.cases import Case, example_case
from opspec.conformance.comparison import Mismatch
from opspec.conformance.generator.suite import generate
from opspec.conformance.golden import golden_path, read_vectors
from opspec.conformance.interpreter import UNEVALUABLE
from opspec.conformance.judging import judge
from opspec.conformance.limitations import Limitation, read_limitations
from opspec.conformance.oracle import Expectation, Reference, ReferenceFault
from opspec.conformance.planning import Planner
from opspec.conformance.process import BackendProcess
from opspec.conformance.protocol import Died, Start
from opspec.conformance.requests import Subject, request_for


@dataclass(frozen=True)
class Selection:
    ops: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    profile: str = "quick"
    seed: int = 0
    case: str | None = None
    implementation: str | None = None
    device: str = "cpu"
    shard: tuple[int, int] = (1, 1)
    golden: bool = True
    timeout: float = 60

    def rerun(self, op: str, backend: str | None, mode: str | None, case: str) -> str:
        """The arguments that run one case again."""
        words = {
            "--op": op,
            "--backend": backend,
            "--mode": mode,
            "--case": case,
            "--seed": self.seed or None,
        }
        words |= {
            "--impl": self.implementation,
            "--device": None if self.device == "cpu" else self.device,
        }
        return " ".join(
            f"{flag} {shlex.quote(str(value))}"
            for flag, value in words.items()
            if value is not None
        )


class OpSuite:
    """One op's reference and cases."""

    def __init__(self, project: Project, op: Op, selection: Selection) -> None:
        self.op = op
        self.reference = Reference(project, op)
        evaluator = self.reference.evaluator()
        self.stated = [
            example_case(op, example, n, evaluator) for n, example in enumerate(op.examples, 1)
        ]
        self.stated += [vector.case(op) for vector in read_vectors(project, op)]
        for case in self.stated:
            try:
                self.expect(case, narrows=False)
            except UNEVALUABLE as error:
                path = op.path if case.label.startswith("example") else golden_path(project, op)
                raise FileErrors.at(
                    Location(path), f"the spec's rules cannot be applied to {case.label}: {error}"
                ) from None
        if not selection.golden:
            self.stated = []
        self._selection = selection
        self._lock = threading.RLock()
        self._cases: list[Case] | None = None
        self._planner: Planner | None = None

    @property
    def cases(self) -> list[Case]:
        with self._lock:
            if self._cases is None:
                selection = self._selection
                profile = "full" if selection.case else selection.profile
                self._cases = self.stated + generate(
                    self.op, selection.seed, profile, self.reference.evaluator()
                )
            return self._cases

    @property
    def planner(self) -> Planner:
        with self._lock:
            self._planner = self._planner or Planner(
                self.cases, self.reference, self._selection.profile
            )
            return self._planner

    def release(self) -> None:
        """Frees the cases and their expected results."""
        self._cases = self._planner = None

    def expect(self, case: Case, narrows: bool) -> Expectation:
        return Expectation.of(case, self.reference, narrows)

    def broken_rule(self, case: Case, narrows: bool = False) -> str | None:
        return next((broken.rule for broken in self.expect(case, narrows).verdict.broken), None)

    def attempt(
        self, process: BackendProcess, subject: Subject, mode: Mode, case: Case
    ) -> Mismatch | None:
        expectation = self.expect(case, mode.narrows)
        try:
            return judge(
                expectation,
                mode,
                process.ask("run", request_for(expectation, mode, subject)),
                subject,
            )
        except Died as death:
            return Mismatch("crash", str(death))
        except ReferenceFault as fault:
            return Mismatch("reference", str(fault))


def is_installed(backend: Backend) -> bool:
    return importlib.util.find_spec(backend.requires) is not None


class Session:
    """Checks a selection against a project. Raises UsageError and FileErrors."""

    def __init__(self, project: Project, selection: Selection) -> None:
        self.project, self.selection = project, selection
        self.ops = project.select(list(selection.ops))
        self.backends = self._choose_backends()
        if selection.implementation and (len(selection.ops) != 1 or len(self.backends) != 1):
            raise UsageError("--impl checks one function: name one --op and one --backend")
        self.limitations = [] if selection.implementation else read_limitations(project)
        sys.path[:0] = [path for path in project.import_paths if path not in sys.path]
        self.suites = {op.name: OpSuite(project, op, selection) for op in self.ops}

    def _choose_backends(self) -> list[Backend]:
        selection, known = (
            self.selection,
            {backend.name: backend for backend in self.project.backends},
        )
        for name in selection.backends:
            if name not in known:
                raise UsageError(f"unknown backend {name!r}{suggestion(name, known)}")
            if not is_installed(known[name]):
                raise UsageError(f"the {name} backend is not installed; run: {known[name].install}")
        backends = [b for b in known.values() if b.name in (selection.backends or known)]
        modes = list(dict.fromkeys(mode.name for backend in backends for mode in backend.modes))
        for name in selection.modes:
            if name not in modes:
                raise UsageError(
                    f"no chosen backend has the mode {name!r}{suggestion(name, modes)}"
                )
        able = [backend for backend in backends if selection.device in backend.environment]
        if not able or (selection.backends and able != backends):
            unable = ", ".join(backend.name for backend in backends if backend not in able)
            raise UsageError(f"the suite cannot run {unable} on the device {selection.device!r}")
        return [backend for backend in able if self.modes(backend)]

    def modes(self, backend: Backend) -> list[Mode]:
        return [
            mode for mode in backend.modes if mode.name in (self.selection.modes or (mode.name,))
        ]

    def process(self, backend: Backend) -> BackendProcess:
        selection = self.selection
        paths = [str(Path.cwd())] * bool(selection.implementation) + self.project.import_paths
        return BackendProcess(
            Start(backend, selection.device, selection.profile == "quick", paths), selection.timeout
        )

    def subject(self, op: Op, backend: Backend) -> Subject:
        if self.selection.implementation:
            return Subject(self.selection.implementation)
        return Subject(
            f"{self.project.package}.{backend.name}:{op.name}",
            f"{self.project.package}.shapes:{op.name}",
        )

    def concerning(self, op: Op, backend: Backend, version: str, mode: Mode) -> list[Limitation]:
        return [
            each
            for each in self.limitations
            if each.concerns(op.name, backend.name, version, self.selection.device, mode.name)
        ]
