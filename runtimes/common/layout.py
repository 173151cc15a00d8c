"""What every backend's kernels for slicing and padding work out alike."""

from __future__ import annotations

from typing import Any, TypeAlias

from opspec.runtimes.common.aliases import Tensor

Bounds: TypeAlias = tuple[int | None, ...]
Widths: TypeAlias = tuple[tuple[int, int], ...]

# Past the end of any axis. The frameworks' own sums overflow on such a bound as `sys.maxsize`.
_FAR = 2**40


def _clamped(number: int | None) -> int | None:
    return None if number is None else max(-_FAR, min(number, _FAR))


def slices(starts: Bounds, stops: Bounds, steps: Bounds | None) -> tuple[slice, ...]:
    """Return the index that `strided_slice` means. Each slice has a step."""
    return tuple(
        slice(_clamped(start), _clamped(stop), _clamped(step) or 1)
        for start, stop, step in zip(starts, stops, steps or (1,) * len(starts), strict=True)
    )


def padding_sources(xp: Any, places: Tensor, length: Any, mode: str) -> Tensor:
    """Return the element that each place holds, on an axis that goes on in both directions."""
    if mode == "edge":
        return xp.where(places < length, xp.where(places < 0, 0, places), length - 1)
    if mode == "wrap":
        return places % length
    # The period is 2 * (length - 1), but 1 for a single element. An open length has no `max`.
    turned = places % (2 * (length - 1) + 1 // length)
    return length - 1 - abs(length - 1 - turned)
