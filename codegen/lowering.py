"""Lowers an op to the pieces of a Python function, which the templates lay out."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass

from opspec.codegen import descriptions
from opspec.codegen.expressions import Expr
from opspec.codegen.lower_expression import Binding, ExpressionLowering
from opspec.codegen.model import Attr, Bind, Convert, Input, Op, Output, Rule, Step
from opspec.codegen.python_text import (
    INDENT,
    WIDTH,
    docstring_line,
    prose,
    string,
    wrapped_call,
)

_BODY_DEPTH = 2
_ATTR_ANNOTATIONS = {"size": "Size", "dtype": "DTypeLike", "object": "Any"}


@dataclass(frozen=True)
class Target:
    """A package of bindings: a backend's, or with `computes` false the shape functions."""

    name: str
    title: str
    support: str
    open_shapes: bool
    computes: bool = True
    exports: tuple[str, ...] = ()
    requires: str = "numpy"
    install: str = ""
    variables: bool = False
    shards: bool = False


@dataclass(frozen=True)
class Entry:
    """One item of a docstring's section."""

    head: str
    lines: list[str]


@dataclass(frozen=True)
class Function:
    name: str
    parameters: list[str]
    returns: str
    result_fields: list[tuple[str, str]]
    paragraphs: list[list[str]]
    sections: dict[str, list[Entry]]
    contexts: str
    body: list[str]


def lower(op: Op, target: Target, module_names: Collection[str], uses: set[str]) -> Function:
    """`uses` collects the names that the function needs its module to define."""
    body = _Body(op, target, ExpressionLowering(op, target.open_shapes, module_names, uses), uses)
    parameters = [_parameter(argument) for argument in op.positional] + ["name: str | None = None"]
    if op.keyword_only:
        parameters += ["*", *map(_parameter, op.keyword_only)]
    fields = [(output.name, _output_annotation(output, target)) for output in op.outputs]
    contexts = f"Call({string(op.name)}, name) as _call"
    if op.effects and target.computes:
        uses.add("_kernels")
        contexts += ", _kernels.state() as _state"
    paragraphs = [op.summary, *op.doc.split("\n\n"), op.effects.doc if op.effects else ""]
    if not target.computes:
        paragraphs = [f"The shapes and dtypes of the outputs of `{op.name}`.", op.summary]
    return Function(
        name=op.name,
        parameters=parameters,
        returns=_result_class(op) if len(fields) > 1 else fields[0][1] if fields else "None",
        result_fields=fields if len(fields) > 1 else [],
        paragraphs=[_doc_lines(paragraph, 2) for paragraph in paragraphs if paragraph.strip()],
        sections=_sections(op) if target.computes else {},
        contexts=contexts,
        body=body.lines(),
    )


def kernel_alias(op: Op) -> str:
    return f"_{op.name}_kernel"


def _result_class(op: Op) -> str:
    return "".join(word[:1].upper() + word[1:] for word in op.name.split("_")) + "Result"


def _parameter(argument: Input | Attr) -> str:
    if isinstance(argument, Input):
        single, optional = "Any" if argument.kind == "nested" else "TensorLike", argument.optional
    else:
        single, optional = (
            _ATTR_ANNOTATIONS.get(argument.item_type, argument.item_type),
            argument.nullable,
        )
    annotation = f"Sequence[{single}]" if argument.is_list else single
    if isinstance(argument, Input) and argument.accepts_single:
        annotation = f"{single} | {annotation}"
    default = descriptions.default_source(argument)
    return f"{argument.name}: {annotation}{' | None' * optional}" + (
        f" = {default}" if default else ""
    )


def _output_annotation(output: Output, target: Target) -> str:
    if output.kind != "tensor":
        return "bool" if output.kind == "bool" and target.computes else "Any"
    single = "Tensor" if target.computes else "ShapeDtype"
    return f"Sequence[{single}]" if output.loop else single


def _doc_lines(text: str, depth: int) -> list[str]:
    return [docstring_line(line) for line in prose(text, WIDTH - depth * len(INDENT))]


@functools.lru_cache(maxsize=1024)  # Every backend's binding has the same.
def _sections(op: Op) -> dict[str, list[Entry]]:
    def entry(head: str, *texts: str) -> Entry:
        return Entry(
            docstring_line(head), [line for text in texts if text for line in _doc_lines(text, 2)]
        )

    def parameter(argument: Input | Attr) -> Entry:
        default = descriptions.default_source(argument)
        suffix = f", default {default}" if default else ""
        if isinstance(argument, Attr):
            return entry(f"{argument.name} : {argument.type}{suffix}", argument.doc)
        form = (
            f"Shape {argument.shape}; {descriptions.input_dtype(argument)}."
            if argument.dtypes
            else ""
        )
        return entry(
            f"{argument.name} : {descriptions.input_form(argument)}{suffix}", argument.doc, form
        )

    def result(output: Output) -> Entry:
        form = f"Shape {output.pattern}; dtype {output.dtype.source}." if output.dtype else ""
        return entry(f"{output.name} : {descriptions.output_form(output)}", output.doc, form)

    raised: dict[str, list[str]] = {}
    for rule, error in op.rule_errors.items():
        raised.setdefault(error, []).append(rule)
    name = entry("name : str, default None", "A name scope, on backends that have them.")
    sections = {
        "Parameters": [*map(parameter, op.positional), name, *map(parameter, op.keyword_only)],
        "Returns": [result(output) for output in op.outputs],
        "Raises": [entry(error, f"Rules: {', '.join(rules)}.") for error, rules in raised.items()],
    }
    return {title: entries for title, entries in sections.items() if entries}


class _Body:
    def __init__(
        self, op: Op, target: Target, lowering: ExpressionLowering, uses: set[str]
    ) -> None:
        self._op = op
        self._target = target
        self._expr = lowering
        self._uses = uses
        self._lines: list[str] = []

    def lines(self) -> list[str]:
        op = self._op
        if op.effects and op.effects.eager_only and self._target.computes:
            self._emit(
                wrapped_call("_call.refuse_tracing", [string(op.effects.eager_only)], _BODY_DEPTH)
            )
        if op.kernel_on_host and self._target.computes:
            self._emit(["_call.keep_on_host()"])
        sharded = [string(t.name) for t in op.inputs if t.sharded]
        if self._target.shards and (sharded or op.effects):
            self._emit(wrapped_call("_call.leave_meshes_to_kernel", sharded, _BODY_DEPTH))
        for step in self._live_steps():
            if isinstance(step, Convert):
                self._emit(self._convert(step))
            elif isinstance(step, Rule):
                self._emit(self._rule(step))
            else:
                value = self._expr.source(step.value)
                value = f"_call.refine({step.name}, {value})" if step.refines else value
                self._emit(
                    [
                        f"{step.name}{': Any' * (step.value.type.optional and not step.refines)} = {value}"
                    ]
                )
        if op.data_dependent and self._target.computes and not op.effects:
            self._emit([f"_call.data_decides({string(', '.join(op.data_dependent))})"])
        self._emit(self._run() if self._target.computes else self._shapes())
        return ["_ok: Any"] * any("(_ok := " in line for line in self._lines) + self._lines

    def _emit(self, lines: list[str]) -> None:
        self._lines += [*self._expr.pending, *lines]
        self._expr.pending.clear()

    def _is_shaped(self, output: Output) -> bool:
        """Whether the binding tells the framework the output's shape."""
        return self._target.open_shapes and output.shape is not None and not output.loop

    def _results_need(self) -> list[Expr]:
        if self._target.computes:
            shapes = [o.shape for o in self._op.outputs if o.shape and self._is_shaped(o)]
            return shapes + [formula.expr for formula in self._op.kernel_arguments]
        parts = (
            (o.shape, o.dtype and o.dtype.expr, o.loop and o.loop.over.expr)
            for o in self._op.outputs
        )
        return [expr for part in parts for expr in part if expr]

    def _live_steps(self) -> list[Step]:
        """The steps without the rules that this target cannot apply and the names that nothing reads."""
        live = {name for expr in self._results_need() for name in expr.names()}
        open_sizes = [name for name in self._op.data_dependent if name in live]
        kept: list[Step] = []
        for step, reads in zip(self._op.steps[::-1], self._op.step_reads[::-1], strict=True):
            if isinstance(step, Bind):
                if step.name not in live or (step.refines and not self._target.open_shapes):
                    continue
            elif (
                isinstance(step, Rule)
                and not self._target.computes
                and (step.on_values or any(map(self._op.reads_state, step.expressions)))
            ):
                continue
            live |= reads
            kept.append(step)
        self._lines += [f"{name} = _call.open_size()" for name in open_sizes]
        return kept[::-1]

    def _convert(self, step: Convert) -> list[str]:
        argument = step.argument
        name = argument.name
        if isinstance(argument, Attr):
            method, optional, extra = "attr", argument.nullable, [string(argument.type)]
        elif argument.kind == "nested":
            method, optional, extra = "nested", argument.optional, []
        else:
            method, optional = "tensors" if argument.is_list else "tensor", argument.optional
            extra = [self._expr.dtype_set(argument.dtypes)]
            variable = argument.type_variable
            extra += [
                i.name
                for i in self._op.inputs
                if variable and i.type_variable == variable and i is not argument
            ]
            extra += ["variable=True"] * (
                argument.kind == "variable" and self._target.variables
            ) + ["or_single=True"] * argument.accepts_single
        call = wrapped_call(
            f"{name} = _call.{method}", [string(name), name, *extra], _BODY_DEPTH + optional
        )
        return _block(f"if {name} is not None:", call) if optional else call

    def _rule(self, rule: Rule) -> list[str]:
        self._uses.add(rule.error)
        source, require = self._expr.source, rule.require.expr
        when = [source(rule.when.expr, Binding.AND)] if rule.when else []
        arguments = [
            rule.error,
            string(rule.id),
            string(rule.message.template),
            *map(source, rule.message.fields),
        ]
        depth = _BODY_DEPTH + 1 + bool(rule.loop)
        before = []
        if not self._expr.deferred(require):
            test, action = (
                self._expr.negation(require),
                wrapped_call("raise _call.error", arguments, depth),
            )
        else:
            test = f"not _call.holds(_ok := {self._expr.requirement(require)})"
            head = "_call.enforce" if rule.on_values else "_call.enforce_shape"
            if rule.mask and rule.loop:
                before = [f"{rule.mask}: Any = {{}}"]
                head = f"{rule.mask}[{rule.loop.variable}] = {head}"
            elif rule.mask:
                before, head = [f"{rule.mask} = None"], f"{rule.mask} = {head}"
            action = wrapped_call(head, ["_ok", *arguments], depth)
        lines = _block(f"if {' and '.join([*when, test])}:", action)
        if rule.loop:
            lines = _block(
                f"for {rule.loop.variable} in {self._expr.loop_source(rule.loop.over.expr)}:", lines
            )
        return before + lines

    def _run(self) -> list[str]:
        op = self._op
        imported = self._target.name in op.kernels
        if not imported:
            self._uses.add("_kernels")
        arguments = [kernel_alias(op) if imported else f"_kernels.{op.name}"] + ["_state"] * bool(
            op.effects
        )
        arguments += [self._expr.source(formula.expr) for formula in op.kernel_arguments]
        arguments += [f"{rule.mask}={rule.mask}" for rule in op.rules if rule.mask]
        if len(op.outputs) < 2 and not any(map(self._is_shaped, op.outputs)):
            return wrapped_call(
                "return _call.run" if op.outputs else "_call.run", arguments, _BODY_DEPTH
            )
        results = []
        for position, output in enumerate(op.outputs):
            result = f"_result[{position}]" if len(op.outputs) > 1 else "_result"
            shaped = output.shape and self._is_shaped(output)
            results.append(
                f"_call.shaped({result}, {self._expr.source(output.shape)})"
                if output.shape and shaped
                else result
            )
        return wrapped_call("_result = _call.run", arguments, _BODY_DEPTH) + self._return(results)

    def _shapes(self) -> list[str]:
        results = []
        for output in self._op.outputs:
            result = "None"
            if output.shape and output.dtype:
                result = f"_call.describe({self._expr.source(output.shape)}, {self._expr.source(output.dtype.expr)})"
            if output.loop:
                result = f"[{result} for {output.loop.variable} in {self._expr.loop_source(output.loop.over.expr)}]"
            results.append(result)
        return self._return(results)

    def _return(self, results: list[str]) -> list[str]:
        if len(results) > 1:
            return wrapped_call(f"return {_result_class(self._op)}", results, _BODY_DEPTH)
        return [f"return {result}" for result in results]


def _block(head: str, lines: list[str]) -> list[str]:
    return [head, *(INDENT + line for line in lines)]
