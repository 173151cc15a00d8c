"""Judges what a call has left in the inputs that its op writes in place.

The argument must hold what the call returned, which is judged as any output is. An element that
the reference leaves untouched must also keep its bits, whatever the output's bound allows.

That the reference gives an element its old value does not show it untouched: `x - 0 * step` does so
too, and there a kernel may flush a subnormal. So the reference is run again with the input full of
signalling NaNs, whose bits any arithmetic changes, and of huge numbers of each sign, which a maximum
or a clip changes. An element is untouched if it comes through every time.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from opspec.conformance.accuracy.allowances import Allowances
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.outputs import ExpectedOutput
from opspec.conformance.expected.reference import BrokenReference
from opspec.conformance.judging.outcome import Mismatch
from opspec.conformance.tensors import Array, cast, place_text

_SIGNALLING_NAN, _HUGE, _HUGE_INTEGER = 0x7FF0_0000_0000_0001, 1e30, 2**30


def _differs(first: Array, second: Array) -> Array:
    """Say which elements of two arrays of one dtype and shape have other bits."""
    word = min(first.itemsize, 8)
    a, b = (np.frombuffer(each.tobytes(), f"u{word}") for each in (first, second))
    return np.asarray((a != b).reshape(*first.shape, first.itemsize // word).any(-1))


def _probes(like: Array) -> list[Array]:
    """Return values to put in the place of an input, as the reference gets it."""
    if like.dtype.kind not in "fc":
        numbers = (0, _HUGE_INTEGER, -_HUGE_INTEGER)
        return [np.full(like.shape, number).astype(like.dtype) for number in numbers]
    # Each has its own payload, so that one which has moved shows too.
    bits = np.arange(like.nbytes // 8, dtype=np.uint64) + np.uint64(_SIGNALLING_NAN)
    nans = bits.view(like.dtype).reshape(like.shape)
    return [nans, np.full_like(like, _HUGE), np.full_like(like, -_HUGE)]


def _comes_through(expectation: Expectation, name: str, position: int) -> Array:
    """Say which elements of an input reach the output at `position` as they are, whatever they hold."""
    names = expectation.exact_names()
    kept = np.ones(names[name].shape, bool)
    for probe in _probes(names[name]):
        try:
            result = np.asarray(expectation.call(names | {name: probe})[position])
        except BrokenReference:  # The op's rules may not allow those values.
            return np.zeros_like(kept)
        is_float = probe.dtype.kind in "fc"
        kept &= ~_differs(cast(result, probe.dtype.name), probe) if is_float else result == probe
    return kept


def _first(mask: Array) -> tuple[tuple[int, ...], str]:
    """Return the first place in a mask, and how many there are in words."""
    count = f" ({np.count_nonzero(mask)} of {mask.size} differ)" if mask.size > 1 else ""
    return tuple(np.argwhere(mask)[0]), count


def _stale(name: str, held: Array, returned: Array, before: Array) -> Mismatch | None:
    if (held.dtype, held.shape) != (returned.dtype, returned.shape):
        form = f"{held.dtype}{list(held.shape)}"
        return Mismatch("not-written", f"the call made its argument {name} {form}")
    if not (wrong := _differs(held, returned)).any():
        return None
    place, count = _first(wrong)
    still = "" if _differs(held, before)[place] else "still "
    problem = f"the argument {name}{place_text(place)} is {still}{held[place]!s} after the call"
    return Mismatch("not-written", f"{problem}, which returned {returned[place]!s}{count}")


def _touched(
    expectation: Expectation, name: str, position: int, found: Array, expected: ExpectedOutput
) -> Mismatch | None:
    # What a property judges has no single right value, and so no single set of untouched elements.
    if expected.values is None or expected.accuracy.property:
        return None
    before = expectation.arguments[name]
    with np.errstate(all="ignore"):
        right = cast(expected.values, expected.dtype)
        stays = (right == before) | ((right != right) & (before != before))
    if not (wrong := expected.specified(np.asarray(stays & _differs(found, before)))).any():
        return None
    if not (wrong := np.asarray(wrong & _comes_through(expectation, name, position))).any():
        return None
    place, count = _first(wrong)
    change = f"{name}{place_text(place)} went from {before[place]!s} to {found[place]!s}"
    return Mismatch("stray-write", f"{change}, but the op leaves its bits untouched{count}")


def write_mismatch(
    expectation: Expectation,
    tensors: list[Array],
    written: Mapping[str, Array],
    allowances: Allowances,
) -> Mismatch | None:
    """`tensors` are the outputs, of the right forms. `written` has what the mutable arguments hold."""
    by_name = {e.name: (found, e) for found, e in zip(tensors, expectation.outputs, strict=True)}
    for position, output in enumerate(expectation.case.op.outputs):
        if not (name := output.in_place):
            continue
        (found, expected), before = by_name[output.name], expectation.arguments[name]
        if name in written and (mismatch := _stale(name, written[name], found, before)):
            return mismatch
        if not expectation.is_undecided(allowances) and (
            mismatch := _touched(expectation, name, position, found, expected)
        ):
            return mismatch
    return None
