"""What a checker does for the `opspec golden` commands."""

from __future__ import annotations

import itertools
import json
from collections import Counter

from opspec._base.backends import is_installed
from opspec._base.diagnostics import UsageError, display_path
from opspec.conformance import recording
from opspec.conformance.cases.stored.golden import Vector, vector_line, write_vectors
from opspec.conformance.reports.report import Part
from opspec.conformance.running.execution.checker import Checker
from opspec.conformance.running.execution.jobs import check_reference
from opspec.conformance.running.execution.op_run import OpRun
from opspec.conformance.running.execution.suite import C, Suite

#: Whether the op's file is as it was asked to be, and what to tell the user.
Stored = tuple[bool, str]


def verify(checker: Checker, op: str) -> tuple[Part, Counter[str]]:
    """Return how the reference did, and how many vectors are "recorded", "refusal" and "frozen"."""
    suite = checker.suite(op, keep=False)
    is_refusal = [all(f.endswith("refusal") for f in v.outside_fields) for v in suite.vectors]
    kinds = [
        "refusal" if refusal and vector.outside_fields else vector.origin["kind"]
        for vector, refusal in zip(suite.vectors, is_refusal, strict=True)
    ]
    return check_reference(suite), Counter(kinds)


def record(
    checker: Checker, op: str, recorders: str, python: str | None, overwrite: bool
) -> Stored:
    suite = checker.suite(op, keep=False)
    try:
        return _store(suite, recording.record(recorders, suite, python, checker.tell), overwrite)
    except recording.Disagreement as problem:
        return False, f"{op}: nothing written:\n{problem}"


def freeze(checker: Checker, op: str, count: int, overwrite: bool) -> Stored:
    suite = checker.suite(op, keep=False)
    frozen = (
        suite.frozen(c, f"frozen {c.id}") for c in recording.small_cases(suite, lambda _: True)
    )
    # A call whose result the spec leaves open has nothing to freeze.
    specified = (v for v in frozen if v.calls or v.recorded.rule or v.recorded.outputs)
    return _store(suite, list(itertools.islice(specified, max(count, 0))), overwrite)


def pin(checker: Checker, op: str) -> Stored:
    """Store the selected case, or the smallest form in which it fails on any backend."""
    session, columns = checker.session, checker.session.columns(op)
    if len({session.selection_of(op, column) for column in columns}) > 1:
        raise UsageError("golden pin takes one declared function: give --impl MODULE:FUNCTION")
    suite = checker.suite(op, column=columns[0])
    case_id = session.selection.case or ""
    found = [case for case in suite.cases if case.id.startswith(case_id)]
    if len(found) != 1:
        raise UsageError(
            f"{len(found)} cases of {op} have the id {case_id!r}; check it, and --seed"
        )
    shrunk = []
    for column in (column for column in columns if is_installed(session.backends[column])):
        run = OpRun(session, suite, checker.process(column), column)
        run.run()
        shrunk += run.shrunk
    case = min(shrunk, key=lambda small: small.size, default=found[0])
    return _store(suite, [suite.frozen(case, f"pinned {case.id}")], False)


def _canonical(vector: Vector) -> str:
    """Return the vector as text, in which -0.0 is not 0.0."""
    return json.dumps(json.loads(vector_line(vector)), sort_keys=True)


def _store(suite: Suite[C], vectors: list[Vector], overwrite: bool) -> Stored:
    """Add vectors to the op's file. Unless `overwrite`, write nothing if one would change."""
    stored = {vector.name: vector for vector in suite.vectors}
    changed = [v.name for v in vectors if _canonical(v) != _canonical(stored.get(v.name, v))]
    added = sum(vector.name not in stored for vector in vectors)
    assert suite.contract.golden
    path = display_path(suite.contract.golden)
    if changed and not overwrite:
        names = ", ".join(changed)
        return (
            False,
            f"{path}: not written, since these would change: {names}; pass --overwrite to replace them",
        )
    if added or changed:
        write_vectors(suite.contract, list((stored | {v.name: v for v in vectors}).values()))
    return True, f"{path}: {added} added, {len(changed)} replaced"
