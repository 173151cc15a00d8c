"""Tells a runtime's faults from what it does not support, and from what its own definition allows."""

from __future__ import annotations

import inspect
import pkgutil
import re
from collections.abc import Mapping

import numpy as np

from opspec._base.declarations import LEFT_OUT, differences_of
from opspec.conformance.case import Value
from opspec.conformance.natives import NoCounterpart
from opspec.conformance.protocol import Raised

#: How a report's reasons begin for the cases that are neither passes nor faults.
DIFFERENCE, UNSUPPORTED, NO_COUNTERPART = "difference: ", "unsupported: ", "no counterpart: "
NOT_MAPPED = f"{NO_COUNTERPART}the op has no mapping"

_REFUSING_TYPES = (
    "NotImplemented",
    "Unimplemented",
    "SkipTest",
    "Unsupported",
    "BackendIsNotSupposedToImplementIt",
)
_REFUSING_WORDS = re.compile(
    r"unsupported|unimplemented|(not|n't|no) (yet |currently |been )*(support|implement)|NOT_IMPLEMENTED"
    r"|not \w+ \w+ or supported|only (currently )?(support|implement|accept)|supports? only|does not accept dtype"
    # ONNX Runtime has no arrays of the narrow floats. OpenVINO and TensorFlow say it in their own ways.
    r"|can't be converted to MLDataType|No corresponding Numpy type|No conversion rule found"
    r"|Input element type must be|attribute must be set to|(Batch size|Channel count) is zero"
    r"|not in the list of allowed values|Could not find device for node|No registered '\w+' OpKernel",
    re.IGNORECASE,
)
_LONGEST = 160


def refusal(raised: Raised, dtypes: frozenset[str]) -> str:
    """Return the reason for not judging a call that has raised, or nothing if that is a fault."""
    if LEFT_OUT in raised.text:
        return f"{NO_COUNTERPART}the mapping leaves the call out"
    if raised.type == NoCounterpart.__name__:
        return f"{NO_COUNTERPART}{raised.text}"
    lines = raised.text.strip().splitlines()
    said = [line for line in lines if _REFUSING_WORDS.search(line)]
    if not (said or any(name in raised.type for name in _REFUSING_TYPES)):
        return ""
    text = " ".join([*said, *lines, raised.type][0].split())
    return f"{UNSUPPORTED}{', '.join(sorted(dtypes))}: {text[:_LONGEST]}"


def open_results(
    _worker: object, target: str, names: Mapping[str, Value]
) -> list[tuple[str, Value]]:
    """Return the reason and the masks of each of a mapping's differences. This runs in its worker."""
    found = []
    for each in differences_of(pkgutil.resolve_name(target)):
        with np.errstate(all="ignore"):
            masks = each.where(**{n: names[n] for n in inspect.signature(each.where).parameters})
        found.append((each.reason, masks))
    return found
