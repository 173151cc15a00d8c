"""Runs one op on one backend, and keeps the smallest and the worst case of each kind of failure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from opspec._base.declarations import LEFT_OUT
from opspec._base.diagnostics import UsageError
from opspec.backend import Mode
from opspec.codegen.model import AccuracyKind
from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.columns import Column
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.limitations import Limitation
from opspec.conformance.judging.outcome import Mismatch, Outcome
from opspec.conformance.reports.report import LACKS_THE_OP, Failure, LimitationTally, Part, Row
from opspec.conformance.running.execution.diagnosis import Diagnosis, Failed
from opspec.conformance.running.execution.hints import least_allowance
from opspec.conformance.running.execution.recovery import Recovery
from opspec.conformance.running.execution.suite import Suite
from opspec.conformance.running.execution.traits import Tried, common_traits
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.session.session import Session


def _foreign_obstacles(implementation: Implementation) -> dict[Mode, str]:
    """Say why each mode that cannot run the binding of a foreign kernel cannot."""
    return {
        mode: "a foreign kernel has no second derivative and no forward mode"
        if mode.foreign
        else "a foreign kernel is called through Python, which this mode's programs cannot do"
        for mode in implementation.modes
        if implementation.is_binding and (not mode.foreign or mode.derivative != "reverse")
    }


class OpRun:
    def __init__(
        self,
        session: Session,
        suite: Suite[Any],
        process: BackendProcess,
        column: Column | None = None,
    ) -> None:
        self._session, self._suite, self._process = session, suite, process
        self._op, self._column = suite.op.name, column or Column(process.start.backend.name)
        self._backend = str(self._column)
        self._implementation = session.implementations[self._op, self._column]
        self._failed: dict[tuple[str, str], list[Failed]] = {}
        self._tallies: dict[Limitation, LimitationTally] = {}
        self._seen: set[str] = set()
        self._tried: list[Tried] = []
        self._abandoned = ""
        self._recovery = Recovery(suite, process, self._implementation)
        # Of the valid calls with values: each reason for leaving one unjudged, and "" for a judged one.
        self._judged: Counter[str] = Counter()
        #: The smallest form of each failure's case.
        self.shrunk: list[Any] = []

    def run(self, so_far: Callable[[Part], None] = lambda _: None) -> Part:
        """`so_far` gets the results after each mode, in case the run is stopped."""
        ready = self._process.ready
        part = Part(
            self._op, self._backend, about={"versions": ready.versions, "device": ready.device}
        )
        if problem := self.load_problem():
            mode = self._session.chosen_modes(self._implementation.backend.modes)[0]
            part.failures.append(Failure(self._op, self._backend, mode.name, "import", problem))
            part.rows.append(Row(self._op, self._backend, mode.name, failed=1))
            return part
        for mode, cases in self.plan().items():
            if part.rows and not cases and mode.budget == "64-bit":
                continue
            part.rows.append(row := Row(self._op, self._backend, mode.name))
            if isinstance(cases, str):
                row.not_run[cases] += 1
            else:
                self._run_mode(row, mode, cases)
            failures = [self._as_found(*group) for group in self._failed.values()]
            so_far(replace(part, failures=failures, is_finished=False))
        part.failures = [self.describe(*group) for group in self._failed.values()]
        if hint := self.hint([each for group in self._failed.values() for each in group]):
            for failure in part.failures:
                failure.message += f"; {hint}"
        part.tallies = self._conclusive_tallies()
        selection = self._session.selection
        if self._implementation.target and not selection.case and selection.shard[1] == 1:
            part.gaps = self._dtypes_not_received()
            if problem := self._nothing_judged():
                part.add_failure("nothing-judged", problem)
        return part

    def hint(self, failures: list[Failed]) -> str:
        """Name the least allowance under which the whole run would pass, given some of its failures."""
        selection, outputs = self._session.selection, self._suite.op.outputs
        # One case or one shard cannot speak for the rest.
        is_whole = not selection.case and selection.shard[1] == 1
        is_derived = any(output.accuracy.kind == AccuracyKind.DERIVED for output in outputs)
        if not (failures and selection.hints and is_whole and is_derived) or self._abandoned:
            return ""
        with self._suite.budget.refunded():
            return least_allowance(
                self._implementation.allowances,
                failures,
                lambda allowances, failed: self._with(allowances)._fails(failed),
                lambda allowances: self._with(allowances)._obstacle(),
            )

    def _with(self, allowances: Allowances) -> OpRun:
        """Return a new run of the same function and cases."""
        wider = {(self._op, self._column): replace(self._implementation, allowances=allowances)}
        session = replace(self._session, implementations=wider)
        return OpRun(session, self._suite, self._process, self._column)

    def _fails(self, failed: Failed) -> bool:
        mismatch = self.attempt(failed.mode, failed.case).mismatch
        return bool(mismatch) and not self.excusing(failed.mode, failed.case, mismatch)

    def _obstacle(self) -> Failed | bool:
        """Run until a case fails, and return it. If none does, say whether the run fails even so."""
        for mode, cases in self.plan().items():
            if not isinstance(cases, str):
                row = Row(self._op, self._backend, mode.name)
                self._run_mode(row, mode, cases, stops_at_failure=True)
            if self._failed:
                return next(iter(self._failed.values()))[0]
        return bool(
            any(not tally.failed for tally in self._conclusive_tallies())
            or self._nothing_judged()
            or self._suite.loose_outputs_with(self._implementation.allowances)
        )

    def _dtypes_not_received(self) -> list[str]:
        """Name the dtypes that a user's function admits, and that no chosen mode has given it."""
        suite, own = self._suite, self._implementation
        if own.is_binding or self._abandoned or suite.selection.profile.is_sample:
            return []
        admitted = {dtype for case in suite.valid_generated for dtype in case.dtypes}
        left = sorted(admitted.difference(*(each.dtypes for each in self._tried)))
        return [f"the chosen modes give {own.target} no {', '.join(left)}"] if left else []

    def _nothing_judged(self) -> str:
        """Say why the passes show nothing, if they are all of empty tensors or of refused calls."""
        is_handle = all(
            output.accuracy.kind == AccuracyKind.OPAQUE for output in self._suite.op.outputs
        )
        if is_handle and self._implementation.is_binding:
            return ""
        is_users = not self._implementation.is_binding and not self._session.selection.modes
        if is_users and not (self._tried or self._judged):
            return "its modes take none of the calls that it admits; change modes or where"
        if not self._judged or "" in self._judged:
            return ""
        ((reason, _),) = self._judged.most_common(1)
        advice = "change the op's accuracy, its reference or the calls that are admitted"
        return f"no result was judged, so a wrong kernel would pass: {reason}; {advice}"

    def _limitations(self, mode: Mode) -> list[Limitation]:
        return self._session.limitations_of(self._op, self._column, self._process.version, mode)

    def _conclusive_tallies(self) -> list[LimitationTally]:
        """Return each limitation's tally. A partial run cannot prove one stale, so leave those out."""
        session, selection = self._session, self._session.selection
        own = self._implementation
        modes = own.modes if own.declaration else own.backend.modes
        usual = [mode.name for mode in session.usual_modes(modes)]
        return [
            tally
            for each, tally in self._tallies.items()
            if tally.failed
            or not (
                selection.case
                or selection.profile.is_sample
                or set(each.modes or usual) - set(selection.modes or usual)
            )
        ]

    def load_problem(self) -> str | None:
        """Say why a binding cannot be imported, if it cannot. For any other function, raise UsageError."""
        target = self._implementation.target
        if not (problem := target and self._process.resolve(target)):
            return None
        if not self._implementation.is_binding:
            raise UsageError(f"cannot load --impl {target}: {problem}")
        if "opspec generate" in problem:
            return f"cannot load {target}: {problem}"
        return f"cannot load {target}: {problem}; has 'opspec generate' run, and is the kernel written?"

    def plan(self) -> dict[Mode, list[Any] | str]:
        """Return the selected cases of each selected mode, or why the mode cannot run the op."""
        suite, implementation, selection = (
            self._suite,
            self._implementation,
            self._session.selection,
        )
        op, modes = suite.op, self._session.chosen_modes(implementation.modes)
        if not implementation.target:
            return dict.fromkeys(modes, LACKS_THE_OP)
        unable = _foreign_obstacles(implementation) if op.kernel_is_foreign else {}
        if unable:
            able = tuple(mode for mode in implementation.modes if mode not in unable)
            implementation = replace(implementation, modes=able)
        chosen, modes = modes, [mode for mode in modes if mode not in unable]
        if selection.case:
            found = [case for case in suite.cases if case.id.startswith(selection.case)]
            planned = {
                m.name: [c for c in found if suite.applies(c, m, implementation)] for m in modes
            }
        else:
            planned = suite.plan(implementation, modes, self._limitations)
        is_open = op.data_dependent and not (op.effects and op.effects.eager_only)
        if is_open:
            reason = "the data decides an output's size, which this mode cannot compile"
            unable |= {mode: reason for mode in chosen if mode.static_outputs}
        return {
            mode: unable.get(mode)
            or [case for case in planned[mode.name] if selection.takes(case.id, case.signature)]
            for mode in chosen
        }

    def _run_mode(
        self, row: Row, mode: Mode, cases: list[Any], stops_at_failure: bool = False
    ) -> None:
        for each in self._limitations(mode):
            tally = LimitationTally(each.place, each.reason, self._op, self._backend)
            self._tallies.setdefault(each, tally)
        self._process.compilations += len({case.signature for case in cases}) * (mode.cost == 2)
        outcomes = self._recovery.attempt_all(mode, cases)
        while not self._abandoned and (pair := next(outcomes, None)):
            self._count(row, mode, *pair)
            if stops_at_failure and self._failed:
                return
        if left := len(cases) - row.ran - row.not_run.total():
            row.not_run[self._abandoned] = left

    def expecting(self, mode: Mode, case: Any) -> list[Limitation]:
        """Return the limitations that expect this case to fail."""
        limitations = self._limitations(mode)
        traits = self._traits(mode, case) if limitations else None
        return [each for each in limitations if traits and each.matches(traits, traits.rules)]

    def excusing(self, mode: Mode, case: Any, mismatch: Mismatch | None) -> list[Limitation]:
        """Return the limitations that the case fails by. None excuses a fault of the reference."""
        if not mismatch or mismatch.check == "reference":
            return []
        return [each for each in self.expecting(mode, case) if each.message in mismatch.message]

    def _count(self, row: Row, mode: Mode, case: Any, outcome: Outcome) -> None:
        if outcome.not_run:
            row.not_run[outcome.not_run] += 1
            if outcome.not_run == LEFT_OUT:
                self._judged[LEFT_OUT] += 1
            return
        suite = self._suite
        # A binding may have a gradient mode though its op's gradients can never be judged.
        counts = "" not in self._judged and not (mode.gradient and self._implementation.is_binding)
        if counts and suite.valid_calls_in(case) and suite.has_values(case):
            self._judged[outcome.unchecked] += 1
        mismatch = outcome.mismatch
        known = self.excusing(mode, case, mismatch)
        is_repeat = mismatch and mismatch.check == "crash" and mismatch.group in self._failed
        if is_repeat and not known and suite.stops_at_second_crash:
            self._abandoned = f"{row.op} crashed or hung a second time, at case {case.id}; the rest of it was left out"
            return
        row.new_cases += case.id not in self._seen
        self._seen.add(case.id)
        self._tried.append(traits := self._traits(mode, case))
        for each in self.expecting(mode, case):
            self._tallies[each].matched += 1
            self._tallies[each].failed += each in known
        if not outcome.unchecked:
            row.sizes |= self._suite.sizes(case)
        if known:
            row.known += 1
        elif mismatch:
            row.failed += 1
            self._failed.setdefault(mismatch.group, []).append(Failed(case, mode, mismatch))
        elif outcome.unchecked:
            row.unchecked[outcome.unchecked] += 1
        else:
            row.passed += 1
            row.note_nearness(outcome.nearness)
            row.rules.update(self._suite.broken_rules(case, mode.narrows))
            row.dtypes.update(sorted(traits.dtypes) if suite.valid_calls_in(case) else ())
            row.kinds.update(sorted(traits.kinds))

    def _traits(self, mode: Mode, case: Any) -> Tried:
        rules = self._suite.broken_rules(case, mode.narrows)
        received = self._suite.received(case, mode, self._implementation)
        return Tried(mode.name, received.dtypes, received.kinds, frozenset(rules))

    def attempt(self, mode: Mode, case: Any) -> Outcome:
        return self._recovery.attempt(mode, case)

    def attempt_as_is(self, mode: Mode, case: Any) -> Outcome:
        """Run a case in the worker as it is, which may hold a planted fault that fails every call."""
        return self._suite.attempt(self._process, self._implementation, mode, case)

    def _as_found(self, *group: Failed, shrunk: Failed | None = None) -> Failure:
        """Describe some failures of one kind by the smallest, or by what that has been shrunk to."""
        failed = min(group, key=lambda each: each.case.size)
        worst = max(group, key=lambda each: each.mismatch.excess)
        small, mode, mismatch = shrunk or failed
        session, traits = self._session, [self._traits(each.mode, each.case) for each in group]
        messages = [each.mismatch.message for each in group]
        failure = Failure(
            op=self._op,
            backend=self._backend,
            mode=mode.name,
            check=mismatch.check,
            message=mismatch.message + (f" ({small.label})" if small.recorded else ""),
            case=failed.case.id,
            dtypes=sorted(self._traits(mode, small).dtypes),
            count=len(group),
            size=small.size,
            rerun=session.rerun(self._op, self._column, mode.name, failed.case.id),
            kind=mismatch.kind,
            excess=mismatch.excess,
            common=common_traits(traits, messages, self._tried or traits),
        )
        if worst.mismatch.excess > mismatch.excess:
            failure.excess = worst.mismatch.excess
            dtypes = sorted(self._traits(worst.mode, worst.case).dtypes)
            failure.worst = f"{', '.join(dtypes)}  {worst.mismatch.message}"
            failure.worst_rerun = session.rerun(
                self._op, self._column, worst.mode.name, worst.case.id
            )
        return failure

    def describe(self, *group: Failed) -> Failure:
        """Shrink the smallest of some failures of one kind, and say how to repeat it and the worst."""
        failed = min(group, key=lambda each: each.case.size)
        check, cause = failed.mismatch.check, ""
        if check == "reference":
            return self._as_found(*group)
        if check != "crash":
            diagnosis = Diagnosis(self._suite, self._process, self._implementation, self.attempt)
            failed = diagnosis.shrunk(
                failed,
                lambda each: bool(self.excusing(each.mode, each.case, each.mismatch)),
                self._session.selection.shrink_seconds,
            )
            cause = diagnosis.cause(failed)
        self.shrunk.append(failed.case)
        failure = self._as_found(*group, shrunk=failed)
        failure.message += f"; {cause}" if cause else ""
        needs_poison = bool(cause) or check in ("crash", "out-of-bounds")
        scripted = replace(self._implementation, poison=needs_poison)
        failure.script = self._suite.script(failed.case, failed.mode, scripted, self._process.ready)
        return failure
