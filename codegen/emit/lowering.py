"""Lowers an op to the pieces of a Python function, which the templates lay out."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from opspec._base import dtypes
from opspec.codegen.emit import docstrings, signature_checks, signatures
from opspec.codegen.emit.python_text import literal, string, wrapped_call
from opspec.codegen.emit.statements import Statement, Writer, opening, results_need
from opspec.codegen.emit.target import Target
from opspec.codegen.language.expressions import free_names
from opspec.codegen.model import Bind, Convert, Input, Op, Rule


@dataclass(frozen=True)
class Function:
    decorators: list[str]
    head: list[str]
    paragraphs: list[list[str]]
    sections: dict[str, list[docstrings.Entry]]
    contexts: str
    body: list[str]


@dataclass
class Needs:
    """What a module must import or define for its functions."""

    names: set[str] = field(default_factory=set)
    dtype_lists: dict[str, tuple[str, ...]] = field(default_factory=dict)


class Lowering:
    """An op's function for each target. What several targets have in common is lowered once."""

    def __init__(self, op: Op, module_names: Collection[str]) -> None:
        self.op = op
        loops = [rule.loop for rule in op.rules] + [output.loop for output in op.outputs]
        variables = [loop.variable for loop in loops if loop]
        masks = [rule.mask for rule in op.rules if rule.mask]
        self._shadowed = frozenset((*module_names, *op.symbols, *variables, *masks))
        self._paragraphs = docstrings.paragraphs(
            op.summary, *op.doc.split("\n\n"), op.effects.doc if op.effects else ""
        )
        self._sections = docstrings.sections(op)
        #: By the step's position and the one trait of a target that its text can depend on.
        self._statements: dict[tuple[int, bool], Statement] = {}

    def function(self, target: Target, needs: Needs) -> Function:
        """Return the op's function for `target`, and add what it needs of its module to `needs`."""
        op = self.op
        contexts = f"Call({string(op.name)}, name) as _call"
        if op.effects and target.computes:
            needs.names.add("_kernels")
            contexts += ", _kernels.state() as _state"
        return Function(
            decorators=_decorators(op, target) if target.computes else [],
            head=signatures.head(op, target.computes, needs.names),
            paragraphs=self._paragraphs
            if target.computes
            else docstrings.paragraphs(
                f"The shapes and dtypes of the outputs of `{op.name}`.", op.summary
            ),
            sections=self._sections if target.computes else {},
            contexts=contexts,
            body=self._body(target, needs),
        )

    def _body(self, target: Target, needs: Needs) -> list[str]:
        op = self.op
        live = set(free_names(results_need(op, target)))
        lines = opening(op, target)
        lines += [f"{name} = _call.open_size()" for name in op.data_dependent if name in live]
        positions = self._live_steps(target, live)
        first, skipped, rest = signature_checks.split(op, target, positions)
        sections = [[self._step(n, target) for n in part] for part in (first, skipped, rest)]
        sections[-1].append(Writer(op, target, self._shadowed).ending())
        declared: set[str] = set()
        before, checks, after = (_joined(section, declared) for section in sections)
        if skipped:
            needs.names |= {"_checked", "Any"}
            read_later = set(free_names(results_need(op, target)))
            read_later.update(*(op.step_reads[position] for position in rest))
            checks = signature_checks.remembered(op, skipped, checks, read_later)
        notes = [statement.notes for section in sections for statement in section]
        for each in notes:
            needs.names |= each.uses
            needs.dtype_lists |= each.constants
        lines += before + checks + after
        return ["_ok: Any", *lines] if any("_ok" in each.uses for each in notes) else lines

    def _live_steps(self, target: Target, live: set[str]) -> list[int]:
        """Return the steps' positions, without the rules that the target cannot apply and the names that
        nothing reads. `live` starts as the names that the results read."""
        op, kept = self.op, []
        for position in reversed(range(len(op.steps))):
            step = op.steps[position]
            if isinstance(step, Bind):
                if step.name not in live or (step.refines and not target.open_shapes):
                    continue
            elif (
                not target.computes
                and isinstance(step, Rule)
                and (step.on_values or any(map(op.reads_state, step.expressions)))
            ):
                continue
            live |= op.step_reads[position]
            kept.append(position)
        return kept[::-1]

    def _step(self, position: int, target: Target) -> Statement:
        step = self.op.steps[position]
        if isinstance(step, Convert):
            argument = step.argument
            trait = (
                target.variables and argument.kind == "variable"
                if isinstance(argument, Input)
                else target.open_shapes
            )
        else:
            trait = target.open_shapes
        if (statement := self._statements.get((position, trait))) is None:
            writer = Writer(self.op, target, self._shadowed)
            statement = self._statements[position, trait] = writer.step(step)
            if writer.universal and not isinstance(step, Convert):
                self._statements[position, not trait] = statement
        return statement


def _joined(statements: list[Statement], declared: set[str]) -> list[str]:
    """Return the statements' lines, with each fact about a tensor read before its first use."""
    lines, read = [], set[str]()
    for statement, notes in statements:
        for name, assignment in notes.facts.items():
            if name not in read:
                lines.append(assignment.replace(": Any", "", name in declared))
        lines += statement
        read.update(notes.facts)
    declared |= read
    return lines


def _autocast(op: Op) -> list[str]:
    """Return the decorator for an op that can be given tensors of several floating dtypes."""
    floating = [each for each in op.inputs if set(each.dtypes) & set(dtypes.HALF)]
    if op.effects or (len(floating) < 2 and not any(each.is_list for each in floating)):
        return []
    roles = {
        "written": op.written_inputs,
        "may_be_float32": tuple(each.name for each in floating if each.may_be_float32),
    }
    arguments = [string(op.autocast), *(string(each.name) for each in floating)]
    arguments += [f"{role}={literal(names)}" for role, names in roles.items() if names]
    return wrapped_call("@Call.autocast", arguments, 0)


def _decorators(op: Op, target: Target) -> list[str]:
    lines = ["@Call.binding", *(_autocast(op) if target.autocasts else ())]
    lines += [f"@Call.over_ragged({string(each.name)})" for each in op.inputs if each.ragged]
    if op.effects and op.effects.in_graphs:
        lines.append("@Call.in_graphs(_kernels)")
    return lines
