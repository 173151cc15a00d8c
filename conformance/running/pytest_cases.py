"""The suite's cases as pytest items, named op-backend-mode-id. `pytest --opspec` loads this module."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from opspec._base.diagnostics import FileErrors, UsageError
from opspec.backend import Backend, Mode
from opspec.codegen.project import find_project
from opspec.conformance.expected.expectation import ReferenceFault
from opspec.conformance.reports.terminal import failure_text
from opspec.conformance.running.op_run import Failed, OpRun
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.runner import stated_mismatch
from opspec.conformance.running.selection import Selection
from opspec.conformance.running.session import Session, is_installed
from opspec.conformance.running.suites import Suite


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makemodule(
    module_path: Path, parent: pytest.Collector
) -> pytest.Collector | None:
    return (
        Conformance.from_parent(parent, path=module_path, nodeid="opspec")
        if module_path.samefile(__file__)
        else None
    )


class CaseItem(pytest.Item):
    def __init__(self, *, check: Callable[[], object], **arguments: Any) -> None:
        super().__init__(**arguments)
        self._check = check

    def runtest(self) -> None:
        self._check()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _version(backend: Backend) -> str:
    distributions = importlib.metadata.packages_distributions().get(
        backend.requires, [backend.requires]
    )
    return importlib.metadata.version(distributions[0])


class Conformance(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        option = self.config.getoption
        selection = Selection(
            ops=tuple(option("opspec_op")),
            backends=tuple(option("opspec_backend")),
            profile=option("opspec_profile"),
            seed=option("opspec_seed"),
            implementation=option("opspec_impl"),
        )
        self._shrunk: set[tuple[str, ...]] = set()
        self._loaded: set[tuple[str, str]] = set()
        try:
            self._session = Session(find_project(), selection)
            checks = list(self._checks())
        except (FileErrors, UsageError, ReferenceFault) as error:
            raise self.CollectError(str(error)) from None
        return (CaseItem.from_parent(self, name=name, check=check) for name, check in checks)

    def _checks(self) -> Iterator[tuple[str, Callable[[], object]]]:
        session = self._session
        for name, suite in session.suites.items():
            yield from (
                (f"{name}-reference-{case.id}", partial(self._check_reference, suite, case))
                for case in suite.stated
            )
        for backend in session.backends:
            if not is_installed(backend):
                yield backend.name, partial(pytest.skip, f"not installed; run: {backend.install}")
                continue
            process, version = session.process(backend), _version(backend)
            self.config.add_cleanup(process.stop)
            for name, suite in session.suites.items():
                for mode, cases in session.plan(suite, backend, version).items():
                    stem = f"{name}-{backend.name}-{mode.name}"
                    if isinstance(cases, str):
                        yield stem, partial(pytest.skip, cases)
                    else:
                        yield from (
                            (f"{stem}-{case.id}", partial(self._check, suite, process, mode, case))
                            for case in cases
                        )

    def _check_reference(self, suite: Suite[Any], case: Any) -> None:
        if mismatch := stated_mismatch(suite, case):
            pytest.fail(mismatch.message, pytrace=False)

    def _check(self, suite: Suite[Any], process: BackendProcess, mode: Mode, case: Any) -> None:
        run, key = OpRun(self._session, suite, process), (suite.op.name, process.start.backend.name)
        if key not in self._loaded and (problem := run.load_problem()):
            pytest.fail(problem, pytrace=False)
        self._loaded.add(key)
        mismatch, _, known = run.attempt(mode, case)
        if known:
            pytest.xfail(known[0].reason)
        if mismatch and (*key, mismatch.check) in self._shrunk:
            pytest.fail(mismatch.message, pytrace=False)
        if mismatch:
            self._shrunk.add((*key, mismatch.check))
            pytest.fail(failure_text(run.describe(Failed(case, mode, mismatch))), pytrace=False)
