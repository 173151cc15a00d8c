"""The standard's products, and the parts of its `linalg` extension that TensorFlow has."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.tensors import product
from opspec.runtimes.tensorflow._array_api.array import Array, lifted, promoted
from opspec.runtimes.tensorflow._array_api.manipulation import broadcast_arrays, moveaxis
from opspec.runtimes.tensorflow._array_api.reductions import sum as _sum

Eigh = namedtuple("Eigh", "eigenvalues eigenvectors")
QR = namedtuple("QR", "Q R")
Slogdet = namedtuple("Slogdet", "sign logabsdet")
SVD = namedtuple("SVD", "U S Vh")


def matmul(x1: Array, x2: Array, /) -> Array:
    a, b = promoted(x1, x2)
    result = product(a[None] if x1.ndim == 1 else a, b[:, None] if x2.ndim == 1 else b)
    added = [axis for axis, x in ((-2, x1), (-1, x2)) if x.ndim == 1]
    return Array(tf.squeeze(result, added) if added else result)


def tensordot(x1: Array, x2: Array, /, axes: Any = 2) -> Array:
    return Array(tf.tensordot(*promoted(x1, x2), axes))


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    a, b = promoted(moveaxis(x1, axis, -1), moveaxis(x2, axis, -1))
    return _sum(Array(tf.math.conj(a) * b), -1, dtype=a.dtype)


def outer(x1: Array, x2: Array, /) -> Array:
    return x1[:, None] * x2


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    vectors = broadcast_arrays(moveaxis(x1, axis, -1), moveaxis(x2, axis, -1))
    return moveaxis(Array(tf.linalg.cross(*promoted(*vectors))), -1, axis)


def solve(x1: Array, x2: Array, /) -> Array:
    if x2.ndim == 1:
        return solve(x1, x2[:, None])[..., 0]
    return Array(tf.linalg.solve(*promoted(x1, x2)))


@lifted
def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    return tf.linalg.adjoint(tf.linalg.cholesky(x)) if upper else tf.linalg.cholesky(x)


@lifted
def svd(x: Tensor, /, *, full_matrices: bool = True) -> SVD:
    s, u, v = tf.linalg.svd(x, full_matrices)
    return SVD(u, s, tf.linalg.adjoint(v))


def trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return _sum(diagonal(x, offset=offset), -1, dtype=dtype)


def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Array:
    xp, along = x.__array_namespace__(), {"axis": axis, "keepdims": keepdims}
    if ord in (xp.inf, -xp.inf):
        return (xp.max if ord > 0 else xp.min)(abs(x), **along)
    if ord == 0:
        return _sum(x != 0, dtype=x.dtype.real_dtype, **along)
    return _sum(abs(x) ** ord, **along) ** (1 / ord)


matrix_transpose = lifted(tf.linalg.matrix_transpose)
det, inv = lifted(tf.linalg.det), lifted(tf.linalg.inv)
diagonal = lifted(lambda x, *, offset=0: tf.linalg.diag_part(x, k=offset))
eigh = lifted(lambda x: Eigh(tf.math.real((found := tf.linalg.eigh(x))[0]), found[1]))
eigvalsh = lifted(lambda x: tf.math.real(tf.linalg.eigvalsh(x)))
pinv = lifted(lambda x, *, rtol=None: tf.linalg.pinv(x, rtol))
qr = lifted(lambda x, *, mode="reduced": QR(*tf.linalg.qr(x, mode == "complete")))
slogdet = lifted(lambda x: Slogdet((found := tf.linalg.slogdet(x))[0], tf.math.real(found[1])))
svdvals = lifted(lambda x: tf.linalg.svd(x, compute_uv=False))
