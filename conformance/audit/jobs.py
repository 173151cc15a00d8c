"""What a checker does for `opspec audit`."""

from __future__ import annotations

from opspec.conformance.audit.causes import Native, OpAudit
from opspec.conformance.audit.findings import Finding
from opspec.conformance.implementation import Implementation
from opspec.conformance.running.call_suite import CallSuite
from opspec.conformance.running.checker import Checker


def mapped(
    checker: Checker, name: str, natives: str
) -> tuple[dict[str, str], list[tuple[str, Implementation]]]:
    """Return a backend's versions, and each of its native ops with the op that it stands for."""
    process, backend = checker.process(name), checker.session.backends[name]
    process.resolve(f"{natives}.{name}:__name__")
    found = process.ask("extension", "opspec.conformance.natives:declared", f"{natives}.{name}")
    if isinstance(found, str):
        checker.tell(f"{name} is not audited: {found}")
        found = []
    modes = tuple(mode for mode in backend.modes if mode.audit) or backend.modes[:1]
    return process.ready.versions, [
        (op, Implementation(backend, target, modes, title=title)) for op, title, target in found
    ]


def differences(checker: Checker, op: str, implementations: list[Implementation]) -> list[Finding]:
    suite = checker.suite(op, keep=False)
    assert isinstance(suite, CallSuite)
    natives = [
        Native(each, mode, checker.process(each.backend.name))
        for each in implementations
        for mode in each.modes
        if suite.op.gradient or not mode.gradient
    ]
    for native in natives:
        native.process.resolve(native.implementation.target)
    findings = OpAudit(suite, natives).findings()
    checker.tell(f"{op}: {len(findings)} differences")
    return findings
