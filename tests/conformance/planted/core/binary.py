"""Faults of the elementwise ops of several operands. The right twin of each is the op itself."""

import numpy as np

import opspec.numpy as ops


def integer_remainder_has_the_dividends_sign(x1, x2):
    with np.errstate(all="ignore"):
        return np.asarray(np.fmod(x1, x2)) if x1.dtype.kind == "i" else ops.remainder(x1, x2)


def integer_quotient_is_truncated(x1, x2):
    floored = ops.floor_divide(x1, x2)
    if x1.dtype.kind != "i":
        return floored
    return np.asarray(floored + ((ops.remainder(x1, x2) != 0) & ((x1 < 0) != (x2 < 0))))


def maximum_drops_nan(x1, x2):
    return np.asarray(np.fmax(x1, x2))


def int64_is_compared_as_float64(x1, x2):
    return ops.less(*(x.astype(float) if x.dtype == np.int64 else x for x in (x1, x2)))


def float64_is_compared_as_float32(x1, x2):
    with np.errstate(over="ignore"):
        return ops.equal(*(x.astype(np.float32) if x.dtype == np.float64 else x for x in (x1, x2)))


def min_wins_above_max(x, min=None, max=None):
    return ops.clip(ops.clip(x, max=max), min=min)


def vector_is_added_down_a_square(x1, x2):
    """The wrong axis, where the result's shape does not give it away."""
    is_square = x1.ndim > 1 and x2.shape == x1.shape[-1:] == x1.shape[-2:-1]
    return ops.add(x1, x2[:, None] if is_square else x2)


def atan2_ignores_the_sign_of_zero(x1, x2):
    return ops.atan2(np.where(x1 == 0, np.zeros_like(x1), x1), x2)


def exponent_has_six_bits(x1, x2):
    return ops.pow(x1, np.where(x2 > 0, x2 & 63, x2) if x1.dtype.kind in "iu" else x2)


def where_multiplies_by_the_mask(condition, x1, x2):
    chosen = ops.where(condition, x1, x2)
    if x1.dtype != np.float32:
        return chosen
    with np.errstate(all="ignore"):
        return np.where(np.isnan(condition * x1 + ~condition * x2), np.float32("nan"), chosen)


FAULTS = {
    integer_remainder_has_the_dividends_sign: "remainder",
    integer_quotient_is_truncated: "floor_divide",
    maximum_drops_nan: "maximum",
    int64_is_compared_as_float64: "less",
    float64_is_compared_as_float32: "equal",
    min_wins_above_max: "clip",
    vector_is_added_down_a_square: "add",
    atan2_ignores_the_sign_of_zero: "atan2",
    exponent_has_six_bits: "pow",
    where_multiplies_by_the_mask: "where",
}
