"""What a new revision of an op breaks in its outputs: their form, and what they promise."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass

from opspec.codegen.diff.conditions import Condition, Meanings, Term, follows, implied
from opspec.codegen.diff.evidence import Evidence, Quantity, unless_cleared
from opspec.codegen.emit import descriptions
from opspec.codegen.language.expressions import Expr, Form
from opspec.codegen.model import AccuracyKind, Op, Output

# How little each kind of accuracy promises. Bounds of different kinds cannot be ranked.
_LOOSENESS = {
    "exact": 0,
    "rounded": 1,
    "ulps": 2,
    "sum": 2,
    "derived": 2,
    "property": 3,
    "opaque": 4,
}


@dataclass(frozen=True)
class OutputPair:
    """One output in both revisions."""

    old: Op
    was: Output
    new: Op
    now: Output
    calls: Evidence

    def breaks(self) -> Iterator[str]:
        """Yield the breaks that show without comparing expressions."""
        was, now = self.was, self.now
        before, after = was.accuracy, now.accuracy
        if was.in_place != now.in_place:
            yield from [f"is no longer written to {was.in_place}"] if was.in_place else ()
            yield from [f"now overwrites {now.in_place}"] if now.in_place else ()
        if _LOOSENESS[after.kind] > _LOOSENESS[before.kind]:
            is_tight = before.kind in (AccuracyKind.EXACT, AccuracyKind.ROUNDED)
            yield f"is no longer {before.kind if is_tight else 'specified'}"
        if after.any_nonfinite and not before.any_nonfinite:
            yield "no longer tells NaN from infinity"
        kept_signs = before.kind == AccuracyKind.EXACT or before.exact_if
        if after.any_zero_sign and kept_signs and not before.any_zero_sign:
            yield "no longer keeps the sign of a zero"

    def expression_breaks(self, is_converted_anew: bool) -> Iterator[str]:
        """With `is_converted_anew`, even an expression that reads the same may have another value."""
        was, now = self.was, self.now
        forms = descriptions.output_form(was), descriptions.output_form(now)
        if (was.kind, bool(was.loop)) != (now.kind, bool(now.loop)):
            yield f"changes its form from {forms[0]} to {forms[1]}"
            return
        traits = []
        if was.loop and now.loop:
            traits.append(("form", was.loop.over.expr, now.loop.over.expr, *forms))
        if was.dtype and now.dtype:
            traits.append(
                ("dtype", was.dtype.expr, now.dtype.expr, was.dtype.source, now.dtype.source)
            )
        if was.shape and now.shape:
            traits.append(("shape", was.shape, now.shape, str(was.pattern), str(now.pattern)))
        for trait, before, after, written, rewritten in traits:
            is_same = self._is_same(before, after)
            if is_converted_anew or not is_same:
                answer = self.calls.difference(*self._quantities(before, after), operator.eq)
                change = f" from {written} to {rewritten}" if written != rewritten else ""
                if answer or not is_same:
                    yield from unless_cleared(f"changes its {trait}{change}", answer)
        yield from self._ulps()
        yield from self._exact_if()
        yield from self._unspecified()

    def _terms(self, before: Expr, after: Expr) -> tuple[Term, Term]:
        return (
            Meanings(self.old, self.old).of(before, self.was.loop),
            Meanings(self.new, self.old).of(after, self.now.loop),
        )

    def _is_same(self, before: Expr, after: Expr) -> bool:
        old, new = self._terms(before, after)
        return old.digest == new.digest

    def _quantities(self, before: Expr, after: Expr) -> tuple[Quantity, Quantity]:
        return Quantity(before, self.was.loop), Quantity(after, self.now.loop)

    def _ulps(self) -> Iterator[str]:
        before, after = self.was.accuracy.ulps, self.now.accuracy.ulps
        if not (before and after) or self._is_same(before.expr, after.expr):
            return
        change = f"may be off by {after.source} ULPs, not {before.source}"
        if before.expr.form == after.expr.form == Form.LITERAL:
            yield from [change] if after.expr.value > before.expr.value else ()
        else:
            quantities = self._quantities(before.expr, after.expr)
            yield from unless_cleared(change, self.calls.difference(*quantities, operator.ge))

    def _exact_if(self) -> Iterator[str]:
        before, after = self.was.accuracy.exact_if, self.now.accuracy.exact_if
        if not before or self.now.accuracy.kind == AccuracyKind.EXACT:
            return
        change = f"may no longer be exact if {before.source}"
        if not after:
            yield change
        elif not self._is_same(before.expr, after.expr):
            quantities = self._quantities(before.expr, after.expr)
            answer = self.calls.difference(*quantities, lambda was, now: now or not was)
            yield from unless_cleared(change, answer)

    def _unspecified(self) -> Iterator[str]:
        before, after = self.was.accuracy.unspecified_where, self.now.accuracy.unspecified_where
        if not after:
            return
        was, now = self._terms((before or after).expr, after.expr)
        if (now.form == Form.LITERAL and not now.value) or (before and follows(was, now)):
            return
        # No valid call had such an element, if a rule refused it.
        known = list(map(Meanings(self.old, self.old).condition, self.old.rules))
        if not (now.form == Form.NOT and implied(Condition("", [], [now.args[0]]), known)):
            yield f"is now unspecified where {after.source}"
