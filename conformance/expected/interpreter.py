"""Interprets an op's model on concrete arguments, to learn what a call must raise or return.

Bindings run code lowered from the same model. Nothing is shared below that, so a bug in lowering
or in a backend's support module shows as a difference from this.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from opspec.codegen.language.expressions import Expr, Stage
from opspec.codegen.model import Attr, Bind, Convert, Loop, Op, Output, Rule, Step
from opspec.conformance.case import Arguments, Value
from opspec.conformance.expected.attributes import converted, has_type
from opspec.conformance.expected.closures import Names, broadcastable, closure_of, inside
from opspec.conformance.tensors import (
    Array,
    narrow_dtype,
    place_text,
)

# What evaluating an expression can raise on arguments that an earlier rule should have refused.
UNEVALUABLE = (LookupError, ArithmeticError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Evaluator:
    """Evaluates expressions of the rule language.

    `narrows` is for a backend without 64-bit dtypes. `queries` calls a query in the reference.
    """

    narrows: bool = False
    queries: Callable[..., object] | None = None

    def dtype(self, name: str) -> str:
        return narrow_dtype(name) if self.narrows else name

    def evaluate(self, expr: Expr, names: Names) -> Value:
        return closure_of(expr)(self, names)

    def rounds(self, loop: Loop | None, names: Names) -> Iterable[tuple[object, Names]]:
        """Return each item of a loop with the names inside it; one round where there is no loop."""
        if loop is None:
            return ((None, names),)
        return inside(loop.variable, self.evaluate(loop.over.expr, names), names)

    def holds(self, rule: Rule, names: Names) -> Array | bool:
        """Say whether a rule holds: as True or False, or for a rule on values as a mask."""
        if rule.when and not closure_of(rule.when.expr)(self, names):
            return True
        return closure_of(rule.require.expr)(self, names)

    def message(self, rule: Rule, ok: Array | bool, names: Names) -> str:
        shape = np.shape(ok)
        place = np.unravel_index(np.asarray(ok, bool).argmin(), shape)
        fields = []
        for expr in rule.message.fields:
            value = self.evaluate(expr, names)
            if isinstance(value, np.ndarray):
                aligned = (
                    broadcastable(value.shape, shape)
                    and np.broadcast_shapes(value.shape, shape) == shape
                )
                value = np.asarray(
                    np.broadcast_to(value, shape)[place] if aligned else value
                ).tolist()
            fields.append(value)
        return rule.message.template.format(*fields, at=place_text(place))


@dataclass(frozen=True)
class Broken:
    """A broken rule, as the call must report it."""

    rule: str
    error: str
    message: str
    stage: Stage = Stage.STATIC
    compiled: str | None = None


class Everywhere:
    """The mask of a rule that holds throughout."""

    def __getitem__(self, _: object) -> bool:
        return True


_EVERYWHERE = Everywhere()


@dataclass
class CallAnalysis:
    """What the spec says of a call: its names' values, and the rules that it breaks in the order of checking.

    After a broken rule that needs no values, later steps may be missing.
    """

    evaluator: Evaluator
    names: dict[str, Value]
    broken: list[Broken] = field(default_factory=list)

    @property
    def runs(self) -> bool:
        """Whether compiled code gets as far as the kernel."""
        return all(broken.stage == Stage.VALUES for broken in self.broken)

    def value(self, expr: Expr) -> Value:
        return self.evaluator.evaluate(expr, self.names)

    def describe(self, output: Output, op: Op) -> list[tuple[str, tuple[int | None, ...], Names]]:
        """Return the dtype and shape of each of an output's tensors; None for a size that the data decides."""
        assert output.dtype and output.shape
        names = self.names | dict.fromkeys(op.data_dependent)
        evaluate = self.evaluator.evaluate
        return [
            (evaluate(output.dtype.expr, each), evaluate(output.shape, each), each)
            for _, each in self.evaluator.rounds(output.loop, names)
        ]


def interpret(
    op: Op, arguments: Arguments, evaluator: Evaluator, *, values: bool = True
) -> CallAnalysis:
    """Follow an op's steps for one call. Without `values`, skip the rules that read tensors' contents."""
    return _follow(op, op.steps, arguments, CallAnalysis(evaluator, {}), values)


def _follow(
    op: Op,
    steps: Iterable[Step],
    arguments: Arguments,
    analysis: CallAnalysis,
    values: bool,
) -> CallAnalysis:
    try:
        for step in steps:
            if isinstance(step, Convert):
                _convert(op, step, arguments, analysis)
            elif isinstance(step, Bind):
                if not step.refines and (values or step.value.stage != Stage.VALUES):
                    analysis.names[step.name] = analysis.value(step.value)
            elif values or not step.on_values:
                _check(step, analysis)
    except UNEVALUABLE:
        if not analysis.broken:
            raise
    return analysis


def with_values(op: Op, arguments: Arguments, signature: CallAnalysis) -> CallAnalysis:
    """Do what `interpret` does, for a call that differs from a valid `signature` only in its values."""
    if op.queries:  # A query may read anything.
        return interpret(op, arguments, signature.evaluator)
    analysis = CallAnalysis(signature.evaluator, dict(signature.names))
    analysis.names.update({tensor.name: arguments.get(tensor.name) for tensor in op.inputs})
    return _follow(op, _steps_after_values(op), arguments, analysis, values=True)


@functools.lru_cache(maxsize=16)
def _steps_after_values(op: Op) -> list[Step]:
    """Return the steps whose results may change with the tensors' values."""
    return [
        step
        for step in op.steps
        if (isinstance(step, Rule) and step.on_values)
        or (isinstance(step, Bind) and step.name in op.lets)
    ]


def _convert(op: Op, step: Convert, arguments: Arguments, analysis: CallAnalysis) -> None:
    argument = step.argument
    value: Value = arguments.get(
        argument.name, argument.default if isinstance(argument, Attr) else None
    )
    if isinstance(argument, Attr) and step.rule:
        if not (has_type(value, argument) or (value is None and argument.nullable)):
            found = repr(value)[:80]
            message = f"{argument.name} must be of type {argument.type_text}, not {found}"
            analysis.broken.append(Broken(step.rule, op.rule_errors[step.rule], message))
            return
        value = converted(value, argument, analysis.value)
        if argument.item_type == "dtype" and value is not None:
            narrow = analysis.evaluator.dtype
            value = tuple(map(narrow, value)) if argument.is_list else narrow(value)
    analysis.names[argument.name] = value


def _check(rule: Rule, analysis: CallAnalysis) -> None:
    evaluator, masks, reported = analysis.evaluator, {}, False
    for item, names in evaluator.rounds(rule.loop, analysis.names):
        ok = evaluator.holds(rule, names)
        masks[item] = ok if isinstance(ok, np.ndarray) else _EVERYWHERE
        if ok is True or reported:
            continue
        if not (ok.all() if isinstance(ok, np.ndarray) else ok):
            # A rule on values that fails before it reaches any value raises in every mode.
            stage = (
                rule.require.expr.stage
                if isinstance(ok, np.ndarray)
                else min(rule.require.expr.stage, Stage.SHAPE)
            )
            analysis.broken.append(
                Broken(
                    rule.id, rule.error, evaluator.message(rule, ok, names), stage, rule.compiled
                )
            )
            reported = True
    if rule.mask:
        analysis.names[rule.mask] = masks if rule.loop else masks[None]
