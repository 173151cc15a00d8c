"""Integers that compare as values do in the specs: NaN above infinity, and -0.0 equal to 0.0.

TensorFlow compares subnormal floats as if they were zero, and has kernels for few integer dtypes.
"""

from __future__ import annotations

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

_SIGNED = {2: tf.int16, 4: tf.int32, 8: tf.int64}


def nan_key(dtype: tf.DType) -> int:
    """The key of every NaN of a floating dtype, one above that of infinity."""
    return int(np.array(np.inf, dtype.as_numpy_dtype).view(f"i{dtype.size}")) + 1


def order_keys(values: Tensor) -> Tensor:
    """int64 for 64-bit values, and int32 for the others."""
    dtype = values.dtype
    wide = _SIGNED[max(dtype.size, 4)]
    if dtype in (tf.uint32, tf.uint64):
        return tf.bitwise.bitwise_xor(tf.bitcast(values, wide), tf.constant(wide.min, wide))
    if not dtype.is_floating:
        return tf.cast(values, wide)
    signed, nan = _SIGNED[dtype.size], tf.constant(nan_key(dtype), wide)
    bits = tf.cast(tf.bitcast(tf.stop_gradient(values), signed), wide)
    # With or without its sign flipped, whichever is not negative. TFLite has no bitwise and.
    magnitude = tf.maximum(bits, tf.bitwise.bitwise_xor(bits, tf.constant(signed.min, wide)))
    return tf.where(magnitude >= nan, nan, magnitude * tf.sign(bits))
