"""The errors of a fused backward pass that the reference's own does not have.

Flash attention and fused losses store less than autograd does, and compute the rest again:

- They take sum(p * dp) from the stored output, and dp itself from a product. Where one p is near 1
  the two cancel, but their errors do not.
- They take each probability as exp(x - logsumexp). Rounding the logsumexp changes it by a share that
  grows with the size of x, whereas autograd's stored probabilities always sum to 1.

A fused norm takes x - mean to sum to zero. Autograd does not, and so cancels the mean's rounding.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from opspec.conformance.accuracy.sampling.arrays import Tensor, size_of
from opspec.conformance.accuracy.sampling.errors import UNIFORM, Absolute, Error, OfSum, Omitted
from opspec.conformance.accuracy.sampling.replay import computed
from opspec.conformance.accuracy.sampling.tape import Elementwise, Mark, Move, Step, Sum, Tape

# The logsumexp is rounded, and so is x where a kernel scales it anew.
_UNITS_OF_AN_EXPONENT = 2
# A mean is rounded in its sum, and again in its division.
_UNITS_OF_A_MEAN = 2
# The exponential's own units cover a smaller shift.
_LEAST_SHIFT = 8
_LEFT_BY_FLOAT64 = 2.0**-40


def _calls(step: Step, function: str) -> bool:
    return isinstance(step.kind, Elementwise) and step.kind.function == function


def _finite_size(values: Tensor, xp: Tensor) -> Tensor:
    return xp.where(xp.isfinite(values), xp.abs(values), 0)


class FusedBackward:
    """Takes the steps of one run without noise, in order."""

    def __init__(self, tape: Tape, unit: float) -> None:
        """`unit` is that of the kernel's arithmetic."""
        self._tape, self._xp, self._unit = tape, tape.arrays.xp, unit
        self._used_twice = self._products_used_twice()
        self._has_backward = has_backward = any(step.in_backward_pass for step in tape.steps)
        #: The values that an exponential takes, as they are, moved or shifted.
        self._exponents: set[int] = set()
        for step in reversed(tape.steps) if has_backward else ():
            is_moved = isinstance(step.kind, Move) and self._exponents.intersection(step.results)
            if is_moved or _calls(step, "exp"):
                self._exponents.update(step.operands)
            elif _calls(step, "subtract") and step.results[0] in self._exponents:
                self._exponents.add(step.operands[0])
        #: For x - m and the probabilities that come from it, the size of m at each element.
        self._shifts: dict[int, Tensor] = {}
        #: For x - mean, the size of the mean at each element.
        self._means: dict[int, Tensor] = {}
        #: For a product that is used twice, the size of its partial sums and how many terms it has.
        self._partial_sums: dict[int, Tensor] = {}
        self._terms: dict[int, int] = {}
        #: For what comes from a backward addition, the largest of its terms.
        self._peaks: dict[int, float] = {}

    def _products_used_twice(self) -> set[int]:
        """Return the results of backward products that several elementwise steps read, and their views."""
        readers: Counter[int] = Counter()
        products: dict[int, int] = {}
        for step in (step for step in self._tape.steps if step.in_backward_pass):
            sources = [products[n] for n in step.operands if n in products]
            if isinstance(step.kind, Sum) and step.kind.is_product:
                products[step.results[0]] = step.results[0]
            elif isinstance(step.kind, Move | Mark) and sources:
                products |= dict.fromkeys(step.results, sources[0])
            elif isinstance(step.kind, Elementwise) and step.kind.function != "add":
                readers.update(sources)
        return {value for value, product in products.items() if readers[product] > 1}

    def note(
        self, step: Step, operands: Sequence[Tensor], result: Tensor, errors: Sequence[Error]
    ) -> None:
        """Follow a step that has one real floating result, with these errors."""
        xp, (number,) = self._xp, step.results
        if isinstance(step.kind, Move | Mark):
            for sizes in (self._shifts, self._means, self._partial_sums):
                if sizes.keys() & set(step.operands):
                    sizes[number] = self._moved(sizes, step, operands)
        if not step.in_backward_pass or _calls(step, "exp"):
            self._note_shift(step, operands, result)
            self._note_mean(step, operands, result)
        elif isinstance(step.kind, Sum) and step.kind.is_product:
            for error in errors if number in self._used_twice and step.kind.terms else ():
                if isinstance(error, OfSum):
                    self._partial_sums[number] = error.deviation / error.share
                    self._terms[number] = step.kind.terms or 1
        elif _calls(step, "add") or _calls(step, "subtract"):
            self._peaks[number] = max(float(_finite_size(x, xp).max()) for x in operands)
        else:
            self._peaks[number] = max((self._peaks.get(n, 0) for n in step.operands), default=0)
            if terms := [self._terms[n] for n in step.operands if n in self._terms]:
                self._terms[number] = terms[0]

    def _note_shift(self, step: Step, operands: Sequence[Tensor], result: Tensor) -> None:
        (number,) = step.results
        if number in self._exponents and _calls(step, "subtract") and len(operands) == 2:
            shift = _finite_size(operands[1], self._xp)
            if float(shift.max()) > _LEAST_SHIFT:
                self._shifts[number] = self._xp.ones_like(result) * shift
                return
        if any(_calls(step, function) for function in ("subtract", "exp", "divide")):
            shift = self._shifts.get(step.operands[0])
            if shift is not None and shift.shape == result.shape:
                self._shifts[number] = shift

    def _note_mean(self, step: Step, operands: Sequence[Tensor], result: Tensor) -> None:
        """Only a mean that is larger than what it leaves matters."""
        xp, (number,) = self._xp, step.results
        is_difference = _calls(step, "subtract") and len(operands) == 2
        if not (is_difference and self._has_backward) or number in self._exponents:
            return
        if size_of(operands[1]) < size_of(result):
            mean = _finite_size(operands[1], xp)
            if float(mean.max()) > float(_finite_size(result, xp).mean()):
                self._means[number] = xp.ones_like(result) * mean

    def _moved(self, sizes: dict[int, Tensor], step: Step, operands: Sequence[Tensor]) -> Tensor:
        """Move sizes as a step moves their elements."""
        xp, dtypes = self._xp, self._tape.dtypes
        given = [
            xp.ones_like(x) * sizes.get(n, 0) if "float" in dtypes[n] else x
            for n, x in zip(step.operands, operands, strict=True)
        ]
        return _finite_size(computed(step, given)[0], xp)

    def errors_of(self, step: Step, number: int, operand: Tensor, half: float) -> list[Error]:
        """Return those of one operand of a step. `half` is the unit of its half precision, or 0."""
        xp, errors = self._xp, list[Error]()
        if not (step.in_backward_pass and size_of(operand)):
            return errors
        if (
            _calls(step, "add")
            and number == step.operands[-1]
            and self._is_left_over(number, operand)
        ):
            errors.append(Omitted())
        if number in self._shifts and not _calls(step, "exp"):
            deviation = _finite_size(operand, xp) * self._shifts[number]
            deviation *= (units := UNIFORM * _UNITS_OF_AN_EXPONENT) * self._unit
            # A whole row shares its logsumexp, so that one unit does not cancel in a sum.
            errors.append(Absolute(deviation, deviation, 1 / units))
        if number in self._means:
            deviation = self._means[number] * (_UNITS_OF_A_MEAN * self._unit)
            errors.append(Absolute(deviation, deviation, 0))
        if number in self._partial_sums and isinstance(step.kind, Elementwise):
            # Rounding the stored output costs a unit of the root of the squared terms, which is
            # about half of a partial sum. It does so even where the terms cancel to exactly 0.
            share = math.sqrt(self._terms[number]) * self._unit + UNIFORM * half / 2
            deviation = self._partial_sums[number] * share
            errors.append(Absolute(deviation, deviation, 0))
        return errors

    def _is_left_over(self, number: int, value: Tensor) -> bool:
        """Say whether a value's terms have all cancelled, as where each row has one p of 1."""
        peak = self._peaks.get(number, 0)
        return bool(peak) and float(self._xp.abs(value).max()) < _LEFT_BY_FLOAT64 * peak

    def vanishes(self, step: Step, terms: Tensor, size: Tensor) -> bool:
        """Say whether a backward reduction is zero, as is the gradient by the maximum in a softmax."""
        is_reduction = isinstance(step.kind, Sum) and step.kind.terms and not step.kind.is_product
        if not (is_reduction and step.in_backward_pass):
            return False
        return float(size.max()) < _LEFT_BY_FLOAT64 * float(self._xp.abs(terms).max())
