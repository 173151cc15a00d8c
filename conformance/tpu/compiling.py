"""Has JAX's process compile each call for each slice, and applies the known limitations."""

from __future__ import annotations

import functools
import importlib.util
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from opspec._base import dtypes
from opspec._base.backends import BUILT_IN, install_command
from opspec._base.diagnostics import UsageError, suggestion
from opspec.codegen.project import Project
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.protocol import Died
from opspec.conformance.running.requests import call_request
from opspec.conformance.running.selection import Selection
from opspec.conformance.running.session import Session
from opspec.conformance.tensors import dtype_of
from opspec.conformance.tpu.calls import Wanted, generated_calls, own_calls, plain_value
from opspec.conformance.tpu.results import Compiled, TpuReport, cell, program_name

#: The smallest slice of each generation.
TOPOLOGIES = {"v4": "v4:2x2x1", "v5e": "v5e:2x2", "v5p": "v5p:2x2x1", "v6e": "v6e:2x2"}
_COMPILER = "opspec.runtimes.jax._tpu_compiler"
_MODES = {mode.name: mode for mode in BUILT_IN["jax"].modes}
_SECONDS_A_PROGRAM = 900


class _Slice:
    """One topology's compiler."""

    def __init__(self, session: Session, process: BackendProcess, topology: str) -> None:
        self._session, self._process, self._topology = session, process, topology
        self._about = self._ask("describe")
        if isinstance(self._about, str):
            known = ", ".join(TOPOLOGIES.values())
            raise UsageError(f"no topology {topology!r}: {self._about}. Some are {known}")
        self.versions = {"jax": process.ready.versions["jax"], "libtpu": self._about["libtpu"]}

    def _ask(self, function: str, *arguments: Any) -> Any:
        try:
            return self._process.ask(
                "extension", f"{_COMPILER}:{function}", self._topology, *arguments
            )
        except Died as death:
            return str(death) if function == "describe" else {"error": str(death)}

    def _result(self, op: str, whole: bool, fields: dict[str, Any]) -> Compiled:
        devices = self._about["devices"] if whole else 1
        return Compiled(op, self._topology, devices, self._about["memory"], **fields)

    def calls(self, wanted: Wanted, layouts: tuple[bool, ...]) -> Iterator[Compiled]:
        """`layouts` says, for each program, whether it takes the whole slice or one chip."""
        case, session, jax = wanted.case, self._session, BUILT_IN["jax"]
        wide = not case.dtypes.isdisjoint(dtypes.NARROWED)
        mode = _MODES[("grad" if wanted.gradient else "jit") + "-x64" * wide]
        for whole in layouts:
            request = call_request(
                case, replace(mode, sharded=whole), session.subject(case.op, jax)
            )
            forms = [(tensor.shape, dtype_of(tensor)) for tensor in request.tensors]
            fields = self._ask("compile_call", whole, replace(request, tensors=[]), forms)
            for each in session.limitations if "error" in fields else ():
                concerns = each.concerns(
                    case.op.name, "jax", self.versions["jax"], "tpu", mode.name
                )
                if (
                    concerns
                    and each.devices
                    and each.message in fields["error"]
                    and each.matches(case, ())
                ):
                    fields["limitation"] = each.reason
            yield self._result(
                case.op.name, whole, fields | {"call": wanted.text, "gradient": wanted.gradient}
            )

    def steps(self, name: str, target: str, settings: dict[str, Any]) -> Iterator[Compiled]:
        for whole in (False, True):
            fields = self._ask("compile_step", whole, target, settings)
            if isinstance(fields, str):
                raise UsageError(f"{name}: {fields}")
            yield self._result(name, whole, {"call": ""} | fields)


class TpuRun:
    """A family with state is compiled as `<family>_step`: its JAX kernel module's `example_step`."""

    def __init__(
        self, project: Project, names: list[str], settings: dict[str, str], quick: bool
    ) -> None:
        if not all(map(importlib.util.find_spec, ("jax", "libtpu"))):
            raise UsageError(f"compiling for a TPU needs libtpu; run: {install_command('tpu')}")
        if settings and len(names) != 1:
            raise UsageError("--arg describes one call: name one --op")
        steps = {program_name(op): op.family for op in project.ops.values() if op.effects}
        for name in names:
            if name not in steps and name not in project.ops:
                raise UsageError(f"unknown op {name!r}{suggestion(name, [*project.ops, *steps])}")
            if name in project.ops and project.ops[name].effects:
                step = program_name(project.ops[name])
                raise UsageError(f"{name} has state; its family compiles as --op {step}")
        ops = [n for n, op in project.ops.items() if not op.effects and n in (names or [n])]
        selection = Selection(tuple(ops), ("jax",), profile="full", timeout=_SECONDS_A_PROGRAM)
        self._session, self._settings = Session(project, selection), settings
        self._steps = {
            name: f"{project.kernels}.jax.{family}:example_step"
            for name, family in steps.items()
            if name in (names or [name])
        }
        self.report = TpuReport()
        # Which shapes the compiler refuses differs by op and generation, so a part cannot tell.
        self._whole = not (names or quick)
        self._calls: dict[str, list[Wanted]] = {}
        for name in ops:
            suite = self._session.suites[name]
            if suite.op.data_dependent:
                self.report.left_out[name] = "the data decides an output's size"
            elif settings:
                self._calls[name] = own_calls(suite.op, suite.reference, settings)
            else:
                self._calls[name] = generated_calls(suite, quick)

    def run(self, topologies: list[str], progress: Callable[[str], None]) -> TpuReport:
        names = dict.fromkeys(TOPOLOGIES.get(name, name) for name in topologies or TOPOLOGIES)
        with ExitStack() as stack:
            pool = stack.enter_context(ThreadPoolExecutor(os.cpu_count()))
            # A process starts when it is first asked, and ends before the pool is waited for.
            processes = [stack.enter_context(self._session.process(BUILT_IN["jax"])) for _ in names]
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            runs = pool.map(functools.partial(self._on_slice, progress=progress), processes, names)
            self.report.programs = [program for programs in runs for program in programs]
        if self._whole and not topologies:
            seen = {program.limitation for program in self.report.programs}
            self.report.stale = [
                f"the limitation at {each.place} no longer fails; remove or correct it"
                for each in self._session.limitations
                if "tpu" in each.devices
                and each.message
                and each.reason not in seen
                and each.version.contains(self.report.versions["jax"], prereleases=True)
            ]
        return self.report

    def _on_slice(
        self, process: BackendProcess, topology: str, progress: Callable[[str], None]
    ) -> list[Compiled]:
        chips, programs = _Slice(self._session, process, topology), []
        self.report.versions = chips.versions
        for name, calls in self._calls.items():
            shards = any(tensor.sharded for tensor in self._session.project.ops[name].inputs)
            # Sharding changes little from one dtype to the next, so the first of each kind shows it.
            firsts = {call.gradient: call for call in reversed(calls)}.values()
            own = [
                program
                for call in calls
                for program in chips.calls(
                    call, (False, True) if shards and call in firsts else (False,)
                )
            ]
            progress(f"[{topology}] {name}: {cell(own)}")
            programs += own
        settings = {name: plain_value(text) for name, text in self._settings.items()}
        for name, target in self._steps.items():
            if problem := process.resolve(target):
                self.report.left_out[name] = problem
            else:
                programs += chips.steps(name, target, settings)
        process.stop()
        return programs
