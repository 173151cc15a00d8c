"""Bounds the outputs or the gradients of a function of NumPy's arrays, by both methods.

| The intervals are | The bound is |
|---|---|
| sharp | theirs, which is a proof |
| wide, as after a few matrix products | theirs and the sampled one, and a result must meet both |
| unavailable, as for an FFT or a complex product | the sampled one |

Only ordinary numbers are sampled beside their intervals. Where an input is NaN or a result
overflows, the intervals say all that there is to say.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from opspec.conformance.accuracy.bounds import (
    Both,
    Bound,
    CollectiveFault,
    IntervalBound,
    Sharpness,
)
from opspec.conformance.accuracy.intervals.complex_parts import derive_by_parts
from opspec.conformance.accuracy.intervals.derivation import (
    Derived,
    Interval,
    derive,
    derive_gradients,
)
from opspec.conformance.accuracy.precision import Precision, Unsupported
from opspec.conformance.accuracy.sampling.in_numpy.recorder import (
    Differentiation,
    Function,
    Recording,
    record,
)
from opspec.conformance.accuracy.sampling.resampler import Resampler
from opspec.conformance.accuracy.sampling.sampler import Sampler
from opspec.conformance.accuracy.sampling.tape import Sum
from opspec.conformance.accuracy.verdict import Status, judge_right
from opspec.conformance.tensors import Array, cast, dtype_of, is_inexact

# Sampling catches an error of about 100 units of float32, or of a few of the last rounding. So it is
# worth its time where a tenth of the intervals are this many of those wide.
_WORKING_UNITS, _STORAGE_UNITS, _SHARP_SHARE = 2048, 16, 0.9
# Among many cases, it is enough that each would show a result that is 0.1% too large.
_PLAIN_FAULT = 2.0**-11
# The interval of a sum this long is always wide. On many elements it would also take long to find.
_LONG_SUM, _MANY_ELEMENTS = 1024, 2**21
# Sampling this many elements takes a few seconds. Each step costs as much as some thousands.
_MOST_ELEMENTS, _ELEMENTS_OF_A_STEP = 2**23, 2000
_BELOW_ONE = 1 - 2.0**-20


class Effort(enum.Enum):
    #: For one call: sample wherever that could make the check much sharper.
    THOROUGH = enum.auto()
    #: For one of many cases: sample only where a plain fault would pass, and only for a few seconds.
    THRIFTY = enum.auto()
    #: Never sample.
    INTERVALS = enum.auto()


class TooCostly(Exception):
    """There are no intervals, and sampling would take more than the effort allows."""


@dataclass(frozen=True)
class DerivedBounds:
    """For every output, or for the gradient by every source."""

    bounds: list[Bound]
    #: The intervals, if the bounds have any.
    spans: list[Interval] | None
    #: Whether rounding could lead the function down a path that the bounds do not cover.
    is_undecided: bool
    #: What the sampled bounds ask, if there are any.
    resampler: Resampler | None = None

    def span(self, number: int) -> Interval:
        """Return ends that hold all that a bound allows."""
        if self.spans is not None:
            return self.spans[number]
        value = self.bounds[number].value
        radius = np.where(np.isfinite(value), self.bounds[number].measure(value)[1], np.inf)
        parts = [value.real, value.imag] if value.dtype.kind == "c" else [value]
        centres = [np.where(np.isfinite(part), part, 0) for part in parts]
        spans = [Interval(p, c - radius, c + radius) for p, c in zip(parts, centres, strict=True)]
        return Interval.of_parts(*spans) if len(spans) > 1 else spans[0]


class _SampledOutput(Bound):
    """One output's sampled bound. The sampler looks at a result before it settles on that bound."""

    def __init__(
        self, is_open: Array, found: Array | None, bound: Bound, again: Callable[[Array], Bound]
    ) -> None:
        """`bound` is for `found`, and `again` gives that for another. Open elements may be anything."""
        self.value, self._is_open, self._again = bound.value, is_open, again
        self._found, self._bound = found, bound
        self._shown = None if found is None else _filled(found, bound.value, is_open)

    def _for(self, found: Array) -> tuple[Bound, Array]:
        if found is not self._found or self._shown is None:
            self._found, self._shown = found, _filled(found, self.value, self._is_open)
            self._bound = self._again(self._shown)
        return self._bound, self._shown

    def measure(self, found: Array) -> tuple[Array, Array]:
        bound, shown = self._for(found)
        is_right, allowed = bound.measure(shown)
        return np.asarray(is_right | self._is_open), allowed

    def collective_fault(self, found: Array) -> CollectiveFault | None:
        bound, shown = self._for(found)
        return bound.collective_fault(shown)

    def blind(self, found: Array) -> Array:
        if self._is_open.all():
            return self._is_open
        bound, shown = self._for(found)
        return bound.blind(shown)

    def sharpness(self, found: Array) -> Sharpness:
        bound, shown = self._for(found)
        return bound.sharpness(shown)


def _filled(found: Array, exact: Array, is_open: Array) -> Array:
    """Return a result that has the exact values where anything is right.

    An integer stands for a float that is cut to it, so it becomes the nearest such float.
    """
    is_alike = found.shape == exact.shape and np.iscomplexobj(found) == np.iscomplexobj(exact)
    if is_alike and exact.dtype.kind == "f" and not is_inexact(dtype_of(found)):
        whole = cast(found, "float64")
        nearest = np.clip(
            exact, whole - _BELOW_ONE * (whole <= 0), whole + _BELOW_ONE * (whole >= 0)
        )
        return np.where(np.isfinite(exact), nearest, exact)
    if not (is_alike and is_open.any()):
        return found
    return np.where(is_open, cast(exact, dtype_of(found)), found)


def _has_ordinary_numbers(array: Array) -> bool:
    """A -inf is ordinary, since it masks an element out."""
    if array.dtype.kind == "c":
        return bool(np.isfinite(array).all())
    return not is_inexact(dtype_of(array)) or not (np.isnan(array) | (array == np.inf)).any()


class NumPyBounds:
    """Keeps what it has derived and sampled, for the next kernel."""

    def __init__(
        self,
        function: Function,
        inputs: Sequence[Array],
        effort: Effort,
        differentiation: Differentiation | None = None,
        results: Sequence[Array] | None = None,
        locate: Callable[[], str] = str,
    ) -> None:
        """`results` are the function's for the plain inputs, if the caller has them.

        `locate` names the line of the function that is running, for a refusal.
        """
        self._function, self._inputs, self._effort = function, inputs, effort
        self._differentiation, self._results = differentiation, results
        self._record = functools.partial(record, function, inputs, differentiation, locate=locate)
        self._intervals: dict[Precision, Derived | Unsupported] = {}

    @cached_property
    def recording(self) -> Recording:
        return self._record()

    @cached_property
    def _sampler(self) -> Sampler:
        again = self._record
        return Sampler(lambda forced: again(forced).tape, self.recording.tape)

    def bounds(
        self,
        precision: Precision,
        dtypes: Sequence[str],
        fallback_scale: float,
        found: Mapping[int, Array] | None = None,
    ) -> DerivedBounds:
        """`dtypes` are those of a kernel's results. `found` has the results themselves, if known.

        `fallback_scale` is that of `is_blind`. Raises Unsupported or TooCostly.
        """
        sample = functools.partial(self._sampled, precision, dtypes, fallback_scale, found or {})
        if self._effort is Effort.THOROUGH and self._has_large_sums:
            return sample()
        if isinstance(derived := self._derived(precision), Unsupported):
            if not self._may_sample:
                raise derived
            if self._is_too_costly:
                raise TooCostly
            return sample()
        intervals = [IntervalBound(span, fallback_scale) for span in derived.spans]
        alone = DerivedBounds([*intervals], derived.spans, derived.is_undecided)
        if not (self._may_sample and self._is_ordinary):
            return alone
        are_wide = [self._is_wide(*pair, precision) for pair in zip(intervals, dtypes, strict=True)]
        is_undecided = derived.is_undecided and self._effort is Effort.THOROUGH
        if not (any(are_wide) or is_undecided) or self._is_too_costly:
            return alone
        if self._effort is Effort.THRIFTY and self.recording.has_tie:
            return alone  # Any share of a gradient is right there, and samples have only one.
        sampled = sample()
        if derived.is_undecided:  # The intervals hold for one path only.
            return sampled
        if sampled.is_undecided:
            return alone
        bounds = zip(intervals, sampled.bounds, are_wide, strict=True)
        both = [Both(first, second) if is_wide else first for first, second, is_wide in bounds]
        return DerivedBounds([*both], derived.spans, False, sampled.resampler)

    def is_widened_by(self, precision: Precision, wider: Precision) -> bool:
        """Say whether the function has a step that another precision could allow more."""
        return self._sampler.is_widened_by(precision, wider)

    def forget(self, precision: Precision) -> None:
        """Free what is kept for a precision."""
        self._intervals.pop(precision, None)
        if "_sampler" in vars(self):
            self._sampler.forget(precision)

    @property
    def _may_sample(self) -> bool:
        """A tape has a backward pass, whose errors are not those of forward mode."""
        by_tangents = self._differentiation and self._differentiation.by_tangents
        return not by_tangents and self._effort is not Effort.INTERVALS

    @cached_property
    def _is_ordinary(self) -> bool:
        return all(map(_has_ordinary_numbers, self._inputs))

    @cached_property
    def _has_large_sums(self) -> bool:
        kinds = (step.kind for step in self.recording.tape.steps)
        longest = max((kind.terms or 0 for kind in kinds if isinstance(kind, Sum)), default=0)
        is_large = longest >= _LONG_SUM and self.recording.elements >= _MANY_ELEMENTS
        return is_large and self._is_ordinary

    @property
    def _is_too_costly(self) -> bool:
        work = self.recording.elements + _ELEMENTS_OF_A_STEP * len(self.recording.tape.steps)
        return self._effort is Effort.THRIFTY and work > _MOST_ELEMENTS

    def _derived(self, precision: Precision) -> Derived | Unsupported:
        if precision not in self._intervals:
            try:
                self._intervals[precision] = self._derive(precision)
            except Unsupported as refusal:
                self._intervals[precision] = refusal.with_traceback(None)
        return self._intervals[precision]

    def _derive(self, precision: Precision) -> Derived:
        given = self._function, self._inputs, precision
        if asked := self._differentiation:
            return derive_gradients(*given, asked.sources, asked.cotangents, asked.by_tangents)
        if not any(map(np.iscomplexobj, self._inputs)):
            return derive(*given)
        return derive_by_parts(*given, self._results or self.recording.values)

    def _is_wide(self, interval: IntervalBound, dtype: str, precision: Precision) -> bool:
        span, is_thorough = interval.span, self._effort is Effort.THOROUGH
        if not is_inexact(dtype_of(span.value)):
            if is_thorough:  # What lies between two indices that may be right is not right too.
                return bool((span.high - span.low > 1).any())
            return judge_right("", span.value, interval).status is not Status.PASS
        with np.errstate(all="ignore"):
            right = cast(span.value, dtype if is_inexact(dtype) else dtype_of(span.value))
            if not _has_ordinary_numbers(right):
                return False
            shares = span.radius / np.abs(span.value)
        widest = max(
            _WORKING_UNITS * precision.working.unit, _STORAGE_UNITS * precision.storage.unit
        )
        shares = shares[(shares > 0) & (span.value != 0)]
        if is_thorough:
            is_blunt = np.count_nonzero(shares <= widest) < _SHARP_SHARE * shares.size
        else:
            is_blunt = bool(shares.size and shares.min() > max(widest, _PLAIN_FAULT))
        return is_blunt or judge_right("", right, interval).status is not Status.PASS

    def _sampled(
        self,
        precision: Precision,
        dtypes: Sequence[str],
        fallback_scale: float,
        found: Mapping[int, Array],
    ) -> DerivedBounds:
        sampler, values = self._sampler, self.recording.values
        # Libraries differ in which part of a complex number is lost, and in what an infinite slope
        # does to a gradient.
        are_open = [
            np.asarray(~np.isfinite(x) if self._differentiation or np.iscomplexobj(x) else x != x)
            for x in values
        ]
        only_dtypes = {n: cast(np.empty((0, 0, 0)), dtype) for n, dtype in enumerate(dtypes)}

        def again(number: int, shown: Array) -> Bound:
            return sampler.bounds(precision, only_dtypes | {number: shown}, fallback_scale)[number]

        shown = {n: _filled(x, values[n], are_open[n]) for n, x in found.items()}
        first = sampler.bounds(precision, only_dtypes | shown, fallback_scale)
        resampler = Resampler(again, first if sampler.has_one_path and not found else {}, dtypes)
        bounds: list[Bound] = [
            _SampledOutput(is_open, found.get(n), first[n], functools.partial(resampler, n))
            for n, is_open in enumerate(are_open)
        ]
        return DerivedBounds(bounds, None, sampler.is_undecided, resampler)
