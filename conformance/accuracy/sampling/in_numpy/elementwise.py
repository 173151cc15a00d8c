"""Records ufuncs, choices and conversions, each with its vector-Jacobian products.

The derivatives are those of the intervals' table. A complex one is conjugated, as in PyTorch.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from opspec._base import dtypes
from opspec.conformance.accuracy.intervals.elementwise import RULES
from opspec.conformance.accuracy.numpy_api.calls import UFUNCS
from opspec.conformance.accuracy.numpy_api.composites import conjugate
from opspec.conformance.accuracy.numpy_api.followed import AnyArray, alike
from opspec.conformance.accuracy.precision import Unsupported, format_of
from opspec.conformance.accuracy.sampling.in_numpy.array import (
    Recorded,
    Vjp,
    as_float,
    computed,
    lifted,
    unchanged,
)
from opspec.conformance.accuracy.sampling.in_numpy.blocks import Share, current
from opspec.conformance.accuracy.sampling.rounding import UNITS
from opspec.conformance.accuracy.sampling.tape import Elementwise, Jump, Kind, Mark, Move
from opspec.conformance.tensors import Array, cast

_ORDERS = ("less", "less_equal", "greater", "greater_equal", "signbit")
_KINDS: dict[str, Kind] = {
    **{name: Elementwise(name) for name in UNITS},
    "float_power": Elementwise("power"),
    **dict.fromkeys(("deg2rad", "radians", "rad2deg", "degrees"), Elementwise("divide")),
    **dict.fromkeys(("negative", "positive", "conjugate", "absolute", "fabs"), Move()),
    **dict.fromkeys(("maximum", "fmax", "minimum", "fmin"), Move(has_kink=True)),
    **dict.fromkeys(("isnan", "isinf", "isfinite"), Move()),
    **dict.fromkeys((*_ORDERS, "floor", "ceil", "trunc", "rint", "sign"), Jump()),
    **dict.fromkeys(("equal", "not_equal"), Jump(is_equality=True)),
}


def scaled(cotangent: Any, derivative: ArrayLike) -> Recorded:
    """Multiply. What does not reach the outputs has no gradient, even where its derivative is infinite."""

    def product(a: Array, b: Array) -> Array:
        result = a * b
        return np.where(a == 0, 0, result) if np.isnan(result).any() else result

    return computed(Elementwise("multiply"), product, [cotangent, conjugate(as_float(derivative))])


def _vjp(derivative: Callable[..., ArrayLike] | int) -> Vjp | None:
    if callable(derivative):
        return lambda cotangent, *kept: scaled(cotangent, derivative(*kept))
    return {0: None, 1: unchanged, -1: lambda cotangent, *_: -cotangent}[derivative]


def _by_choice(is_first: Callable[[AnyArray, AnyArray], AnyArray]) -> list[Vjp | None]:
    def is_chosen(a: Recorded, b: Recorded) -> Any:
        current().has_tie |= bool((a.value == b.value).any())
        return is_first(a, b) | np.isnan(b)

    return [
        lambda g, y, a, b: np.where(is_chosen(a, b), g, 0),
        lambda g, y, a, b: np.where(is_chosen(a, b), 0, g),
    ]


def _partial_by_base(y: Recorded, a: Recorded, b: Recorded) -> AnyArray:
    """A whole exponent must stay whole, or a negative base would give NaN."""
    is_whole = np.array_equal(b.value, np.rint(b.value))
    less = computed(Move() if is_whole else Elementwise("subtract"), lambda x: x - 1, [b])
    return np.where(b == 0, 0, b * a**less)


_VJPS: dict[str, list[Vjp | None]] = {
    **{name: list(map(_vjp, rule.partials)) for name, rule in RULES.items()},
    "divide": [_vjp(lambda y, a, b: 1 / b), _vjp(lambda y, a, b: -y / b)],
    **{
        name: [_vjp(_partial_by_base), _vjp(RULES[name].partials[1])]
        for name in ("power", "float_power")
    },
    "arccosh": [_vjp(lambda y, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1)))],
    "conjugate": [lambda cotangent, *_: conjugate(cotangent)],
    **{name: [lambda g, y, x: np.where(x < 0, -g, g)] for name in ("absolute", "fabs")},
    **{name: _by_choice(np.greater) for name in ("maximum", "fmax")},
    **{name: _by_choice(np.less) for name in ("minimum", "fmin")},
}


def nan_for_infinity(value: Array) -> Array:
    """Libraries differ in what complex arithmetic makes of an infinity, so it may be anything."""
    is_finite = np.isfinite(value)
    lost = complex(math.nan, math.nan) if value.dtype.kind == "c" else math.nan
    return value if is_finite.all() else np.where(is_finite, value, lost)


def _of_complex(ufunc: np.ufunc, operands: list[Recorded]) -> Recorded:
    name, z = ufunc.__name__, operands[0]

    def function(*values: Array) -> Array:
        return ufunc(*map(nan_for_infinity, values))

    if name == "absolute":
        return computed(Elementwise("hypot"), function, [z], [lambda g, y, z: g * np.sign(z)])
    if name == "sign":
        return z / np.where((size := np.abs(z)) == 0, 1, size)
    kind = _KINDS[name]
    is_plain = name in ("add", "subtract") or not isinstance(kind, Elementwise)
    return computed(kind, ufunc if is_plain else function, operands, _VJPS.get(name, ()))


def _add(first: Recorded, second: Recorded) -> Recorded:
    """Add. For y = c + exp(x), the derivative by x is taken to be y - c.

    That is how frameworks differentiate a sigmoid: as s * (1 - s), from its result.
    """
    a, b = first.block, second.block
    constant, power = (b, a) if a.needs_gradient else (a, b)
    operands, exponent = [Recorded(a), Recorded(b)], power.exponent
    if not exponent or constant.needs_gradient or constant.value.ndim:
        return computed(_KINDS["add"], np.add, operands, _VJPS["add"])
    result = computed(_KINDS["add"], np.add, operands).block

    def backward(cotangent: AnyArray) -> list[Share]:
        return [Share(exponent, scaled(cotangent, Recorded(result) - Recorded(constant)))]

    current().differentiable([result], [exponent], backward)
    return Recorded(result)


def _exp(x: Recorded) -> Recorded:
    exponent = x.block
    result = computed(_KINDS["exp"], np.exp, [Recorded(exponent)], _VJPS["exp"])
    result.block.exponent = exponent
    return result


def _floor_divide(a: Recorded, b: Recorded) -> Recorded:
    """A kernel may round the quotient first, which is as if the dividend were that far off."""
    return computed(Jump(), np.floor_divide, [computed(_KINDS["divide"], np.copy, [a]), b])


def _remainder(a: Recorded, b: Recorded) -> Recorded:
    """The quotient is a decision, so that noise does not wrap the result around."""

    def left_over(a: Array, b: Array, quotient: Array) -> Array:
        own, remainder = np.divmod(a, b)
        return np.where(own == quotient, remainder, remainder + (own - quotient) * b)

    vjps = [unchanged, _vjp(lambda y, a, b, quotient: -quotient)]
    return computed(_KINDS["remainder"], left_over, [a, b, _floor_divide(a, b)], vjps)


_OF_REALS: dict[str, Callable[..., Recorded]] = {
    "add": _add,
    "exp": _exp,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
}


def elementwise(ufunc: np.ufunc, operands: tuple[ArrayLike, ...]) -> AnyArray | None:
    """Record a ufunc. Returns None for one that has no rule."""
    name = ufunc.__name__
    arrays = list(map(truth if name.startswith("logical_") else lifted, operands))
    if ufunc.nout > 1:
        return None
    is_whole = not any(x.is_floating for x in arrays)
    if is_whole and ufunc.resolve_dtypes((*(x.dtype for x in arrays), None))[-1].kind != "f":
        return computed(Move(), ufunc, arrays)
    if name in UFUNCS:
        return UFUNCS[name](*arrays)
    arrays = list(map(as_float, arrays))
    if name == "power" and isinstance(operands[1], int | float) and operands[1] == 2:
        return np.square(arrays[0])
    is_real = all(x.dtype.kind == "f" for x in arrays)
    if is_real and name in _OF_REALS:
        return _OF_REALS[name](*arrays)
    if name not in _KINDS:
        return None
    if not is_real:
        return _of_complex(ufunc, arrays)
    return computed(_KINDS[name], ufunc, arrays, _VJPS.get(name, ()))


def truth(value: ArrayLike) -> Recorded:
    x = lifted(value)
    return x if x.dtype == bool else x != 0


def where(condition: ArrayLike, *branches: ArrayLike) -> Any:
    chooser = truth(condition)
    if not branches:
        return tuple(map(lifted, np.nonzero(chooser.decided())))
    vjps = [
        None,
        lambda cotangent, y, chooser, *_: where(chooser, cotangent, 0),
        lambda cotangent, y, chooser, *_: where(chooser, 0, cotangent),
    ]
    return computed(Move(), np.where, [chooser, *alike(*branches)], vjps)


def _part(function: Callable[[Array], Array], vjp: Vjp, z: Recorded) -> Recorded:
    """NumPy's part is a view. This is not, so a write through it is refused."""
    part = computed(Move(), function, [z], [vjp])
    part.ids.flags.writeable = False
    return part


def real(val: Recorded) -> Recorded:
    return _part(np.real, unchanged, val) if val.dtype.kind == "c" else val


def imag(val: Recorded) -> Recorded:
    return _part(np.imag, lambda cotangent, *_: cotangent * 1j, val)


def angle(z: Recorded, deg: bool = False) -> AnyArray:
    radians = np.arctan2(imag(z), real(z))
    return np.degrees(radians) if deg else radians


def _rounded(name: str, value: Array) -> Array:
    return cast(cast(value, name), "float64")


def converted(value: ArrayLike, dtype: DTypeLike) -> Recorded:
    """Convert as `astype` does. A cast to 16 bits may round, and one to 8 bits must."""
    x, name = lifted(value), np.dtype(dtype).name
    if name == "bool":
        return truth(x).copy()
    if name in dtypes.COMPLEX:
        wide = functools.partial(np.asarray, dtype=np.complex128)
        return computed(Move(), wide, [as_float(x)], [unchanged], name)
    x = real(x)
    if name in dtypes.INTEGER:
        kept = name if name == "uint64" else "int64"
        kind = Jump() if x.is_floating else Move()
        return computed(kind, lambda each: each.astype(name).astype(kept), [x])
    format_of(name)  # This refuses any other dtype.
    if name == "float64":
        return as_float(x).copy()
    if dtypes.TABLE[name].bits > 8:
        result = computed(Move(), np.asarray, [as_float(x)], [_rounding_back(name)], name)
    else:
        rounded = functools.partial(_rounded, name)
        result = computed(Jump(), rounded, [as_float(x)], [unchanged], name)
    result.block.is_cast = True
    return result


def _rounding_back(dtype: str | None) -> Vjp:
    """Return the VJP of a value that may be rounded, as its cotangent may."""
    return lambda cotangent, *_: may_round(cotangent, dtype)


def may_round(value: Recorded, dtype: str | None) -> Recorded:
    if not value.is_floating:
        raise Unsupported("may_round of integers")
    if dtype:
        format_of(dtype)  # This refuses what is no format.
    return computed(Mark(dtype), np.asarray, [value], [_rounding_back(dtype)])
