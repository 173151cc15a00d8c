"""Writes the module that makes each foreign kernel of a family an op of the framework.

Such an op takes the spec's own arguments, and may be called with no binding around it, as an exported
program does. So it gets a *plan*: a generator that applies the rules again, to the tensors of each run.
`runtimes/common/foreign.py` says what a plan yields.
"""

from __future__ import annotations

from opspec.codegen.emit.lower_expression import ExpressionLowering
from opspec.codegen.emit.lowering import Needs
from opspec.codegen.emit.python_text import INDENT, literal, string, tuple_of, wrapped_call
from opspec.codegen.emit.statements import Statement, Writer, kernel_alias
from opspec.codegen.emit.target import Target
from opspec.codegen.language.expressions import Stage, free_names
from opspec.codegen.model import Attr, Bind, Input, Op, Rule, Step
from opspec.codegen.project import Project

# A plan reads the same on every backend.
_PLAN = Target("", "", "", open_shapes=True)


def module_name(op: Op) -> str:
    return f"_{op.family}__foreign"


def registrations(ops: list[Op]) -> list[str]:
    """Return a package's imports that register its foreign ops, so that saved programs find them."""
    modules = dict.fromkeys(module_name(op) for op in ops if op.kernel_is_foreign)
    return [f"from . import {module}  # noqa: F401" for module in modules]


def definitions(project: Project, target: Target, ops: list[Op], needs: Needs) -> list[str]:
    """Return the lines that define the ops, and add what they need of their module to `needs`."""
    lines = []
    for op in ops:
        arguments = {name: _type_of(argument) for name, argument in op.arguments.items()}
        outputs = {
            output.name: "list[tensor]" if output.loop else "tensor" for output in op.outputs
        }
        fields = [
            f"package={string(project.package)}",
            f"family={string(op.family)}",
            f"name={string(op.name)}",
            f"arguments={_mapping(arguments)}",
            f"outputs={_mapping(outputs)}",
            f"gradient={literal(op.gradient)}",
            f"written={literal(op.written_inputs)}",
            f"plan=_{op.name}_plan",
            f"backend={string(target.name)}",
            f"kernels={string(project.kernels)}",
            f"paths={_mapping(dict(op.kernels))}",
        ]
        lines += ["", *wrapped_call(f"def _{op.name}_plan", ["_call", *op.arguments], 0, ":")]
        lines += [INDENT + line for line in _plan(op, needs)]
        lines += ["", "", f"{kernel_alias(op)} = _ForeignOp(Call, _Definition("]
        lines += [*(f"{INDENT}{field}," for field in fields), "))", ""]
    return lines[:-1]


def imports(project: Project, target: Target, family: str, needs: Needs) -> list[str]:
    module = next(each.foreign for each in project.backends if each.name == target.name)
    queries = [f"from {project.kernels}.common import {family} as _queries"]
    return [
        *(queries if "_queries" in needs.names else []),
        "from opspec.runtimes.common.foreign import Definition as _Definition",
        f"from {module} import ForeignOp as _ForeignOp",
    ]


def _mapping(texts: dict[str, str]) -> str:
    return "{" + ", ".join(f"{string(key)}: {string(text)}" for key, text in texts.items()) + "}"


def _type_of(argument: Input | Attr) -> str:
    """Return the type that an argument has once it is converted, with "?" if it may be None."""
    if isinstance(argument, Input):
        return ("list[tensor]" if argument.is_list else "tensor") + (
            "?" if argument.optional else ""
        )
    name = argument.accepted_types[1 if argument.accepts_single else 0]
    return " | ".join([name, *map(repr, argument.words)]) + ("?" if argument.nullable else "")


def _reads_values(step: Step) -> bool:
    if isinstance(step, Rule):
        return step.on_values
    return isinstance(step, Bind) and step.value.stage == Stage.VALUES


def _needed_steps(op: Op) -> list[Step]:
    results = [expr for output in op.outputs for expr in output.expressions]
    live = set(free_names([*results, *(formula.expr for formula in op.kernel_arguments)]))
    kept: list[Step] = []
    for step, reads in zip(op.steps[::-1], op.step_reads[::-1], strict=True):
        if not isinstance(step, Bind) or step.name in live:
            live |= reads
            kept.append(step)
    return kept[::-1]


def _plan(op: Op, needs: Needs) -> list[str]:
    masks = [rule.mask for rule in op.rules if rule.mask]
    loops = [each.loop.variable for each in op.rules if each.loop]
    loops += [each.loop.variable for each in op.outputs if each.loop]
    shadowed = frozenset((*op.symbols, *op.data_dependent, *masks, *loops))
    steps = _needed_steps(op)

    def written(on_values: bool) -> list[Statement]:
        chosen = [step for step in steps if _reads_values(step) == on_values]
        return [Writer(op, _PLAN, shadowed).step(step) for step in chosen]

    forms, takes = (ExpressionLowering(op, True, shadowed) for _ in range(2))
    outputs = []
    for output in op.outputs:
        assert output.shape and output.dtype
        form = f"_call.describe({forms.source(output.shape)}, {forms.source(output.dtype.expr)})"
        if loop := output.loop:
            form = f"[{form} for {loop.variable} in {forms.loop_source(loop.over.expr)}]"
        outputs.append(form)
    arguments = tuple_of([takes.source(formula.expr) for formula in op.kernel_arguments])
    keywords = ", ".join(f"{string(mask)}: {mask}" for mask in masks)
    statements = [
        *written(on_values=False),
        Statement([f"yield {tuple_of(outputs)}"], forms),
        *written(on_values=True),
        Statement([f"yield {arguments}, {{{keywords}}}"], takes),
    ]
    lines = [f"{name} = _call.open_size()" for name in op.data_dependent]
    facts: dict[str, str] = {}
    for statement, notes in statements:
        lines += [*(text for name, text in notes.facts.items() if name not in facts), *statement]
        facts |= notes.facts
        needs.names |= notes.uses
        needs.dtype_lists |= notes.constants
    return ["_ok: Any", *lines] if any("_ok" in notes.uses for _, notes in statements) else lines
