"""JAX's ops for resizing and normalizing images."""

from __future__ import annotations

import jax
import numpy as np
from jax import Array

from opspec.conformance.natives import differs, native, only_if


@native("resize", "jax.image.resize")
@differs(
    "It multiplies by a dense matrix of weights, so a NaN or an infinity reaches the whole image.",
    lambda x: ~np.isfinite(x).all(tuple(range(2, x.ndim)), keepdims=True),
)
def resize(x: Array, size: int | tuple[int, ...]) -> Array:
    """It takes the whole shape, and by default smooths before it shrinks.
    It cannot align the corners, and its `nearest` takes element `floor((i + 0.5) * n / m)`.
    """
    only_if(jax.numpy.issubdtype(x.dtype, jax.numpy.floating))
    sizes = [size] * (x.ndim - 2) if isinstance(size, int) else size
    return jax.image.resize(x, (*x.shape[:2], *sizes), "linear", antialias=False)


@native("batch_norm", "jax.nn.standardize")
def batch_norm(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, epsilon: float
) -> Array:
    """It neither scales nor shifts."""
    last = jax.numpy.moveaxis(x, 1, -1)
    normal = jax.nn.standardize(last, mean=mean, variance=variance, epsilon=epsilon)
    return jax.numpy.moveaxis(normal * scale + bias, -1, 1)
