"""TensorFlow kernels for the elementwise ops of several operands.

TensorFlow rounds each step of a gradient to half precision, those of its sums too. So operands are
widened where a gradient has more than one step, and nowhere else.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.portable.binary import safe_powers
from opspec.runtimes.tensorflow import _array_api
from opspec.runtimes.tensorflow._algorithms.broadcasting import (
    at_any_rank,
    may_be_repeated,
    summed_to,
)
from opspec.runtimes.tensorflow._algorithms.gradients import with_derivatives_by
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator
from opspec.runtimes.tensorflow._array_api.array import Array, cast
from opspec.runtimes.tensorflow._private import is_watched

_Function = Callable[..., Tensor]
xp: Any = _array_api  # Its functions come from tables.


def _has_derivative(x: Tensor) -> bool:
    """Say whether one may be asked for. In a graph that is so of any float but a constant."""
    if not x.dtype.is_floating:
        return False
    return is_watched([x]) or (not tf.executing_eagerly() and tf.get_static_value(x) is None)


def _for_sums(*operands: Tensor) -> list[Tensor]:
    """Return the operands, with half precision widened if the gradient of one may be a sum."""
    is_half = operands[-1].dtype in (tf.float16, tf.bfloat16)
    if is_half and any(may_be_repeated(x, operands) and _has_derivative(x) for x in operands):
        return list(map(_widened, operands))
    return list(operands)


def _widened(x: Tensor) -> Tensor:
    return cast(x, accumulator(x.dtype))


def _kernel(function: _Function) -> _Function:
    return lambda *operands: cast(function(*_for_sums(*operands)), operands[-1].dtype)


add, subtract, multiply, where = map(_kernel, (xp.add, xp.subtract, xp.multiply, xp.where))


def divide(x1: Tensor, x2: Tensor) -> Tensor:
    operands = map(_widened, (x1, x2)) if _has_derivative(x2) else _for_sums(x1, x2)
    return cast(xp.divide(*operands), x1.dtype)


def _with_partials(function: _Function, *partials: _Function) -> _Function:
    """Write out a function's derivatives. A partial scales a change, and takes that and both operands."""

    def differentiable(x1: Tensor, x2: Tensor) -> Tensor:
        pairs = [pair for pair in zip((x1, x2), partials, strict=True) if _has_derivative(pair[0])]
        if not pairs:
            return function(x1, x2).tensor
        return with_derivatives_by(
            lambda: function(x1, x2).tensor,
            [source for source, _ in pairs],
            lambda incoming: [summed_to(by(incoming, x1, x2), source) for source, by in pairs],
            lambda *tangents: tf.add_n(
                [by(t, x1, x2) for t, (_, by) in zip(tangents, pairs, strict=True)]
            ),
        )

    return functools.partial(at_any_rank, differentiable)


def _share(loses: _Function) -> _Function:
    """Give equal operands half of the gradient each. TensorFlow gives all of it to the first."""

    def partial(change: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
        halved = tf.where(tf.equal(x1, x2), change * 0.5, change)
        return tf.where(loses(x1, x2), tf.zeros([], x1.dtype), halved)

    return partial


maximum = _kernel(_with_partials(xp.maximum, _share(tf.less), _share(tf.greater)))
minimum = _kernel(_with_partials(xp.minimum, _share(tf.greater), _share(tf.less)))


def _over_squares(change: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    return tf.math.divide_no_nan(change, tf.square(x1) + tf.square(x2))  # 0 at the origin.


_angle = _with_partials(
    xp.atan2,
    lambda change, x1, x2: _over_squares(change, x1, x2) * x2,
    lambda change, x1, x2: _over_squares(change, x1, x2) * -x1,
)


def atan2(x1: Tensor, x2: Tensor) -> Tensor:
    return cast(_angle(_widened(x1), _widened(x2)), x1.dtype)


def pow(x1: Tensor, x2: Tensor) -> Tensor:
    base, exponent = Array(_widened(x1)), Array(_widened(x2))
    number = None if x2.shape.rank else tf.get_static_value(x2)
    if number is not None and abs(float(number)) == 0.5 and not tf.executing_eagerly():
        # The graph's optimizer takes a root, which is wrong for -inf and -0.0.
        base = xp.where(base == -math.inf, math.inf, xp.where(base == 0, 0, base))
    elif number is None or not number > 0:
        base, exponent = safe_powers(xp, base, exponent)
    return cast(base**exponent, x1.dtype)


def clip(x: Tensor, min: Tensor | None, max: Tensor | None) -> Tensor:
    widened = iter(_for_sums(*(each for each in (x, min, max) if each is not None)))
    values, low, high = (None if each is None else next(widened) for each in (x, min, max))
    if low is not None and high is not None and _has_derivative(low):
        low = xp.where(xp.equal(low, high), tf.stop_gradient(low), low)
    return cast(xp.clip(values, low, high), x.dtype)
