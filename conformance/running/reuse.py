"""The calls before and after one whose tensors are reused. A failure's script holds this source too."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any


def call_aside(run: Callable[..., Any], tensors: list[Any]) -> None:
    """Make a call that is there only for what it leaves behind."""
    with contextlib.suppress(Exception):
        run(*tensors)


def refilled(used: list[Any], tensors: list[Any]) -> list[Any]:
    """Return `used` with the values of `tensors`, or those themselves where a tensor cannot change."""
    found = list(tensors)
    for number, (old, new) in enumerate(zip(used, tensors, strict=True)):
        if type(old) is type(new):
            with contextlib.suppress(Exception):
                old[...] = new
                found[number] = old
    return found
