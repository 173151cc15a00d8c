"""Measures the suite: plants one fault at a time in the NumPy code, and sees whether a case fails.

Only generated cases count, and each mutant gets just those that reach its statement.
"""

from __future__ import annotations

import collections
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opspec._base.diagnostics import display_path
from opspec.conformance.mutation.mutants import Mutant, mutants_of
from opspec.conformance.running.process import BackendProcess
from opspec.conformance.running.session import Session
from opspec.conformance.running.suites import Suite

_PLANTING = "opspec.conformance.mutation.planting"
# These serve every op alike and have tests of their own. The suite's subject is the ops.
_NOT_KERNELS = (
    "support.py",
    "_adapter.py",
    "call.py",
    "literals.py",
    "rule_functions.py",
    "deferred.py",
)
_HANG_SECONDS = 10

Trial = tuple[Suite[Any], Any]


class FailsUnchanged(Exception):
    """A case fails with no fault planted, so every mutant would seem caught."""


@dataclass
class Score:
    killed: int = 0
    #: Each with whether any case reaches it.
    survivors: list[tuple[Mutant, bool]] = field(default_factory=list)

    @property
    def total(self) -> int:
        return self.killed + len(self.survivors)

    @property
    def percent(self) -> float:
        return 100 * self.killed / max(self.total, 1)

    def text(self) -> str:
        lines = [
            f"{display_path(m.path)}:{m.lines[0]}: {m.function}: {m.before}  ->  {m.after}{'' if reached else '  (no case reaches it)'}"
            for m, reached in self.survivors
        ]
        return "\n".join(
            [
                *lines,
                f"killed {self.killed} of {self.total} mutants ({self.percent:.1f}%); {len(self.survivors)} survived",
            ]
        )


class Mutation:
    def __init__(self, session: Session, process: BackendProcess) -> None:
        self._session, self._process = session, process
        self._backend = process.start.backend
        self._reaching: dict[tuple[Path, int], list[int]] = collections.defaultdict(list)
        self._trials: list[Trial] = []
        self._kills: collections.Counter[int] = collections.Counter()

    def _fails(self, trial: Trial) -> Any:
        suite, case = trial
        return suite.attempt(
            self._process,
            self._session.subject(suite.op, self._backend),
            self._backend.modes[0],
            case,
        )

    def _load(self) -> None:
        for op in self._session.ops:
            if problem := self._process.resolve(self._session.subject(op, self._backend).target):
                raise FailsUnchanged(f"cannot load {op.name}: {problem}")

    def _trace(self) -> None:
        project, name = self._session.project, self._backend.name
        prefixes = (
            f"{project.package}.{name}.",
            f"{project.kernels}.{name}.",
            f"{project.kernels}.common.",
            f"{project.kernels}.embedding_engine.",
        )
        self._load()
        self._process.ask("extension", f"{_PLANTING}:watch", prefixes)
        for suite in self._session.suites.values():
            for case in suite.cases:
                mismatch = self._fails((suite, case))
                lines = self._process.ask("extension", f"{_PLANTING}:watch", prefixes)
                limited = self._session.concerning(
                    suite.op,
                    self._backend,
                    next(iter(self._process.ready.versions.values())),
                    self._backend.modes[0],
                )
                if mismatch and not any(
                    each.matches(case, suite.broken_rules(case)) for each in limited
                ):
                    raise FailsUnchanged(f"{suite.op.name}, case {case.id}: {mismatch.message}")
                for path, line in () if mismatch else lines:
                    self._reaching[Path(path), line].append(len(self._trials))
                self._trials.append((suite, case))
        self._process.ask("extension", f"{_PLANTING}:watch", None)

    def _mutants(self) -> list[tuple[Mutant, list[int]]]:
        """Those of every function that some case runs, each with the cases that reach it."""
        found = []
        for path in sorted(
            {
                path
                for path, _ in self._reaching
                if path.suffix == ".py" and path.name not in _NOT_KERNELS
            }
        ):
            reaching = [
                (
                    mutant,
                    sorted(
                        {
                            n
                            for line in range(mutant.lines[0], mutant.lines[1] + 1)
                            for n in self._reaching.get((path, line), ())
                        }
                    ),
                )
                for mutant in mutants_of(path)
            ]
            run = {mutant.function for mutant, trials in reaching if trials}
            found += [(mutant, trials) for mutant, trials in reaching if mutant.function in run]
        return found

    def score(self, progress: Callable[[str], None]) -> Score:
        self._trace()
        self._process.timeout = _HANG_SECONDS
        score, mutants = Score(), self._mutants()
        for number, (mutant, trials) in enumerate(mutants, 1):
            if not self._process.ask("extension", f"{_PLANTING}:plant", mutant):
                continue
            # A case that has caught one fault tends to catch the next.
            ordered = sorted(trials, key=lambda n: (-self._kills[n], n * 7919 % 10007))
            killer = next(
                ((n, found) for n in ordered if (found := self._fails(self._trials[n]))), None
            )
            if killer is None:
                score.survivors.append((mutant, bool(trials)))
            else:
                score.killed += 1
                self._kills[killer[0]] += 1
                if killer[1].check == "crash":
                    self._load()
            if number % 200 == 0:
                progress(f"[{number}/{len(mutants)}] {len(score.survivors)} survived so far")
        return score
