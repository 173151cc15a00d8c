"""How one case came out."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Mismatch:
    """`check` names the kind of thing that went wrong. Failures are grouped by it."""

    check: str
    message: str


@dataclass(frozen=True)
class Outcome:
    """A case passes only if it has neither a mismatch nor anything unchecked."""

    mismatch: Mismatch | None = None
    #: Why the case's values or gradients could not be judged, though all else was right.
    unchecked: str = ""


PASSED = Outcome()


def failed(check: str, message: str) -> Outcome:
    return Outcome(Mismatch(check, message))
