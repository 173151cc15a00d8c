"""Runs the frameworks' own ops through the generated cases, and groups their differences by cause."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from opspec._base import dtypes
from opspec._base.diagnostics import suggestion
from opspec.backend import Mode
from opspec.conformance.audit.brief_text import call_text, value_text
from opspec.conformance.audit.findings import Audit, Finding, NativeResult
from opspec.conformance.audit.situations import OF_ROUNDING, ORDINARY, situations, symptom
from opspec.conformance.case import LARGE, Case
from opspec.conformance.judging import replies as judging
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.protocol import Died, Reply
from opspec.conformance.running.requests import Subject, request_for
from opspec.conformance.running.session import Session, is_installed
from opspec.conformance.running.suites import CallSuite
from opspec.conformance.tensors import arrays_in, cast, dtype_of, map_arrays

# The ways in which people run native ops. Any other backend is audited in its first mode.
_MODES = {"jax": ("jit", "grad"), "tensorflow": ("eager", "xla", "grad", "xla-grad")}
_SIGNATURES = {"free": 60, "compiled": 14, "gradient": 4}
_SHRINK_SECONDS = 1.5
_REFUSES = "a call that it refuses"


@dataclass(frozen=True)
class _Native:
    title: str
    process: BackendProcess
    subject: Subject
    mode: Mode


@dataclass(frozen=True)
class _Outcome:
    #: What kind of difference it is; None where the native op agrees with the spec.
    check: str | None
    text: str


@dataclass
class _Cause:
    situation: str
    case: Case
    gradient: bool
    cases: int = 0


class _OpAudit:
    def __init__(self, suite: CallSuite, natives: list[_Native]) -> None:
        self._suite, self._natives = suite, natives
        self._causes: list[_Cause] = []
        self._outcomes: dict[tuple[int, str], _Outcome | None] = {}

    def _concerns(self, native: _Native, case: Case) -> bool:
        """Valid calls, and invalid ones that break a single written rule on shapes or values."""
        expectation = self._suite.expect(case, native.mode.narrows)
        broken, written = (
            expectation.verdict.broken,
            {
                r.id
                for r in case.op.rules
                if not r.derived and (r.on_values or r.error == "ShapeError")
            },
        )
        if (
            len(broken) > 1
            or (broken and broken[0].rule not in written)
            or (expectation.unfit and not broken)
        ):
            return False
        return not native.mode.gradient or judging.applies(
            expectation,
            native.mode,
            Subject.binding(self._suite.project, native.subject.backend, case.op),
        )

    def _outcome(self, native: _Native, case: Case) -> _Outcome | None:
        """None where the native op cannot express the call."""
        key = (id(native), case.id)
        if key not in self._outcomes:
            self._outcomes[key] = self._run(native, case) if self._concerns(native, case) else None
        return self._outcomes[key]

    def _run(self, native: _Native, case: Case) -> _Outcome | None:
        expectation, mode = self._suite.expect(case, native.mode.narrows), native.mode
        broken = expectation.verdict.broken
        try:
            reply: Reply = native.process.ask("run", request_for(expectation, mode, native.subject))
        except Died as death:
            native.process.resolve(native.subject.target)
            return _Outcome("crash", str(death).partition(":")[0])
        if reply.raised:
            text = f"raises {reply.raised.type}"
            return (
                None
                if reply.raised.type == "NotImplementedError"
                else _Outcome(None if broken or mode.gradient else "raises", text)
            )
        text = (
            f"gradient {value_text(tuple(reply.gradients))}"
            if mode.gradient
            else value_text(reply.outputs)
        )
        if broken and not (
            mode.value_rules == "compiled" and expectation.verdict.runs and expectation.specified
        ):
            return _Outcome("accepts", text)
        # Which integer dtype holds an index is no difference worth a row.
        wanted = (each.dtype for each in expectation.wanted)
        reply.outputs = map_arrays(lambda a: _as_integers(a, next(wanted, "")), reply.outputs)
        mismatch = judging.outputs_mismatch(expectation, mode, reply, native.subject)
        if mode.gradient:
            return (
                _Outcome("gradient", mismatch.message)
                if mismatch and mismatch.check == "gradient"
                else _Outcome(None, text)
            )
        check = symptom(expectation, reply.outputs) if mismatch else None
        # Rounding has nothing to do with a broken rule, and valid calls show it too.
        return _Outcome(None if broken and check == "rounding" else check, text)

    def _cases(self, native: _Native) -> Iterator[Case]:
        """Whole signatures: those that add most situations, as far as the mode's cost allows."""
        groups: dict[str, list[Case]] = collections.defaultdict(list)
        for case in self._suite.cases:
            if self._concerns(native, case):
                groups[case.signature].append(case)
        left = {signature: self._features(cases) for signature, cases in groups.items()}
        budget = _SIGNATURES[
            "gradient" if native.mode.gradient else "compiled" if native.mode.cost else "free"
        ]
        uses: collections.Counter[Any] = collections.Counter()
        while left and budget:
            best = max(
                left, key=lambda signature: sum(0.2 ** uses[feature] for feature in left[signature])
            )
            features = left.pop(best)
            if self._outcome(native, groups[best][0]):
                uses.update(features)
                budget -= 1
                yield from groups[best]

    def _features(self, cases: list[Case]) -> set[Any]:
        first = cases[0]
        expectation = self._suite.expect(first)
        has_result = expectation.verdict.runs and all(0 not in w.shape for w in expectation.wanted)
        found: set[Any] = {name for case in cases for name in situations(self._suite.expect(case))}
        # The dtypes that most code uses get every situation; the narrow ones get every large size.
        found |= {
            (name, "common")
            for name in found
            if first.dtypes <= {"float32", "int32", "int64"} and "large" not in first.kinds
        }
        for name, value in first.arguments.items():
            sizes = [size for array in arrays_in(value) for size in array.shape] + [value] * (
                type(value) is int
            )
            if max(sizes, default=0) >= LARGE:
                found |= {
                    (name, dtype, n)
                    for dtype in first.dtypes & {"uint8", "bfloat16"}
                    for n in range(3)
                }
            found |= {(name, "empty", has_result)} if 0 in sizes else set()
        return found

    def _names(self, native: _Native, case: Case, check: str) -> list[str]:
        names = situations(self._suite.expect(case))
        if check == "raises":
            names = [name for name in names if name == "an empty tensor"] + [_REFUSES]
        if check == "rounding":
            names = [name for name in names if name in OF_ROUNDING]
        return [f"gradient, {name}" for name in names] if native.mode.gradient else names

    def _shrink(
        self, native: _Native, case: Case, check: str, differs: Callable[[Case], bool]
    ) -> Case:
        """Each way of breaking a rule is a cause of its own, so one is not shrunk into another."""
        kept = self._names(native, case, check)[0] if self._suite.broken_rules(case) else None

        def alike(other: Case) -> bool:
            return kept in (None, self._names(native, other, check)[0]) and differs(other)

        return self._suite.shrink(case, native.mode, alike, _SHRINK_SECONDS)

    def _explain(self, native: _Native) -> None:
        differing = [
            (case, o.check)
            for case in self._cases(native)
            if (o := self._outcome(native, case)) and o.check
        ]
        differing.sort(key=lambda pair: pair[0].size)
        while differing:
            case, check = differing[0]

            def differs(other: Case, check: str = check) -> bool:
                return bool((outcome := self._outcome(native, other)) and outcome.check == check)

            names = self._names(native, case, check)
            cause = next(
                (c for c in self._causes if c.situation == names[0] and differs(c.case)), None
            )
            if cause is None:
                small = self._shrink(native, case, check, differs)
                situation = self._names(native, small, check)[0]
                cause = next(
                    (c for c in self._causes if c.situation == situation and differs(c.case)), None
                )
                if cause is None:
                    self._causes.append(cause := _Cause(situation, small, native.mode.gradient))
            # A catch-all cause takes only cases that show nothing more telling than this one did.
            general = cause.situation.endswith(ORDINARY) or cause.situation == names[-1]
            rest = [
                (other, its)
                for other, its in differing[1:]
                if its != check
                or (
                    self._names(native, other, its)[0] != names[0]
                    if general
                    else cause.situation not in self._names(native, other, its)
                )
            ]
            cause.cases += len(differing) - len(rest)
            differing = rest

    def _spec_text(self, cause: _Cause) -> str:
        expectation = self._suite.expect(cause.case)
        broken = expectation.verdict.broken
        gives = expectation.verdict.runs and expectation.specified
        values = (
            value_text(tuple(cast(w.values, w.dtype) for w in expectation.wanted))
            if gives
            else "unspecified"
        )
        if cause.gradient:
            return f"the derivative of {values}"
        return (
            values
            if not broken
            else f"raises {broken[0].error}" + f"; compiled, {values}" * expectation.verdict.runs
        )

    def _results(self, cause: _Cause) -> list[tuple[str, _Outcome]]:
        natives = [native for native in self._natives if native.mode.gradient == cause.gradient]
        return [(n.title, outcome) for n in natives if (outcome := self._outcome(n, cause.case))]

    def _distinct_causes(self) -> list[_Cause]:
        """Without those that show nothing more than another does, of the same situation or a broader one."""

        def shown(cause: _Cause) -> set[tuple[str, str]]:
            return {(title, each.check) for title, each in self._results(cause) if each.check}

        def covers(other: _Cause, cause: _Cause) -> bool:
            # A wrong value shows where a bad index goes, which differs with the way in which it is bad.
            telling = any(check == "value" for _, check in shown(cause))
            broader = cause.situation.startswith(f"{other.situation},") and not telling
            return (broader or cause.situation == other.situation) and shown(cause) <= shown(other)

        kept: list[_Cause] = []
        for cause in sorted(self._causes, key=lambda c: (len(c.situation), -len(shown(c)))):
            for other in kept:
                if covers(other, cause):
                    other.cases += cause.cases
                    break
            else:
                kept.append(cause)
        return sorted(kept, key=lambda cause: (cause.gradient, cause.situation, cause.case.size))

    def findings(self) -> list[Finding]:
        for native in self._natives:
            self._explain(native)
        return [
            Finding(
                cause.situation,
                call_text(cause.case),
                self._spec_text(cause),
                [NativeResult(title, o.text, bool(o.check)) for title, o in self._results(cause)],
                cause.cases,
            )
            for cause in self._distinct_causes()
        ]


def _as_integers(array: Any, dtype: str) -> Any:
    return (
        array.astype(dtype)
        if dtype in dtypes.INTEGER and dtype_of(array) in dtypes.INTEGER
        else array
    )


def audit(session: Session, progress: Callable[[str], None]) -> Audit:
    result = Audit(session.selection.seed)
    natives: dict[str, list[_Native]] = collections.defaultdict(list)
    with ExitStack() as stack:
        for backend in session.backends:
            if not is_installed(backend):
                progress(
                    f"{backend.name} is not audited, since it is not installed; run: {backend.install}"
                )
                continue
            process = stack.enter_context(session.process(backend))
            result.versions |= process.ready.versions
            module = f"{session.project.natives}.{backend.name}"
            process.resolve(f"{module}:__name__")
            mapped = process.ask("extension", "opspec.conformance.natives:declared", module)
            if isinstance(mapped, str):
                progress(f"{backend.name} is not audited: {mapped}")
                continue
            modes = [
                m
                for m in backend.modes
                if m.name in _MODES.get(backend.name, (backend.modes[0].name,))
            ]
            for op, title, target in mapped:
                if op not in session.project.ops:
                    hint = suggestion(op, session.project.ops)
                    progress(f"{title} is not audited: unknown op {op!r}{hint}")
                for mode in modes:
                    shown = f"{title} under XLA" if mode.name.startswith("xla") else title
                    natives[op].append(_Native(shown, process, Subject(backend, target), mode))
        for name, suite in session.suites.items():
            if isinstance(suite, CallSuite) and natives[name]:
                own = [
                    native
                    for native in natives[name]
                    if suite.op.gradient or not native.mode.gradient
                ]
                result.ops[name] = _OpAudit(suite, own).findings()
                progress(f"{name}: {len(result.ops[name])} differences")
                suite.release()
    return result
