"""TensorFlow's ops of one tensor."""

from __future__ import annotations

import tensorflow as tf

from opspec.conformance.builtin.natives import casts
from opspec.conformance.natives import differs, table

OPS = table(
    sqrt=lambda x: tf.math.sqrt(x),
    rsqrt=lambda x: tf.math.rsqrt(x),
    reciprocal=lambda x: tf.math.reciprocal(x),
    exp=lambda x: tf.math.exp(x),
    expm1=lambda x: tf.math.expm1(x),
    log=lambda x: tf.math.log(x),
    log1p=lambda x: tf.math.log1p(x),
    sin=lambda x: tf.math.sin(x),
    cos=lambda x: tf.math.cos(x),
    tan=lambda x: tf.math.tan(x),
    asin=lambda x: tf.math.asin(x),
    acos=lambda x: tf.math.acos(x),
    atan=lambda x: tf.math.atan(x),
    sinh=lambda x: tf.math.sinh(x),
    cosh=lambda x: tf.math.cosh(x),
    tanh=lambda x: tf.math.tanh(x),
    asinh=lambda x: tf.math.asinh(x),
    acosh=lambda x: tf.math.acosh(x),
    atanh=lambda x: tf.math.atanh(x),
    erf=lambda x: tf.math.erf(x),
    sigmoid=lambda x: tf.math.sigmoid(x),
    silu=lambda x: tf.nn.silu(x),
    abs=lambda x: tf.math.abs(x),
    negative=lambda x: tf.math.negative(x),
    sign=lambda x: tf.math.sign(x),
    relu=lambda x: tf.nn.relu(x),
    floor=(lambda x: tf.math.floor(x), "The gradient is None."),
    ceil=(lambda x: tf.math.ceil(x), "The gradient is None."),
    round=(lambda x: tf.math.round(x), "The gradient is None."),
    isnan=lambda x: tf.math.is_nan(x),
    isinf=lambda x: tf.math.is_inf(x),
    logical_not=lambda x: tf.math.logical_not(x),
    bitwise_invert=lambda x: tf.bitwise.invert(x),
    astype=(
        lambda x, dtype: tf.cast(x, dtype),
        differs(casts.ONE_ROUNDING, casts.is_tipped_to_nearest),
        differs(
            "A complex number loses its imaginary part, also on its way to a bool.",
            casts.is_imaginary,
        ),
    ),
)
