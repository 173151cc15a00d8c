"""Distributions of tensor values. A *theme* names one, and aims it at one class of fault.

All the tensors of a case usually share a theme, since a fault may need them to agree: a long sum
takes both repeated indices and terms of one sign.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from opspec._base import dtypes
from opspec.conformance.kinds import TILE
from opspec.conformance.tensors import (
    Array,
    cast,
    dtype_of,
    exact,
    float_limits,
    integer_limits,
    narrow_dtype,
)

Random = np.random.RandomState  # Its streams never change, so neither do the cases' ids.

#: plain: no two alike. ties: few distinct values. special: NaN, infinities and signed zeros.
#: extreme: the ends of a dtype's range. piled: one index and one sign, so that sums grow long.
THEMES = ("plain", "ties", "special", "extreme", "piled", "sparse-special")
#: offset: far from zero, and near each other. dominant: one element outweighs its row. tiny: results
#: near zero. masked: whole rows, or their starts, are left out. whole: small whole numbers.
FURTHER_THEMES = ("offset", "dominant", "tiny", "masked", "whole")
#: fraction and above-one: between them, the domains of the usual functions, so that a whole tensor
#: has a gradient. halves: where rounding to a whole number ties. near-ties: a hair off where
#: rounding to a narrow float ties, which shows a cast that rounds twice.
ELEMENTWISE_THEMES = ("fraction", "above-one", "halves", "near-ties")
_NARROW_DIGITS = [float_limits(dtype).nmant + 1 for dtype in dtypes.LOW_PRECISION]
_MOST_CONDITION = 100


def _pick(
    rng: Random,
    pool: Sequence[float] | Array,
    shape: tuple[int, ...],
    dtype: npt.DTypeLike = object,
) -> Array:
    return np.asarray(np.array(pool, dtype)[rng.randint(len(pool), size=shape)], dtype)


def _mix(rng: Random, base: Array, other: Array, share: float) -> Array:
    chosen = np.asarray(rng.random_sample(base.shape) < share)
    if base.size:
        chosen.flat[rng.randint(base.size)] = True
    return np.where(chosen, other, base)


def _masked(rng: Random, shape: tuple[int, ...]) -> Array:
    """Return where to leave out some whole rows, and most of the start or the end of others."""
    if not shape:
        return np.asarray(rng.randint(2) == 0)
    axis = len(shape) - 1 if rng.randint(3) else rng.randint(len(shape))
    if long := [n for n, size in enumerate(shape) if size > TILE]:  # Whole tiles are left out.
        axis = long[rng.randint(len(long))]
    length, rows = shape[axis], (*shape[:axis], 1, *shape[axis + 1 :])
    places = np.arange(length).reshape(-1, *[1] * (len(shape) - 1 - axis))
    kept = _pick(rng, [0, 1, 1, max(length // 8, 1), length // 2, length], rows, int)
    keeps_end = rng.randint(3, size=rows)
    if long and kept.size:  # There may be few rows, so one surely starts with nothing.
        kept.flat[-1], keeps_end.flat[-1] = max(min(kept.flat[-1], length - TILE), 1), True
    return np.asarray(np.where(keeps_end, length - 1 - places, places) >= kept)


def _further_floats(rng: Random, theme: str, normal: Array, finite: bool) -> Array:
    shape = normal.shape
    if theme == "fraction":
        return np.asarray(rng.uniform(0.01, 0.99, shape))
    if theme == "above-one":
        return np.asarray(1.01 + np.exp(2 * normal).clip(0, 50))
    if theme == "halves":
        return np.asarray(np.floor(4 * normal) + 0.5)
    if theme == "near-ties":
        # Each narrow dtype gets its turn, with a tie that goes the other way than the hair.
        digits = np.resize(_NARROW_DIGITS, shape)
        side = _pick(rng, [-1, 1], shape, float)
        return np.asarray(np.copysign(1 + (2 - side) * 2.0**-digits + side * 2.0**-40, normal))
    if theme == "offset":
        return np.asarray(normal + (100, 1000, -100, -1000)[rng.randint(4)])
    if theme == "dominant" and shape:
        place = np.minimum(rng.randint(2 * shape[-1] + 1, size=(*shape[:-1], 1)), shape[-1] - 1)
        return np.where(np.arange(shape[-1]) == place, (30.0, 1000.0)[rng.randint(2)], normal)
    if theme == "tiny":  # The exponentials of the widely spread are tiny too.
        return np.asarray(normal * (1e-6, 1e-4, 12.0)[rng.randint(3)])
    if theme == "masked":
        is_zero = finite or (max(shape, default=0) <= TILE and not rng.randint(4))
        return np.where(_masked(rng, shape), 0.0 if is_zero else -np.inf, normal)
    return np.asarray(rng.randint(-3 * rng.randint(2), 4, shape), float)


def floats(
    rng: Random, theme: str, dtype: str, shape: tuple[int, ...], any_size: bool, finite: bool
) -> Array:
    """Draw floats in a theme, small enough that their sums do not overflow.

    `any_size` lifts that limit, for an op that only moves and compares. `finite` excludes NaN and
    infinities.
    """
    if dtype in dtypes.COMPLEX:
        part = dtypes.real_part(dtype)
        values = np.empty(shape, dtype)
        values.real, values.imag = (
            floats(rng, theme, part, shape, any_size, finite) for _ in range(2)
        )
        return values
    limits, normal = float_limits(dtype), np.asarray(rng.standard_normal(shape))
    not_finite = [] if finite else [math.nan, -math.nan, math.inf, -math.inf]
    if theme in FURTHER_THEMES + ELEMENTWISE_THEMES:
        return cast(_further_floats(rng, theme, normal, finite), dtype)
    if theme == "ties":
        pools = ([-0.0, 0.0, -1.0], [-2.0, -1.0, -0.0, 0.0, 1.0, 2.0, 3.0], [1.0, 2.0])
        return cast(_pick(rng, pools[rng.randint(len(pools))], shape, float), dtype)
    if theme == "special":
        return cast(
            _mix(rng, normal.round(), _pick(rng, [*not_finite, 0.0, -0.0], shape, float), 0.4),
            dtype,
        )
    if theme == "sparse-special":
        one = ([*not_finite, *not_finite[3:]] or [-0.0])[rng.randint(5 if not_finite else 1)]
        return cast(_mix(rng, normal, np.full(shape, one), 0.05), dtype)
    if theme == "piled":
        return cast(np.ones(shape) if rng.randint(2) else rng.uniform(0.5, 1.5, shape), dtype)
    if theme == "extreme" and any_size:
        # A backend without float64 would turn its largest values into infinities.
        most = float(float_limits(narrow_dtype(dtype) if finite else dtype).max)
        step = float(limits.eps)
        tiny = [
            float(limits.smallest_normal),
            float(limits.smallest_subnormal),
            -float(limits.smallest_subnormal),
        ]
        return cast(
            _pick(rng, [most, -most, *tiny, 0.0, 1.0, 1.0 + step, 1.0 + 2 * step], shape, float),
            dtype,
        )
    # Squares of the large values overflow float16, and exponentials overflow float32.
    return cast(
        normal * ((300.0, 300.0, 1e-3)[rng.randint(3)] if theme == "extreme" else 1.0), dtype
    )


def awkward_integers(dtype: str, near: Sequence[int]) -> list[int]:
    """Return the ends of the range, and values that turn into `near` ones if they pass through fewer bits."""
    least, most = integer_limits(dtype)
    aliases = [value + sign * 2**bits for value in near for bits in (8, 16, 32) for sign in (1, -1)]
    pool = [
        least,
        least + 1,
        most,
        most - 1,
        most // 2,
        most // 2 + 1,
        2**24 + 1,
        2**53,
        2**53 + 1,
        *aliases,
    ]
    return [value for value in pool if least <= value <= most]


def between(rng: Random, low: float, high: float, dtype: str, shape: tuple[int, ...]) -> Array:
    """Draw uniformly from `[low, high]`, as far as the dtype reaches."""
    if dtype not in dtypes.INTEGER:
        return cast(rng.uniform(low, high, shape), dtype)
    least, most = integer_limits(dtype)
    low, high = (min(max(math.floor(bound), least), most, 2**62) for bound in (low, max(low, high)))
    return np.asarray(rng.randint(low, high + 1, shape, np.int64)).astype(dtype)


def integers(
    rng: Random, theme: str, dtype: str, shape: tuple[int, ...], landmarks: Sequence[int]
) -> Array:
    """Draw integers in a theme. `landmarks` are the numbers that the op may compare these with."""
    if dtype == "bool" and theme == "masked":
        return np.asarray(_masked(rng, shape) ^ (rng.randint(3) > 0))
    if dtype == "bool":
        return np.asarray(rng.random_sample(shape) < (0.9 if theme == "piled" else 0.5))
    least, most = integer_limits(dtype)
    low, high = min(0, *landmarks), max(1, *landmarks)
    near = [v for mark in (0, *landmarks) for v in (mark - 1, mark, mark + 1) if least <= v <= most]
    if theme in ("ties", "whole", "dominant"):
        return _pick(rng, between(rng, low, high, dtype, (3,)), shape, dtype)
    if theme == "piled":
        return np.full(shape, between(rng, low, high, dtype, ()))
    if theme == "special":
        return cast(_pick(rng, near, shape), dtype)
    if theme == "extreme":
        return cast(
            _mix(
                rng,
                _pick(rng, [0, 1, 2], shape),
                _pick(rng, awkward_integers(dtype, (0, 1)), shape),
                0.7,
            ),
            dtype,
        )
    if theme == "sparse-special":
        return np.sort(between(rng, low - 2, high + 2, dtype, shape), None).reshape(shape)
    drawn = between(rng, low, high, dtype, shape)
    if theme == "masked":
        return np.where(_masked(rng, shape), np.array(max(least, -rng.randint(2)), dtype), drawn)
    if theme == "offset" or high > 2**15:  # An index that is narrowed goes wrong only near the end.
        return _mix(rng, drawn, between(rng, high - high // 32 - 1, high - 1, dtype, shape), 0.5)
    return drawn


def partition(rng: Random, theme: str, total: int, room: Array) -> Array:
    """Draw whole numbers that add up to `total`, each from 0 to its `room`."""
    count = room.size
    if theme == "ties":
        cuts = np.arange(1, count) * total // count
    elif theme == "piled":
        cuts = np.where(np.arange(1, count) > rng.randint(count), total, 0)
    else:
        cuts = rng.randint(total + 1, size=count - 1, dtype=np.int64)
        if theme in ("special", "masked") and cuts.size:  # Many are empty.
            cuts = rng.choice([0, total, *cuts[: count // 3]], cuts.size)
    parts = np.minimum(np.diff(np.sort(cuts), prepend=0, append=total), room.ravel())
    order = rng.permutation(count)
    spare = np.minimum(room.ravel() - parts, total)[order]
    parts[order] += np.diff(np.minimum(np.cumsum(spare), total - parts.sum()), prepend=0)
    return np.asarray(parts.reshape(room.shape))


def distinct(rng: Random, like: Array, low: int | None, high: int) -> Array:
    """Draw values of which none repeats along the last axis, as far as limits and dtype allow."""
    dtype, length = dtype_of(like), like.shape[-1]
    ordered = ascending(like)
    if (ordered[..., 1:] != ordered[..., :-1]).all():
        return like
    is_float = dtype in dtypes.FLOATING
    least, most = integer_limits("int32" if is_float else dtype)
    high = min(high, most, max(4 * length + (low or 0), 0) if high >= most else high)
    low = max(high - 8 * length if low is None else low, least)
    picks = np.sort(rng.randint(max(high - low + 1 - length, 0) + 1, size=like.shape), -1)
    order = rng.random_sample(like.shape).argsort(-1)
    whole = np.minimum(low + np.take_along_axis(picks + np.arange(length), order, -1), high)
    return cast(whole, dtype)


def matrix(rng: Random, kind: str, theme: str, dtype: str, shape: tuple[int, ...]) -> Array:
    """Draw matrices of one of the model's `MATRICES`, with singular values within a factor of 4."""
    if len(shape) < 2 or 0 in shape:
        return cast(rng.uniform(1, 2, shape), dtype)

    def orthonormal(rows: int) -> Array:
        drawn = rng.standard_normal((2, *shape[:-2], rows, min(shape[-2:])))
        return np.linalg.qr(drawn[0] + 1j * drawn[1] if dtype in dtypes.COMPLEX else drawn[0])[0]

    left, is_square = orthonormal(shape[-2]), shape[-2] == shape[-1]
    right = left if kind != "well-conditioned" and is_square else orthonormal(shape[-1])
    sizes = rng.uniform(0.5, 2, (*shape[:-2], 1, min(shape[-2:])))
    sizes *= rng.choice([-1, 1], sizes.shape) if kind == "symmetric" else 1
    scale = {"extreme": 30.0, "tiny": 0.01}.get(theme, 1.0)
    drawn = (left * sizes * scale) @ right.conj().swapaxes(-1, -2)
    return cast((drawn + drawn.conj().swapaxes(-1, -2)) / 2 if right is left else drawn, dtype)


def is_matrix(kind: str, array: Array) -> bool:
    """Say whether an array holds matrices of one of the model's `MATRICES`."""
    if array.ndim < 2 or not array.size:
        return True
    wide = exact(array)
    if wide.dtype == object or not np.isfinite(wide).all():
        return False
    if kind != "well-conditioned" and wide.shape[-1] == wide.shape[-2]:
        is_symmetric = (wide == wide.conj().swapaxes(-1, -2)).all()
        if not is_symmetric or (kind != "symmetric" and np.linalg.eigvalsh(wide).min() <= 0):
            return False
    sizes = np.linalg.svd(wide, compute_uv=False)
    return bool((sizes[..., 0] < _MOST_CONDITION * sizes[..., -1]).all())


def row_splits(rng: Random, theme: str, total: int, dtype: str, shape: tuple[int, ...]) -> Array:
    cuts = integers(rng, "plain" if theme == "extreme" else theme, dtype, shape, [total]).clip(
        0, total
    )
    cuts = np.sort(cuts)
    cuts[..., -1:] = min(total, integer_limits(dtype)[1])
    cuts[..., :1] = 0
    return cuts


def ascending(array: Array) -> Array:
    """Return the array sorted along the last axis, with NaN last."""
    if not array.ndim:
        return array
    with np.errstate(all="ignore"):
        keys = array.astype(dtypes.accumulator(array.dtype.name))
    return np.take_along_axis(array, np.argsort(keys, kind="stable"), -1)
