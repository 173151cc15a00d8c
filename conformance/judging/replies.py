"""Decides whether a backend's reply to a call is right."""

from __future__ import annotations

import re

import numpy as np

from opspec._base.declarations import LEFT_OUT
from opspec.backend import Mode
from opspec.codegen.derive.steps import rule_id
from opspec.codegen.language.expressions import Stage
from opspec.codegen.model import AccuracyKind, Op
from opspec.conformance.accuracy.bounds import identical
from opspec.conformance.accuracy.error_kinds import mildness
from opspec.conformance.case import Value
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.finite_differences import FiniteDifferences
from opspec.conformance.expected.interpreter import Broken
from opspec.conformance.expected.outputs import shape_matches
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.gradients import judge_gradients
from opspec.conformance.judging.hessians import judge_hessian
from opspec.conformance.judging.in_place import write_mismatch
from opspec.conformance.judging.outcome import (
    PASSED,
    Mismatch,
    Outcome,
    failed,
    most_severe,
)
from opspec.conformance.judging.values import judge_values, nearness
from opspec.conformance.protocol import Foreign, Raised, Reply
from opspec.conformance.tensors import Array, arrays_in


def judge(
    expectation: Expectation, mode: Mode, reply: Reply, implementation: Implementation
) -> Outcome:
    if reply.not_run:
        return Outcome(not_run=reply.not_run)
    if reply.overruns:  # Whatever else is wrong may follow from this.
        return failed("out-of-bounds", f"the call wrote {reply.overruns[0]}")
    outcome = _result(expectation, mode, reply, implementation)
    if outcome.mismatch and not mildness(outcome.mismatch.kind):
        return outcome
    if reply.overwritten:
        return failed("result-overwritten", "the next call changed this call's result")
    if reply.modified and reply.raised:
        return failed("input-modified", f"the call was refused, but wrote {reply.modified[0]}")
    if reply.modified:
        return failed("input-modified", f"the call changed its input {reply.modified[0]}")
    if reply.modified_cotangents:
        name = expectation.outputs[
            FiniteDifferences.of(expectation).outputs[reply.modified_cotangents[0]]
        ].name
        problem = f"the backward pass wrote over the cotangent of {name}, which other ops may share"
        return failed("cotangent-modified", problem)
    mismatch = _shape_function(expectation, mode, reply)
    return Outcome(mismatch) if mismatch else outcome


def _is_refused(expectation: Expectation, mode: Mode) -> bool:
    analysis = expectation.analysis
    return bool(analysis.broken) and (not analysis.runs or mode.value_rules != "compiled")


def gives_outputs(expectation: Expectation, mode: Mode) -> bool:
    return not (_is_refused(expectation, mode) or expectation.unfit)


def _result(
    expectation: Expectation, mode: Mode, reply: Reply, implementation: Implementation
) -> Outcome:
    op, analysis, raised = expectation.case.op, expectation.analysis, reply.raised
    if raised and (mismatch := _parameter_mismatch(op, raised, implementation)):
        return Outcome(mismatch)
    if _is_refused(expectation, mode):
        return Outcome(error_mismatch(op.name, analysis.broken[0], mode, raised))
    if expectation.unfit:
        rule = rule_id(expectation.unfit, "fits")
        refusal = Broken(rule, "OutOfRangeError", raised.text if raised else "")
        return Outcome(error_mismatch(op.name, refusal, mode, raised))
    # A binding must take every valid call.
    if raised and LEFT_OUT in raised.text and not implementation.is_binding:
        return Outcome(not_run=LEFT_OUT)
    if raised and raised.type == "MemoryError" and expectation.case.purpose:
        return Outcome(not_run=f"{op.name} needs too much memory for some large cases")
    if raised:
        return failed("exception", f"raised {describe_raised(raised)}", raised.where)
    return judge_outputs(expectation, mode, reply, implementation)


def _parameter_mismatch(op: Op, raised: Raised, implementation: Implementation) -> Mismatch | None:
    """Explain a kernel whose parameters do not fit. Python's complaint names neither caller nor call."""
    name = re.split("[:.]", op.kernels.get(implementation.backend.name, op.name))[-1]
    complaint = re.search(rf"\b{re.escape(name)}\(\) (takes|missing|got) .*", raised.text)
    # From inside the kernel's module, it is about another function of the same name.
    inside = re.search(rf"[/\\]{op.family}\.py:\d+$", raised.where)
    if not (implementation.is_binding and raised.type == "TypeError" and complaint) or inside:
        return None
    arguments = ["state"] if op.effects else []
    arguments += [formula.source for formula in op.kernel_arguments]
    arguments += [f"{rule.mask}=..." for rule in op.rules if rule.mask]
    return Mismatch(
        "exception",
        f"the kernel's parameters do not fit: {complaint[0]}; the binding calls {name}({', '.join(arguments)})"
        + ("" if op.effects else ", with xp first if the kernel is portable"),
    )


def judge_outputs(
    expectation: Expectation, mode: Mode, reply: Reply, implementation: Implementation
) -> Outcome:
    """Judge a call that has returned: its outputs, and in a gradient mode its derivatives."""
    values = _outputs(expectation, reply, implementation)
    if (mismatch := values.mismatch) and not mildness(mismatch.kind):
        return values
    outcome, allowances = PASSED, implementation.allowances
    if mode.gradient:
        by_tangents = mode.derivative != "reverse"
        outcome = judge_gradients(
            FiniteDifferences.of(expectation), reply.gradients, allowances, by_tangents
        )
    if mismatch:
        return Outcome(most_severe([mismatch, outcome.mismatch]))
    if reply.hessian is not None and outcome == PASSED:
        outcome = judge_hessian(FiniteDifferences.of(expectation), reply.hessian)
    if values.unchecked and not outcome.mismatch:
        return values
    if outcome != PASSED or mode.gradient:
        return outcome
    tensors = flatten_outputs(expectation, reply.outputs)
    assert isinstance(tensors, list)
    return Outcome(nearness=nearness(expectation, tensors, allowances))


def describe_raised(raised: Raised) -> str:
    text = " ".join(raised.text.split())
    text = text if len(text) < 700 else f"{text[:250]} ... {text[-450:]}"
    return f"{raised.type}: {text}" + (f" [{raised.rule}]" if raised.rule else f" ({raised.where})")


def error_mismatch(op: str, broken: Broken, mode: Mode, raised: Raised | None) -> Mismatch | None:
    expected = f"{broken.error}: {broken.message} [{broken.rule}]"
    if raised is None:
        return Mismatch("missing-error", f"raised nothing, expected {expected}")
    in_graph = (
        mode.value_rules == "assert"
        if broken.stage == Stage.VALUES
        else mode.open_shapes and broken.stage == Stage.SHAPE
    )
    if in_graph and raised.assertion:
        # XLA drops assertions, so there a broken shape rule gets the compiler's own words.
        right = mode.value_rules == "compiled" or (
            f"{op}: " in raised.text and f"[{broken.rule}]" in raised.text
        )
    elif in_graph and broken.stage == Stage.VALUES:
        right, expected = False, f"the graph's own error, naming {op} and {broken.rule}"
    else:
        right = (raised.type, raised.op, raised.rule) == (broken.error, op, broken.rule) and (
            mode.open_shapes or raised.text == broken.message
        )
    return (
        None
        if right
        else Mismatch("wrong-error", f"raised {describe_raised(raised)}, expected {expected}")
    )


def flatten_outputs(expectation: Expectation, outputs: Value) -> list[Array] | Mismatch:
    """Return the output tensors in order, once the outputs are seen to have the spec's structure."""
    declared = expectation.case.op.outputs
    if len(declared) > 1 and not (isinstance(outputs, tuple) and len(outputs) == len(declared)):
        return Mismatch("structure", f"expected a tuple of {len(declared)} outputs")
    if not declared and outputs is not None:
        return Mismatch("structure", "expected no outputs")
    tensors: list[Value] = []
    for position, output in enumerate(declared):
        value = outputs[position] if len(declared) > 1 else outputs
        if output.kind == "tensor":
            if isinstance(value, tuple) != bool(output.loop):
                return Mismatch(
                    "structure",
                    f"{output.name} must be {'a list of tensors' if output.loop else 'one tensor'}",
                )
            tensors += value if output.loop else [value]
        elif output.accuracy.kind != AccuracyKind.OPAQUE and not _same_structure(
            value, expectation.results[position]
        ):
            return Mismatch(
                "value", f"{output.name} is {value!r}, expected {expectation.results[position]!r}"
            )
    if len(tensors) != len(expectation.outputs):
        return Mismatch(
            "structure", f"got {len(tensors)} tensors, expected {len(expectation.outputs)}"
        )
    for expected, tensor in zip(expectation.outputs, tensors, strict=True):
        if not isinstance(tensor, np.ndarray):
            found = tensor.type if isinstance(tensor, Foreign) else type(tensor).__name__
            return Mismatch(
                "structure", f"{expected.name} is a {found}, not one of the backend's tensors"
            )
    return tensors


def _same_structure(found: object, expected: object) -> bool:
    if isinstance(expected, tuple):
        return (
            isinstance(found, tuple)
            and len(found) == len(expected)
            and all(map(_same_structure, found, expected))
        )
    if isinstance(expected, np.ndarray):
        return (
            isinstance(found, np.ndarray)
            and (found.dtype, found.shape) == (expected.dtype, expected.shape)
            and bool(identical(found, expected).all())
        )
    return type(found) is type(expected) and bool(found == expected)


def _outputs(expectation: Expectation, reply: Reply, implementation: Implementation) -> Outcome:
    names = tuple(output.name for output in expectation.case.op.outputs)
    if implementation.is_binding and len(names) > 1 and reply.fields != names:
        return failed("structure", f"expected a named tuple of {', '.join(names)}")
    tensors = flatten_outputs(expectation, reply.outputs)
    if isinstance(tensors, Mismatch):
        return Outcome(tensors)
    recorded = None if expectation.narrows else _recorded_tensors(expectation)
    outcome = judge_values(expectation, tensors, implementation.allowances, recorded)
    is_gross = outcome.mismatch and not mildness(outcome.mismatch.kind)
    if is_gross or not expectation.case.op.written_inputs:
        return outcome
    mismatch = write_mismatch(expectation, tensors, reply.written, implementation.allowances)
    return Outcome(mismatch) if mismatch else outcome


def _recorded_tensors(expectation: Expectation) -> list[Array]:
    recorded = expectation.case.recorded
    outputs = (
        (recorded.compiled if expectation.analysis.broken else recorded.outputs)
        if recorded
        else None
    )
    tensors = [
        a
        for o in expectation.case.op.outputs
        if outputs and o.kind == "tensor"
        for a in arrays_in(outputs[o.name])
    ]
    return tensors if len(tensors) == len(expectation.outputs) else []


def _shape_function(expectation: Expectation, mode: Mode, reply: Reply) -> Mismatch | None:
    """Judge the shape function. It must be exact, but with open dimensions it may know less."""
    analysis, op = expectation.analysis, expectation.case.op
    if not reply.described:
        return None
    full, partial = reply.described
    if not analysis.runs:
        broken = next(broken for broken in analysis.broken if broken.stage != Stage.VALUES)
        mismatch = error_mismatch(op.name, broken, mode, full if isinstance(full, Raised) else None)
        return mismatch and Mismatch("shape-function", f"the shape function {mismatch.message}")
    expected = [
        (shape, dtype)
        for o in op.outputs
        if o.shape
        for dtype, shape, _ in analysis.describe(o, op)
    ]
    for found in (full, partial):
        if isinstance(found, Raised):
            return Mismatch("shape-function", f"the shape function raised {describe_raised(found)}")
    agrees = len(partial) == len(expected) and all(
        shape_matches(e[0], p[0]) and e[1] == p[1] for e, p in zip(expected, partial, strict=True)
    )
    if full != expected or not agrees:
        return Mismatch(
            "shape-function",
            f"the shape function gives {full if full != expected else partial}, expected {expected}",
        )
    return None
