"""Constraints on generated calls beyond the op's rules: hints, `--where`, `--finite`, model sizes.

Conditions are added to a copy of the op as rules, so that the shape solver and the value generator
satisfy them as they do any other.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from opspec._base import dtypes
from opspec._base.diagnostics import UsageError
from opspec.codegen.language import functions, parser
from opspec.codegen.language.expressions import UNKNOWN
from opspec.codegen.language.scopes import Scope
from opspec.codegen.model import Formula, Input, Message, Op, Rule
from opspec.conformance.case import Arguments, Value
from opspec.conformance.cases.values import themes as values
from opspec.conformance.expected.interpreter import UNEVALUABLE, CallAnalysis
from opspec.conformance.tensors import Array, arrays_in, dtype_of, exact, is_inexact

#: How the ids of the added rules begin. The expression follows.
WHERE, HINT, SIZE = "--where ", "the hint ", "the size "
_ADDED = (WHERE, HINT, SIZE)


@dataclass(frozen=True)
class Steering:
    where: tuple[Formula, ...] = ()
    finite: bool = False
    #: Calls the function that the op's hints name, with the names of a call. Returns new inputs.
    make_inputs: Callable[[Mapping[str, Value]], Mapping[str, object]] | None = None

    def steered(self, op: Op, sizes: Iterable[Formula] = ()) -> Op:
        """Return the op with a rule for each condition that its drawn calls must meet."""
        kinds = ((HINT, op.hints.where), (WHERE, self.where), (SIZE, sizes))
        error, message = "InvalidArgumentError", Message("", (), "")
        added = [
            Rule(f"{kind}{each.source!r}", error, each, message, derived=False)
            for kind, formulas in kinds
            for each in formulas
        ]
        return replace(op, steps=(*op.steps, *added)) if added else op

    def admits(self, arguments: Arguments, analysis: CallAnalysis) -> bool:
        """Say whether a call satisfies `--where` and `--finite`.

        An invalid call passes a condition that cannot be evaluated on it.
        """
        inexact = (array for array in arrays_in(dict(arguments)) if is_inexact(dtype_of(array)))
        if self.finite and not all(np.isfinite(exact(array)).all() for array in inexact):
            return False
        return _meets(self.where, analysis)


def blame(rule: str) -> str:
    """Name one of a steered op's rules in a message."""
    return rule if rule.startswith(_ADDED) or " " in rule else f"the rule {rule}"


def parse_where(op: Op, text: str) -> Formula:
    """Return a condition on the op's calls. Raises UsageError."""

    def complain(_first: int, _last: int, message: str) -> None:
        raise UsageError(f"--where {text[:80]!r} does not fit {op.name}: {message}")

    text = text.strip()
    if not text or len(text) > parser.MAX_LENGTH:
        complain(0, 0, f"expected an expression of at most {parser.MAX_LENGTH} characters")
    symbols = {name: s for name, s in op.symbols.items() if name not in op.data_dependent}
    expr = parser.parse(text, Scope(symbols, op.queries), complain)
    try:
        return Formula(text, expr if expr.type == UNKNOWN else functions.condition(expr))
    except functions.Mistyped as error:
        raise UsageError(f"--where {text[:80]!r} does not fit {op.name}: {error}") from None


def _meets(conditions: Iterable[Formula], analysis: CallAnalysis) -> bool:
    for condition in conditions:
        holds = not analysis.runs
        with contextlib.suppress(*UNEVALUABLE):
            holds = bool(np.all(analysis.value(condition.expr)))
        if not holds:
            return False
    return True


def _repeats(array: Array) -> bool:
    ordered = values.ascending(array)
    return bool(array.ndim and (ordered[..., 1:] == ordered[..., :-1]).any())


def padding_of(tensor: Input, analysis: CallAnalysis) -> Array:
    """Return where a given input holds padding, by its hint."""
    assert tensor.hints.padding
    found = np.asarray(analysis.value(tensor.hints.padding.expr), bool)
    return np.broadcast_to(found, analysis.names[tensor.name].shape)


def hides_padding(op: Op, analysis: CallAnalysis) -> bool:
    """Say whether each input that is finite but for its padding is so in this call."""
    for tensor in (each for each in op.inputs if each.hints.padding and each.hints.finite):
        array = analysis.names.get(tensor.name)
        is_finite = array is None or np.isfinite(exact(array))
        if not (np.all(is_finite) or np.all(is_finite | padding_of(tensor, analysis))):
            return False
    return True


@np.errstate(invalid="ignore")  # Comparing a NaN in bfloat16 warns.
def keeps_hints(op: Op, analysis: CallAnalysis) -> bool:
    """Say whether a call is one that the hints allow. Row splits have rules of their own."""
    if not analysis.runs:
        return True
    for tensor in op.inputs:
        hints = tensor.hints
        for array in arrays_in(analysis.names.get(tensor.name)) if tensor.dtypes else ():
            if dtype_of(array) in dtypes.ALL and (
                (hints.sorted and values.ascending(array).tobytes() != array.tobytes())
                or (hints.min and not (array >= analysis.value(hints.min.expr)).all())
                or (hints.max and not (array <= analysis.value(hints.max.expr)).all())
                or (hints.distinct and _repeats(array))
                or (hints.matrix and not values.is_matrix(hints.matrix, array))
            ):
                return False
    return hides_padding(op, analysis) and _meets(op.hints.where, analysis)
