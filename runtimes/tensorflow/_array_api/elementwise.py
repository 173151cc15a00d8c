"""The standard's elementwise functions. They promote their operands, which may be Python numbers."""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.broadcasting import at_any_rank
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator
from opspec.runtimes.tensorflow._array_api.array import (
    Array,
    Function,
    Size,
    cast,
    is_number,
    promoted,
    result_type,
)

_BITS = {1: tf.int8, 2: tf.int16, 4: tf.int32, 8: tf.int64}
# TensorFlow or XLA lacks some kernels for these. A cast back keeps the low bits, so results wrap alike.
_WIDER = {tf.uint16: tf.int32, tf.uint32: tf.int64}


def _elementwise(function: Function, is_inexact: bool = False) -> Function:
    def on_arrays(*operands: Any) -> Array:
        dtype = result_type(*operands, 0.0) if is_inexact else result_type(*operands)
        are_numbers = all(map(is_number, operands))
        if are_numbers and dtype.is_floating:
            dtype = tf.float64
        tensors = [cast(each, _WIDER.get(dtype, dtype)) for each in operands]
        result = at_any_rank(function, *tensors)
        if dtype in _WIDER and not result.dtype.is_bool:
            result = tf.cast(result, dtype)
        return Size(result) if are_numbers else Array(result)

    return on_arrays


def _if_inexact(function: Function, otherwise: Function = tf.identity) -> Function:
    return lambda x: (function if x.dtype.is_floating or x.dtype.is_complex else otherwise)(x)


def _test(function: Function, join: Function, of_integers: bool) -> Function:
    def test(x: Tensor) -> Tensor:
        if x.dtype.is_complex:
            return join(function(tf.math.real(x)), function(tf.math.imag(x)))
        return function(x) if x.dtype.is_floating else tf.fill(tf.shape(x), of_integers)

    return test


def _bitwise(function: Function, of_bools: Function) -> Function:
    return lambda *xs: (of_bools if xs[0].dtype.is_bool else function)(*xs)


def _logical(function: Function) -> Function:
    return lambda *xs: function(*(cast(x, tf.bool) for x in xs))


def _signbit(x: Tensor) -> Tensor:
    return tf.bitcast(tf.stop_gradient(x), _BITS[x.dtype.size]) < 0


def _round(x: Tensor) -> Tensor:
    if x.dtype.is_complex:
        return tf.complex(_round(tf.math.real(x)), _round(tf.math.imag(x)))
    # Rint has no kernel for half precision on a CPU.
    return cast(tf.math.rint(cast(x, accumulator(x.dtype))), x.dtype)


def _hypot(x1: Tensor, x2: Tensor) -> Tensor:
    # The squares of the operands themselves could overflow.
    larger = tf.stop_gradient(tf.maximum(tf.abs(x1), tf.abs(x2)))
    scale = tf.where(tf.math.is_finite(larger) & (larger > 0), larger, tf.ones_like(larger))
    length = scale * tf.sqrt(tf.square(x1 / scale) + tf.square(x2 / scale))
    return tf.where(tf.math.is_inf(x1) | tf.math.is_inf(x2), cast(math.inf, x1.dtype), length)


def _logaddexp(x1: Tensor, x2: Tensor) -> Tensor:
    larger, smaller = tf.where(x1 > x2, x1, x2), tf.where(x1 > x2, x2, x1)
    are_one_infinity = tf.math.is_inf(x1) & tf.equal(x1, x2)
    gap = tf.where(are_one_infinity, tf.zeros_like(larger), smaller - larger)
    return larger + tf.math.log1p(tf.exp(gap))


def _extreme(function: Function, wins: Function) -> Function:
    """XLA's skips a NaN, and any graph may be compiled. At a tie the gradient goes to `x1`."""

    def extreme(x1: Tensor, x2: Tensor) -> Tensor:
        if tf.executing_eagerly() or not x1.dtype.is_floating:
            return function(x1, x2)
        return tf.where(wins(x1, x2) | tf.math.is_nan(x1), x1, x2)

    return extreme


def _negative(x: Tensor) -> Tensor:
    """Neg takes no unsigned dtype, and a graph's optimizer turns `0 - x` into it."""
    return tf.bitwise.invert(x) + 1 if x.dtype.is_unsigned else -x


def _floor_divide(x1: Tensor, x2: Tensor) -> Tensor:
    """Floor the exact quotient, as Python does. TensorFlow's floors the rounded one."""
    if not x1.dtype.is_floating:
        return tf.math.floordiv(x1, x2)
    a, b = (tf.stop_gradient(cast(x, accumulator(x.dtype))) for x in (x1, x2))
    left = tf.truncatemod(a, b)
    is_above = tf.not_equal(left, 0) & tf.not_equal(left < 0, b < 0)
    quotient = tf.math.rint(tf.where(tf.equal(b, 0), a, a - left) / b)
    return cast(tf.where(is_above & tf.not_equal(b, 0), quotient - 1, quotient), x1.dtype)


def _pow(x1: Tensor, x2: Tensor) -> Tensor:
    """Integers square and multiply. XLA reads six bits of an exponent, and unsigned ones lack a kernel."""
    if not x1.dtype.is_integer:
        return tf.pow(x1, x2)
    one = tf.ones([], x1.dtype)

    def step(power: Tensor, base: Tensor, exponent: Tensor) -> tuple[Tensor, ...]:
        is_odd = tf.equal(tf.bitwise.bitwise_and(exponent, one), one)
        halved = tf.bitwise.right_shift(exponent, one)
        return tf.where(is_odd, power * base, power), base * base, halved

    ones = tf.ones_like(x1 + x2)
    start = (ones, x1 * ones, x2 * ones)
    return tf.while_loop(lambda *state: tf.reduce_any(state[2] > 0), step, start)[0]


_SAME_NAME = "acos acosh asin asinh atan atan2 atanh cos cosh exp expm1 log log1p nextafter reciprocal sin sinh sqrt tan tanh"
_INEXACT: dict[str, Function] = {
    **{name: getattr(tf.math, name) for name in _SAME_NAME.split()},
    "copysign": lambda x1, x2: tf.where(tf.equal(_signbit(x1), _signbit(x2)), x1, -x1),
    "divide": tf.truediv,
    "hypot": _hypot,
    "log2": lambda x: tf.math.log(x) / cast(math.log(2), x.dtype),
    "log10": lambda x: tf.math.log(x) / cast(math.log(10), x.dtype),
    "logaddexp": _logaddexp,
    "signbit": _signbit,
}
_SAME_NAME = "add conj equal greater greater_equal imag less less_equal multiply not_equal real"
_OF_ANY_DTYPE: dict[str, Function] = {
    **{name: getattr(tf.math, name) for name in _SAME_NAME.split()},
    "abs": lambda x: x if x.dtype.is_unsigned else tf.abs(x),
    "bitwise_and": _bitwise(tf.bitwise.bitwise_and, tf.logical_and),
    "bitwise_invert": _bitwise(tf.bitwise.invert, tf.logical_not),
    "bitwise_left_shift": tf.bitwise.left_shift,
    "bitwise_or": _bitwise(tf.bitwise.bitwise_or, tf.logical_or),
    "bitwise_right_shift": tf.bitwise.right_shift,
    "bitwise_xor": _bitwise(tf.bitwise.bitwise_xor, tf.not_equal),
    "ceil": _if_inexact(tf.math.ceil),
    "floor": _if_inexact(tf.floor),
    "floor_divide": _floor_divide,
    "isfinite": _test(tf.math.is_finite, tf.logical_and, True),
    "isinf": _test(tf.math.is_inf, tf.logical_or, False),
    "isnan": _test(tf.math.is_nan, tf.logical_or, False),
    "logical_and": _logical(tf.logical_and),
    "logical_not": _logical(tf.logical_not),
    "logical_or": _logical(tf.logical_or),
    "logical_xor": _logical(tf.not_equal),
    "maximum": _extreme(tf.maximum, tf.greater_equal),
    "minimum": _extreme(tf.minimum, tf.less_equal),
    "negative": _negative,
    "subtract": lambda x1, x2: x1 + _negative(x2) if x2.dtype.is_unsigned else x1 - x2,
    "positive": tf.identity,
    "pow": _pow,
    "remainder": tf.math.floormod,
    "round": _if_inexact(_round),
    "sign": lambda x: tf.cast(x > 0, x.dtype) if x.dtype.is_unsigned else tf.sign(x),
    "square": lambda x: x * x,
    "trunc": _if_inexact(lambda x: tf.where(x < 0, tf.math.ceil(x), tf.floor(x))),
}
_FUNCTIONS = {
    name: _elementwise(function, name in _INEXACT)
    for name, function in (_INEXACT | _OF_ANY_DTYPE).items()
}
globals().update(_FUNCTIONS)

__all__ = ["clip", "where", *_FUNCTIONS]


def clip(x: Array, /, min: Any = None, max: Any = None) -> Array:
    for name, bound in (("maximum", min), ("minimum", max)):
        if bound is not None:
            x = _FUNCTIONS[name](x, Array(cast(bound, x.dtype)))
    return x


def where(condition: Any, x1: Any, x2: Any, /) -> Array:
    return Array(at_any_rank(tf.where, cast(condition, tf.bool), *promoted(x1, x2)))
