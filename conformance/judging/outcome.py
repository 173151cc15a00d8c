"""How one case came out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

#: The kinds of a wrong number that is not plainly another number, from the most to the least severe.
NAN, INFINITY, ROUNDING = _LESSER_KINDS = ("nan", "infinity", "rounding")


@dataclass(frozen=True)
class Mismatch:
    """`check` names what went wrong. Failures are grouped by it and by `kind`."""

    check: str
    message: str
    #: For a wrong number one of the kinds above, or nothing if it is gross. For an exception, its place.
    kind: str = ""
    #: The error as a multiple of what is allowed, where it can be measured.
    excess: float = 0

    @property
    def group(self) -> tuple[str, str]:
        return self.check, self.kind


def mildness(kind: str) -> int:
    """Return a key that sorts the most severe kinds first."""
    return 1 + _LESSER_KINDS.index(kind) if kind in _LESSER_KINDS else 0


def most_severe(mismatches: Iterable[Mismatch | None]) -> Mismatch | None:
    """Return the first of the most severe. It reads no further than a gross one."""
    found = []
    for mismatch in filter(None, mismatches):
        found.append(mismatch)
        if not mildness(mismatch.kind):
            break
    return min(found, key=lambda each: mildness(each.kind), default=None)


@dataclass(frozen=True)
class Outcome:
    """A case passes only if the first three are empty."""

    mismatch: Mismatch | None = None
    #: Why the case's values or gradients could not be judged, though all else was right.
    unchecked: str = ""
    not_run: str = ""
    #: Of a pass within a bound, the largest share of that bound that an element's error takes.
    nearness: float | None = field(default=None, compare=False)


PASSED = Outcome()


def failed(check: str, message: str, kind: str = "", excess: float = 0) -> Outcome:
    return Outcome(Mismatch(check, message, kind, excess))
