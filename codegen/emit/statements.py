"""The statements of a binding's body, as lines of Python."""

from __future__ import annotations

from typing import NamedTuple

from opspec._base import dtypes
from opspec.codegen.emit import descriptions
from opspec.codegen.emit.lower_expression import ExpressionLowering
from opspec.codegen.emit.python_text import INDENT, string, wrapped_call
from opspec.codegen.emit.target import Target
from opspec.codegen.language.expressions import Expr, Form, Stage
from opspec.codegen.language.functions import constant
from opspec.codegen.language.printing import Binding
from opspec.codegen.model import Attr, Bind, Convert, Input, Op, Output, Rule, Step

_BODY_DEPTH = 2


class Statement(NamedTuple):
    """The lines of one statement, and the lowering that noted what they need."""

    lines: list[str]
    notes: ExpressionLowering


def kernel_alias(op: Op) -> str:
    return f"_{op.name}_kernel"


def opening(op: Op, target: Target) -> list[str]:
    lines: list[str] = []
    if op.written_inputs and target.computes:
        given = [f"{name}={name}" for name in op.written_inputs]
        lines += wrapped_call("_given = _call.as_given", given, _BODY_DEPTH)
    if target.is_host or not target.computes:
        return lines
    if op.effects and op.effects.eager_only:
        lines += wrapped_call("_call.refuse_tracing", [string(op.effects.eager_only)], _BODY_DEPTH)
    if op.kernel_on_host and not op.kernel_is_foreign:
        lines.append("_call.keep_on_host()")
    sharded = [string(tensor.name) for tensor in op.inputs if tensor.sharded]
    if target.shards and (sharded or op.effects):
        lines += wrapped_call("_call.leave_meshes_to_kernel", sharded, _BODY_DEPTH)
    return lines


def _writing(op: Op) -> list[str]:
    if not op.written_inputs:
        return []
    outputs = ", ".join(string(o.in_place) if o.in_place else "None" for o in op.outputs)
    inputs = [f"{tensor.name}={tensor.name}" for tensor in op.inputs]
    return wrapped_call("_writes = _call.writing", [f"[{outputs}]", "_given", *inputs], _BODY_DEPTH)


def _is_shaped(output: Output, target: Target) -> bool:
    """Say whether the binding tells the framework the output's shape."""
    return target.open_shapes and output.shape is not None and not output.loop


def results_need(op: Op, target: Target) -> list[Expr]:
    if target.computes:
        shapes = [o.shape for o in op.outputs if o.shape and _is_shaped(o, target)]
        takes = () if op.kernel_is_foreign else op.kernel_arguments
        return shapes + [formula.expr for formula in takes]
    return [expr for output in op.outputs for expr in output.expressions]


def _peers(op: Op, tensor: Input) -> list[str]:
    """Return the inputs whose dtype a Python number takes: those of its type variable, or promoted with it."""
    groups = [{tensor.type_variable or tensor.name}]
    for expr in (*op.expressions, *(e for output in op.outputs for e in output.expressions)):
        groups += [
            set(node.names())
            for node in expr.walk()
            if (node.form, node.value) == (Form.CALL, "result_type")
        ]
    own = {tensor.name, tensor.type_variable}
    names = [name for group in groups if group & own for name in sorted(group)]
    peers = (i.name for name in names for i in op.inputs if name in (i.name, i.type_variable))
    return [name for name in dict.fromkeys(peers) if name != tensor.name]


def _guarded_items(items: Expr) -> tuple[Expr | None, Expr]:
    """Split `range(n if test else 0)` into the test and `range(n)`, which a type checker can follow."""
    if (items.form, items.value, len(items.args)) == (Form.CALL, "range", 1):
        count = items.args[0]
        if count.form == Form.IF and count.stage == Stage.STATIC and constant(count.args[2]) == 0:
            return count.args[0], items._replace(args=(count.args[1],))
    return None, items


class Writer:
    """Writes one statement of a function's body."""

    def __init__(self, op: Op, target: Target, shadowed: frozenset[str]) -> None:
        self._op = op
        self._target = target
        self._expr = ExpressionLowering(op, target.open_shapes, shadowed)

    @property
    def universal(self) -> bool:
        return self._expr.universal

    def step(self, step: Step) -> Statement:
        if isinstance(step, Convert):
            lines = self._convert(step)
        elif isinstance(step, Rule):
            lines = self._rule(step)
        else:
            lines = self._bind(step)
        return Statement(lines, self._expr)

    def ending(self) -> Statement:
        lines = self._run() if self._target.computes else self._shapes()
        if self._op.data_dependent and self._target.computes and not self._op.effects:
            lines.insert(0, f"_call.data_decides({string(', '.join(self._op.data_dependent))})")
        return Statement(self._differentiable_inputs() + self._ints() + lines, self._expr)

    def _ints(self) -> list[str]:
        names = [each.name for each in self._op.inputs if each.takes_int and self._target.computes]
        return [f"{name} = {name} if _{name}_int is None else _{name}_int" for name in names]

    def _differentiable_inputs(self) -> list[str]:
        if not (self._op.gradient and self._target.differentiates):
            return []
        inputs = [f"{name}={name}" for name in self._op.gradient]
        return wrapped_call("_call.differentiable_by", inputs, _BODY_DEPTH)

    def _bind(self, step: Bind) -> list[str]:
        value = self._expr.source(step.value)
        if step.refines:
            return [f"{step.name} = _call.refine({step.name}, {value})"]
        return [f"{self._expr.declared(step.name, step.value.type.optional)} = {value}"]

    def _convert(self, step: Convert) -> list[str]:
        argument = step.argument
        name = argument.name
        if isinstance(argument, Attr):
            return self._convert_attr(argument)
        if argument.kind == "nested":
            method, optional, extra = "nested", argument.optional, list[str]()
        else:
            method, optional = "tensors" if argument.is_list else "tensor", argument.optional
            extra = [self._expr.dtype_set(argument.dtypes), *_peers(self._op, argument)]
            if argument.kind == "variable" and self._target.variables:
                extra.append("variable=True")
            if argument.accepts_single:
                extra.append("or_single=True")
        call = wrapped_call(
            f"{name} = _call.{method}", [string(name), name, *extra], _BODY_DEPTH + optional
        )
        lines = _block(f"if {name} is not None:", call) if optional else call
        if argument.takes_int:  # Rules read only its dtype and shape, so any scalar stands for it.
            lines.insert(0, f"{name}, _{name}_int = _call.set_int_aside({name})")
        return lines

    def _convert_attr(self, attr: Attr) -> list[str]:
        name, source = attr.name, self._expr.source
        is_guarded = attr.nullable and attr.type != "axes"
        depth = _BODY_DEPTH + attr.nullable
        lines = wrapped_call(
            f"{name} = _call.attr", [string(name), name, string(attr.type_text)], depth
        )
        if attr.nullable and not is_guarded:
            lines = _block(f"if {name} is not None:", lines)
        if attr.type == "axes" and attr.rank:
            lines += wrapped_call(f"{name} = _call.axes", [name, source(attr.rank.expr)], depth)
        elif attr.rank:
            lines += wrapped_call(f"{name} = _call.axis", [name, source(attr.rank.expr)], depth)
        elif attr.accepts_single:
            method = "pairs" if attr.item_type == "pair" else "repeated"
            count = source(attr.count.expr) if attr.count else "1"
            words = list(map(string, attr.words)) if method == "repeated" else []
            lines += wrapped_call(f"{name} = _call.{method}", [name, count, *words], depth)
        elif attr.dtype:
            lines += wrapped_call(f"{name} = _call.scalar", [name, source(attr.dtype.expr)], depth)
        if attr.takes_none:
            return [
                f"{name} = {descriptions.default_source(attr)} if {name} is None else {name}",
                *lines,
            ]
        return _block(f"if {name} is not None:", lines) if is_guarded else lines

    def _dtype_rule(self, name: str, allowed: tuple[str, ...]) -> list[str]:
        """Return one call for the whole rule, unless the spec gives it a guard or an order of its own."""
        if getattr(self._op.arguments[name], "when", None) or allowed != dtypes.expand(
            list(allowed)
        ):
            return []
        arguments = [string(name), name, self._expr.dtype_constant(allowed)]
        return wrapped_call("_call.check_dtype", arguments, _BODY_DEPTH)

    def _rule(self, rule: Rule) -> list[str]:
        if rule.allows and (lines := self._dtype_rule(*rule.allows)):
            return lines
        self._expr.uses.add(rule.error)
        source, require = self._expr.source, rule.require.expr
        when = [source(rule.when.expr, Binding.AND)] if rule.when else []
        arguments = [
            rule.error,
            string(rule.id),
            string(rule.message.template),
            *map(source, rule.message.fields),
        ]
        guard, items = _guarded_items(rule.loop.over.expr) if rule.loop else (None, None)
        depth = _BODY_DEPTH + 1 + bool(rule.loop) + bool(guard)
        before = []
        if not self._expr.deferred(require):
            test, action = (
                self._expr.negation(require),
                wrapped_call("raise _call.error", arguments, depth),
            )
        else:
            self._expr.uses |= {"_ok", "Any"}
            test = f"not _call.holds(_ok := {self._expr.requirement(require)})"
            head = "_call.enforce" if rule.on_values else "_call.enforce_shape"
            if rule.mask and rule.loop:
                before = [f"{rule.mask}: Any = {{}}"]
                head = f"{rule.mask}[{rule.loop.variable}] = {head}"
            elif rule.mask:
                before, head = [f"{rule.mask} = None"], f"{rule.mask} = {head}"
            action = wrapped_call(head, ["_ok", *arguments], depth)
        lines = _block(f"if {' and '.join([*when, test])}:", action)
        if rule.loop and items:
            lines = _block(f"for {rule.loop.variable} in {self._expr.loop_source(items)}:", lines)
        return before + (_block(f"if {source(guard)}:", lines) if guard else lines)

    def _run(self) -> list[str]:
        op = self._op
        imported = op.kernel_is_foreign or self._target.name in op.kernels
        if not imported:
            self._expr.uses.add("_kernels")
        arguments = [kernel_alias(op) if imported else f"_kernels.{op.name}"]
        if op.effects:
            arguments.append("_state")
        arguments += [self._expr.source(formula.expr) for formula in op.kernel_arguments]
        arguments += [f"{rule.mask}={rule.mask}" for rule in op.rules if rule.mask]
        lines, run = _writing(op), "_writes.run" if op.written_inputs else "_call.run"
        if op.kernel_is_foreign:  # Its op works out the kernel's arguments on each run.
            arguments[1:] = op.arguments
        if len(op.outputs) < 2 and not any(_is_shaped(o, self._target) for o in op.outputs):
            head = f"return {run}" if op.outputs else run
            return lines + wrapped_call(head, arguments, _BODY_DEPTH)
        results = []
        for position, output in enumerate(op.outputs):
            result = f"_result[{position}]" if len(op.outputs) > 1 else "_result"
            shaped = output.shape and _is_shaped(output, self._target)
            results.append(
                f"_call.shaped({result}, {self._expr.source(output.shape)})"
                if output.shape and shaped
                else result
            )
        lines += wrapped_call(f"_result = {run}", arguments, _BODY_DEPTH)
        return lines + self._return(results)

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
            return wrapped_call(f"return {self._op.result_class}", results, _BODY_DEPTH)
        return [f"return {result}" for result in results]


def _block(head: str, lines: list[str]) -> list[str]:
    return [head, *(INDENT + line for line in lines)]
