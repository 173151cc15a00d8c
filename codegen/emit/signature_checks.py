"""Lets a binding skip the checks that an earlier call with the same signature has passed."""

from __future__ import annotations

import itertools
from collections.abc import Collection

from opspec.codegen.emit.python_text import INDENT, tuple_of, wrapped_call
from opspec.codegen.emit.target import Target
from opspec.codegen.language.expressions import Stage, Type
from opspec.codegen.model import Bind, Convert, Input, Op, Rule, Step

# So few checks take less time than to look a signature up.
_TOO_FEW = 2
_BODY_DEPTH = 2


def _holds_tensors(type_: Type | None) -> bool:
    return bool(type_ and (type_.kind in ("tensor", "nested") or _holds_tensors(type_.item)))


def _follows_from_signature(step: Step) -> bool:
    if isinstance(step, Bind):
        return step.value.stage != Stage.VALUES and not _holds_tensors(step.value.type)
    return not (isinstance(step, Rule) and step.on_values)


def split(op: Op, target: Target, positions: list[int]) -> tuple[list[int], list[int], list[int]]:
    """Return the steps that convert the inputs, those that a known signature skips, and the rest."""
    steps = op.steps
    inputs = [
        n for n in positions if isinstance(s := steps[n], Convert) and isinstance(s.argument, Input)
    ]
    others = [n for n in positions if n not in inputs]
    skipped = list(itertools.takewhile(lambda n: _follows_from_signature(steps[n]), others))
    is_plain = not op.effects and all(tensor.kind != "nested" for tensor in op.inputs)
    if target.open_shapes or not is_plain or len(skipped) <= _TOO_FEW:
        return [], [], positions
    return inputs, skipped, others[len(skipped) :]


def remembered(
    op: Op, skipped: list[int], checks: list[str], read_later: Collection[str]
) -> list[str]:
    """Return `checks` under the test for a known signature, which restores the names that they bind."""
    steps = [op.steps[position] for position in skipped]
    bound = (
        s.name if isinstance(s, Bind) else s.argument.name for s in steps if not isinstance(s, Rule)
    )
    kept = [name for name in dict.fromkeys(bound) if name in read_later]
    key = ["_checked", tuple_of([each.name for each in op.inputs]), *(a.name for a in op.attrs)]
    lines = wrapped_call("_known = _call.recall", key, _BODY_DEPTH)
    checks = [*checks, *wrapped_call("_call.remember", ["_checked", *kept], _BODY_DEPTH + 1)]
    lines += ["if _known is None:", *(INDENT + line for line in checks)]
    if kept:
        lines += ["else:", f"{INDENT}{', '.join(kept) if kept[1:] else tuple_of(kept)} = _known"]
    return lines
