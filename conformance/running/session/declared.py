"""Makes implementations of the functions that users declare."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from opspec._base import dtypes
from opspec._base.declarations import Declaration
from opspec._base.diagnostics import Diagnostic, FileErrors, UsageError, display_path
from opspec.backend import Backend, Mode
from opspec.codegen.model import Op
from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.accuracy.arithmetic import Arithmetic
from opspec.conformance.columns import Column
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.limitations import Limitation, declared_limitations
from opspec.conformance.reports.report import declared
from opspec.conformance.running.session.selection import Selection


def refuse_misfits(
    declarations: Sequence[Declaration], problems: Callable[[Declaration], Iterable[str]]
) -> None:
    """Raises FileErrors, with each thing that a declaration says and the project cannot meet."""
    times = Counter((each.target, each.op, each.backend) for each in declarations)
    found = [
        Diagnostic(each.place, problem)
        for each in declarations
        for problem in (
            problems(each)
            if times[each.target, each.op, each.backend] == 1
            else [f"{each.target} is declared twice for {each.op} on {each.backend}"]
        )
    ]
    if found:
        raise FileErrors(found)


def in_place_of(
    ops: Mapping[str, Op],
    selection: Selection,
    stand_ins: Mapping[tuple[str, Column], Implementation],
    declarations: Sequence[Declaration],
) -> tuple[dict[tuple[str, Column], Implementation], tuple[Limitation, ...]]:
    """Return the declared functions by op and column, and their own limitations.

    `stand_ins` has what a function would be that declares nothing, by op and backend.
    """
    implementations, limitations = {}, []
    times = Counter((each.op, each.backend) for each in declarations)
    for each in declarations:
        if not (plain := stand_ins.get((each.op, Column(each.backend)))):
            continue
        has_rivals = times[each.op, each.backend] > 1
        column = Column(each.backend, each.target.partition(":")[2] if has_rivals else "")
        modes = _modes(plain.modes, each.modes)
        wide = _for_64_bits(ops[each.op], plain.modes, modes)
        own = replace(
            plain,
            target=each.target,
            modes=modes + wide,
            allowances=Allowances(
                selection.intermediates or each.intermediates,
                selection.arithmetic | Arithmetic.of(each.arithmetic),
            ),
            declaration=each,
        )
        if any(mode.name in (selection.modes or [mode.name]) for mode in own.modes):
            implementations[each.op, column] = own
        limitations += _limitations(ops[each.op], each, plain.backend, column)
    if not implementations:
        raise UsageError(f"{selection.implementation} declares none of the chosen modes")
    return implementations, tuple(limitations)


def _modes(possible: tuple[Mode, ...], named: tuple[str, ...]) -> tuple[Mode, ...]:
    """Unless modes are named, a function is called plainly, and differentiated in the plainest way."""
    plainest = [possible[0], *[mode for mode in possible if mode.gradient][:1]]
    chosen = [mode for mode in possible if mode.name in named] or plainest
    # Each is a mode that the user has asked for, so it gets the budget of a leading one.
    return tuple(
        replace(
            mode, optional=False, budget="main-compiled" if mode.budget == "main-compiled" else None
        )
        for mode in chosen
    )


def _for_64_bits(op: Op, possible: tuple[Mode, ...], own: tuple[Mode, ...]) -> tuple[Mode, ...]:
    """Return a mode with 64-bit dtypes for each of `own` that narrows them, as like it as there is."""
    if set(declared(op)["dtypes"]).isdisjoint(dtypes.NARROWED):
        return ()

    def likeness(mode: Mode, other: Mode) -> tuple[bool, ...]:
        is_alike = (other.gradient, other.derivative) == (mode.gradient, mode.derivative)
        return is_alike, not other.gradient, other.traces == mode.traces

    wide = [mode for mode in possible if not mode.narrows]
    twins = [max(wide, key=partial(likeness, mode)) for mode in own if mode.narrows and wide]
    names = {mode.name for mode in twins} - {mode.name for mode in own}
    return tuple(
        replace(mode, optional=False, budget="64-bit") for mode in wide if mode.name in names
    )


def _limitations(
    op: Op, declaration: Declaration, backend: Backend, column: Column
) -> list[Limitation]:
    at = declaration.place
    records = declared_limitations(declaration.limitations, at, op, backend)
    return [
        replace(
            each, backend=str(column), place=f"{display_path(at.path)}:{at.line} (number {number})"
        )
        for number, each in enumerate(records, 1)
    ]
