"""Says what each step of a tape may be off by, from its kind, its dtypes and its exact values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opspec._base import dtypes
from opspec.conformance.accuracy.precision import Format, Precision, format_of
from opspec.conformance.accuracy.sampling.arrays import Tensor, is_complex, size_of
from opspec.conformance.accuracy.sampling.elimination import backward_error
from opspec.conformance.accuracy.sampling.errors import (
    UNIFORM,
    Absolute,
    Error,
    Omitted,
    Relative,
    Rounding,
)
from opspec.conformance.accuracy.sampling.fused_backward import FusedBackward
from opspec.conformance.accuracy.sampling.sums import Units, error_of_sum
from opspec.conformance.accuracy.sampling.tape import (
    Constant,
    Elementwise,
    Input,
    Jump,
    Mark,
    Move,
    Opaque,
    Step,
    Sum,
    Tape,
)
from opspec.conformance.tensors import is_inexact

# These are a power of 2 or of e, whose exponent is rounded first. So their error grows with it.
_EXPONENTIALS = {"exp": 6, "exp2": 6, "expm1": 14, "sinh": 14, "cosh": 14, "expit": 14}
_EXPONENTIALS |= {"erfc": 22, "ndtr": 22, "power": 20, "cbrt": 20}
#: The most units that each function is off by. docs/accuracy.md gives the reasons.
UNITS = {
    **dict.fromkeys(("add", "subtract", "multiply", "square"), 1),
    **dict.fromkeys(("divide", "reciprocal", "sqrt", "remainder"), 4),
    **dict.fromkeys(("rsqrt", "hypot", "log", "log2", "log10", "log1p", "sin", "cos"), 8),
    **dict.fromkeys(("arcsin", "arccos"), 8),
    **dict.fromkeys(("tan", "tanh", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh"), 16),
    "erf": 16,
    **_EXPONENTIALS,
}
# Reducing an angle may cost one rounding of it.
_OF_ANGLES = ("sin", "cos", "tan")
# In half precision, 1 / (1 + exp(-x)) may round after each of its three steps.
_ROUNDINGS = {"expit": 3}
_UNITS_OF_A_CONSTANT = _UNITS_OF_AN_OPERAND = 4
_UNITS_OF_A_RESULT, _UNITS_OF_A_PEAK = 8, 4
_MOST_SPLITS, _SHORTEST_SPLIT, _BLOCKS_OF_ROWS = 32, 16, 8
_HALF_BITS = 16
# The one half precision whose subnormals lie among a kernel's usual numbers.
_FLOAT16 = min(map(format_of, dtypes.LOW_PRECISION), key=lambda each: each.unit)


@dataclass
class StepErrors:
    """By the place of an operand or of a result, the errors that a kernel may give it."""

    operands: dict[int, list[Error]] = field(default_factory=dict)
    results: dict[int, list[Error]] = field(default_factory=dict)
    #: For each result that leaves the range of its format, that format.
    out_of_range: dict[int, Format] = field(default_factory=dict)


def format_of_value(dtype: str) -> Format:
    """Return the format of a dtype or of its parts. One that is not in the table is a quantizer's."""
    if dtype in dtypes.TABLE:
        return format_of(dtypes.real_part(dtype))
    return _coarser(*map(format_of, dtypes.LOW_PRECISION))


def is_floating(dtype: str) -> bool:
    return is_inexact(dtype) or dtype.startswith("float")


def _coarser(*formats: Format) -> Format:
    return max(formats, key=lambda each: each.unit)


class ErrorModel:
    """Takes the steps of one run without noise, in order."""

    def __init__(self, tape: Tape, precision: Precision, last: Mapping[Any, Format]) -> None:
        """`last` has, for each floating output, the format that it may be rounded to at the end."""
        self._tape, self._precision, self._xp = tape, precision, tape.arrays.xp
        self._is_single = precision.working == format_of("float32")
        storage = precision.storage
        is_half = any(format_of(d) == storage for d in dtypes.LOW_PRECISION if _is_half(d))
        self._half_of_arguments = storage.unit if is_half else 0.0
        #: By value: the unit of the half-precision dtype that it comes from, if there is one. A
        #: kernel may keep such a value in that dtype for later.
        self._halves: dict[int, float] = {}
        #: That unit for the present step.
        self._half = 0.0
        #: By value: the unit of the coarsest format that is known to hold it.
        self._held: dict[int, float] = {}
        #: The values that the forward pass has made.
        self._saved: set[int] = set()
        self._last_units = self._rounded_only_at_the_end(last)
        self._fused = FusedBackward(tape, precision.working.unit)
        #: The values that a kernel may have otherwise than exactly.
        self._inexact: set[int] = set()
        self._before_products: set[int] = set()
        for step in reversed(tape.steps):
            is_product = isinstance(step.kind, Sum) and step.kind.is_product
            if is_product or self._before_products.intersection(step.results):
                self._before_products.update(step.operands)
        #: The unit of the coarsest rounding so far.
        self.coarsest_unit = precision.working.unit

    def _rounded_only_at_the_end(self, last: Mapping[Any, Format]) -> dict[int, float]:
        """Return the unit of that rounding for each value, or 0 if a step of its pass computes on it."""
        units: dict[int, float] = {}
        made_in = {n: step.in_backward_pass for step in self._tape.steps for n in step.results}

        def note(value: int, unit: float) -> None:
            units[value] = unit if units.get(value, unit) == unit else 0

        for key, format in last.items():
            note(self._tape.outputs[key], format.unit)
        for step in reversed(self._tape.steps):
            for unit in [units[n] for n in step.results if n in units]:
                for operand in step.operands:
                    if made_in[operand] == step.in_backward_pass:
                        note(operand, unit if isinstance(step.kind, Move) else 0)
        return units

    def of(self, step: Step, operands: Sequence[Tensor], results: Sequence[Tensor]) -> StepErrors:
        errors, names = StepErrors(), self._tape.dtypes
        floats = [n for n, value in enumerate(step.operands) if is_floating(names[value])]
        is_moved = isinstance(step.kind, Move | Mark)
        self._half = max(
            self._half_of_arguments,
            *(self._halves.get(n, 0) for n in step.operands),
            *(format_of(names[n]).unit for n in step.results if _is_half(names[n])),
            0,
        )
        self._halves |= dict.fromkeys(step.results, self._half)
        if not step.in_backward_pass or (is_moved and self._saved.intersection(step.operands)):
            self._saved.update(step.results)
        if isinstance(step.kind, Elementwise | Sum | Opaque):
            for n in floats:
                if found := self._of_operand(step, step.operands[n], operands[n]):
                    errors.operands[n] = found
        for n, (number, result) in enumerate(zip(step.results, results, strict=True)):
            if is_floating(names[number]):
                self._held[number] = format_of_value(names[number]).unit
                if size_of(result) and not isinstance(step.kind, Jump):
                    self._add_result(errors, step, operands, floats, n, result)
        if len(results) == 1 and "float" in names[step.results[0]] and size_of(results[0]):
            self._fused.note(step, operands, results[0], errors.results.get(0, ()))
        if errors.operands or errors.results or self._inexact.intersection(step.operands):
            self._inexact.update(step.results)
        return errors

    def _rounding(self, unit: float, bias: float = 0) -> Rounding:
        self.coarsest_unit = max(self.coarsest_unit, unit)
        return Rounding(unit, bias)

    def _of_operand(self, step: Step, number: int, operand: Tensor) -> list[Error]:
        kind, working, held = step.kind, self._precision.working.unit, self._held[number]
        errors: list[Error] = []
        is_product = isinstance(kind, Sum) and kind.is_product
        # Tensor cores take half-precision operands. A backward pass reads what the forward one has
        # stored, and a fused one sums stored terms.
        unit = self._half if is_product else 0
        if step.in_backward_pass and (number in self._saved or isinstance(kind, Sum)):
            unit = max(self._half, format_of_value(self._tape.dtypes[number]).unit)
        cut = self._precision.arithmetic.operand_unit if is_product and self._is_single else 0
        if cut > max(unit, 2 * held):
            errors.append(self._rounding(cut / 2, bias=cut))
        elif unit > max(held, working):
            errors.append(self._rounding(unit))
            errors += self._underflow(operand) if unit == _FLOAT16.unit else []
        if isinstance(kind, Opaque):
            errors.append(Relative(_UNITS_OF_AN_OPERAND * working, 0))
            if kind.eliminates and number == step.operands[0] and size_of(operand):
                deviation = backward_error(operand) * working
                errors.append(Absolute(deviation, deviation, factor=0))
        if isinstance(kind, Elementwise) and kind.function in _OF_ANGLES:
            errors.append(Relative(UNIFORM * working, 0))
        return errors + self._fused.errors_of(step, number, operand, self._half)

    def _underflow(self, operand: Tensor) -> list[Error]:
        """An operand that is rounded to float16 may become a subnormal, or zero."""
        xp, size = self._xp, self._xp.abs(operand)
        is_small = (size < _FLOAT16.smallest_normal) & (size > 0)
        if not bool(is_small.any()):
            return []
        lost = xp.where(size < _FLOAT16.floor, size, 0)
        most = xp.where(lost > 0, lost, xp.ones_like(size) * is_small * _FLOAT16.floor)
        return [Absolute(UNIFORM * most, lost)]

    def _narrow_format(self, step: Step, dtype: str, floats: list[int]) -> Format:
        """Return the coarsest format that a step's result may be rounded to."""
        own, precision = format_of_value(dtype), self._precision
        if isinstance(step.kind, Mark):
            return format_of(step.kind.dtype) if step.kind.dtype else precision.storage
        if isinstance(step.kind, Move):
            held = min((self._held[step.operands[n]] for n in floats), default=own.unit)
            return own if own.unit > held else precision.working
        return _coarser(own, precision.storage if precision.stores_steps else precision.working)

    def _add_result(
        self,
        errors: StepErrors,
        step: Step,
        operands: Sequence[Tensor],
        floats: list[int],
        place: int,
        result: Tensor,
    ) -> None:
        kind, number, working = step.kind, step.results[place], self._precision.working
        if isinstance(kind, Input):  # A processor may read a subnormal as zero.
            if self._sizes(result, working)[1]:
                errors.out_of_range[place] = working
            return
        narrow = self._narrow_format(step, self._tape.dtypes[number], floats)
        rounds = narrow.unit > working.unit
        if isinstance(kind, Move | Mark) and floats:
            self._held[number] = min(self._held[step.operands[n]] for n in floats)
        if isinstance(kind, Move | Mark) and not rounds:
            return
        if isinstance(kind, Constant):
            if kind.is_rounded or not _holds(result, narrow, self._xp):
                least = _UNITS_OF_A_CONSTANT * working.unit
                errors.results[place] = [self._rounding(max(narrow.unit, least), working.unit)]
            return
        size, is_out_of_range = self._sizes(result, narrow)
        if is_out_of_range:
            errors.out_of_range[place] = narrow
        elif not errors.operands and self._is_exact(step, result, narrow):
            return
        found = self._of_arithmetic(step, operands, floats, result, size)
        if is_out_of_range and narrow.floor < narrow.smallest_normal:
            # Subnormals are evenly spaced. What is smaller still becomes zero, in a run of its own.
            is_subnormal = (size < narrow.smallest_normal) & (size > narrow.floor / 2)
            lost = self._xp.ones_like(size) * is_subnormal * (UNIFORM * narrow.floor)
            found.append(Absolute(lost, lost, 0))
        times = (
            _ROUNDINGS.get(kind.function, kind.roundings) if isinstance(kind, Elementwise) else 1
        )
        self._held[number] = working.unit
        # The judge allows every output its last rounding, so that one is not counted here too.
        if rounds and (times > 1 or self._last_units.get(number) != narrow.unit):
            # Beside a rounding to half precision, a few units of float32 are nothing.
            found = [error for error in found if not _is_slight(error, narrow.unit)]
            found.append(self._rounding(narrow.unit * times))
            self._held[number] = narrow.unit
        if found:
            errors.results[place] = found

    def _is_exact(self, step: Step, result: Tensor, format: Format) -> bool:
        """IEEE 754 rounds a sum or a product of two correctly, so not at all if its format has it."""
        is_correct = isinstance(step.kind, Elementwise) and UNITS[step.kind.function] == 1
        if not (is_correct and self._is_single) or self._inexact.intersection(step.operands):
            return False
        first = result[(slice(8),) * result.ndim]  # Mostly these settle it.
        return not is_complex(result) and all(_holds(x, format, self._xp) for x in (first, result))

    def _sizes(self, result: Tensor, format: Format) -> tuple[Tensor, bool]:
        """Return the finite elements' sizes, and whether some are too large or too small."""
        xp, arrays = self._xp, self._tape.arrays
        dtype = "float32" if self._is_single else "float64"
        size = xp.abs(arrays.astype(xp.abs(result) if is_complex(result) else result, dtype))
        is_out, is_counted = False, result != 0
        if not float(size.max()) <= format.largest:
            is_counted &= xp.isfinite(result)
            is_out = bool(((size > format.largest) & is_counted).any())
            size = xp.where(xp.isfinite(size), size, 0)
        if not is_out and float(size.min()) < 2 * format.smallest_normal:
            is_out = bool(((size < 2 * format.smallest_normal) & is_counted).any())
        return size, is_out

    def _of_arithmetic(
        self,
        step: Step,
        operands: Sequence[Tensor],
        floats: list[int],
        result: Tensor,
        size: Tensor,
    ) -> list[Error]:
        own = format_of_value(self._tape.dtypes[step.results[0]]).unit if floats else 0
        # A float32 step among float64 ones has the errors of float32.
        unit = max(self._precision.working.unit, min(own, format_of("float32").unit))
        match step.kind:
            case Elementwise(function):
                # A complex product is a sum of two, and other functions take more steps still.
                return [self._of_function(function, size, unit * (4 if is_complex(result) else 1))]
            case Sum() if floats:
                units = self._units_of_sum(step, floats, unit)
                error = error_of_sum(self._tape.arrays, step, operands, floats, size, units)
                return (
                    [Omitted(), error] if self._fused.vanishes(step, operands[0], size) else [error]
                )
            case Opaque(is_transform):
                # A number at the end of the range stands for an infinity.
                usual = size * (size < self._precision.working.largest / 4)
                peak = max(float(usual.max()), 1e-30)
                typical = peak * math.sqrt(float(((usual / peak) ** 2).mean()))
                deviation = (size + typical) * (_UNITS_OF_A_RESULT * unit)
                # The butterflies that add up to the largest bin give other bins as their
                # differences, so its roundings may turn up in any of them.
                of_peak = _UNITS_OF_A_PEAK * unit * peak if is_transform else 0
                return [Absolute(deviation, deviation + of_peak)]
        return []

    def _of_function(self, function: str, size: Tensor, unit: float) -> Error:
        xp, share, amount = self._xp, UNITS[function] * unit, 0.0
        if self._is_single:
            more = self._precision.arithmetic.error_of(function)
            share, amount = share + more.relative, more.absolute
        if function == "erf":  # It is often 1 less a fitted tail.
            share, amount = unit, amount + share
        if function in _EXPONENTIALS:
            most = xp.abs(xp.log(size + (size == 0)))
            most *= 4 * unit
            most += share
            most *= size
        elif amount:
            most = size * share
        else:
            return Relative(UNIFORM * share, share)
        most += amount
        most *= UNIFORM
        return Absolute(most, most, 1 / UNIFORM)

    def _units_of_sum(self, step: Step, floats: list[int], unit: float) -> Units:
        kind, arithmetic = step.kind, self._precision.arithmetic
        assert isinstance(kind, Sum)
        own = format_of_value(self._tape.dtypes[step.results[0]]).unit
        half = max(own, self._half) if max(own, self._half) > unit else 0
        of_float8 = all(self._held[step.operands[n]] >= 2.0**-4 for n in floats)
        splits = 0
        if kind.is_product and arithmetic.splits_sums:
            splits = min(1 + (kind.terms or 0) // _SHORTEST_SPLIT, _MOST_SPLITS)
        elif step.in_backward_pass and step.results[0] not in self._before_products:
            # A gradient that sums over rows is gathered from blocks of them, which may be stored.
            rows = _SHORTEST_SPLIT if kind.is_product else 1
            splits = min((kind.terms or 0) // rows, _BLOCKS_OF_ROWS)
        return Units(
            working=unit,
            running=own if kind.accumulates_in_result and own > unit else 0,
            split=half if splits else 0,
            splits=splits,
            floor=_FLOAT16.floor if half == _FLOAT16.unit else 0,
            truncated=arithmetic.float8_sum_unit if kind.is_product and of_float8 else 0,
        )


def _is_half(dtype: str) -> bool:
    return dtype in dtypes.LOW_PRECISION and dtypes.TABLE[dtype].bits == _HALF_BITS


def _is_slight(error: Error, unit: float) -> bool:
    return isinstance(error, Relative) and error.bias < unit / 256


def _holds(values: Tensor, format: Format, xp: Any) -> bool:
    """Say whether a format has each of some numbers, by Veltkamp's splitting."""
    shifted = values * (2.0**53 * max(format.unit, 2.0**-24) + 1)
    return not bool(((shifted - (shifted - values) != values) & xp.isfinite(values)).any())
