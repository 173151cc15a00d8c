"""Measures the suite: plants one fault at a time in the NumPy code, and sees whether a case fails.

Only generated cases count, and each mutant gets just those that reach its statement.
"""

from __future__ import annotations

import collections
import itertools
import random
from collections.abc import Callable
from pathlib import Path

from opspec.backend import Mode
from opspec.conformance.case import CaseLike
from opspec.conformance.judging.outcome import Mismatch
from opspec.conformance.kinds import ORDINARY_ELEMENTS
from opspec.conformance.mutation import planting
from opspec.conformance.mutation.mutants import Mutant, mutants_of
from opspec.conformance.mutation.score import Score
from opspec.conformance.running.execution.checker import Checker
from opspec.conformance.running.execution.op_run import OpRun
from opspec.conformance.running.processes.checkers import Lost
from opspec.conformance.running.processes.jobs import Job

# These serve every op alike and have tests of their own. The suite's subject is the ops.
_NOT_KERNELS = (
    "support.py",
    "adapter.py",
    "memory.py",
    "guarded_memory.py",
    "call.py",
    "call_hooks.py",
    "call_arguments.py",
    "call_rules.py",
    "call_signatures.py",
    "in_place.py",
    "foreign.py",
    "query_paths.py",
    "literals.py",
    "rule_functions.py",
    "deferred.py",
    "portable.py",
    "_array_api.py",
    "_acceleration.py",
    "_threads.py",
    # Compiled code shows no lines, so only the calls of its loops get mutants.
    "_loops.py",
)
_HANG_SECONDS = 10


def score(
    checker: Checker, prefixes: tuple[str, ...], sample: int | None, share: int, shares: int
) -> Score | Lost:
    """Try one share of the mutants of the modules whose names have these prefixes, or of a sample of them."""
    mutation = _Mutation(checker, prefixes)
    if problem := mutation.load() or mutation.trace():
        return Lost(problem)  # Every mutant would seem caught.
    return mutation.score(sample, share, shares, checker.tell)


class _Mutation:
    def __init__(self, checker: Checker, prefixes: tuple[str, ...]) -> None:
        self._session, self._prefixes = checker.session, prefixes
        (self._column,) = self._session.backends
        self._process = checker.process(self._column)
        self._suites = list(map(checker.suite, self._session.contracts))
        self._runs = {s.op.name: OpRun(self._session, s, self._process) for s in self._suites}
        self._reaching: dict[tuple[Path, int], list[int]] = collections.defaultdict(list)
        self._trials: list[tuple[OpRun, Mode, CaseLike]] = []
        self._kills: collections.Counter[int] = collections.Counter()

    def _fails(self, trial: tuple[OpRun, Mode, CaseLike]) -> Mismatch | None:
        run, mode, case = trial
        return run.attempt_as_is(mode, case).mismatch

    def load(self) -> str | None:
        """Import every binding, and say why if one cannot be."""
        return next(filter(None, (run.load_problem() for run in self._runs.values())), None)

    def trace(self) -> str | None:
        """Note the lines that each case reaches, and say what is wrong if a case fails."""
        self._process.ask(Job(planting.watch, self._prefixes))
        for suite in self._suites:
            run = self._runs[suite.op.name]
            modes = self._session.implementations[suite.op.name, self._column].modes
            for mode, case in itertools.product(modes, suite.cases):
                mismatch = self._fails((run, mode, case))
                lines = self._process.ask(Job(planting.watch, self._prefixes))
                if mismatch and not run.excusing(mode, case, mismatch):
                    return f"{suite.op.name}, case {case.id}: {mismatch.message}"
                for path, line in () if mismatch else lines:
                    self._reaching[Path(path), line].append(len(self._trials))
                self._trials.append((run, mode, case))
        self._process.ask(Job(planting.watch, None))
        return None

    def _mutants(self) -> list[tuple[Mutant, list[int]]]:
        """Return the mutants of every function that some case runs, each with the cases that reach it."""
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

    def score(
        self, sample: int | None, share: int, shares: int, progress: Callable[[str], None]
    ) -> Score:
        self._process.timeout = _HANG_SECONDS
        score, mutants = Score(), self._mutants()
        if sample is not None and sample < len(mutants):
            mutants = random.Random(self._session.selection.seed).sample(mutants, sample)
        mutants = mutants[share::shares]
        for number, (mutant, trials) in enumerate(mutants, 1):
            if not self._process.ask(Job(planting.plant, mutant, self._prefixes)):
                continue
            # A case that has caught one fault tends to catch the next.
            ordered = sorted(
                trials,
                key=lambda n: (
                    -self._kills[n],
                    self._trials[n][2].size > ORDINARY_ELEMENTS,
                    n * 7919 % 10007,
                ),
            )
            killer = next(
                ((n, found) for n in ordered if (found := self._fails(self._trials[n]))), None
            )
            if killer is None:
                score.survivors.append((mutant, bool(trials)))
            else:
                score.killed += 1
                self._kills[killer[0]] += 1
                if killer[1].check == "crash":
                    self.load()
            if number % 200 == 0 and not share:
                progress(f"{number / len(mutants):.0%} of the mutants tried")
        return score
