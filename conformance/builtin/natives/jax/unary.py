"""JAX's functions of one tensor."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from opspec.conformance.builtin.natives import casts
from opspec.conformance.natives import differs, table

OPS = table(
    sqrt=lambda x: jnp.sqrt(x),
    rsqrt=lambda x: jax.lax.rsqrt(x),
    reciprocal=lambda x: jnp.reciprocal(x),
    exp=lambda x: jnp.exp(x),
    expm1=lambda x: jnp.expm1(x),
    log=lambda x: jnp.log(x),
    log1p=lambda x: jnp.log1p(x),
    log2=lambda x: jnp.log2(x),
    sin=lambda x: jnp.sin(x),
    cos=lambda x: jnp.cos(x),
    tan=lambda x: jnp.tan(x),
    asin=lambda x: jnp.asin(x),
    acos=lambda x: jnp.acos(x),
    atan=lambda x: jnp.atan(x),
    sinh=lambda x: jnp.sinh(x),
    cosh=lambda x: jnp.cosh(x),
    tanh=lambda x: jnp.tanh(x),
    asinh=lambda x: jnp.asinh(x),
    acosh=lambda x: jnp.acosh(x),
    atanh=lambda x: jnp.atanh(x),
    erf=lambda x: jax.lax.erf(x),
    sigmoid=lambda x: jax.nn.sigmoid(x),
    silu=lambda x: jax.nn.silu(x),
    abs=(lambda x: jnp.abs(x), "The gradient at 0 is 1."),
    negative=lambda x: jnp.negative(x),
    sign=lambda x: jnp.sign(x),
    relu=lambda x: jax.nn.relu(x),
    floor=lambda x: jnp.floor(x),
    ceil=lambda x: jnp.ceil(x),
    round=lambda x: jnp.round(x),
    trunc=lambda x: jnp.trunc(x),
    isnan=lambda x: jnp.isnan(x),
    isinf=lambda x: jnp.isinf(x),
    logical_not=lambda x: jnp.logical_not(x),
    bitwise_invert=lambda x: jnp.bitwise_invert(x),
    astype=(
        lambda x, dtype: jnp.astype(x, dtype),
        differs(casts.ONE_ROUNDING, casts.is_tipped_to_nearest),
    ),
)
