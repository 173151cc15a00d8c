"""TensorFlow kernels for the elementwise ops of several operands.

TensorFlow rounds each step of a gradient to half precision, those of its sums too. So operands are
widened where a gradient has more than one step, and nowhere else.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.portable.binary import safe_powers
from opspec.runtimes.tensorflow import _array_api as xp
from opspec.runtimes.tensorflow._algorithms.broadcasting import (
    may_be_repeated,
    summed_to,
    within_rank_limit,
)
from opspec.runtimes.tensorflow._algorithms.gradients import with_derivatives_by
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator
from opspec.runtimes.tensorflow._array_api.array import Array, cast
from opspec.runtimes.tensorflow._private import is_watched

_Function = Callable[..., Tensor]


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


def _sharing_ties(function: _Function, loses: _Function) -> _Function:
    """Give equal operands half of the gradient each. TensorFlow gives all of it to the first."""

    def extreme(*operands: Tensor) -> Tensor:
        x1, x2 = within_rank_limit(operands)
        pairs = [pair for pair in ((x1, x2), (x2, x1)) if _has_derivative(pair[0])]
        if not pairs:
            return function(x1, x2)

        def share(change: Tensor, own: Tensor, other: Tensor) -> Tensor:
            halved = tf.where(tf.equal(own, other), change * 0.5, change)
            return tf.where(loses(own, other), tf.zeros([], own.dtype), halved)

        return with_derivatives_by(
            lambda: function(x1, x2).tensor,
            [own for own, _ in pairs],
            lambda incoming: [summed_to(share(incoming, *pair), pair[0]) for pair in pairs],
            lambda *tangents: tf.add_n(
                [share(t, *pair) for t, pair in zip(tangents, pairs, strict=True)]
            ),
        )

    return _kernel(extreme)


maximum, minimum = _sharing_ties(xp.maximum, tf.less), _sharing_ties(xp.minimum, tf.greater)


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
