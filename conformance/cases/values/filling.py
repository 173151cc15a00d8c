"""The value generator: fills a signature's tensors so that the op's rules on values hold.

Rejection sampling would never find ids that are all in range, or lengths with a given sum. So
values are sampled and then corrected, in three stages:

1. Sample each tensor from the distribution of a *theme*, such as ties or NaNs, within the input's
   hints (see `themes`). Integers cluster at *landmarks*: the numbers that the rules compare them with.
2. Read the rules as constraints on one tensor at a time, in the order of the inputs, and project
   the sample onto them (see `value_constraints`). If the spec names a function that makes inputs,
   its results then replace the tensors.
3. Evaluate the rules, and repair by local search: resample only the elements that violate a rule,
   up to `_REPAIRS` times. If rules are still broken, the caller is told which. Otherwise some
   themes then put NaN or -inf where a hint says that an input has padding.

For invalid calls, `violating` does the reverse. It sets an element or two of a valid call to
boundary values, and keeps the result if exactly the chosen rule is broken.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec.codegen.language.expressions import Expr, Form, Stage
from opspec.codegen.model import AccuracyKind, Formula, Input, Op, Rule
from opspec.conformance.case import ArgumentDict, Value
from opspec.conformance.cases.steering import Steering, hides_padding, padding_of
from opspec.conformance.cases.values import themes as values
from opspec.conformance.cases.values.themes import Random
from opspec.conformance.cases.values.value_constraints import ValueConstraints
from opspec.conformance.expected.interpreter import (
    UNEVALUABLE,
    Evaluator,
    interpret,
    with_values,
)
from opspec.conformance.expected.reference import BrokenReference
from opspec.conformance.tensors import (
    Array,
    arrays_in,
    cast,
    dtype_of,
    exact,
    integer_limits,
    map_arrays,
    without_subnormals,
)

_REPAIRS = 14
_MIXED = (*values.THEMES, "masked")
# What padding holds, by theme. Gradients are not checked beside a NaN, but they are beside -inf.
_PADDING = {"special": math.nan, "masked": -math.inf, "sparse-special": -math.inf}


def _like(made: Any, drawn: Array | tuple[Array, ...], action: str) -> object:
    """Return what a spec's own function has made, in the dtype and structure of what was drawn."""
    try:
        if isinstance(drawn, tuple):
            return tuple(_like(*pair, action) for pair in zip(made, drawn, strict=True))
        array = cast(made, dtype_of(drawn))
    except (TypeError, ValueError) as error:
        raise BrokenReference(f"{action} in a form that the input cannot have: {error}") from None
    if array.shape != drawn.shape:
        raise BrokenReference(f"{action} with the shape {array.shape}, not {drawn.shape}")
    return array


class ValueGenerator:
    """Makes the values of calls that have one valid signature."""

    def __init__(
        self,
        op: Op,
        signature: ArgumentDict,
        evaluator: Evaluator,
        rng: Random,
        steering: Steering,
    ) -> None:
        self._steering = steering
        self._op, self._signature, self._evaluator, self._rng = op, signature, evaluator, rng
        self._analysis = interpret(op, signature, evaluator, values=False)
        self._rules = {rule.id: rule for rule in op.rules if rule.on_values}
        self._read = {t.name for r in self._rules.values() for t in self._reads(r.require.expr)}
        self._has_failed = False
        self._exact = all(
            o.accuracy.kind in (AccuracyKind.EXACT, AccuracyKind.ROUNDED, AccuracyKind.OPAQUE)
            or (
                o.accuracy.exact_if
                and not o.loop
                and self._analysis.value(o.accuracy.exact_if.expr)
            )
            or (
                o.accuracy.terms
                and not o.loop
                and self._analysis.value(o.accuracy.terms.expr) is None
            )
            or (o.accuracy.ulps and not o.loop and not self._analysis.value(o.accuracy.ulps.expr))
            for o in op.outputs
        )
        numbers = [v for v in self._analysis.names.values() if type(v) is int]
        sizes = sorted(
            {*numbers, *(size for array in arrays_in(signature) for size in array.shape), 3}
        )
        self._thresholds = {tensor.name: self._compared_with(tensor) for tensor in op.inputs}
        self._landmarks = {
            name: [math.floor(t) for t in found] or sizes
            for name, found in self._thresholds.items()
        }

    def _expanded(self, expr: Expr) -> Iterator[Expr]:
        """Yield the nodes of an expression, and of each `let` on values that it reads."""
        for node in expr.walk():
            yield node
            if (
                node.form == Form.NAME
                and node.value in self._op.lets
                and node.stage == Stage.VALUES
            ):
                yield from self._expanded(self._op.lets[node.value].expr)

    def _reads(self, expr: Expr) -> list[Input]:
        """Return the inputs whose values an expression reads."""
        names = [
            name
            for node in self._expanded(expr)
            if node.form == Form.VALUES
            for name in node.names()
        ]
        return [
            tensor
            for name in dict.fromkeys(names)
            for tensor in self._op.inputs
            if tensor.name == name
        ]

    def _compared_with(self, tensor: Input) -> list[float]:
        """Return the numbers that the rules compare an input's elements with."""
        found = []
        for rule in self._rules.values():
            compares = [
                n
                for n in self._expanded(rule.require.expr)
                if n.form == Form.COMPARE and tensor in self._reads(n)
            ]
            for side in (
                side for node in compares for side in node.args if side.stage != Stage.VALUES
            ):
                with contextlib.suppress(*UNEVALUABLE):
                    for _, names in self._evaluator.rounds(rule.loop, self._analysis.names):
                        found += np.ravel(self._evaluator.evaluate(side, names)).tolist()
        return sorted({value for value in found if value is not None and math.isfinite(value)})

    def _hint(self, formula: Formula | None) -> Value:
        return self._analysis.value(formula.expr) if formula else None

    def _meets_its_like(self, tensor: Input) -> bool:
        """Say whether an input shares its dtype with another, and no rule or hint limits either."""
        alike = [t for t in self._op.inputs if t.type_variable == tensor.type_variable]
        are_free = not any(t.name in self._read or t.hints.min or t.hints.max for t in alike)
        return bool(tensor.type_variable) and len(alike) > 1 and are_free

    def _fresh(self, tensor: Input, like: Array, theme: str) -> Array:
        """Sample a tensor in a theme, within its hints but without regard to the rules."""
        rng, dtype = self._rng, dtype_of(like)
        if tensor.hints.matrix:
            return values.matrix(rng, tensor.hints.matrix, theme, dtype, like.shape)
        if tensor.hints.splits_of:
            return values.row_splits(
                rng, theme, self._hint(tensor.hints.splits_of), dtype, like.shape
            )
        low, high = self._hint(tensor.hints.min), self._hint(tensor.hints.max)
        if dtype in dtypes.INTEGER or dtype == "bool":
            marks = [math.floor(bound) for bound in (low, high) if bound is not None]
            array = values.integers(
                rng, theme, dtype, like.shape, self._landmarks[tensor.name] + marks
            )
            if theme == "ties" and dtype in ("int64", "uint64") and self._meets_its_like(tensor):
                array = array + 2**60  # These would all tie as float64.
        else:
            finite = tensor.hints.finite or self._steering.finite
            array = values.floats(rng, theme, dtype, like.shape, self._exact, finite)
            # Compiled code may compare a subnormal as zero, so a rule on one has no one answer.
            if tensor.name in self._read:
                array = np.where(array == 0, array, without_subnormals(array))
        if low is not None or high is not None:
            low, high = (high - 4 if low is None else low), (low + 4 if high is None else high)
            with np.errstate(invalid="ignore"):  # Comparing a NaN in bfloat16 warns.
                inside = ((array >= low) | (not tensor.hints.min)) & (
                    (array <= high) | (not tensor.hints.max)
                )
            array = np.where(inside, array, values.between(rng, low, high, dtype, like.shape))
        return values.ascending(array) if tensor.hints.sorted else np.asarray(array)

    def valid(self, theme: str) -> tuple[ArgumentDict, list[str]]:
        """Return a call in that theme, and the rules that it still breaks after the repairs."""
        arguments = dict(self._signature)
        given = [tensor for tensor in self._op.inputs if tensor.name in arguments]
        for tensor in given:
            own = theme if theme != "mixed" else _MIXED[self._rng.randint(len(_MIXED))]
            fresh = functools.partial(self._fresh, tensor, theme=own)
            arguments[tensor.name] = map_arrays(fresh, arguments[tensor.name])
        for number, tensor in enumerate(given):
            if tensor.hints.distinct or (tensor.name in self._read and not tensor.hints.matrix):
                later = arrays_in(tuple(arguments[t.name] for t in given[number + 1 :]))
                constrain = functools.partial(self._constrained, tensor, arguments, later, theme)
                arguments[tensor.name] = map_arrays(constrain, arguments[tensor.name])
        if self._steering.make_inputs:
            arguments |= self._made(arguments)
        broken = self._repair_all(arguments)
        return arguments if broken else arguments | self._padded(arguments, theme), broken

    def _padded(self, arguments: ArgumentDict, theme: str) -> ArgumentDict:
        """Return the inputs that have padding, with what the theme puts there."""
        padded = [t for t in self._op.inputs if t.hints.padding and t.name in arguments]
        if not padded or theme not in _PADDING or self._steering.finite:
            return {}
        analysis, found = with_values(self._op, arguments, self._analysis), {}
        for tensor in padded:
            odd = cast(np.array(_PADDING[theme]), dtype_of(array := arguments[tensor.name]))
            found[tensor.name] = np.where(padding_of(tensor, analysis), odd, array)
        # A condition of the user's may read these values.
        return {} if with_values(self._op, arguments | found, self._analysis).broken else found

    def _repair_all(self, arguments: ArgumentDict) -> list[str]:
        """Repair the arguments in place, and return the rules that they still break."""
        for attempt in range(_REPAIRS + 1 if self._rules else 0):
            analysis = with_values(self._op, arguments, self._analysis)
            is_hopeless = attempt >= _REPAIRS // 4 and self._has_failed
            if not analysis.broken or is_hopeless or attempt == _REPAIRS or self._op.hints.inputs:
                self._has_failed |= bool(analysis.broken)
                return [broken.rule for broken in analysis.broken]
            for rule in (self._rules[broken.rule] for broken in analysis.broken):
                for _, names in self._evaluator.rounds(rule.loop, analysis.names):
                    with contextlib.suppress(*UNEVALUABLE):
                        ok = np.asarray(self._evaluator.holds(rule, names), bool)
                        if not ok.all():
                            self._repair(arguments, rule, ok, attempt)
        return []

    def _constrained(
        self, tensor: Input, arguments: ArgumentDict, later: list[Array], theme: str, array: Array
    ) -> Array:
        """Project `array` onto its constraints. The tensors in `later` may still change."""
        names = self._analysis.names | {t.name: arguments.get(t.name) for t in self._op.inputs}
        constraints = ValueConstraints(self._op, self._evaluator, array, later)
        constraints.read(self._rules.values(), names)
        for operator, bound in ((">=", tensor.hints.min), ("<=", tensor.hints.max)):
            if (limit := self._hint(bound)) is not None:
                constraints.limit(operator, np.asarray(limit, float), True)
        return constraints.satisfied(self._rng, theme, tensor.hints.distinct, tensor.hints.sorted)

    def _made(self, arguments: ArgumentDict) -> ArgumentDict:
        """Return the inputs that the spec's own function makes, in the signature's dtypes."""
        assert self._steering.make_inputs
        drawn: ArgumentDict = {t.name: arguments.get(t.name) for t in self._op.inputs}
        rng = np.random.default_rng(self._rng.randint(2**31))
        made = self._steering.make_inputs(
            {"rng": rng} | self._analysis.names | map_arrays(exact, drawn)
        )
        return {
            name: _like(value, drawn[name], f"{self._op.hints.inputs} makes {name}")
            for name, value in made.items()
            if drawn[name] is not None
        }

    def _repair(self, arguments: ArgumentDict, rule: Rule, ok: Array, attempt: int) -> None:
        """Resample, in one input that `rule` reads, the elements where the mask `ok` is false."""
        rng = self._rng
        read = [
            tensor
            for tensor in self._reads(rule.require.expr)
            if arrays_in(arguments.get(tensor.name))
        ]
        aligned = [
            t for t in read if any(a.shape == ok.shape for a in arrays_in(arguments[t.name]))
        ]
        tensor = aligned[0] if aligned and attempt % 5 != 4 else read[rng.randint(len(read))]

        def repair(array: Array) -> Array:
            if array.shape != ok.shape or tensor.hints.splits_of:
                return self._fresh(tensor, array, "plain" if attempt < 4 else "ties")
            if (
                ok.any() and attempt % 2 == 0
            ):  # What passes in one place is likely to pass in another.
                other = rng.choice(array[ok], array.shape)
            else:
                marks = self._thresholds[tensor.name] or [0, 3]
                low = marks[0] - (attempt % 4 == 3) * 3
                high = marks[rng.randint(len(marks))] if len(marks) > 1 else marks[0] + 3
                single = attempt == 0 and array.size > 1 and (array == array.flat[0]).all()
                other = values.between(
                    rng,
                    low,
                    high - (dtype_of(array) in dtypes.INTEGER),
                    dtype_of(array),
                    () if single else array.shape,
                )
            repaired = np.where(ok, array, other)
            return values.ascending(repaired) if tensor.hints.sorted else repaired

        arguments[tensor.name] = map_arrays(repair, arguments[tensor.name])

    def violating(self, arguments: ArgumentDict, rule: Rule) -> ArgumentDict | None:
        """Change an element or two of a valid call so that only `rule` is broken, or give None."""
        rng = self._rng
        read = [
            (t, n)
            for t in self._reads(rule.require.expr)
            for n, a in enumerate(arrays_in(arguments.get(t.name)))
            if a.size
        ]
        for _ in range(6 if read else 0):
            tensor, number = read[rng.randint(len(read))]
            arrays = [array.copy() for array in arrays_in(arguments[tensor.name])]
            array, pool = arrays[number], self._violating_values(tensor, arrays[number])
            for _ in range(1 + (rng.randint(3) == 0)):
                array.flat[rng.randint(array.size)] = cast(
                    np.array(pool[rng.randint(len(pool))], object), dtype_of(array)
                )
            changed = arguments | {tensor.name: tuple(arrays) if tensor.is_list else array}
            analysis = with_values(self._op, changed, self._analysis)
            if [each.rule for each in analysis.broken] == [rule.id] and hides_padding(
                self._op, analysis
            ):
                return changed
        return None

    def _violating_values(self, tensor: Input, array: Array) -> list[float]:
        dtype, marks = dtype_of(array), [*self._thresholds[tensor.name], 0]
        near = [mark + step for mark in marks for step in (-1, 0, 0, 1)]
        if dtype not in dtypes.INTEGER:
            not_finite = [] if self._steering.finite else [math.nan, math.inf, -math.inf]
            return [*near, *not_finite] if dtype != "bool" else [False, True]
        own = int(array.flat[self._rng.randint(array.size)])
        least, most = integer_limits(dtype)
        pool = (
            [*map(math.floor, near), own - 1, own + 1]
            if self._rng.randint(3)
            else values.awkward_integers(dtype, (own,))
        )
        return [value for value in pool if least <= value <= most]
