"""JAX kernels. The specs of `concat` and `transpose` name JAX's own functions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# By default a TPU multiplies float32 matrices in bfloat16.
_PRECISION = lax.Precision.HIGHEST
_barrier: Callable[[Array], Array] = lax.optimization_barrier


def _widened(x: Array) -> Array:
    return x.astype(jnp.float32) if x.dtype.itemsize < 4 else x


@jax.custom_jvp
def _where_in_half_precision(condition: Array, x: Array, y: Array) -> Array:
    return jnp.where(condition, x, y)


@_where_in_half_precision.defjvp
def _widened_tangent(
    primals: tuple[Array, Array, Array], tangents: tuple[Array, Array, Array]
) -> tuple[Array, Array]:
    """The gradient of a broadcast is a sum. The values stay narrow, since a cast may flush them."""
    chosen = _where_in_half_precision(*primals)
    tangent = jnp.where(primals[0], _widened(tangents[1]), _widened(tangents[2]))
    return chosen, tangent.astype(chosen.dtype)


@jax.jit
def where(condition: Array, x: Array, y: Array) -> Array:
    if x.dtype in (jnp.float16, jnp.bfloat16):
        return _where_in_half_precision(condition, x, y)
    return jnp.where(condition, x, y)


@partial(jax.jit, static_argnums=(2, 3))
def conv1d(x: Array, filters: Array, stride: int, padding: int) -> Array:
    # A convolution may skip its own padding, and so lose the NaN of 0 * inf. Without the barrier
    # XLA merges this padding into it.
    padded = jnp.pad(_widened(x), [(0, 0), (padding, padding), (0, 0)])
    y = lax.conv_general_dilated(
        _barrier(padded),
        _widened(filters),
        [stride],
        "VALID",
        dimension_numbers=("NWC", "WIO", "NWC"),
        precision=_PRECISION,
    )
    return y.astype(x.dtype)


def _is_nonzero(x: Array) -> Array:
    """Reads the bits of a float, since XLA compares a subnormal as equal to zero."""
    if jnp.issubdtype(x.dtype, jnp.complexfloating):
        return _is_nonzero(x.real) | _is_nonzero(x.imag)
    if jnp.issubdtype(x.dtype, jnp.floating):
        bits = x.view(f"int{8 * x.dtype.itemsize}")
        return jnp.not_equal(bits & np.iinfo(bits.dtype).max, 0)
    return x.astype(bool)


_mask = jax.jit(_is_nonzero)
_positions: Callable[..., Array] = jax.jit(jnp.argwhere, static_argnames="size")


def nonzero(x: Array) -> Array:
    mask = _mask(x)
    return _positions(mask, size=int(mask.sum()))


@partial(jax.jit, static_argnums=1)
def reduce_sum(x: Array, summed: tuple[int, ...]) -> Array:
    return jnp.sum(_widened(x), summed).astype(x.dtype)


def _operand(x: Array, promoted: str) -> Array:
    """Half precision is added in float32, since the gradient of a broadcast is a sum."""
    if jnp.issubdtype(promoted, jnp.integer):
        return x.astype(promoted)
    if jnp.issubdtype(x.dtype, jnp.integer):
        x = _barrier(
            x.astype(promoted)
        )  # XLA would merge the two conversions, and skip the rounding.
    return x.astype(jnp.float64 if promoted == "float64" else jnp.float32)


@partial(jax.jit, static_argnums=2)
def add(x: Array, y: Array, promoted: str) -> Array:
    x, y = jnp.broadcast_arrays(_operand(x, promoted), _operand(y, promoted))
    return (x + y).astype(promoted)


@jax.jit
def exp(x: Array) -> Array:
    return jnp.exp(_widened(x)).astype(x.dtype)


@partial(jax.jit, static_argnums=(1, 2))
def dropout(x: Array, rate: float, seed: int) -> Array:
    is_kept = jax.random.bernoulli(jax.random.key(seed), 1 - rate, x.shape)
    return jnp.where(is_kept, _widened(x) / (1 - rate), 0).astype(x.dtype)
