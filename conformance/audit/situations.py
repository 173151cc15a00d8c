"""Names a difference: its symptom, and its cause, from what is left in a case once it has been shrunk."""

from __future__ import annotations

import numpy as np

from opspec._base import dtypes
from opspec.conformance.case import Case, Value
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.kinds import LARGE
from opspec.conformance.tensors import arrays_in, cast, dtype_of, exact, is_inexact

ORDINARY = "ordinary values"
#: The situations that can explain a result which is nearly right.
OF_ROUNDING = ("a subnormal", "a large size in a narrow dtype", "half precision", ORDINARY)
_OF_INVALID = {
    "empty": "with an empty tensor",
    "64-bit-value": "with a value past 32 bits",
    "negative": "with a negative value",
}


def symptom(expectation: Expectation, outputs: Value) -> str:
    """Name the way in which outputs are wrong, which tells two causes in one case apart."""
    found, expected = arrays_in(outputs), expectation.outputs
    if [array.shape for array in found] != [each.shape for each in expected]:
        return "shape"
    found = [each.specified(array) for array, each in zip(found, expected, strict=True)]
    got, want = (
        np.concatenate([cast(array, "complex128").ravel() for array in arrays])
        for arrays in (found, [cast(each.values, each.dtype) for each in expected])
    )
    with np.errstate(all="ignore"):
        signs = {
            "lost NaN": (np.isnan(want) & ~np.isnan(got)).any(),
            "made NaN": (np.isnan(got) & ~np.isnan(want)).any(),
            "infinity": (np.isinf(got) != np.isinf(want)).any(),
            "rounding": all(is_inexact(each.dtype) for each in expected)
            and 0 < np.nanmax(abs(got - want), initial=0) < np.nanmax(abs(want), initial=0) / 20,
        }
    return next((name for name, present in signs.items() if present), "value")


def situations(expectation: Expectation) -> list[str]:
    """Return the situations that describe the case, the most specific first."""
    case, broken = expectation.case, expectation.analysis.broken
    kinds = case.kinds
    if broken:
        # Data that happens to be large or negative says nothing of how the rule is broken.
        indices = {
            t.name: case.arguments.get(t.name) for t in case.op.inputs if not t.type_variable
        }
        kinds = Case(case.op, indices).kinds | (kinds & {"empty"})
        rule = f"breaks {broken[0].rule}"
        return [
            *(
                f"{rule}, {words}"
                for kind, words in _OF_INVALID.items()
                if kind in kinds and expectation.analysis.runs
            ),
            rule,
        ]
    floats = [exact(array).real for array in case.arrays if is_inexact(dtype_of(array))]
    results = [
        cast(w.values, "complex128")
        for w in expectation.outputs
        if w.values is not None and is_inexact(w.dtype)
    ]
    large = "large" in kinds or any(
        type(value) is int and value >= LARGE for value in case.arguments.values()
    )
    narrow = not case.dtypes.isdisjoint(dtypes.FRAGILE)
    found = {
        "NaN": "nan" in kinds,
        "an infinity": "infinity" in kinds,
        "a subnormal": "subnormal" in kinds,
        "negative zero": "signed-zero" in kinds,
        "an empty tensor": "empty" in kinds,
        "a large size in a narrow dtype": large and narrow,
        "an integer at or past the end of a range": bool(
            kinds & {"64-bit-value", "integer-extreme"}
        ),
        "an infinite result from finite values": any(np.isinf(result).any() for result in results),
        "large values in a narrow dtype": narrow
        and any((np.abs(values) > 100).any() for values in floats),
        "a negative value": "negative" in kinds or any((values < 0).any() for values in floats),
        "a list of several tensors": any(
            t.is_list and len(case.arguments.get(t.name) or ()) > 1 for t in case.op.inputs
        ),
        "half precision": not case.dtypes.isdisjoint(dtypes.LOW_PRECISION),
        "a large size": large,
        "repeated indices or values": "duplicates" in kinds,
        ORDINARY: True,
    }
    return [name for name, present in found.items() if present]
