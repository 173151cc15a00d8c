"""Runs the frameworks' own ops through the generated cases, and groups their differences by cause.

For each native op and mode, the signatures that cover the most situations (a NaN, an empty tensor,
a broken rule) are run, within a budget. The smallest case that differs from the spec is shrunk, and
the situation that survives shrinking names its cause. Other cases with the same symptom and that
situation are counted under it, and this repeats until none is left. Last, redundant causes are
merged, and every native op is run on each cause's case, so that a finding shows them side by side.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace

from opspec._base import dtypes
from opspec._base.declarations import Declaration
from opspec.backend import Mode
from opspec.conformance.accuracy.error_kinds import ROUNDING
from opspec.conformance.audit import in_worker
from opspec.conformance.audit.brief_text import call_text, value_text
from opspec.conformance.audit.findings import Finding, NativeResult
from opspec.conformance.audit.plain_cases import has_room, with_distinctive_values
from opspec.conformance.audit.scripts import script, under_settings
from opspec.conformance.audit.situations import OF_ROUNDING, ORDINARY, situations, symptom
from opspec.conformance.case import Case
from opspec.conformance.cases.steering import Steering, keeps_hints
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.replies import judge_outputs
from opspec.conformance.kinds import LARGE
from opspec.conformance.mapping_source import Mapping
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.planning.requests import applies, as_taken, request_for
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.processes.jobs import Job
from opspec.conformance.running.processes.process import Died
from opspec.conformance.running.worker.server import Worker
from opspec.conformance.tensors import Array, arrays_in, cast, dtype_of, map_arrays

_SIGNATURES = {"free": 60, "compiled": 14, "gradient": 4}
_SHRINK_SECONDS = 3
# The most elements in an output whose gradient is audited, since a page shows its whole cotangent.
_SHOWN = 24
_LONGEST = 2000
_REFUSES = "a valid call that raises"


@dataclass(frozen=True)
class Native:
    """A framework's own op in one mode."""

    declaration: Declaration
    implementation: Implementation
    #: The declaration's `where` and `finite`.
    steering: Steering
    mode: Mode
    process: BackendProcess
    mapping: Mapping

    @property
    def title(self) -> str:
        return (self.mode.audit or "{}").format(self.declaration.title)


@dataclass(frozen=True)
class _Behaviour:
    #: What kind of difference it is; None where the native op agrees with the spec.
    check: str | None
    text: str
    how: str = ""


@dataclass
class _Cause:
    situation: str
    case: Case
    gradient: bool
    cases: int = 0


class OpAudit:
    def __init__(self, suite: CallSuite, natives: list[Native]) -> None:
        self._suite, self._natives = suite, natives
        self._causes: list[_Cause] = []
        self._outcomes: dict[tuple[int, str], _Behaviour | None] = {}

    def _concerns(self, native: Native, case: Case) -> bool:
        """Say whether to audit a case: a valid one, or one that breaks one written rule on shapes or values."""
        expectation = self._suite.expect(case, native.mode.narrows)
        if not native.steering.admits(case.arguments, expectation.analysis):
            return False
        broken, written = (
            expectation.analysis.broken,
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
        if (
            native.mode.gradient
            and not broken
            and any(math.prod(filter(None, w.shape)) > _SHOWN for w in expectation.outputs)
        ):
            return False
        # Unlike other functions, a native op is given invalid calls too.
        as_binding = replace(native.implementation, is_binding=True)
        return not native.mode.gradient or applies(expectation, native.mode, as_binding)

    def _outcome(self, native: Native, case: Case) -> _Behaviour | None:
        """Return what the native op does with a case, or None if it cannot express the call."""
        key = (id(native), case.id)
        if key not in self._outcomes:
            self._outcomes[key] = self._run(native, case) if self._concerns(native, case) else None
        return self._outcomes[key]

    def _run(self, native: Native, case: Case) -> _Behaviour | None:
        expectation, mode = self._suite.expect(case, native.mode.narrows), native.mode
        broken = expectation.analysis.broken
        try:
            request = request_for(expectation, mode, native.implementation)
            reply = native.process.ask(Job(Worker.run, request))
        except Died as death:
            native.process.resolve(native.implementation.target)
            return _Behaviour("crash", str(death).partition(":")[0])
        if reply.raised:
            text = f"raises {reply.raised.type}"
            return (
                None
                if reply.raised.type == "NotImplementedError"
                else _Behaviour(None if broken or mode.gradient else "raises", text)
            )
        text = (
            f"gradient {value_text(tuple(reply.gradients))}"
            if mode.gradient
            else value_text(reply.outputs)
        )
        if broken and not (
            mode.value_rules == "compiled"
            and expectation.analysis.runs
            and not expectation.unspecified
        ):
            return _Behaviour("accepts", text)
        # Which integer dtype holds an index is no difference worth a row.
        expected_dtypes = (each.dtype for each in expectation.outputs)
        reply.outputs = map_arrays(
            lambda a: _as_integers(a, next(expected_dtypes, "")), reply.outputs
        )
        mismatch = judge_outputs(expectation, mode, reply, native.implementation).mismatch
        if mode.gradient:
            if not mismatch or mismatch.check != "gradient":
                return _Behaviour(None, text)
            return _Behaviour(
                ROUNDING if mismatch.kind == ROUNDING else "gradient", text, mismatch.message
            )
        check = symptom(expectation, reply.outputs) if mismatch else None
        # Rounding has nothing to do with a broken rule, and valid calls show it too.
        if not mismatch or (broken and check == "rounding"):
            return _Behaviour(None, text)
        return _Behaviour(check, text, mismatch.message)

    def _cases(self, native: Native) -> Iterator[Case]:
        """Yield the cases of the signatures that add most situations, as far as the mode's cost allows."""
        groups: dict[str, list[Case]] = collections.defaultdict(list)
        for case in self._suite.cases:
            if not (case.purpose or case.is_variant) and self._concerns(native, case):
                groups[case.signature].append(case)
        left = {signature: self._features(cases) for signature, cases in groups.items()}
        budget = _SIGNATURES[
            "gradient" if native.mode.gradient else "compiled" if native.mode.cost else "free"
        ]
        uses: collections.Counter[Hashable] = collections.Counter()
        while left and budget:
            best = max(
                left, key=lambda signature: sum(0.2 ** uses[feature] for feature in left[signature])
            )
            features = left.pop(best)
            if self._outcome(native, groups[best][0]):
                uses.update(features)
                budget -= 1
                yield from groups[best]

    def _features(self, cases: list[Case]) -> set[Hashable]:
        first = cases[0]
        expectation = self._suite.expect(first)
        has_result = expectation.analysis.runs and all(
            0 not in w.shape for w in expectation.outputs
        )
        found: set[Hashable] = {
            name for case in cases for name in situations(self._suite.expect(case))
        }
        # The dtypes that most code uses get every situation; the narrow ones get every large size.
        found |= {
            (name, "common")
            for name in found
            if first.dtypes <= {"float32", "int32", "int64"} and "large" not in first.kinds
        }
        for name, value in first.arguments.items():
            sizes = [size for array in arrays_in(value) for size in array.shape]
            if type(value) is int:
                sizes.append(value)
            if max(sizes, default=0) >= LARGE:
                found |= {
                    (name, dtype, n)
                    for dtype in first.dtypes & set(dtypes.FRAGILE)
                    for n in range(3)
                }
            found |= {(name, "empty", has_result)} if 0 in sizes else set()
        return found

    def _names(self, native: Native, case: Case, check: str) -> list[str]:
        names = situations(self._suite.expect(case))
        if check == "raises":
            names = [name for name in names if name == "an empty tensor"] + [_REFUSES]
        if check == "rounding":
            names = [name for name in names if name in OF_ROUNDING]
        return [f"gradient, {name}" for name in names] if native.mode.gradient else names

    def _shrink(
        self, native: Native, case: Case, check: str, differs: Callable[[Case], bool]
    ) -> Case:
        """Shrink a case that differs. Each way of breaking a rule is a cause of its own, so keep that."""
        kept = self._names(native, case, check)[0] if self._suite.broken_rules(case) else None

        roomy = has_room(self._suite.expect(case))

        def alike(other: Case) -> bool:
            is_same = kept in (None, self._names(native, other, check)[0])
            return is_same and has_room(self._suite.expect(other)) >= roomy and differs(other)

        seconds = min(_SHRINK_SECONDS, self._suite.selection.shrink_seconds)
        small = self._suite.shrink(case, native.mode, alike, native.process.allowance(seconds))
        rules, situation = self._suite.broken_rules(small), self._names(native, small, check)[0]
        return next(
            (
                other
                for other in with_distinctive_values(small)
                if self._suite.broken_rules(other) == rules
                and keeps_hints(other.op, self._suite.expect(other).analysis)
                and self._names(native, other, check)[0] == situation
                and differs(other)
            ),
            small,
        )

    def _explain(self, native: Native) -> None:
        differing = [
            (case, o.check)
            for case in self._cases(native)
            if (o := self._outcome(native, case)) and o.check
        ]
        differing.sort(key=lambda pair: (-has_room(self._suite.expect(pair[0])), pair[0].size))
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
            # A catch-all cause takes only cases that show nothing more specific than this one did.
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
        broken = expectation.analysis.broken
        gives = expectation.analysis.runs and not expectation.unspecified
        values = (
            value_text(tuple(cast(w.values, w.dtype) for w in expectation.outputs))
            if gives
            else "unspecified"
        )
        if gives and any(each.unspecified is not None for each in expectation.outputs):
            values += ", with 0 for what is unspecified"
        if cause.gradient:
            return f"{values}, and its true gradient"
        if not broken:
            return values
        raises = f"raises {broken[0].error}"
        return f"{raises}; compiled, {values}" if expectation.analysis.runs else raises

    def _results(self, cause: _Cause) -> list[tuple[Native, _Behaviour]]:
        natives = [native for native in self._natives if native.mode.gradient == cause.gradient]
        return [(n, outcome) for n in natives if (outcome := self._outcome(n, cause.case))]

    def _distinct_causes(self) -> list[_Cause]:
        """Return the causes, leaving out any that shows no more than one of the same or a broader situation."""

        def shown(cause: _Cause) -> set[tuple[int, str]]:
            return {(id(n), each.check) for n, each in self._results(cause) if each.check}

        def covers(other: _Cause, cause: _Cause) -> bool:
            # A wrong value shows where a bad index goes, which differs with the way in which it is bad.
            shows_value = any(check == "value" for _, check in shown(cause))
            broader = cause.situation.startswith(f"{other.situation},") and not shows_value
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

    def _shown(self, case: Case, native: Native, behaviour: _Behaviour) -> NativeResult:
        backend, mode = native.implementation.backend, native.mode
        result = NativeResult(
            native.title, behaviour.text, bool(behaviour.check), backend.title, behaviour.how
        )
        if behaviour.check == "crash":
            return result
        expectation = self._suite.expect(case, mode.narrows)
        taken = as_taken(expectation, dict(case.arguments), native.declaration.parameters)
        raises = behaviour.text.startswith("raises")
        code = script(
            replace(case, arguments=taken), expectation, native.mapping, backend, mode, raises
        )
        if behaviour.check:
            code = under_settings(code, backend, native.process.ready)
        try:
            printed = native.process.ask(Job(in_worker.printed_by, code))
        except Died:
            native.process.resolve(native.implementation.target)
            return result
        return result if printed is None else replace(result, script=code, printed=printed)

    def has_run(self, declaration: Declaration) -> bool:
        """Say whether a function has taken any call, once `findings` has been called."""
        own = {id(native) for native in self._natives if native.declaration is declaration}
        return any(outcome for (native, _), outcome in self._outcomes.items() if native in own)

    def findings(self) -> list[Finding]:
        for native in self._natives:
            self._explain(native)
        found = [
            Finding(
                cause.situation,
                call_text(cause.case),
                self._spec_text(cause),
                [self._shown(cause.case, *pair) for pair in self._results(cause)],
                cause.cases,
            )
            for cause in self._distinct_causes()
        ]
        # A case that would not shrink, such as one that shows a race, tells a reader nothing.
        return [each for each in found if all(len(n.script) <= _LONGEST for n in each.natives)]


def _as_integers(array: Array, dtype: str) -> Array:
    return (
        array.astype(dtype)
        if dtype in dtypes.INTEGER and dtype_of(array) in dtypes.INTEGER
        else array
    )
