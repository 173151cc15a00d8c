"""JAX's kernel for resizing. XLA multiplies matrices several times as fast as it gathers and scatters."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax

from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.rows import accumulator
from opspec.runtimes.portable import image as portable


@jitted("size", "method", "align_corners")
def resize(x: Array, size: tuple[int, ...], method: str, align_corners: bool) -> Array:
    def by_gathers(wide: Array) -> Array:
        return portable.resize(jnp, wide, size, method, align_corners)

    def by_products(wide: Array) -> Array:
        return portable.resize_by_products(jnp, wide, size, align_corners)

    wide = x.astype(accumulator(x.dtype))
    with (
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_matmul_precision("highest"),
    ):
        if portable.suits_products(x, size, method):
            return lax.cond(jnp.isfinite(wide).all(), by_products, by_gathers, wide).astype(x.dtype)
        return by_gathers(wide).astype(x.dtype)
