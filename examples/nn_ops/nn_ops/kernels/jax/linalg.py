"""JAX kernels."""

from __future__ import annotations

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax


@partial(jax.jit, static_argnums=0)
def einsum(equation: str, operands: tuple[Array, ...]) -> Array:
    wide = [x.astype(jnp.float32) if x.dtype.itemsize < 4 else x for x in operands]
    # By default a TPU multiplies float32 matrices in bfloat16.
    return jnp.einsum(equation, *wide, precision=lax.Precision.HIGHEST).astype(operands[0].dtype)


@jax.jit
def rfft(x: Array) -> Array:
    return jnp.fft.rfft(x)


@jax.jit
def cholesky(a: Array) -> Array:
    return jnp.linalg.cholesky(a)


@jax.jit
def solve(a: Array, b: Array) -> Array:
    return jnp.asarray(jnp.linalg.solve(a, b))


@jax.jit
def qr(a: Array) -> tuple[Array, Array]:
    q, r = jnp.linalg.qr(a)
    return q, r
