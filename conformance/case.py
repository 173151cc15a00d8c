"""A case: one call of an op, from a spec's example, a golden vector or the generator."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from opspec._base import dtypes
from opspec.codegen.model import Op
from opspec.conformance.kinds import LARGE, ORDINARY_ELEMENTS, Purpose
from opspec.conformance.layouts import FORMS, kinds_of
from opspec.conformance.tensors import (
    Array,
    arrays_in,
    dtype_of,
    exact,
    float_limits,
    integer_limits,
    is_inexact,
    map_arrays,
)

#: The value of an argument, an output or an expression of the rule language: an array, a number, a
#: bool, a string, bytes, None, or a tuple of these. Only the op's spec says which.
Value: TypeAlias = Any
#: A call's arguments by name. One that is left out takes its default.
Arguments: TypeAlias = Mapping[str, Value]
#: Arguments that are still being built or changed.
ArgumentDict: TypeAlias = dict[str, Value]
T = TypeVar("T")
_Case = TypeVar("_Case", bound="CaseLike")


def as_tuples(value: object) -> Value:
    """Return an attribute's value as a case holds it, with tuples for lists at any depth."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


class CaseFeatures(Protocol):
    """What limitations match and reports count, of a case or of what a function receives of it."""

    @property
    def dtypes(self) -> frozenset[str]:
        """The dtypes of the tensors, and those that attributes name."""

    @property
    def kinds(self) -> frozenset[str]:
        """The edge cases that are present, from `kinds.KINDS`."""


class CaseLike(CaseFeatures, Protocol):
    """The unit that is planned, run and reported: a `Case`, or a `Sequence` of calls with state."""

    @property
    def op(self) -> Op: ...

    @property
    def id(self) -> str:
        """A hash of the contents, which `--case` takes."""

    @property
    def label(self) -> str:
        """Where the case comes from, such as "generated" or "example 1"."""

    @property
    def signature(self) -> str:
        """Equal for cases that can share a compilation."""

    @property
    def size(self) -> int:
        """About the number of input elements, for ordering cases by cost."""

    @property
    def recorded(self) -> RecordedResult | bool | None:
        """True in a condition if the case is an example or a golden vector."""

    @property
    def is_variant(self) -> bool:
        """Whether the case is made from another one, to vary its layout or special values."""


class Memo:
    """A cache of results that depend on one case alone, which backends and modes share.

    A key is the class or function that makes the result, and so gives the result's type. A result
    that differs where 64-bit dtypes are narrowed has the key `(maker, narrows)`.
    """

    def __init__(self) -> None:
        self._results: dict[object, Any] = {}

    def __contains__(self, key: object) -> bool:
        return key in self._results

    def __getitem__(self, key: Callable[..., T] | tuple[Callable[..., T], bool]) -> T:
        return self._results[key]

    def __setitem__(self, key: Callable[..., T] | tuple[Callable[..., T], bool], result: T) -> None:
        self._results[key] = result

    def keep_only(self, maker: Callable[..., object]) -> None:
        """Drop every result but those of `maker`."""
        kept = (maker, (maker, False), (maker, True))
        self._results = {key: result for key, result in self._results.items() if key in kept}


@dataclass(frozen=True)
class RecordedResult:
    """What an example or a golden vector says of its call. Gradients are for cotangents of ones."""

    outputs: Mapping[str, Value] | None = None
    rule: str | None = None
    error: str | None = None
    compiled: Mapping[str, Value] | None = None
    gradients: Mapping[str, Value] | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """One call of an op. Tensors are NumPy arrays, and lists are tuples."""

    op: Op
    arguments: Arguments
    label: str = "generated"
    layout: str = "native"
    recorded: RecordedResult | None = None
    #: Why the case is larger than others, if it is.
    purpose: Purpose | None = None
    memo: Memo = field(default_factory=Memo, init=False, repr=False)

    @cached_property
    def signature(self) -> str:
        """All of the call but its tensors' values: cases that share it share a compilation."""
        return (
            repr(map_arrays(lambda a: (dtype_of(a), a.shape), dict(self.arguments))) + self.layout
        )

    @cached_property
    def id(self) -> str:
        digest = hashlib.sha256(f"{self.op.name} {self.label} {self.signature}".encode())
        for array in self.arrays:
            digest.update(array.tobytes())
        return digest.hexdigest()[:10]

    @cached_property
    def arrays(self) -> list[Array]:
        return arrays_in(dict(self.arguments))

    @cached_property
    def size(self) -> int:
        return sum(array.size + array.ndim for array in self.arrays)

    @cached_property
    def is_large(self) -> bool:
        """Whether a reference in plain loops may be too slow for the case."""
        return bool(self.purpose) or any(array.size > ORDINARY_ELEMENTS for array in self.arrays)

    @property
    def is_variant(self) -> bool:
        """Whether the case repeats another in a new layout, or with special values in a huge row."""
        return self.layout not in FORMS or self.purpose == Purpose.SPECIAL_ROWS

    @cached_property
    def dtypes(self) -> frozenset[str]:
        chosen = [self.arguments.get(attr.name) for attr in self.op.attrs if attr.type == "dtype"]
        return frozenset(
            name for name in [*map(dtype_of, self.arrays), *chosen] if name in dtypes.ALL
        )

    @cached_property
    def kinds(self) -> frozenset[str]:
        """The edge cases that are present, from `kinds.KINDS`."""
        return self.value_kinds | kinds_of(self.layout)

    @cached_property
    def value_kinds(self) -> frozenset[str]:
        """Those of `kinds` that its shapes and values give it."""
        return frozenset(
            kind for array in self.arrays if dtype_of(array) in dtypes.ALL for kind in _kinds(array)
        )


def state_of(case: CaseLike) -> dict[str, object]:
    """Return a case's fields and the features that every run asks for, without its op and its memo."""
    features = {name: getattr(case, name) for name in ("id", "dtypes", "kinds", "size")}
    return {n: value for n, value in (vars(case) | features).items() if n not in ("op", "memo")}


@cache
def _fields_of(kind: type) -> list[str]:
    return [each.name for each in fields(kind) if each.init]


def from_state(kind: type[_Case], op: Op, state: Mapping[str, object]) -> _Case:
    """Return the case whose `state_of` this is."""
    given = {name: state[name] for name in _fields_of(kind) if name != "op"}
    make: Callable[..., _Case] = kind
    vars(case := make(op, **given)).update(state)
    return case


def _repeats(array: Array) -> bool:
    ordered = np.sort(array.flat[:ORDINARY_ELEMENTS])  # NaNs come last, and count as equal.
    return bool(((ordered[1:] == ordered[:-1]) | (ordered[:-1] != ordered[:-1])).any())


def _kinds(array: Array) -> list[str]:
    dtype = dtype_of(array)
    found = {
        "empty": not array.size,
        "size-1": 1 in array.shape,
        "scalar": not array.ndim,
        "large": max(array.shape, default=0) >= LARGE,
    }
    if not any(array.strides):  # One value stands for all, and may stand for billions.
        array = array.flat[:2]
    if array.size and is_inexact(dtype):
        values = exact(array)
        real = values.real
        parts = np.stack([real, values.imag]) if np.iscomplexobj(values) else real
        found |= {
            "nan": np.isnan(real).any(),
            "infinity": np.isinf(real).any(),
            "signed-zero": (np.signbit(real) & (real == 0)).any(),
            "subnormal": (
                (parts != 0) & (np.abs(parts) < float(float_limits(dtype).smallest_normal))
            ).any(),
            "ties": _repeats(real),
        }
    elif array.size and dtype != "bool":
        least, most = int(array.min()), int(array.max())
        found |= {
            "duplicates": _repeats(array),
            "negative": least < 0,
            "integer-extreme": most == integer_limits(dtype)[1]
            or 0 > least == integer_limits(dtype)[0],
            "64-bit-value": most >= 2**32 or least < -(2**31),
        }
    return [kind for kind, present in found.items() if present]
