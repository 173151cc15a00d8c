"""Judges the model and the reference by what an example or a golden vector states."""

from __future__ import annotations

from typing import Any

import numpy as np

from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.judging.comparison import compare
from opspec.conformance.judging.outcome import PASSED, Mismatch, Outcome, failed
from opspec.conformance.judging.replies import flatten_outputs, unjudged_values
from opspec.conformance.tensors import cast, dtype_of, exact, is_inexact


def judge_reference(expectation: Expectation) -> Outcome:
    stated, broken = expectation.case.stated, expectation.verdict.broken
    assert stated
    first = (broken[0].rule, broken[0].error) if broken else (None, None)
    if stated.rule != first[0] or stated.error not in (None, first[1]):
        says = f"{stated.error or 'an error'} [{stated.rule}]" if stated.rule else "no error"
        gives = (
            f"{broken[0].error}: {broken[0].message} [{broken[0].rule}]" if broken else "no error"
        )
        return failed(
            "wrong-error", f"{expectation.case.label} has {says}, but the spec gives {gives}"
        )
    outputs = stated.compiled if broken else stated.outputs
    if outputs is None or not expectation.verdict.runs:
        return PASSED
    ordered = tuple(outputs[output.name] for output in expectation.case.op.outputs)
    tensors = flatten_outputs(
        expectation, ordered if len(ordered) > 1 else next(iter(ordered), None)
    )
    if isinstance(tensors, Mismatch):
        return Outcome(tensors)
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
            return failed(
                mismatch.check,
                f"{expectation.case.label} disagrees with the reference: its {mismatch.message}",
            )
    return Outcome(unchecked=unjudged_values(expectation))
