"""A reference as a flat list of steps, which can be run again in float64 with noise.

A recorder runs the reference once in its own framework, and notes each operator as a function that
calls that very operator on float64 arrays. So nothing here knows what an operator computes. A step's
*kind* says only how it rounds.

Values are numbered, and each is made once. No step changes its operands, and a step that is not a
`Move` or an `Input` returns memory of its own, to which noise may be added in place.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from opspec.conformance.accuracy.sampling.arrays import Arrays, Tensor


@dataclass(frozen=True)
class Input:
    """Gives an argument, a cotangent or another tensor whose values are exact."""


@dataclass(frozen=True)
class Constant:
    """Gives numbers that a kernel holds only as nearly as the step's dtype can, such as 0.1."""

    #: Whether the framework has rounded them already, so that a kernel may hold them more exactly.
    is_rounded: bool = False


@dataclass(frozen=True)
class Move:
    """Moves, selects or negates elements, or computes on integers alone.

    It rounds only if its result's dtype does not hold its operands, as in a cast to half precision.
    """

    #: Whether it takes the greater or the lesser of each pair of elements, as a ReLU or a clamp does.
    has_kink: bool = False


@dataclass(frozen=True)
class Mark:
    """Returns its operand, which a kernel may round to `dtype` or else to that of its inputs."""

    dtype: str | None


@dataclass(frozen=True)
class Elementwise:
    #: A key of `rounding.UNITS`: the name of the function in NumPy or SciPy.
    function: str
    #: How often the framework rounds on its way to a result in half precision.
    roundings: int = 1


@dataclass(frozen=True)
class Sum:
    """Gives one result whose elements are sums: a reduction, a scan, a scatter or a product.

    The step must be a plain sum, with no division or scale, and must take float32 operands too.
    """

    #: How many terms an element has. None if that differs by element, as in a scatter.
    terms: int | None
    #: Whether each term is a product of elements of its floating operands. If not, each is an
    #: element of one of them.
    is_product: bool = False
    #: An axis of the first operand that is summed over, if there is one.
    axis: int | None = None
    #: Whether the operator itself keeps its running sum in the result's dtype.
    accumulates_in_result: bool = False


@dataclass(frozen=True)
class Jump:
    """A step whose results jump: a comparison, `floor`, a cast to integers or to 8 bits."""

    #: Whether it tests two operands for being equal, or unequal.
    is_equality: bool = False


@dataclass(frozen=True)
class Ranking:
    """Gives the indices of its one operand's greatest or least elements along `axis`.

    The result keeps that axis, with a length of 1 for an argmax. The values are another step's.
    """

    axis: int
    is_descending: bool
    #: Whether the indices must come in their elements' order.
    is_sorted: bool = True
    #: Whether the first of equal elements must come first.
    is_stable: bool = True


@dataclass(frozen=True)
class Opaque:
    """Any other operator, such as an FFT or a solve. It is taken to be backward stable."""

    #: Whether it is a Fourier transform.
    is_transform: bool = False
    #: Whether it factors its first operand, one of NumPy's arrays, by Gaussian elimination.
    eliminates: bool = False


@dataclass(frozen=True)
class Guard:
    """Has no result. It raises `Diverged` if its operands would lead the reference another way.

    A recorder adds one wherever integers or bools become a size, or steer control flow.
    """


Kind: TypeAlias = (
    Input | Constant | Move | Mark | Elementwise | Sum | Jump | Ranking | Opaque | Guard
)
#: The results of each `Jump` and `Ranking`, by its number among those steps.
Decisions: TypeAlias = Mapping[int, Sequence[Tensor]]


class Diverged(Exception):
    """A run has decided otherwise than the recorded one, so the rest of the tape is not its own."""


@dataclass(frozen=True)
class Step:
    kind: Kind
    #: From the operands' values, those of the results. Floats are float64 or complex128.
    compute: Callable[..., Sequence[Tensor]]
    operands: tuple[int, ...]
    results: tuple[int, ...]
    in_backward_pass: bool
    #: For a refusal: the operator, and the line of the reference that calls it.
    title: str
    #: For a `Jump` or a `Ranking`, its key in `Decisions`.
    decision: int | None = None


@dataclass
class Tape:
    arrays: Arrays
    #: The decisions that the recorder is to take in place of its own.
    forced: Decisions = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    #: For each value, the dtype that it has in the reference.
    dtypes: list[str] = field(default_factory=list)
    #: The decisions that the recorded run took.
    taken: dict[int, Sequence[Tensor]] = field(default_factory=dict)
    #: The values to judge, by name: results, and then gradients.
    outputs: dict[Any, int] = field(default_factory=dict)
    #: The recorder sets this before it records the backward pass.
    in_backward_pass: bool = False

    def add(
        self,
        kind: Kind,
        compute: Callable[..., Sequence[Tensor]],
        operands: Sequence[int],
        dtypes: Sequence[str],
        title: str = "",
    ) -> tuple[int, ...]:
        """Append a step, and return the numbers of its results."""
        results = tuple(range(len(self.dtypes), len(self.dtypes) + len(dtypes)))
        self.dtypes += dtypes
        decision = len(self.taken) if isinstance(kind, Jump | Ranking) else None
        self.steps.append(
            Step(kind, compute, tuple(operands), results, self.in_backward_pass, title, decision)
        )
        return results

    def decide(self, own: Sequence[Tensor]) -> Sequence[Tensor]:
        """Note the results of the `Jump` or `Ranking` just added, in the form that `compute` gives.

        Returns `own`, or the forced results. The recorder must go on with those.
        """
        forced = self.forced.get(number := len(self.taken))
        fits = forced is not None and [x.shape for x in forced] == [x.shape for x in own]
        self.taken[number] = forced if forced is not None and fits else own
        return self.taken[number]


#: Records the reference anew, taking these decisions.
Recorder: TypeAlias = Callable[[Decisions], Tape]
