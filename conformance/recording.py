"""Makes golden vectors: by running an outside op, or by freezing what the reference gives."""

from __future__ import annotations

import importlib
import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opspec._base.diagnostics import UsageError
from opspec.codegen.model import Op
from opspec.conformance.calls import Call
from opspec.conformance.case import Arguments, Case, RecordedResult, Value
from opspec.conformance.cases.sequences import Sequence
from opspec.conformance.cases.stored.golden import Vector, gradients_problem
from opspec.conformance.expected.finite_differences import FiniteDifferences
from opspec.conformance.judging.gradients import recorded_gradients_mismatch
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.execution.suite import Suite
from opspec.conformance.tensors import Array, map_arrays

_SMALL = 40
# Of Python's own exceptions, those with which libraries refuse a call. Any other is an accident.
_REFUSALS = (ValueError, TypeError, IndexError, OverflowError, RuntimeError, AssertionError)
# Python's words for a mistake in the recorder itself.
_WRONG_CALL = re.compile(r"\(\) (takes|missing|got) |object is not (callable|subscriptable)")
# The frameworks' names for having no kernel, which refuses a dtype and says nothing of other rules.
_LACKS_KERNEL = re.compile("NotFoundError|NotImplemented|Unimplemented")

__all__ = ["Bench", "NotHere", "Recording", "SequenceRecording", "Source"]


class NotHere(Exception):
    """The outside op cannot run in this environment. Its stored vectors stay as they are."""


class Disagreement(Exception):
    """An outside op and the spec differ where the recorder gives no reason, or the reverse."""


@dataclass(frozen=True)
class Source:
    """An outside op, named `op`. `version()` gives its package and version.

    `call` takes the op's arguments by name and gives its outputs as NumPy arrays, or raises.
    `gradients` takes the same and gives, by name, each input's gradient for cotangents of ones.
    """

    op: str
    version: Callable[[], str]
    call: Callable[..., Any]
    gradients: Callable[..., Mapping[str, object]] | None = None


@dataclass(frozen=True)
class Recording:
    """A call of `source`, to store under `name`. In `arguments`, tensors are NumPy arrays and lists are tuples.

    With `departs`, the outside op is expected to differ for that reason, and the vector is frozen.
    """

    name: str
    source: Source
    arguments: Arguments
    departs: str | None = None


@dataclass(frozen=True)
class SequenceRecording:
    """The `calls` of an op with state, to store under `name`.

    `source.call(calls)` gives, by position, the outputs of the calls that the outside check speaks
    to, or the exception with which it refuses one.
    """

    name: str
    source: Source
    calls: list[Call]


class Bench:
    """What a recorder is given. It yields a `Recording` or a `SequenceRecording` for each vector.

    `sample` draws recordings for an op without state. `python` is the interpreter that `--python`
    names, or None, for outside ops that need another environment.
    """

    def __init__(self, suite: Suite[Any], stored: list[Vector], python: str | None) -> None:
        self._suite = suite
        self._stored = {vector.name: vector for vector in stored}
        self.python = python

    def sample(
        self,
        name: str,
        source: Source,
        count: int,
        where: Callable[[Case], bool] = lambda _: True,
        valid: bool = True,
    ) -> Iterator[Recording]:
        """Yield small valid generated calls, across the dtypes. One that is already stored keeps its inputs.

        `where` may read a call's `arguments`, `dtypes` and `kinds`. Without `valid`, the calls break a rule.
        """
        cases = small_cases(
            self._suite, lambda case: bool(self._suite.broken_rules(case)) != valid and where(case)
        )
        for number, case in zip(range(1, count + 1), cases, strict=False):
            stored = self._stored.get(f"{name} {number}")
            yield Recording(
                f"{name} {number}", source, stored.arguments if stored else case.arguments
            )


def small_cases(suite: Suite[Any], accepts: Callable[[Any], bool]) -> Iterator[Any]:
    """Yield generated cases that make short vectors, taking each set of dtypes and broken rule in turn."""
    if not isinstance(suite, CallSuite):
        yield from sorted(
            (
                case
                for case in suite.cases
                if not (case.recorded or case.is_variant) and accepts(case)
            ),
            key=lambda case: case.size,
        )
        return
    piles: dict[tuple[str, ...] | frozenset[str], list[Case]] = {}
    cases = [
        case
        for case in suite.cases
        if not (case.recorded or case.is_variant) and case.size <= _SMALL and accepts(case)
    ]
    random.Random(0).shuffle(cases)
    for case in sorted(cases, key=lambda case: "empty" in case.kinds and int(case.id, 16) % 8 > 0):
        expectation = suite.expect(case, narrows=False)
        if (
            not expectation.analysis.runs
            or sum(np.size(each.values) for each in expectation.outputs if each.values is not None)
            <= _SMALL
        ):
            rules = tuple(suite.broken_rules(case))
            piles.setdefault(rules or case.dtypes - {"int32"}, []).append(case)
    while piles:
        yield from (pile.pop(0) for pile in piles.values())
        piles = {key: pile for key, pile in piles.items() if pile}


def _tuples(value: object) -> Array | tuple[object, ...]:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else np.asarray(value)


def _named_outputs(op: Op, result: Value) -> RecordedResult:
    results = result if len(op.outputs) > 1 else [result] * len(op.outputs)
    return RecordedResult(
        outputs={
            o.name: r if o.kind == "bool" else _tuples(r)
            for o, r in zip(op.outputs, results, strict=True)
        }
    )


def _is_refusal(error: Exception, ours: RecordedResult) -> bool:
    """Say whether an exception is the outside op refusing a call that the spec refuses too."""
    kind = type(error)
    if not ours.rule or (isinstance(error, TypeError) and _WRONG_CALL.search(str(error))):
        return False
    if _LACKS_KERNEL.match(kind.__name__):
        return ours.error == "DTypeError"
    python_class = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    return python_class in _REFUSALS or (python_class is Exception and kind is not Exception)


def _record_sequence(suite: Suite[Sequence], recording: SequenceRecording) -> Vector:
    source = recording.source
    ours = suite.frozen(Sequence(suite.op, tuple(recording.calls)), recording.name)
    calls = [replace(call, recorded=None) for call in ours.calls]
    for position, result in source.call(recording.calls).items():
        recorded = ours.calls[position].recorded
        if not isinstance(result, Exception):
            recorded = _named_outputs(suite.contract.others[calls[position].op], result)
        elif not (recorded and _is_refusal(result, recorded)):
            raise Disagreement(
                f"{suite.op.name} {recording.name!r}: {source.op} raises at call {position}: {result!r}"
            )
        calls[position] = replace(calls[position], recorded=recorded)
    vector = Vector(
        recording.name,
        {"kind": "recorded", "op": source.op, "version": source.version()},
        calls=tuple(calls),
    )
    if mismatch := suite.check_recorded(suite.from_vector(vector)).mismatch:
        raise Disagreement(
            f"{suite.op.name} {recording.name!r} from {source.op}: {mismatch.message}"
        )
    return vector


def _record(suite: Suite[Case], recording: Recording) -> Vector:
    op, source = suite.op, recording.source
    origin = {"kind": "recorded", "op": source.op, "version": source.version()}
    arguments = {
        name: recording.arguments[name] for name in op.arguments if name in recording.arguments
    }
    ours = suite.frozen(Case(op, arguments), recording.name)
    try:
        result = _tuples(source.call(**map_arrays(np.copy, arguments)))
    except NotHere:
        raise
    except Exception as error:
        outside, vector = (
            f"raises {type(error).__name__}",
            replace(ours, origin=origin | {"raised": type(error).__name__}),
        )
        accident = ", which is no refusal of the call" if ours.recorded.rule else ""
        difference = (
            None if _is_refusal(error, ours.recorded) else f"it {outside}{accident}: {error}"
        )
    else:
        recorded = _named_outputs(op, result)
        if source.gradients and not ours.recorded.rule:
            recorded = replace(
                recorded,
                gradients={name: _tuples(g) for name, g in source.gradients(**arguments).items()},
            )
        outside, vector = "gives another result", replace(ours, origin=origin, recorded=recorded)
        if problem := gradients_problem(arguments, recorded):
            raise Disagreement(f"{op.name} {recording.name!r} from {source.op}: {problem}")
        case = suite.from_vector(vector)
        mismatch = suite.check_recorded(case).mismatch
        if recorded.gradients and not mismatch and isinstance(suite, CallSuite):
            outside, mismatch = (
                "gives another gradient",
                recorded_gradients_mismatch(FiniteDifferences(suite.expect(case))),
            )
        difference = mismatch.message if mismatch else None
    if bool(difference) != bool(recording.departs):
        raise Disagreement(
            f"{op.name} {recording.name!r} from {source.op}: {difference or 'it agrees, so the note on departing is wrong'}"
        )
    departs = f"{recording.departs} ({source.op}, {origin['version']}, {outside}.)"
    return replace(ours, departs=departs) if difference else vector


def record(
    recorders: str,
    suite: Suite[Any],
    python: str | None,
    note: Callable[[str], None],
) -> list[Vector]:
    """Runs the recorder named after the op in its family's module. Raises Disagreement."""
    op, module_name = suite.op, f"{recorders}.{suite.op.family}"
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise UsageError(f"recording {op.name} needs the package {error.name}") from None
        module = None
    recorder: Callable[[Bench], Iterable[Recording | SequenceRecording]] | None = getattr(
        module, op.name, None
    )
    if recorder is None:
        note(f"{op.name}: {module_name} has no recorder for it")
        return []
    vectors, problems, missing, names = [], [], set(), set()
    for recording in recorder(Bench(suite, suite.vectors, python)):
        if recording.name in names:
            raise UsageError(f"{module_name}.{op.name} names two recordings {recording.name!r}")
        names.add(recording.name)
        try:
            vectors.append(
                _record(suite, recording)
                if isinstance(recording, Recording)
                else _record_sequence(suite, recording)
            )
        except NotHere as reason:
            missing.add(str(reason))
        except Disagreement as problem:
            problems.append(str(problem))
    for each in sorted(missing):
        note(f"{op.name}: not recorded: {each}")
    if problems:
        raise Disagreement("\n".join(problems))
    return vectors
