"""The values that a reference in NumPy has made so far, and the steps that made them.

A block is one value of the tape, and never changes. Its elements can be given ids, by which an array
refers to them however it is viewed or assigned to. The id 0 stands for a zero, as in NumPy's padding.
"""

from __future__ import annotations

import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opspec.conformance.accuracy.precision import Unsupported
from opspec.conformance.accuracy.sampling.tape import Constant, Input, Jump, Kind, Ranking, Tape
from opspec.conformance.tensors import Array


@dataclass(eq=False)
class Block:
    #: Its value's number on the tape.
    number: int
    value: Array
    #: Whether another run could give it other elements: it is floating, or comes from floats.
    varies: bool
    needs_gradient: bool = False
    #: Whether it is the result of a cast, or has only elements of such results.
    is_cast: bool = False
    #: If it is `np.exp` of a block, that block.
    exponent: Block | None = None
    first_id: int | None = None


@dataclass(frozen=True)
class Share:
    """A term of a block's cotangent."""

    block: Block
    #: A recorded array. It may be larger than the block, if that was broadcast.
    cotangent: Any
    #: For each of its elements, a flat place in the block. None if they simply line up.
    places: Any = None


#: From the cotangent of each of a step's results, or None, the shares of its operands.
Backward = Callable[..., Iterable[Share]]


def is_floating(value: Array) -> bool:
    return value.dtype.kind in "fc"


@dataclass
class Blocks:
    tape: Tape
    #: The largest number that the dtype of the inputs holds.
    largest: float
    #: Names the line of the reference that is running, in brackets after a space.
    locate: Callable[[], str]
    #: The steps that bear on a gradient, in order.
    history: list[tuple[Sequence[Block], Backward]] = field(default_factory=list)
    #: How many elements all blocks have.
    elements: int = 0
    #: Whether a gradient has passed through a `maximum` or a `minimum` of equal numbers.
    has_tie: bool = False
    _with_ids: list[Block] = field(default_factory=list)
    #: The first id of each of those, and then the next one that is free.
    _first_ids: array.array[int] = field(default_factory=lambda: array.array("q", [1]))

    def add(
        self,
        kind: Kind,
        compute: Callable[..., Sequence[Array]],
        operands: Sequence[Block],
        dtype: str | None = None,
        title: str = "",
    ) -> list[Block]:
        """Run a step and put it on the tape. `dtype` is its result's in the reference, if narrow.

        `compute` must not refer to a block, or the tape would keep all of the recorded run.
        """
        values = compute(*(x.value for x in operands))
        varies = any(x.varies for x in operands) or any(map(is_floating, values))
        if not varies:
            kind, compute, operands = Input(), _giving(values), []
        dtypes = [dtype or value.dtype.name for value in values]
        numbers = self.tape.add(kind, compute, [x.number for x in operands], dtypes, title)
        if isinstance(kind, Jump | Ranking):
            values = self.tape.decide(values)
        self.elements += sum(value.size for value in values)
        return [Block(*pair, varies) for pair in zip(numbers, values, strict=True)]

    def constant(self, value: Array) -> Block:
        return self.add(Constant(), lambda: [value.copy()], [])[0]

    def differentiable(
        self, results: Sequence[Block], operands: Iterable[Block], backward: Backward
    ) -> None:
        """Note how to differentiate a step, if it bears on a gradient."""
        if not self.tape.in_backward_pass and any(x.needs_gradient for x in operands):
            for result in results:
                result.needs_gradient = is_floating(result.value)
            self.history.append((results, backward))

    def ids_of(self, block: Block) -> Array:
        if block.first_id is None:
            block.first_id = self._first_ids[-1]
            self._with_ids.append(block)
            self._first_ids.append(block.first_id + block.value.size)
        ids = np.arange(block.first_id, block.first_id + block.value.size)
        return ids.reshape(block.value.shape)

    def owners(self, ids: ArrayLike) -> Any:
        """Return for each id a key for `owner`, or -1 for a zero."""
        return np.searchsorted(np.frombuffer(self._first_ids, np.int64), ids, "right") - 1

    def owner(self, key: int) -> tuple[Block, int]:
        """Return a block and its first id."""
        return self._with_ids[key], self._first_ids[key]


def _giving(values: Sequence[Array]) -> Callable[[], Sequence[Array]]:
    return lambda: values


_current: ContextVar[Blocks] = ContextVar("blocks")


def current() -> Blocks:
    if (blocks := _current.get(None)) is None:
        raise Unsupported("a value that was kept from an earlier call")
    return blocks


@contextmanager
def adding_to(blocks: Blocks) -> Iterator[None]:
    token = _current.set(blocks)
    try:
        yield
    finally:
        _current.reset(token)
