"""A checker: a worker that draws cases, runs references, drives backends and judges their replies."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from opspec._base.bytecode import ignore_stale_bytecode
from opspec.conformance.accuracy.arithmetic import STANDARD
from opspec.conformance.columns import Column
from opspec.conformance.contract import Contract
from opspec.conformance.expected import reference, watch
from opspec.conformance.expected.store import Store
from opspec.conformance.protocol import Start
from opspec.conformance.running.cache.dependencies import Dependencies
from opspec.conformance.running.cache.disk_store import DiskStore
from opspec.conformance.running.cache.entries import private_folder, room_for_each
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.execution.sequence_suite import SequenceSuite
from opspec.conformance.running.execution.suite import Suite
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.processes.checkers import CheckerStart
from opspec.conformance.running.session.selection import Selection


class Checker:
    """What a `Job` of a checker gets as its first argument."""

    def __init__(self, start: CheckerStart, send: Callable[[Any], None]) -> None:
        self.session = start.session
        #: Sends the runner something before the job ends.
        self.tell = send
        self._suites: dict[tuple[str, Selection], Suite[Any]] = {}
        self._processes: dict[str, BackendProcess] = {}
        sys.path[:] = dict.fromkeys([*start.session.import_paths, *start.path, *sys.path])
        reference.modules.update(start.fatal_imports)
        with open(start.note, "r+b") as file:
            watch.current = watch.Watch(file)
        ignore_stale_bytecode()
        cache = self.session.selection.cache
        self._folder = private_folder(cache) if cache else None
        self._dependencies = Dependencies() if self._folder else None
        self._stores: list[Store] = []

    def ready(self) -> None:
        return None

    def suite(self, op: str, keep: bool = True, column: Column | None = None) -> Suite[Any]:
        """Return the op's suite, or a column's. Unless `keep`, its cases go when the caller drops it."""
        session, contract = self.session, self.session.contracts[op]
        selection = session.selection_of(op, column) if column else session.selection
        kind = SequenceSuite if contract.has_state else CallSuite
        suite: Suite[Any] = self._suites.get((op, selection)) or kind(
            contract, selection, self.store(contract, selection)
        )
        return self._suites.setdefault((op, selection), suite) if keep else suite

    def store(self, contract: Contract, selection: Selection) -> Store:
        # A sequence is drawn together with its results in standard arithmetic, and these are not kept.
        if not (self._folder and self._dependencies) or (
            contract.has_state and selection.arithmetic != STANDARD
        ):
            return Store()
        room = room_for_each(len(self.session.contracts))
        self._stores.append(DiskStore(self._folder, self._dependencies, contract, selection, room))
        return self._stores[-1]

    def save_results(self) -> None:
        """Leave what the suites have drawn and derived so far in the cache."""
        while self._stores:
            self._stores.pop().save()

    def process(self, column: Column) -> BackendProcess:
        """Return this checker's own worker for a column's backend."""
        session, selection = self.session, self.session.selection
        backend = session.backends[column]
        if backend.name not in self._processes:
            start = Start(
                backend,
                selection.device,
                list(session.import_paths),
                selection.cache and os.path.join(selection.cache, "compiled"),
            )
            self._processes[backend.name] = BackendProcess(start, selection.timeout)
        return self._processes[backend.name]
