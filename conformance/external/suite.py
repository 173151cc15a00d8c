"""An op's cases as a runtime from outside gets them: valid calls, judged as any function's are.

A call that fails gets a second look before it counts as a fault. The runtime may have said that it
does not support it, or its mapping may declare a difference. Elements that may differ are given the
spec's values and the call is judged again, so the rest of it is still held to the spec.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from opspec._base import dtypes
from opspec.backend import Mode
from opspec.conformance import layouts
from opspec.conformance.audit.scripts import under_settings
from opspec.conformance.builtin.runtimes import Runtime
from opspec.conformance.case import Case, Value
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.reference import BrokenReference
from opspec.conformance.external import excuses, scripts
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.outcome import Outcome, failed
from opspec.conformance.judging.replies import judge
from opspec.conformance.judging.values import find_bounds
from opspec.conformance.mapping_source import Mapping
from opspec.conformance.protocol import Ready, Reply, Request
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.execution.suite import outcome_of
from opspec.conformance.running.planning.requests import request_for
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.processes.jobs import Job
from opspec.conformance.running.processes.process import Died
from opspec.conformance.running.worker.server import Worker
from opspec.conformance.tensors import Array, arrays_in, cast, dtype_of, map_arrays

# Each costs the start of a process, and a hang costs the timeout too.
_MOST_DEATHS, _DEATHS_A_HANG = 12, 4


@dataclass
class Subject:
    """A runtime while one op is put to it."""

    runtime: Runtime
    process: BackendProcess
    mapping: Mapping
    #: Whether a call with values has been judged.
    has_shown: bool = False
    deaths: int = 0
    #: By signature, why its calls are not made again.
    skipped: dict[str, str] = field(default_factory=dict)
    #: By case, the outputs that were wrong.
    wrong: dict[str, Value] = field(default_factory=dict)


class RuntimeSuite(CallSuite):
    stops_at_second_crash = False
    #: The runtime whose turn it is. Runtimes share the cases and their expected results.
    subject: Subject

    def applies(self, case: Case, mode: Mode, implementation: Implementation) -> bool:
        has_layout = mode.strided or case.layout in layouts.FORMS
        return has_layout and super().applies(case, mode, implementation)

    def attempt_all(
        self, process: BackendProcess, implementation: Implementation, mode: Mode, cases: list[Case]
    ) -> Iterator[tuple[Case, Outcome]]:
        # Neighbours share a compilation, and a slow reference spends its time on the smaller ones.
        for case in sorted(cases, key=lambda c: (c.size * c.is_large, c.signature)):
            expectation = self.expect(case, mode.narrows)
            try:
                outcome = self._outcome(expectation, mode, implementation)
            except BrokenReference as error:
                outcome = outcome_of(error)
            if not (outcome.not_run or outcome.unchecked or self.subject.has_shown):
                self.subject.has_shown = self.has_values(case)
            yield case, outcome

    def _request(self, expectation: Expectation, mode: Mode, function: Implementation) -> Request:
        return replace(request_for(expectation, mode, function), others=None)

    def _outcome(self, expectation: Expectation, mode: Mode, function: Implementation) -> Outcome:
        case, subject = expectation.case, self.subject
        if subject.deaths >= _MOST_DEATHS:
            return Outcome(not_run=f"{self.op.name} has crashed or hung too often to go on")
        if reason := subject.skipped.get(case.signature):
            return Outcome(not_run=reason)
        request = self._request(expectation, mode, function)
        assert function.declaration
        if (taken := function.declaration.parameters) is not None:
            for name in (
                n for n in list(request.arguments)[request.positional :] if n not in taken
            ):
                return Outcome(not_run=f"{excuses.NO_COUNTERPART}the mapping has no {name}")
        job: Job[Worker, object] = Job(Worker.run, request)
        if subject.runtime.runner:
            job = Job(Worker.call_named, subject.runtime.runner, request)
        try:
            reply = subject.process.ask(job)
        except Died as death:
            subject.deaths += _DEATHS_A_HANG if "hung" in str(death) else 1
            subject.skipped[case.signature] = (
                "a call with the same shapes and dtypes has crashed or hung"
            )
            subject.process.resolve(function.target)
            return failed("crash", str(death))
        assert isinstance(reply, Reply)
        if reply.raised and (reason := excuses.refusal(reply.raised, case.dtypes)):
            if mode.traces and reason.startswith(excuses.UNSUPPORTED):
                subject.skipped[case.signature] = reason
            return Outcome(not_run=reason)
        if case.is_large:
            find_bounds(expectation, function.allowances)
        reply.outputs = self._with_index_dtypes(expectation, reply.outputs)
        outcome = judge(expectation, mode, reply, function)
        if outcome.mismatch:
            outcome = self._beside_differences(expectation, mode, reply, function, outcome)
        if mismatch := outcome.mismatch:
            subject.wrong[case.id] = reply.outputs
            # Some runtimes narrow every 64-bit dtype. That fault must not hide another of its kind.
            if mismatch.check == "value" and (
                "float64" in case.dtypes or "64-bit-value" in case.kinds
            ):
                return Outcome(replace(mismatch, check=f"{mismatch.check}-in-64-bits"))
        return outcome

    def _with_index_dtypes(self, expectation: Expectation, outputs: Value) -> Value:
        """Convert the indices and counts, whose dtype a spec names and a framework has its own of."""
        named = {
            o.name for o in self.op.outputs if o.dtype and re.search(r"\bint\d", o.dtype.source)
        }
        expected = iter(expectation.outputs)

        def converted(array: Array) -> Array:
            own = next(expected, None)
            if not (own and own.name in named and own.dtype in dtypes.INTEGER):
                return array
            return (
                array.astype(own.dtype)
                if dtype_of(array) in self.subject.runtime.index_dtypes
                else array
            )

        return map_arrays(converted, outputs)

    def _beside_differences(
        self,
        expectation: Expectation,
        mode: Mode,
        reply: Reply,
        function: Implementation,
        outcome: Outcome,
    ) -> Outcome:
        """Return a difference if the mapping's own account for the failure, and else what is left of it."""
        if any(each.values is None for each in expectation.outputs):
            return outcome
        right = [cast(each.values, each.dtype) for each in expectation.outputs]
        names = {name: expectation.analysis.names.get(name) for name in self.op.arguments}
        names["expected"] = right[0] if len(right) == 1 else tuple(right)
        for reason, given in self.subject.process.ask(
            Job(excuses.open_results, function.target, names)
        ):
            masks = given if isinstance(given, tuple) else (given,) * len(right)
            if not any(np.any(mask) for mask in masks):
                continue
            difference, found = (
                Outcome(not_run=f"{excuses.DIFFERENCE}{reason}"),
                arrays_in(reply.outputs),
            )
            if reply.raised:
                return difference
            if [(a.dtype, a.shape) for a in found] != [(a.dtype, a.shape) for a in right]:
                if all(np.ndim(mask) == 0 and mask for mask in masks):
                    return difference
                continue
            mended = iter(list(map(np.where, masks, right, found)))
            reply.outputs = map_arrays(lambda _: next(mended), reply.outputs)  # noqa: B023
            if not (outcome := judge(expectation, mode, reply, function)).mismatch:
                return difference
        return outcome

    def script(self, case: Case, mode: Mode, implementation: Implementation, ready: Ready) -> str:
        expectation, subject = self.expect(case, mode.narrows), self.subject
        request, runtime = self._request(expectation, mode, implementation), subject.runtime
        if runtime.scripter:
            call = str(subject.process.ask(Job(Worker.call_named, runtime.scripter, request)))
        else:
            call = scripts.native_call(request, subject.mapping, runtime)
        found = subject.wrong.get(case.id)
        checks = scripts.checks(expectation, found, implementation, runtime)
        return under_settings(scripts.whole(runtime, call, checks), runtime.backend, ready)
