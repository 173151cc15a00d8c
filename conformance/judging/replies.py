"""Decides whether a case applies to a mode, and whether a backend's reply to it is right."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec.backend import Mode
from opspec.codegen.derive.steps import rule_id
from opspec.codegen.language.expressions import Stage
from opspec.codegen.model import Op
from opspec.conformance.case import Case
from opspec.conformance.expected.expectation import Expectation, shape_matches
from opspec.conformance.expected.interpreter import Broken
from opspec.conformance.judging.comparison import Mismatch, compare
from opspec.conformance.judging.curvature import curvature_mismatch
from opspec.conformance.judging.gradients import GradientCheck
from opspec.conformance.running.protocol import Foreign, Raised, Reply
from opspec.conformance.running.requests import Subject
from opspec.conformance.tensors import arrays_in, cast, dtype_of, exact, is_inexact

_MOST_TANGENTS = 48


def _suits_tangents(case: Case) -> bool:
    """Each element costs a run. Each tangent is rounded, which a gradient in half precision is not."""
    sources = [a for name in case.op.gradient for a in arrays_in(case.arguments.get(name))]
    is_wide = all(dtype_of(source) in ("float32", "float64") for source in sources)
    return bool(sources) and is_wide and sum(source.size for source in sources) <= _MOST_TANGENTS


def applies(expectation: Expectation, mode: Mode, subject: Subject) -> bool:
    """Whether the spec says what the case does in this mode."""
    case, verdict = expectation.case, expectation.verdict
    if not subject.is_binding and (verdict.broken or expectation.unfit):
        return False
    if mode.traces and (
        expectation.unfit or any(dtype_of(a) not in dtypes.ALL for a in case.arrays)
    ):
        return (
            False  # The caller's own tracing would narrow or refuse these before the op saw them.
        )
    if (mode.symbolic or mode.batched) and not verdict.runs:
        return False  # The message would show other sizes than the case has.
    waits = Stage.SHAPE if mode.open_shapes else Stage.VALUES
    if (
        mode.traces
        and not verdict.runs
        and len(verdict.broken) > 1
        and verdict.broken[0].stage >= waits
    ):
        return False  # Which rule comes first depends on what is known while tracing.
    if mode.gradient:
        gives_outputs = (
            verdict.runs
            and not expectation.unfit
            and (not verdict.broken or mode.value_rules == "compiled")
        )
        sources = [
            dtype_of(a) for name in case.op.gradient for a in arrays_in(case.arguments.get(name))
        ]
        if mode.derivative != "reverse":
            return gives_outputs and _suits_tangents(case)
        return (
            gives_outputs and bool(sources) and all(dtype in dtypes.FLOATING for dtype in sources)
        )
    return True


def judge(expectation: Expectation, mode: Mode, reply: Reply, subject: Subject) -> Mismatch | None:
    verdict = expectation.verdict
    if reply.raised and (misfit := _kernel_misfit(expectation.case.op, reply.raised, subject)):
        return misfit
    if verdict.broken and (not verdict.runs or mode.value_rules != "compiled"):
        mismatch = error_mismatch(expectation.case.op.name, verdict.broken[0], mode, reply.raised)
    elif expectation.unfit:
        refusal = Broken(
            rule_id(expectation.unfit, "fits"),
            "OutOfRangeError",
            reply.raised.text if reply.raised else "",
        )
        mismatch = error_mismatch(expectation.case.op.name, refusal, mode, reply.raised)
    elif reply.raised:
        mismatch = Mismatch("exception", f"raised {describe_raised(reply.raised)}")
    else:
        mismatch = outputs_mismatch(expectation, mode, reply, subject)
    if reply.modified and not mismatch:
        return Mismatch(
            "input-modified", f"the call changed its input tensor number {reply.modified[0] + 1}"
        )
    return mismatch or _shape_function(expectation, mode, reply)


def _kernel_misfit(op: Op, raised: Raised, subject: Subject) -> Mismatch | None:
    """Python's own complaint about a kernel's parameters names neither the caller nor the call."""
    name = re.split("[:.]", op.kernels.get(subject.backend.name, op.name))[-1]
    complaint = re.search(rf"\b{re.escape(name)}\(\) (takes|missing|got) .*", raised.text)
    # From inside the kernel's module, it is about another function of the same name.
    inside = re.search(rf"[/\\]{op.family}\.py:\d+$", raised.where)
    if not (subject.is_binding and raised.type == "TypeError" and complaint) or inside:
        return None
    arguments = ["state"] * bool(op.effects) + [formula.source for formula in op.kernel_arguments]
    arguments += [f"{rule.mask}=..." for rule in op.rules if rule.mask]
    return Mismatch(
        "exception",
        f"the kernel's parameters do not fit: {complaint[0]}; the binding calls {name}({', '.join(arguments)})",
    )


def outputs_mismatch(
    expectation: Expectation, mode: Mode, reply: Reply, subject: Subject
) -> Mismatch | None:
    mismatch = _outputs(expectation, reply, subject)
    if mode.gradient and not mismatch:
        check = GradientCheck.of(expectation)
        mismatch = check.mismatch(reply.gradients)
        if reply.hessian is not None and not mismatch:
            return curvature_mismatch(check, reply.hessian)
    return mismatch


def describe_raised(raised: Raised) -> str:
    text = " ".join(raised.text.split())
    text = text if len(text) < 700 else f"{text[:250]} ... {text[-450:]}"
    return f"{raised.type}: {text}" + (f" [{raised.rule}]" if raised.rule else f" ({raised.where})")


def error_mismatch(op: str, broken: Broken, mode: Mode, raised: Raised | None) -> Mismatch | None:
    wanted = f"{broken.error}: {broken.message} [{broken.rule}]"
    if raised is None:
        return Mismatch("missing-error", f"raised nothing, expected {wanted}")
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
        right, wanted = False, f"the graph's own error, naming {op} and {broken.rule}"
    else:
        right = (raised.type, raised.op, raised.rule) == (broken.error, op, broken.rule) and (
            mode.open_shapes or raised.text == broken.message
        )
    return (
        None
        if right
        else Mismatch("wrong-error", f"raised {describe_raised(raised)}, expected {wanted}")
    )


def flatten_outputs(expectation: Expectation, outputs: Any) -> list[Any] | Mismatch:
    """The output tensors in order, once the outputs are seen to have the spec's structure."""
    declared = expectation.case.op.outputs
    if len(declared) > 1 and not (isinstance(outputs, tuple) and len(outputs) == len(declared)):
        return Mismatch("structure", f"expected a tuple of {len(declared)} outputs")
    if not declared and outputs is not None:
        return Mismatch("structure", "expected no outputs")
    tensors: list[Any] = []
    for position, output in enumerate(declared):
        value = outputs[position] if len(declared) > 1 else outputs
        if output.kind == "tensor":
            if isinstance(value, tuple) != bool(output.loop):
                return Mismatch(
                    "structure",
                    f"{output.name} must be {'a list of tensors' if output.loop else 'one tensor'}",
                )
            tensors += value if output.loop else [value]
        elif output.accuracy.kind != "opaque" and not _same_structure(
            value, expectation.results[position]
        ):
            return Mismatch(
                "value", f"{output.name} is {value!r}, expected {expectation.results[position]!r}"
            )
    if len(tensors) != len(expectation.wanted):
        return Mismatch(
            "structure", f"got {len(tensors)} tensors, expected {len(expectation.wanted)}"
        )
    for wanted, tensor in zip(expectation.wanted, tensors, strict=True):
        if not isinstance(tensor, np.ndarray):
            found = tensor.type if isinstance(tensor, Foreign) else type(tensor).__name__
            return Mismatch(
                "structure", f"{wanted.name} is a {found}, not one of the backend's tensors"
            )
    return tensors


def _same_structure(found: Any, wanted: Any) -> bool:
    if isinstance(wanted, tuple):
        return (
            isinstance(found, tuple)
            and len(found) == len(wanted)
            and all(map(_same_structure, found, wanted))
        )
    if isinstance(wanted, np.ndarray):
        return isinstance(found, np.ndarray) and (found.dtype, found.shape, found.tobytes()) == (
            wanted.dtype,
            wanted.shape,
            wanted.tobytes(),
        )
    return type(found) is type(wanted) and bool(found == wanted)


def _outputs(expectation: Expectation, reply: Reply, subject: Subject) -> Mismatch | None:
    names = tuple(output.name for output in expectation.case.op.outputs)
    if subject.is_binding and len(names) > 1 and reply.fields != names:
        return Mismatch("structure", f"expected a named tuple of {', '.join(names)}")
    tensors = flatten_outputs(expectation, reply.outputs)
    if isinstance(tensors, Mismatch):
        return tensors
    stated = _stated_tensors(expectation)
    for number, wanted in enumerate(expectation.wanted):
        if (
            stated
            and wanted.terms is None
            and wanted.values is not None
            and not expectation.narrows
        ):
            wanted = replace(wanted, values=stated[number], shape=stated[number].shape)
        if mismatch := compare(tensors[number], wanted, lambda: expectation.bounds[number]):  # noqa: B023
            return mismatch
    return None


def _stated_tensors(expectation: Expectation) -> list[Any]:
    stated = expectation.case.stated
    outputs = (
        (stated.compiled if expectation.verdict.broken else stated.outputs) if stated else None
    )
    tensors = [
        a
        for o in expectation.case.op.outputs
        if outputs and o.kind == "tensor"
        for a in arrays_in(outputs[o.name])
    ]
    return tensors if len(tensors) == len(expectation.wanted) else []


def _shape_function(expectation: Expectation, mode: Mode, reply: Reply) -> Mismatch | None:
    """With every dimension given it must be exact. With open ones it may know less, but nothing false."""
    verdict, op = expectation.verdict, expectation.case.op
    if not reply.described:
        return None
    full, partial = reply.described
    if not verdict.runs:
        broken = next(broken for broken in verdict.broken if broken.stage != Stage.VALUES)
        mismatch = error_mismatch(op.name, broken, mode, full if isinstance(full, Raised) else None)
        return mismatch and Mismatch("shape-function", f"the shape function {mismatch.message}")
    wanted = [
        (shape, dtype) for o in op.outputs if o.shape for dtype, shape, _ in verdict.describe(o, op)
    ]
    for found in (full, partial):
        if isinstance(found, Raised):
            return Mismatch("shape-function", f"the shape function raised {describe_raised(found)}")
    agrees = len(partial) == len(wanted) and all(
        shape_matches(w[0], p[0]) and w[1] == p[1] for w, p in zip(wanted, partial, strict=True)
    )
    if full != wanted or not agrees:
        return Mismatch(
            "shape-function",
            f"the shape function gives {full if full != wanted else partial}, expected {wanted}",
        )
    return None


def judge_reference(expectation: Expectation) -> Mismatch | None:
    """Whether the model and the reference say what an example or a golden vector states."""
    stated, broken = expectation.case.stated, expectation.verdict.broken
    assert stated
    first = (broken[0].rule, broken[0].error) if broken else (None, None)
    if stated.rule != first[0] or stated.error not in (None, first[1]):
        says = f"{stated.error or 'an error'} [{stated.rule}]" if stated.rule else "no error"
        gives = (
            f"{broken[0].error}: {broken[0].message} [{broken[0].rule}]" if broken else "no error"
        )
        return Mismatch(
            "wrong-error", f"{expectation.case.label} has {says}, but the spec gives {gives}"
        )
    outputs = stated.compiled if broken else stated.outputs
    if outputs is None or not expectation.verdict.runs:
        return None
    ordered = tuple(outputs[output.name] for output in expectation.case.op.outputs)
    tensors = flatten_outputs(
        expectation, ordered if len(ordered) > 1 else next(iter(ordered), None)
    )
    if isinstance(tensors, Mismatch):
        return tensors
    # An example's numbers are typed in decimals, so they are taken as right to about six digits.
    typed = expectation.case.label.startswith("example")
    for number, (tensor, wanted) in enumerate(zip(tensors, expectation.wanted, strict=True)):

        def bound(number: int = number, tensor: Any = tensor) -> Any:
            digits = (
                np.nan_to_num(np.abs(exact(tensor)), posinf=0) * 5e-6
                if typed and is_inexact(dtype_of(tensor))
                else 0
            )
            return expectation.bounds[number] + cast(digits, "float64")

        if mismatch := compare(tensor, wanted, bound):
            return Mismatch(
                mismatch.check,
                f"{expectation.case.label} disagrees with the reference: its {mismatch.message}",
            )
    return None
