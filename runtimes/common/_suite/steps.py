"""A mode as a list of steps, which the suite runs and a failure's script prints.

A step takes a function and the `Program`, and returns the function transformed. It names nothing but
modules, so that its source runs in a script and does there exactly what it did in the suite.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from opspec.backend import Program

Function = Callable[..., Any]
Step = Callable[[Function, Program], Function]


def apply_steps(steps: Sequence[Step], program: Program) -> Function:
    """Return the program's function after each step in turn."""
    return functools.reduce(lambda function, step: step(function, program), steps, program.function)


def steps_source(steps: Sequence[Step], *others: Function) -> str:
    """Return Python that defines the steps, `others`, and a `prepare(program)` that applies the steps."""
    applied = functools.reduce(
        lambda inner, step: f"{step.__name__}({inner}, program)", steps, "program.function"
    )
    definitions = [inspect.getsource(each) for each in (*others, *steps)]
    return "\n".join([*definitions, f"def prepare(program):\n    return {applied}\n"])
