"""JAX kernels that reduce along axes. The arithmetic ones are portable.

XLA compares a subnormal as if it were zero, so truth and order are read from the bits.
"""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.order_keys import order_keys
from opspec.runtimes.jax._algorithms.rows import accumulator

Axes = tuple[int, ...]


def _truth(x: Array) -> Array:
    return _truth(x.real) | _truth(x.imag) if jnp.iscomplexobj(x) else order_keys(x).astype(bool)


@jitted("axis", "keepdims")
def any(x: Array, axis: Axes, keepdims: bool) -> Array:
    return _truth(x).any(axis, keepdims=keepdims)


@jitted("axis", "keepdims")
def all(x: Array, axis: Axes, keepdims: bool) -> Array:
    return _truth(x).all(axis, keepdims=keepdims)


def _extreme(reduce: Callable[..., Array], x: Array, axis: Axes, keepdims: bool) -> Array:
    if not jnp.issubdtype(x.dtype, np.floating):
        return reduce(x, axis, keepdims=keepdims)
    wide = x.astype(accumulator(x.dtype))  # The gradient counts the ties in this dtype.
    # From 4,096 elements on, a CPU's reduction skips NaN. A sum of sizes is the fastest to show one.
    has_nan = jnp.isnan(jnp.abs(lax.stop_gradient(wide)).sum(axis, keepdims=keepdims))
    found = reduce(wide, axis, keepdims=keepdims)
    return (found * jnp.where(has_nan, np.nan, 1.0)).astype(x.dtype)


@jitted("axis", "keepdims")
def max(x: Array, axis: Axes, keepdims: bool) -> Array:
    return _extreme(jnp.max, x, axis, keepdims)


@jitted("axis", "keepdims")
def min(x: Array, axis: Axes, keepdims: bool) -> Array:
    return _extreme(jnp.min, x, axis, keepdims)


@jitted("axis", "keepdims")
def argmax(x: Array, axis: int, keepdims: bool) -> Array:
    found = lax.argmax(order_keys(x), axis, np.int32)
    return jnp.expand_dims(found, axis) if keepdims else found


@jitted("axis", "keepdims")
def argmin(x: Array, axis: int, keepdims: bool) -> Array:
    keys = order_keys(x)
    if jnp.issubdtype(x.dtype, np.floating):
        keys = jnp.where(jnp.isnan(x), -keys, keys)
    return argmax(~keys, axis, keepdims)


@jitted("axis", "keepdims")
def logsumexp(x: Array, axis: Axes, keepdims: bool) -> Array:
    wide = x.astype(accumulator(x.dtype))
    return jax.nn.logsumexp(wide, axis, keepdims=keepdims).astype(x.dtype)


@jitted("axis")
def log_softmax(x: Array, axis: int) -> Array:
    return jax.nn.log_softmax(x.astype(accumulator(x.dtype)), axis).astype(x.dtype)
