"""Right functions that nobody here wrote, with the parameters of the ops that they stand for.

A class for each backend holds them, so that a worker imports only its own framework.
"""

import importlib
import math

import numpy as np
import scipy.special


def wide(x):
    return x.astype(np.promote_types(x.dtype, np.float32))


def jax():
    return importlib.import_module("jax")


def tf():
    return importlib.import_module("tensorflow")


class on_numpy:
    def exp(x):
        return np.asarray(np.exp(x))

    def softmax(x, axis=-1):
        return scipy.special.softmax(wide(x), axis).astype(x.dtype) if x.size else x

    def matmul(a, b):
        return np.matmul(a, b).astype(a.dtype)

    def reduce_sum(x, axes):
        return np.asarray(np.sum(x if x.dtype.kind == "i" else wide(x), tuple(axes))).astype(
            x.dtype
        )

    def qr(a):
        return tuple(np.linalg.qr(a))

    def gelu(x):
        return np.asarray(wide(x) * scipy.special.ndtr(wide(x)), x.dtype)


class on_jax:
    def exp(x):
        return jax().numpy.exp(x)

    def softmax(x, axis=-1):
        return jax().nn.softmax(x, axis)

    def matmul(a, b):
        return jax().numpy.matmul(a, b)

    def qr(a):
        return tuple(jax().numpy.linalg.qr(a))

    def gelu(x):
        return jax().nn.gelu(x, approximate=False)

    def layer_norm(x, scale, bias):
        return jax().nn.standardize(x, algorithm="stable") * scale + bias

    def attention(query, key, value):
        # On a CPU it refuses float16, and bfloat16 where a product is of single numbers.
        is_refused = query.dtype == "float16" or (query.dtype == "bfloat16" and 1 in key.shape)
        dtype = "float32" if is_refused else query.dtype
        heads = (x[:, None].astype(dtype) for x in (query, key, value))
        return jax().nn.dot_product_attention(*heads)[:, 0].astype(query.dtype)

    def row_sums(x):
        return x.astype("float32").sum(-1), x


class on_tensorflow:
    def exp(x):
        return tf().exp(x)

    def softmax(x, axis=-1):
        # With oneDNN it refuses a rank of 6, and gives 0 for the rest of a row that has a NaN.
        shape, axis = x.shape.as_list(), axis % x.ndim
        folded = [math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])]
        y = tf().nn.softmax(tf().reshape(x, folded), 1)
        return tf().reshape(y + 0 * tf().reduce_sum(y, 1, keepdims=True), shape)

    def matmul(a, b):
        return tf().matmul(a, b)

    def qr(a):
        # In float32, `q` is far from orthonormal for some matrices of low rank.
        return tuple(tf().cast(x, a.dtype) for x in tf().linalg.qr(tf().cast(a, "float64")))

    def dropout(x, rate=0.5, seed=0):
        return tf().nn.experimental.stateless_dropout(x, rate, [seed, 0])

    def gelu(x):
        # In float64 `gelu` is wrong from the 9th digit: its constant is a float32.
        if x.dtype == "float64":
            return x * tf().math.erfc(-x * 0.5**0.5) / 2
        return tf().nn.gelu(x)

    def layer_norm(x, scale, bias):
        mean, variance = tf().nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf().math.rsqrt(variance + 1e-5) * scale + bias

    def row_sums(x):
        return tf().reduce_sum(tf().cast(x, "float32"), -1), x
