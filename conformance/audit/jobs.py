"""What a checker does for `opspec audit`."""

from __future__ import annotations

from dataclasses import replace

from opspec._base.declarations import Declaration
from opspec.backend import Backend
from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.accuracy.arithmetic import Arithmetic
from opspec.conformance.audit import in_worker
from opspec.conformance.audit.causes import Native, OpAudit
from opspec.conformance.audit.findings import Finding, NativeCall
from opspec.conformance.cases.steering import Steering, parse_where
from opspec.conformance.columns import Column
from opspec.conformance.implementation import Implementation
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.execution.checker import Checker
from opspec.conformance.running.processes.jobs import Job
from opspec.conformance.running.session.parameters import narrowed


def mapped(
    checker: Checker, column: Column, natives: str
) -> tuple[dict[str, str], list[Declaration]]:
    """Return a backend's versions, and what its module in the package `natives` declares for it."""
    process, backend = checker.process(column), column.backend
    module = f"{natives}.{backend}"
    process.resolve(f"{module}:__name__")
    found, problem = process.ask(Job(in_worker.declared_in, module))
    if problem:
        checker.tell(f"{backend} is not {'wholly ' if found else ''}audited: {problem}")
    declarations = []
    for each in found:
        title = each.title or process.ask(Job(in_worker.mapping_of, each.target)).title
        if each.backend in ("", backend):
            declarations.append(replace(each, backend=backend, title=title))
        elif not any(other.target == each.target and other.backend == backend for other in found):
            checker.tell(f"{title} is not audited on {backend}: it is declared for {each.backend}")
    return process.ready.versions, declarations


def _implementation(backend: Backend, declaration: Declaration) -> Implementation:
    """Return the function in the backend's audit modes, or in those of them that it declares."""
    modes = [mode for mode in backend.modes if mode.audit] or list(backend.modes[:1])
    if declaration.modes:
        modes = [mode for mode in modes if mode.name in declaration.modes]
    return Implementation(
        backend,
        declaration.target,
        tuple(modes),
        allowances=Allowances(declaration.intermediates, Arithmetic.of(declaration.arithmetic)),
        declaration=declaration,
    )


def differences(
    checker: Checker, op: str, declarations: list[Declaration]
) -> tuple[list[NativeCall], list[Finding]]:
    """Return how each native op is called, and where one differs."""
    suite = checker.suite(op, keep=False)
    assert isinstance(suite, CallSuite)
    natives, calls = [], []
    declarations = [narrowed(each, suite.reference) for each in declarations]
    for each in declarations:
        column = Column(each.backend)
        process, backend = checker.process(column), checker.session.backends[column]
        process.resolve(each.target)
        mapping = process.ask(Job(in_worker.mapping_of, each.target))
        calls.append(NativeCall(backend.title, each.title, mapping.source, mapping.notes))
        implementation = _implementation(backend, each)
        steering = Steering(tuple(parse_where(suite.op, text) for text in each.where), each.finite)
        natives += [
            Native(each, implementation, steering, mode, process, mapping)
            for mode in implementation.modes
            if suite.op.gradient or not mode.gradient
        ]
    audit = OpAudit(suite, natives)
    findings = audit.findings()
    for each in declarations:
        if not audit.has_run(each):
            checker.tell(f"{each.title} is not audited: it takes none of the audit's calls of {op}")
    checker.tell(f"{op}: {len(findings)} differences")
    return calls, findings
