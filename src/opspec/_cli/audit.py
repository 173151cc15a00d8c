"""The command that lists where other libraries differ from the specs."""

from __future__ import annotations

import collections
import sys
from argparse import Namespace

from opspec._base.backends import is_installed
from opspec._base.diagnostics import UsageError
from opspec._cli.flags import prepare_files
from opspec._cli.progress import say
from opspec._cli.projects import project_here
from opspec.codegen.project import Project
from opspec.conformance.audit import jobs, scoreboard
from opspec.conformance.audit.findings import Audit, read_audit
from opspec.conformance.builtin.libraries import LIBRARIES
from opspec.conformance.running.processes.checkers import Checkers, Lost
from opspec.conformance.running.processes.jobs import Job
from opspec.conformance.running.session import runner
from opspec.conformance.running.session.projects import declaration_problems, open_session
from opspec.conformance.running.session.resources import default_jobs
from opspec.conformance.running.session.selection import Selection


def _score_libraries(project: Project, selection: Selection, found: Audit) -> None:
    for library in LIBRARIES:
        is_chosen = library.backend in (selection.backends or [library.backend])
        if not is_chosen or scoreboard.described(library).keys().isdisjoint(
            selection.ops or project.ops
        ):
            continue
        if (version := scoreboard.version(library)) is None:
            say(
                f"{library.title} is not audited, since it is not installed; run: pip install {library.distribution}"
            )
            continue
        scores = scoreboard.scores(
            library, selection, lambda each: runner.run(open_session(project, each))
        )
        say(
            f"{library.title}: ops scored: {len(scores)}; faults: {sum(len(each.faults) for each in scores)}"
        )
        found.scores += scores
        found.versions[library.distribution] = version


def audit(arguments: Namespace) -> int:
    project = project_here()
    selection = Selection(
        tuple(arguments.op),
        tuple(arguments.backend),
        seed=arguments.seed,
        golden=False,
        timeout=arguments.timeout,
        jobs=default_jobs(),
    )
    session = open_session(project, selection)
    prepare_files(arguments.json)
    earlier = read_audit(arguments.update) if arguments.update else None
    found, natives = Audit(selection.seed), collections.defaultdict(list)
    installed = [name for name, backend in session.backends.items() if is_installed(backend)]
    for name in (name for name in session.backends if name not in installed):
        say(
            f"{name} is not audited, since it is not installed; run: {session.backends[name].install}"
        )
    with Checkers(session, say) as checkers:
        for mapped in checkers.run_all(
            Job(jobs.mapped, each, project.natives) for each in installed
        ):
            if isinstance(mapped, Lost):
                raise UsageError(f"cannot list the native ops: {mapped.message}")
            versions, declarations = mapped
            found.versions |= versions
            for each in declarations:
                if problems := list(declaration_problems(project, each)):
                    say(f"{each.title} is not audited: {'; '.join(problems)}")
                else:
                    natives[each.op].append(each)
        ops = [
            op
            for op, contract in session.contracts.items()
            if natives[op] and not contract.has_state
        ]
        results = checkers.run_all(Job(jobs.differences, op, natives[op]) for op in ops)
    for op, result in zip(ops, results, strict=True):
        if isinstance(result, Lost):
            print(f"the audit needs a working reference: {op}: {result.message}", file=sys.stderr)
            return 1
        found.calls[op], found.ops[op] = result
    if project.has_built_in_ops:
        _score_libraries(project, selection, found)
    print(found.text())
    if earlier:
        earlier.updated(found).write_json(arguments.update)
    if arguments.json:
        found.write_json(arguments.json)
    return 0
