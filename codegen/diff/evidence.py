"""What is asked of concrete calls, where the text of two revisions does not settle a question.

Each answer is a call that shows a break, in words; or "" if the calls show none; or None if there
are too few calls to tell.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from opspec.codegen.language.expressions import Expr
from opspec.codegen.model import Loop, Rule


class Quantity(NamedTuple):
    """An expression of one revision, which has a value in each round of `loop`."""

    expr: Expr
    loop: Loop | None = None


class Evidence(Protocol):
    def refusal(self, rule: Rule) -> str | None:
        """Find a call that was valid, and that this rule of the new revision refuses."""

    def other_id(self, rule: Rule) -> str | None:
        """Find a call that this rule refuses, and that only other rules refused before."""

    def difference(
        self, old: Quantity, new: Quantity, holds: Callable[[Any, Any], bool], without: str = ""
    ) -> str | None:
        """Find a valid call, less the argument `without`, whose old and new values fail `holds`."""


def unless_cleared(change: str, answer: str | None) -> Iterator[str]:
    """Yield a suspected break, with the call that shows it if there is one."""
    if answer != "":
        yield f"{change}; {answer}" if answer else change
