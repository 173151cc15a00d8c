"""Right functions that nobody here wrote, with the parameters of the ops that they stand for.

A class for each backend holds them, so that a worker imports only its own framework.
"""

import importlib

import numpy as np


def wide(x):
    return x.astype(np.promote_types(x.dtype, np.float32))


def jax():
    return importlib.import_module("jax")


def tf():
    return importlib.import_module("tensorflow")


class on_numpy:
    def exp(x):
        return np.asarray(np.exp(x))

    def sum(x, axis=None, keepdims=False):
        terms = wide(x) if x.dtype.kind in "fV" else x
        return np.asarray(np.sum(terms, axis, keepdims=keepdims)).astype(x.dtype)

    def qr(a):
        return tuple(np.linalg.qr(a))


class on_jax:
    def exp(x):
        return jax().numpy.exp(x)

    def qr(a):
        return tuple(jax().numpy.linalg.qr(a))

    def row_sums(x):
        return x.astype("float32").sum(-1), x


class on_tensorflow:
    def exp(x):
        return tf().exp(x)

    def qr(a):
        # In float32, `q` is far from orthonormal for some matrices of low rank.
        return tuple(tf().cast(x, a.dtype) for x in tf().linalg.qr(tf().cast(a, "float64")))

    def dropout(x, rate=0.5, seed=0):
        return tf().nn.experimental.stateless_dropout(x, rate, [seed, 0])

    def row_sums(x):
        return tf().reduce_sum(tf().cast(x, "float32"), -1), x
