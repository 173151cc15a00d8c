"""TensorFlow kernels for the ops of one tensor that its namespace lacks, or gives no good gradient."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common import unary as common
from opspec.runtimes.tensorflow import _array_api as xp
from opspec.runtimes.tensorflow._algorithms.gradients import with_derivatives
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator
from opspec.runtimes.tensorflow._array_api.array import Array, cast

_Function = Callable[[Tensor], Tensor]


def _rounding_once(function: _Function) -> _Function:
    """Return a kernel that computes half precision in float32."""
    return lambda x: cast(function(cast(x, accumulator(x.dtype))), x.dtype)


def _with_zero_gradient(name: str) -> _Function:
    """TensorFlow's stepwise ops have None for a gradient or a tangent, which an optimizer refuses."""
    function = getattr(xp, name)
    return lambda x: with_derivatives(
        lambda: function(Array(x)).tensor, x, tf.zeros_like, tf.zeros_like
    )


def _with_derivative(function: _Function, derivative: _Function) -> _Function:
    def differentiable(x: Tensor) -> Tensor:
        def scaled(incoming: Tensor) -> Tensor:
            return incoming * derivative(x)

        return with_derivatives(lambda: function(x), x, scaled, scaled)

    return differentiable


def _corrected(y: Tensor, better: Tensor) -> Tensor:
    """Return `better`, which lies near `y`, with the derivatives of `y`."""
    step = tf.stop_gradient(better - y)
    return tf.where(tf.abs(step) > 0, y + step, y)


def _log2(x: Tensor) -> Tensor:
    """A quotient of logarithms is not whole for every power of two."""
    y, bits = tf.math.log(x) / math.log(2), tf.bitcast(x, f"int{8 * x.dtype.size}")
    is_whole = common.is_power_of_two(bits, np.finfo(x.dtype.as_numpy_dtype).nmant)
    return _corrected(y, tf.where(is_whole, tf.math.rint(y), y))


def _erf(x: Tensor) -> Tensor:
    if x.dtype != tf.float64:
        return tf.math.erf(x)
    # Eigen's is NaN for the largest numbers.
    return tf.where(tf.abs(x) > 30, tf.sign(x), tf.math.erf(x))


rsqrt = _rounding_once(tf.math.rsqrt)
log2 = _rounding_once(_log2)
# TensorFlow's own gradients of these two start from the result, and magnify its error.
asinh = _rounding_once(_with_derivative(tf.asinh, lambda x: tf.math.rsqrt(x * x + 1)))
acosh = _rounding_once(_with_derivative(tf.acosh, lambda x: tf.math.rsqrt(x * x - 1)))
# Its own squares the reciprocal of a cosine, and is off by several ULPs.
tan = _rounding_once(_with_derivative(tf.tan, lambda x: 1 + tf.square(tf.tan(x))))
erf = _rounding_once(_erf)
sigmoid = _rounding_once(tf.sigmoid)
silu = _rounding_once(lambda x: x * tf.sigmoid(x))
floor, ceil, round, trunc, sign = map(
    _with_zero_gradient, ("floor", "ceil", "round", "trunc", "sign")
)


def relu(x: Tensor) -> Tensor:
    return tf.identity(x) if x.dtype.is_unsigned else tf.nn.relu(x)


def astype(x: Tensor, dtype: str) -> Tensor:
    if x.dtype == tf.float64 and dtype == "float16":
        odd = common.rounded_to_odd(tf.bitcast(x, tf.int64))
        x = _corrected(x, tf.bitcast(odd, tf.float64))
    return cast(x, tf.as_dtype(dtype))
