"""Compares two revisions of an op on calls that a program written against the old one can make.

The shape solver gives valid calls of the old op. Random sizes would seldom meet a limit such as
`rows <= 4096`, so each size, rank, count and attribute of those calls is also set to the numbers
around every constant in either spec, and around the powers of two. Tensors take no memory and have no
values, so rules on values are left undecided. So is an op with queries, which would run the reference.
"""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from opspec.codegen.diff.evidence import Quantity
from opspec.codegen.language.expressions import Form, Stage
from opspec.codegen.model import Attr, Op, Rule
from opspec.conformance.case import ArgumentDict
from opspec.conformance.cases.shapes.recipes import Recipes
from opspec.conformance.cases.shapes.signatures import ShapeSolver
from opspec.conformance.expected.closures import PastLimit
from opspec.conformance.expected.interpreter import UNEVALUABLE, CallAnalysis, Evaluator, interpret
from opspec.conformance.tensors import Array, arrays_in, dtype_of, map_arrays

_FAILURES = (*UNEVALUABLE, PastLimit)
# With fewer valid calls than this, agreement says too little.
_FEWEST = 30
_SWEPT_CALLS, _RANDOM_CHANGES, _MOST_AXES, _MOST_ITEMS = 4, 1000, 32, 300


class _Call(NamedTuple):
    arguments: ArgumentDict
    old: CallAnalysis
    #: None where an expression of the new revision fails.
    new: CallAnalysis | None


def _numbers(ops: Iterable[Op]) -> list[float]:
    """Return the values to try, the smallest first."""
    exprs = []
    for op in ops:
        exprs += op.expressions
        for output in op.outputs:
            exprs += output.expressions
            exprs += [f.expr for f in (output.accuracy.ulps, output.accuracy.exact_if) if f]
    written = (node.value for expr in exprs for node in expr.walk() if node.form == Form.LITERAL)
    constants = {value for value in written if type(value) in (int, float)}
    centres = {*constants, *(-each for each in constants), *(2**n for n in (4, 8, 16, 31, 40))}
    found = {centre + step for centre in centres for step in (-1, 0, 1)}
    found |= {each * factor for each in constants if type(each) is float for factor in (0.99, 1.01)}
    return sorted({*range(-6, 10), 0.1, 0.5, -0.5, math.inf, -math.inf} | found, key=abs)


def _reshaped(value: Any, change: Callable[[tuple[int, ...]], Iterable[int]]) -> Any:
    def zeros(array: Array) -> Array:
        return np.broadcast_to(np.zeros((), array.dtype), tuple(change(array.shape)))

    return map_arrays(zeros, value)


def _attribute_values(attr: Attr, current: Any, number: float) -> list[Any]:
    if attr.item_type not in ("float", "scalar") and (
        attr.item_type not in ("int", "size", "pair") or type(number) is not int
    ):
        return []
    items = [(number, 0), (0, number)] if attr.item_type == "pair" else [number]
    if not attr.is_list:
        return items
    listed = current if isinstance(current, tuple) else ()
    values: list[Any] = [number] if attr.accepts_single else []
    values += [new for i in items for new in ((i, *listed[1:]), (*listed[:-1], i), (*listed, i))]
    return (
        [*values, listed[:1] * number]
        if number in range(_MOST_ITEMS) and type(number) is int
        else values
    )


def _changes(op: Op, call: _Call, number: float) -> Iterator[ArgumentDict]:
    """Yield the call with each attribute, size, rank or count set to `number`."""
    arguments = call.arguments
    for attr in op.attrs:
        for value in _attribute_values(attr, call.old.names.get(attr.name), number):
            yield arguments | {attr.name: value}
    if not isinstance(number, int) or number < 0:
        return
    tensors = {t.name: arguments[t.name] for t in op.inputs if arrays_in(arguments.get(t.name))}
    with contextlib.suppress(ValueError, OverflowError):  # NumPy has no array so large.
        for size in sorted({size for array in arrays_in(tensors) for size in array.shape}):

            def resized(shape: tuple[int, ...], size: int = size) -> list[int]:
                return [number if each == size else each for each in shape]

            yield arguments | _reshaped(tensors, resized)
    for some in [tensors, *({n: v} for n, v in tensors.items())] if number <= _MOST_AXES else ():
        yield arguments | _reshaped(some, lambda shape: (1,) * (number - len(shape)) + shape)
        yield arguments | _reshaped(some, lambda shape: shape + (1,) * (number - len(shape)))
    lists = {name: value for name, value in tensors.items() if isinstance(value, tuple)}
    if lists and number <= _MOST_ITEMS:
        yield arguments | {name: value[:1] * number for name, value in lists.items()}


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtype_of(value)}{list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"[{', '.join([*map(_shown, value[:8]), *(['...'] if value[8:] else [])])}]"
    return repr(value)


def _values(op: Op, analysis: CallAnalysis, quantity: Quantity) -> list[Any]:
    # Any distinct numbers do for the sizes that the data decides.
    names = analysis.names | {name: 7 + 4 * n for n, name in enumerate(op.data_dependent)}
    rounds = analysis.evaluator.rounds(quantity.loop, names)
    return [analysis.evaluator.evaluate(quantity.expr, each) for _, each in rounds]


class DrawnCalls:
    """The `Evidence` for one op. Nothing is drawn before the first question."""

    def __init__(self, old: Op, new: Op) -> None:
        self._old, self._new = old, new
        #: How many calls the last answer of "no break" rests on.
        self.agreed = 0

    def _analysed(self, drawn: Iterable[ArgumentDict | None]) -> Iterator[_Call]:
        for arguments in (each for each in drawn if each is not None):
            try:
                old = interpret(self._old, arguments, Evaluator(), values=False)
            except _FAILURES:
                continue
            try:
                new = interpret(self._new, arguments, Evaluator(), values=False)
            except _FAILURES:
                new = None
            yield _Call(arguments, old, new)

    @cached_property
    def _calls(self) -> list[_Call]:
        op, rng = self._old, random.Random(self._old.name)
        if op.queries or self._new.queries or op.arguments.keys() - self._new.arguments.keys():
            return []
        solver, recipes = ShapeSolver(op, op, rng, Evaluator()), Recipes(op, rng)
        calls: list[_Call] = []
        for recipe in (*recipes.typical(), *recipes.ordinary()):
            with contextlib.suppress(*_FAILURES):
                calls += self._analysed((solver.valid(recipe), solver.any_call(recipe)))
        valid, numbers = [call for call in calls if not call.old.broken], _numbers((op, self._new))
        for call in valid[:_SWEPT_CALLS]:
            calls += self._analysed(each for n in numbers for each in _changes(op, call, n))
        for _ in range(_RANDOM_CHANGES if valid else 0):
            number = rng.choice(numbers if rng.random() < 0.5 else range(-3, 12))
            changed = list(_changes(op, rng.choice(valid), number))
            for call in self._analysed(rng.sample(changed, min(len(changed), 1))):
                calls.append(call)
                valid += [] if call.old.broken else [call]
        return calls

    @cached_property
    def _valid(self) -> list[_Call]:
        return [call for call in self._calls if not call.old.broken]

    def _answer(self, findings: list[tuple[_Call, str]]) -> str | None:
        """`findings` has each call that was compared, with what is wrong in it or ""."""
        if wrong := [(self._text(call), what) for call, what in findings if what]:
            # The shortest call is the easiest to follow, but for one with an empty tensor.
            text, what = min(
                wrong, key=lambda pair: ("[0" in pair[0] or " 0]" in pair[0], len(pair[0]))
            )
            return f"{text} {what}"
        if len(findings) < _FEWEST:
            return None
        self.agreed = len(findings)
        return ""

    def _text(self, call: _Call) -> str:
        given = (f"{name}={_shown(value)}" for name, value in call.arguments.items())
        return f"{self._old.name}({', '.join(given)})"

    def refusal(self, rule: Rule) -> str | None:
        def finding(new: CallAnalysis | None) -> str:
            if new is None:
                return "now makes an expression fail"
            return "is now refused" if any(each.rule == rule.id for each in new.broken) else ""

        calls = [] if rule.on_values else self._valid
        return self._answer([(call, finding(call.new)) for call in calls])

    def other_id(self, rule: Rule) -> str | None:
        derived = {each.id for each in self._old.rules if each.derived}
        # The others are about an attribute's type, which may have grown.
        stated = {each.id for each in self._old.rules}

        def finding(call: _Call) -> str:
            if not (call.new and call.new.broken and call.new.broken[0].rule == rule.id):
                return ""
            is_as_before = any(
                each.rule == rule.id
                or each.rule not in stated
                or (rule.derived and each.rule in derived and each.error == rule.error)
                for each in call.old.broken
            )
            return (
                f"broke {call.old.broken[0].rule}" if call.old.broken and not is_as_before else ""
            )

        calls = [] if rule.on_values or len(self._valid) < _FEWEST else self._calls
        return self._answer([(call, finding(call)) for call in calls])

    def difference(
        self, old: Quantity, new: Quantity, holds: Callable[[Any, Any], bool], without: str = ""
    ) -> str | None:
        calls: Iterable[_Call] = (
            [] if Stage.VALUES in (old.expr.stage, new.expr.stage) else self._valid
        )
        if without:
            calls = self._analysed(
                {n: v for n, v in c.arguments.items() if n != without} for c in calls
            )
        findings = []
        for call in calls:
            # A call that is newly refused is told under its rule, unless a new default is the cause.
            if call.old.broken or (call.new and call.new.broken and not without):
                continue
            try:
                before = _values(self._old, call.old, old)
            except _FAILURES:
                continue
            try:
                after = _values(self._new, call.new, new) if call.new else None
            except _FAILURES:
                after = None
            if after is None:
                findings.append((call, "now makes an expression fail"))
                continue
            differing = [(a, b) for a, b in zip(before, after, strict=False) if not holds(a, b)]
            what = "".join(f"gives {_shown(b)}, not {_shown(a)}" for a, b in differing[:1])
            if len(before) != len(after):
                what = f"gives {len(after)} tensors, not {len(before)}"
            findings.append((call, what))
        return self._answer(findings)
