"""Has the backend's process compile each call for each slice, and applies the known limitations."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from opspec._base import dtypes
from opspec._base.diagnostics import UsageError
from opspec.conformance.columns import Column
from opspec.conformance.expected.reference import Reference
from opspec.conformance.running.execution.checker import Checker
from opspec.conformance.running.planning.requests import call_request
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.processes.jobs import Job
from opspec.conformance.running.processes.process import Died
from opspec.conformance.running.session.session import Session
from opspec.conformance.running.worker.server import Worker
from opspec.conformance.tensors import dtype_of
from opspec.conformance.tpu.calls import TpuCall, generated_calls, own_calls, plain_value
from opspec.conformance.tpu.results import TOPOLOGIES, Compiled, TpuReport, cell

_SECONDS_A_PROGRAM = 900


class _Slice:
    """One topology's compiler."""

    def __init__(self, session: Session, process: BackendProcess, topology: str) -> None:
        self._session, self._process, self._topology = session, process, topology
        self._backend = process.start.backend
        self._about = self._ask("describe")
        if isinstance(self._about, str):
            known = ", ".join(TOPOLOGIES.values())
            raise UsageError(f"no topology {topology!r}: {self._about}. Some are {known}")
        self.versions = {self._backend.name: process.version, "libtpu": self._about["libtpu"]}

    def _ask(self, function: str, *arguments: object) -> Any:
        try:
            target = f"{self._backend.tpu_compiler}:{function}"
            return self._process.ask(Job(Worker.call_named, target, self._topology, *arguments))
        except Died as death:
            return str(death) if function == "describe" else {"error": str(death)}

    def _result(self, op: str, whole: bool, fields: dict[str, Any]) -> Compiled:
        devices = self._about["devices"] if whole else 1
        return Compiled(op, self._topology, devices, self._about["memory"], **fields)

    def calls(self, tpu_call: TpuCall, layouts: tuple[bool, ...]) -> Iterator[Compiled]:
        """Compile a call for each of `layouts`, which says whether it takes the whole slice or one chip."""
        case, session, backend = tpu_call.case, self._session, self._backend
        wide = not case.dtypes.isdisjoint(dtypes.NARROWED)
        mode = next(
            m
            for m in backend.modes
            if m.traces and (m.gradient, m.narrows) == (tpu_call.gradient, not wide)
        )
        for whole in layouts:
            request = call_request(
                case,
                replace(mode, sharded=whole),
                session.implementations[case.op.name, Column(backend.name)],
            )
            forms = [(tensor.shape, dtype_of(tensor)) for tensor in request.tensors]
            fields = self._ask("compile_call", whole, replace(request, tensors=[]), forms)
            for each in session.limitations if "error" in fields else ():
                concerns = each.concerns(
                    case.op.name, backend.name, self._process.version, "tpu", mode.name
                )
                if (
                    concerns
                    and each.devices
                    and each.message in fields["error"]
                    and each.matches(case, ())
                ):
                    fields["limitation"] = each.reason
            yield self._result(
                case.op.name, whole, fields | {"call": tpu_call.text, "gradient": tpu_call.gradient}
            )

    def steps(self, name: str, target: str, settings: dict[str, object]) -> Iterator[Compiled]:
        for whole in (False, True):
            fields = self._ask("compile_step", whole, target, settings)
            if isinstance(fields, str):
                raise UsageError(f"{name}: {fields}")
            yield self._result(name, whole, {"call": ""} | fields)


def compile_on_slice(
    checker: Checker, topology: str, steps: dict[str, str], settings: dict[str, str], quick: bool
) -> TpuReport:
    """Compile the session's ops without state, and the `steps` of those with, for one topology."""
    session, report = checker.session, TpuReport()
    (backend,) = session.backends
    process = checker.process(backend)
    calls: dict[str, list[TpuCall]] = {}
    for name, contract in session.contracts.items():
        if contract.op.effects:
            continue
        if contract.op.data_dependent:
            report.left_out[name] = "the data decides an output's size"
        elif contract.op.kernel_is_foreign:
            report.left_out[name] = "its kernel is foreign, and runs on the host"
        elif settings:
            calls[name] = own_calls(contract.op, Reference(contract), settings)
        else:
            calls[name] = generated_calls(checker.suite(name, keep=False), quick)
    process.timeout = _SECONDS_A_PROGRAM
    chips = _Slice(session, process, topology)
    report.versions = chips.versions
    for name, own in calls.items():
        shards = any(tensor.sharded for tensor in session.contracts[name].op.inputs)
        # Sharding changes little from one dtype to the next, so the first of each kind shows it.
        firsts = {call.gradient: call for call in reversed(own)}.values()
        programs = [
            program
            for call in own
            for program in chips.calls(
                call, (False, True) if shards and call in firsts else (False,)
            )
        ]
        checker.tell(f"[{topology}] {name}: {cell(programs)}")
        report.programs += programs
    for name, target in steps.items():
        if problem := process.resolve(target):
            report.left_out[name] = problem
        else:
            report.programs += chips.steps(
                name, target, {n: plain_value(t) for n, t in settings.items()}
            )
    process.stop()
    return report
