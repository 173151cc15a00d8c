"""Checks a declaration against the project's specs, and makes an implementation of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from opspec._base import dtypes
from opspec._base.declarations import Declaration
from opspec._base.diagnostics import Diagnostic, FileErrors, UsageError, display_path, suggestion
from opspec.backend import Backend, Mode
from opspec.codegen.project import Project
from opspec.conformance.cases.steering import parse_where
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.limitations import Limitation, declared_limitations
from opspec.conformance.running.selection import Selection


def refuse_misfits(project: Project, declarations: Sequence[Declaration]) -> None:
    """Raises FileErrors, with each thing that a declaration says and the project cannot meet."""
    times = Counter((each.target, each.op, each.backend) for each in declarations)
    found = [
        Diagnostic(each.place, problem)
        for each in declarations
        for problem in (
            _problems(project, each)
            if times[each.target, each.op, each.backend] == 1
            else [f"{each.target} is declared twice for {each.op} on {each.backend}"]
        )
    ]
    if found:
        raise FileErrors(found)


def _problems(project: Project, declaration: Declaration) -> Iterable[str]:
    backends = {backend.name: backend for backend in project.all_backends}
    op, backend = project.ops.get(declaration.op), backends.get(declaration.backend)
    if op is None:
        yield f"unknown op {declaration.op!r}{suggestion(declaration.op, project.ops)}"
    if backend is None:
        name = declaration.backend
        yield f"the project has no backend {name!r}{suggestion(name, backends)}"
    if declaration.intermediates not in dtypes.LEVELS:
        yield f"intermediates must be {' or '.join(map(repr, dtypes.LEVELS))}"
    if op is None or backend is None:
        return
    modes = [mode.name for mode in backend.modes if project.has_mode(op, mode)]
    for name in (name for name in declaration.modes if name not in modes):
        yield f"{op.name} has no mode {name!r} on {backend.name}; it has {', '.join(modes)}"
    if project.has_state(op) and (declaration.where or declaration.finite):
        yield f"where and finite cannot steer {op.name}, since its calls come from its family's scenario"
    for text in declaration.where:
        try:
            parse_where(op, text)
        except UsageError as refusal:
            yield str(refusal).removeprefix("--")


def in_place_of(
    project: Project,
    selection: Selection,
    stand_ins: Mapping[tuple[str, str], Implementation],
    declarations: Sequence[Declaration],
) -> tuple[dict[tuple[str, str], Implementation], tuple[Limitation, ...]]:
    """Return the declared functions by op and column, and their own limitations.

    `stand_ins` has what a function would be that declares nothing, by op and backend.
    """
    implementations, limitations = {}, []
    times = Counter((each.op, each.backend) for each in declarations)
    for each in declarations:
        if not (plain := stand_ins.get((each.op, each.backend))):
            continue
        has_rivals = times[each.op, each.backend] > 1
        column = each.backend + f":{each.target.partition(':')[2]}" * has_rivals
        own = replace(
            plain,
            target=each.target,
            modes=_modes(plain.modes, each.modes),
            intermediates=selection.intermediates or each.intermediates,
            declaration=each,
        )
        if any(mode.name in (selection.modes or [mode.name]) for mode in own.modes):
            implementations[each.op, column] = own
        limitations += _limitations(project, each, plain.backend, column)
    if not implementations:
        raise UsageError(f"{selection.implementation} declares none of the chosen modes")
    return implementations, tuple(limitations)


def _modes(possible: tuple[Mode, ...], named: tuple[str, ...]) -> tuple[Mode, ...]:
    """Unless modes are named, a function is called plainly, and differentiated in the plainest way."""
    plainest = [possible[0], *[mode for mode in possible if mode.gradient][:1]]
    chosen = [mode for mode in possible if mode.name in named] or plainest
    return tuple(replace(mode, optional=False) for mode in chosen)


def _limitations(
    project: Project, declaration: Declaration, backend: Backend, column: str
) -> list[Limitation]:
    at, op = declaration.place, project.ops[declaration.op]
    records = declared_limitations(declaration.limitations, at, op, backend)
    return [
        replace(each, backend=column, place=f"{display_path(at.path)}:{at.line} (number {number})")
        for number, each in enumerate(records, 1)
    ]
