"""Every id that an op's errors can have, each of which is an anchor on its page."""

from __future__ import annotations

from dataclasses import dataclass

from opspec.codegen.derive.steps import rule_id
from opspec.codegen.model import Attr, Convert, Op, Rule
from opspec.codegen.reading import spec_keys

_OF_FOREIGN_KERNELS = {
    "has-kernel": "Neither the backend nor NumPy has the kernel.",
    "has-gradient": "A derivative was asked for that no backward kernel gives.",
    "calls-back": "XLA or a SavedModel was asked to hold the op.",
}


@dataclass(frozen=True)
class RuleEntry:
    id: str
    doc: str
    condition: str
    error: str
    message: str
    compiled: str | None


def rule_entries(op: Op) -> list[RuleEntry]:
    entries = []
    if op.effects and op.effects.eager_only:
        entries.append(
            RuleEntry(
                "not-traced",
                "The op is not being traced, except as a graph that can call Python."
                if op.effects.in_graphs
                else "The op is not being traced.",
                "",
                "FailedPreconditionError",
                op.effects.eager_only,
                None,
            )
        )
    for step in op.steps:
        if isinstance(step, Convert) and isinstance(step.argument, Attr) and step.rule:
            entries.append(RuleEntry(step.rule, step.doc, "", op.rule_errors[step.rule], "", None))
        elif isinstance(step, Rule):
            heads = [f"for {step.loop}:"] if step.loop else []
            heads += [f"if {step.when.source}:"] if step.when else []
            lines = [
                "    " * depth + line for depth, line in enumerate([*heads, step.require.source])
            ]
            message = "" if step.derived else step.message.source
            entries.append(
                RuleEntry(
                    step.id,
                    step.doc,
                    "\n".join(lines),
                    step.error,
                    message,
                    spec_keys.COMPILED.get(step.compiled or ""),
                )
            )
    return entries


def common_errors(op: Op) -> dict[str, list[str]]:
    """Return the ids that the runtime raises with, whatever the spec says, by what they mean."""

    def each(suffix: str) -> list[str]:
        return [rule_id(tensor.name, suffix) for tensor in op.inputs]

    found = {
        "The input is not a dense, rectangular tensor that the backend can take.": each("array"),
        "The input holds a number that its dtype, or the backend, cannot.": each("fits"),
        "The input is `None`.": each("dtype"),
        "The input is not a list of tensors.": [
            rule_id(tensor.name, "list") for tensor in op.inputs if tensor.is_list
        ],
        "The input cannot be written in place.": [
            rule_id(name, "writable") for name in op.written_inputs
        ],
        "A rank or a size that the op needs is unknown while tracing.": ["known-shape"],
    }
    if op.gradient:
        found["The kernel detaches its result from the gradient."] = ["keeps-gradient"]
    if op.kernel_is_foreign or op.written_inputs:
        meaning = (
            "The kernel returned too many or too few results, or a wrong type, shape or dtype."
        )
        found[meaning] = ["kernel-result"]
    if op.kernel_is_foreign:
        found |= {meaning: [id_] for id_, meaning in _OF_FOREIGN_KERNELS.items()}
    own = {meaning: [i for i in ids if i not in op.rule_errors] for meaning, ids in found.items()}
    return {meaning: ids for meaning, ids in own.items() if ids}


def rule_ids(op: Op) -> list[str]:
    common = (id_ for ids in common_errors(op).values() for id_ in ids)
    return list(dict.fromkeys([*(entry.id for entry in rule_entries(op)), *common]))
