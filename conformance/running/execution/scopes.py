"""How much of its op's spec a declared function is held to."""

from __future__ import annotations

from typing import Any

from opspec.conformance.columns import Column
from opspec.conformance.implementation import Implementation
from opspec.conformance.reports.report import Row, Scope
from opspec.conformance.running.execution.suite import Suite
from opspec.conformance.tensors import arrays_in, dtype_of


def scope_of(
    column: Column,
    implementation: Implementation,
    rows: list[Row],
    own: Suite[Any],
    whole: Suite[Any],
) -> Scope:
    """`own` is the suite that the declaration steers, and `whole` the one that it does not."""
    declaration = implementation.declaration
    assert declaration
    scope = Scope(
        op=own.op.name,
        backend=str(column),
        function=implementation.target,
        where=list(declaration.where),
        finite=declaration.finite,
        modes=[row.mode for row in rows],
        intermediates=implementation.allowances.intermediates,
        arithmetic=list(implementation.allowances.arithmetic.names),
        lacks=list(declaration.lacks),
    )
    if own is not whole:
        calls = whole.valid_calls
        scope.calls, scope.admitted = len(calls), sum(map(own.is_asked_for, calls))
        scope.left_out = _left_out(own)
    return scope


def _left_out(suite: Suite[Any]) -> dict[str, list[str]]:
    left = {each.type_variable: each.dtypes for each in suite.op.inputs if each.type_variable}
    used = {
        (each.type_variable, dtype_of(array))
        for case in suite.cases
        for call in suite.valid_calls_in(case)
        for each in suite.op.inputs
        if not each.may_be_float32
        for array in arrays_in(call.arguments.get(each.name))
    }
    found = {name: [d for d in dtypes if (name, d) not in used] for name, dtypes in left.items()}
    return {name: dtypes for name, dtypes in found.items() if dtypes}
