"""A selection, checked against a project: its ops' suites, its backends and their modes."""

from __future__ import annotations

import importlib.util
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from opspec._base.diagnostics import UsageError, suggestion
from opspec.backend import Backend, Mode
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.expected.expectation import Reference
from opspec.conformance.judging.limitations import Limitation, read_limitations
from opspec.conformance.running.hardware import missing_hardware
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.protocol import Start
from opspec.conformance.running.requests import Subject
from opspec.conformance.running.selection import Selection
from opspec.conformance.running.sequence_suite import SequenceSuite
from opspec.conformance.running.suites import CallSuite, Suite


def is_installed(backend: Backend) -> bool:
    return importlib.util.find_spec(backend.requires) is not None


class Session:
    """Raises UsageError and FileErrors."""

    def __init__(self, project: Project, selection: Selection) -> None:
        self.project, self.selection = project, selection
        self.ops = project.select(list(selection.ops))
        self.backends = self._choose_backends()
        if selection.implementation and (len(selection.ops) != 1 or len(self.backends) != 1):
            raise UsageError("--impl checks one function: name one --op and one --backend")
        self.limitations = [] if selection.implementation else read_limitations(project)
        sys.path[:0] = [path for path in project.import_paths if path not in sys.path]
        self.suites: dict[str, Suite[Any]] = {
            op.name: (SequenceSuite if project.has_state(op) else CallSuite)(
                project, Reference(project, op), selection
            )
            for op in self.ops
        }

    def _choose_backends(self) -> list[Backend]:
        selection = self.selection
        known = {backend.name: backend for backend in self.project.all_backends}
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
        if problem := missing_hardware(selection.device):
            raise UsageError(problem)
        return [backend for backend in able if self.modes(backend)]

    def modes(self, backend: Backend) -> list[Mode]:
        named = [mode for mode in backend.modes if mode.name in self.selection.modes]
        return named if self.selection.modes else list(self.project.modes_of(backend))

    def process(self, backend: Backend) -> BackendProcess:
        selection = self.selection
        paths = [str(Path.cwd())] * bool(selection.implementation) + self.project.import_paths
        return BackendProcess(
            Start(backend, selection.device, selection.profile == "quick", paths), selection.timeout
        )

    def subject(self, op: Op, backend: Backend) -> Subject:
        if self.selection.implementation:
            return Subject(backend, self.selection.implementation)
        return Subject.binding(self.project, backend, op)

    def lacks(self, backend: Backend, op: Op) -> bool:
        return not (self.selection.implementation or self.project.implements(backend, op))

    def concerning(self, op: Op, backend: Backend, version: str, mode: Mode) -> list[Limitation]:
        device = self.selection.device
        return [
            each
            for each in self.limitations
            if each.concerns(op.name, backend.name, version, device, mode.name)
        ]

    def plan(
        self, suite: Suite[Any], backend: Backend, version: str
    ) -> dict[Mode, list[Any] | str]:
        """The selected cases of each selected mode that the op has, or why the mode cannot run it."""
        op, selection, subject = suite.op, self.selection, self.subject(suite.op, backend)
        modes = [mode for mode in self.modes(backend) if self.project.has_mode(op, mode)]
        if self.lacks(backend, op):
            return dict.fromkeys(modes, "the backend lacks the op")
        if selection.case:
            found = [case for case in suite.cases if case.id.startswith(selection.case)]
            planned = {
                mode.name: [case for case in found if suite.applies(case, mode, subject)]
                for mode in modes
            }
        else:
            own = tuple(mode for mode in backend.modes if self.project.has_mode(op, mode))
            planned = suite.plan(
                replace(backend, modes=own),
                subject,
                lambda mode: self.concerning(op, backend, version, mode),
            )
        return {
            mode: "the data decides an output's size, which this mode cannot compile"
            if op.data_dependent
            and mode.static_outputs
            and not (op.effects and op.effects.eager_only)
            else [case for case in planned[mode.name] if selection.takes(case.id, case.signature)]
            for mode in modes
            if mode.name in planned
        }
