"""Fills tensors with values. A theme gives all the tensors of one case a common character."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opspec._base import dtypes
from opspec.conformance.tensors import Array, cast, float_limits, integer_limits

Random = np.random.RandomState  # Its streams never change, so neither do the cases' ids.

#: plain: no two alike. ties: few distinct values. special: NaN, infinities and signed zeros.
#: extreme: the ends of a dtype's range. piled: one index and one sign, so that sums grow long.
THEMES = ("plain", "ties", "special", "extreme", "piled", "sparse-special")


def _pick(
    rng: Random, pool: Sequence[Any] | Array, shape: tuple[int, ...], dtype: Any = object
) -> Array:
    return np.asarray(np.array(pool, dtype)[rng.randint(len(pool), size=shape)], dtype)


def _mix(rng: Random, base: Array, other: Array, share: float) -> Array:
    chosen = np.asarray(rng.random_sample(base.shape) < share)
    if base.size:
        chosen.flat[rng.randint(base.size)] = True
    return np.where(chosen, other, base)


def floats(
    rng: Random, theme: str, dtype: str, shape: tuple[int, ...], exact: bool, finite: bool
) -> Array:
    """Draw floats whose sums stay in range, or with `exact` any, for an op that only moves and compares."""
    if dtype in dtypes.COMPLEX:
        part = dtypes.real_part(dtype)
        values = np.empty(shape, dtype)
        values.real, values.imag = (
            floats(rng, theme, part, shape, exact, finite) for _ in range(2)
        )
        return values
    limits, normal = float_limits(dtype), np.asarray(rng.standard_normal(shape))
    not_finite = [] if finite else [math.nan, -math.nan, math.inf, -math.inf]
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
    if theme == "extreme" and exact:
        most, step = float(limits.max), float(limits.eps)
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


def between(rng: Random, low: Any, high: Any, dtype: str, shape: tuple[int, ...]) -> Array:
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
    if dtype == "bool":
        return np.asarray(rng.random_sample(shape) < (0.9 if theme == "piled" else 0.5))
    least, most = integer_limits(dtype)
    low, high = min(0, *landmarks), max(1, *landmarks)
    near = [v for mark in (0, *landmarks) for v in (mark - 1, mark, mark + 1) if least <= v <= most]
    if theme == "ties":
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
    return between(rng, low, high, dtype, shape)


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
