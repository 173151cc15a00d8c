"""Records a function of NumPy's arrays on a tape, with its backward pass if gradients are wanted.

The function computes in float64, as it does on intervals. So only its own casts have narrower dtypes
on the tape, and the recorded run is the exact one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opspec._base import dtypes
from opspec.conformance.accuracy.intervals.array import needs_uint64
from opspec.conformance.accuracy.numpy_api.followed import dispatching
from opspec.conformance.accuracy.precision import Precision
from opspec.conformance.accuracy.sampling.arrays import Arrays
from opspec.conformance.accuracy.sampling.in_numpy.array import Recorded, as_float, lifted, widened
from opspec.conformance.accuracy.sampling.in_numpy.backward import gradients
from opspec.conformance.accuracy.sampling.in_numpy.blocks import (
    Block,
    Blocks,
    Share,
    adding_to,
    current,
)
from opspec.conformance.accuracy.sampling.in_numpy.dispatch import DISPATCH
from opspec.conformance.accuracy.sampling.tape import Decisions, Input, Tape
from opspec.conformance.tensors import Array, dtype_of, is_inexact

#: From a followed array for each input, a value for each output.
Function = Callable[[list[Any]], Sequence[ArrayLike]]


@dataclass(frozen=True)
class Differentiation:
    """Asks for gradients in place of a function's outputs."""

    #: The numbers of the inputs to differentiate by.
    sources: Sequence[int]
    #: One for each output, or None.
    cotangents: Sequence[Array | None]
    #: Whether a kernel puts them together from derivatives in forward mode.
    by_tangents: bool = False


@dataclass(frozen=True)
class Recording:
    #: Its outputs are numbered from 0.
    tape: Tape
    #: Their exact values.
    values: list[Array]
    #: The outputs that the function ends by casting.
    casts: frozenset[int]
    #: How many elements all of its steps make.
    elements: int
    #: Whether its gradients are one choice among several, since an element is tied for an extreme.
    has_tie: bool


def _input(array: Array, keeps_uint64: bool = False) -> Block:
    """The tape holds the array as it is, which takes less memory than its float64 copy."""
    dtype = dtype_of(array) if is_inexact(dtype_of(array)) else None
    return current().add(Input(), lambda: [widened(array, keeps_uint64)], [], dtype)[0]


def record(
    function: Function,
    inputs: Sequence[Array],
    differentiation: Differentiation | None = None,
    forced: Decisions | None = None,
    locate: Callable[[], str] = str,
) -> Recording:
    """`locate` is that of `Blocks`. Raises Unsupported, or whatever the function does."""
    tape = Tape(Arrays(), forced or {})
    storage = Precision.of(map(dtype_of, inputs), [], dtypes.DEFAULT_LEVEL).storage
    blocks, keeps_uint64 = Blocks(tape, storage.largest, locate), needs_uint64(inputs)
    with adding_to(blocks), dispatching(DISPATCH), np.errstate(all="ignore"):
        given = [_input(array, keeps_uint64) for array in inputs]
        sources = [given[n] for n in differentiation.sources] if differentiation else []
        for source in sources:
            source.needs_gradient = True
        results = function(list(map(Recorded, given)))
        if differentiation:
            pairs = zip(results, differentiation.cotangents, strict=True)
            seeds = [
                Share(as_float(result).block, Recorded(_input(cotangent)))
                for result, cotangent in pairs
                if cotangent is not None
            ]
            outputs = gradients(seeds, sources)
        else:
            outputs = [lifted(result).block for result in results]
    tape.outputs = {n: output.number for n, output in enumerate(outputs)}
    casts = frozenset(n for n, output in enumerate(outputs) if output.is_cast)
    values = [output.value for output in outputs]
    return Recording(tape, values, casts, blocks.elements, blocks.has_tie)
