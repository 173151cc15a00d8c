"""Faults that kernels of the ops of one tensor really have."""

import numpy as np

import opspec.numpy as ops

quietly = np.errstate(all="ignore")


def wide(x):
    return x.astype(np.float32) if x.dtype.itemsize == 2 else x


@quietly
def round_half_away_from_zero(x):
    if x.dtype.kind in "iu":
        return x.copy()
    is_tie = np.abs(wide(x)) % 1 == 0.5
    return np.where(is_tie, x + np.copysign(0.5, x), np.rint(x)).astype(x.dtype)


@quietly
def expm1_by_subtracting(x):
    return np.asarray(np.exp(wide(x)) - 1, x.dtype)


@quietly
def log1p_by_adding(x):
    return np.asarray(np.log(1 + wide(x)), x.dtype)


@quietly
def sigmoid_that_overflows(x):
    power = np.exp(wide(x))
    return np.asarray(np.where(x == np.inf, 1, power / (1 + power)), x.dtype)


@quietly
def relu_that_drops_nan(x):
    return np.where(x > 0, x, x.dtype.type(0))


@quietly
def astype_through_float32(x, dtype):
    is_of_integers = x.dtype.kind in "iu" and "int" in dtype
    return ops.astype(x.astype(np.float32) if is_of_integers else x, dtype)


@quietly
def astype_that_rounds_twice(x, dtype):
    is_far = x.dtype == np.float64 and dtype == "float16"
    return ops.astype(x.astype(np.float32) if is_far else x, dtype)


FAULTS = {
    round_half_away_from_zero: "round",
    expm1_by_subtracting: "expm1",
    log1p_by_adding: "log1p",
    sigmoid_that_overflows: "sigmoid",
    relu_that_drops_nan: "relu",
    astype_through_float32: "astype",
    astype_that_rounds_twice: "astype",
}
