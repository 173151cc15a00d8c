"""What a new revision of an op breaks for programs written against the old one.

An expression that changed counts as a break, unless the new one plainly follows from the old ones,
or drawn calls show no difference.
"""

from __future__ import annotations

from collections.abc import Iterator

from opspec._base import dtypes
from opspec.codegen.derive.steps import rule_id
from opspec.codegen.diff.attributes import attribute_breaks, is_converted_anew
from opspec.codegen.diff.conditions import Meanings, implied, never_applies
from opspec.codegen.diff.evidence import Evidence, unless_cleared
from opspec.codegen.diff.outputs import OutputPair
from opspec.codegen.emit import descriptions
from opspec.codegen.model import Attr, Input, Op


def breaks(old: Op, new: Op, calls: Evidence) -> list[str]:
    found = list(_signature(old, new))
    # With an argument renamed, every expression that reads it would differ too.
    comparable = old.arguments.keys() <= new.arguments.keys()
    converts_anew = False
    for name in (name for name in old.arguments if name in new.arguments):
        was, now = old.arguments[name], new.arguments[name]
        if isinstance(was, Attr) and isinstance(now, Attr):
            found += attribute_breaks(old, was, new, now, calls)
            converts_anew |= is_converted_anew(old, new, name)
        elif isinstance(was, Input) and isinstance(now, Input):
            found += (f"{name} {change}" for change in _input(was, now))
        else:
            found.append(
                f"{name} is now {'a tensor' if isinstance(now, Input) else 'an attribute'}"
            )
    before, after = (", ".join(output.name for output in op.outputs) or "none" for op in (old, new))
    if before != after:
        found.append(f"the outputs change from {before} to {after}")
    for first, second in zip(old.outputs, new.outputs, strict=True) if before == after else ():
        pair = OutputPair(old, first, new, second, calls)
        changes = [*(pair.expression_breaks(converts_anew) if comparable else ()), *pair.breaks()]
        found += (f"the output {first.name} {change}" for change in changes)
    found += _rules(old, new, calls, converts_anew) if comparable else ()
    if old.autocast not in ("promote", new.autocast):  # The default is no choice of the spec's.
        found.append(f"autocast changes from {old.autocast} to {new.autocast}")
    if new.kernel_is_foreign and not old.kernel_is_foreign:
        found.append("the kernel is now foreign, so no framework can trace through it")
    found += (
        f"there is no longer a gradient by {name}"
        for name in old.gradient
        if name not in new.gradient
    )
    if new.effects and not old.effects:
        found.append("the op now has effects")
    elif new.effects and old.effects and new.effects.eager_only and not old.effects.eager_only:
        found.append("the op can no longer be traced")
    elif (
        new.effects
        and old.effects
        and new.effects.eager_only
        and old.effects.in_graphs
        and not new.effects.in_graphs
    ):
        found.append("the op no longer runs in a graph")
    return found


def _signature(old: Op, new: Op) -> Iterator[str]:
    before, after = ([argument.name for argument in op.positional] for op in (old, new))
    renamed = {
        was: now
        for was, now in zip(before, after, strict=False)
        if was not in new.arguments and now not in old.arguments
    }
    for name in old.arguments:
        if name in renamed:
            yield f"the argument {name} is renamed to {renamed[name]}"
        elif name not in new.arguments:
            yield f"the argument {name} is removed"
        elif name in before and name not in after:
            yield f"the argument {name} is now keyword-only"
        elif name in before and after.index(name) != before.index(name):
            yield f"the argument {name} moves from position {before.index(name) + 1} to {after.index(name) + 1}"
    for name, argument in new.arguments.items():
        if name not in (*old.arguments, *renamed.values()) and not descriptions.default_source(
            argument
        ):
            yield f"the new argument {name} has no default"


def _input(old: Input, new: Input) -> Iterator[str]:
    if old.optional and not new.optional:
        yield "loses its default"
    if lost := tuple(dtype for dtype in old.dtypes if dtype not in new.dtypes):
        yield f"no longer takes {dtypes.describe(lost)}"
    if old.may_be_float32 and new.type_variable and not new.may_be_float32:
        yield "can no longer be float32 beside half precision"
    if not _forms(old) <= _forms(new):
        yield f"can no longer be {' or '.join(sorted(_forms(old) - _forms(new)))}"


def _forms(tensor: Input) -> set[str]:
    forms = {
        "a list": tensor.is_list,
        "one tensor": tensor.kind != "nested" and (tensor.accepts_single or not tensor.is_list),
        "nested": tensor.kind == "nested",
        "a variable": tensor.kind == "variable",
        "sharded": tensor.sharded,
        "ragged": tensor.ragged,
        "an int of any size": tensor.takes_int,
    }
    return {form for form, allowed in forms.items() if allowed}


def _rules(old: Op, new: Op, calls: Evidence, converts_anew: bool) -> Iterator[str]:
    before, after = Meanings(old, old), Meanings(new, old)
    known = [before.condition(rule) for rule in old.rules]
    by_id = {rule.id: rule for rule in old.rules}
    # What these lose has been said already, by name.
    listed = {rule_id(tensor.name, "dtype") for tensor in old.inputs}
    listed |= {rule_id(attr.name, "choice") for attr in old.attrs if attr.choices}
    for rule in new.rules:
        condition, was = after.condition(rule), by_id.get(rule.id)
        if was and was.error != rule.error:
            yield f"the rule {rule.id} raises {rule.error} in place of {was.error}"
        if was and was.compiled not in (None, "unspecified", rule.compiled):
            yield f"the rule {rule.id} changes its compiled result from {was.compiled} to {rule.compiled}"
        if (rule.derived and rule.id in listed) or never_applies(condition, known):
            continue
        # A derived rule's id follows the name of its dimension, which is free to change.
        alike = [
            its
            for other, its in zip(old.rules, known, strict=True)
            if other is was or (other.derived and rule.derived and other.error == rule.error)
        ]
        more = f"the rule {rule.id} {'may refuse more' if was else 'is new'}: {rule.require.source}"
        taken = f"the rule {rule.id} {'now refuses' if was else 'is new, and refuses'} calls that had another rule's id"
        # A rule is written to refuse something, so no drawn calls clear a new one.
        can_be_cleared = bool(was or rule.derived)
        if not implied(condition, known):
            answer = calls.refusal(rule)
            if answer != "" or not can_be_cleared:
                yield from unless_cleared(more, answer or None)
                continue
        elif converts_anew and (answer := calls.refusal(rule)):
            yield from unless_cleared(more, answer)
            continue
        if not implied(condition, alike):
            yield from unless_cleared(taken, calls.other_id(rule) if can_be_cleared else None)
