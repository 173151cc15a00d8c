"""JAX kernels for the elementwise ops of several operands."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from opspec.runtimes.common.literals import accumulator
from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.portable.binary import safe_powers

_State = tuple[jax.Array, jax.Array, jax.Array]


def _widened(x: jax.Array) -> jax.Array:
    """Come before a broadcast, so that its gradient is summed in float32."""
    return x.astype(accumulator(x.dtype))


def _integer_power(x1: jax.Array, x2: jax.Array) -> jax.Array:
    """Square and multiply. JAX's own reads only six bits of the exponent."""

    def step(state: _State) -> _State:
        power, base, exponent = state
        return jnp.where(exponent & 1, power * base, power), base * base, exponent >> 1

    return jax.lax.while_loop(lambda state: state[2].any(), step, (x1 & 0 | 1, x1, x2))[0]


@jitted()
def pow(x1: jax.Array, x2: jax.Array) -> jax.Array:
    operands = safe_powers(jnp, *jnp.broadcast_arrays(_widened(x1), _widened(x2)))
    power = _integer_power if jnp.issubdtype(x1.dtype, jnp.integer) else jax.lax.pow
    return power(*operands).astype(x1.dtype)


@jitted()
def where(condition: jax.Array, x1: jax.Array, x2: jax.Array) -> jax.Array:
    chooser, first, second = jnp.broadcast_arrays(condition, _widened(x1), _widened(x2))
    return jnp.where(chooser, first, second).astype(x1.dtype)


@jitted()
def clip(x: jax.Array, min: jax.Array | None, max: jax.Array | None) -> jax.Array:
    """Select, where `jnp.clip` would share the gradient between an element and a bound that it equals."""
    y, *bounds = jnp.broadcast_arrays(*(_widened(t) for t in (x, min, max) if t is not None))
    if min is not None:
        low = bounds[0]
        if max is not None:
            low = jnp.where(low == bounds[1], jax.lax.stop_gradient(low), low)
        y = jnp.where((y < low) | jnp.isnan(low), low, y)
    if max is not None:
        y = jnp.where((y > bounds[-1]) | jnp.isnan(bounds[-1]), bounds[-1], y)
    return y.astype(x.dtype)
