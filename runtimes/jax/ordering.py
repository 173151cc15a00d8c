"""JAX kernels that compare values."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.jax._first_seen import distinct, first_positions
from opspec.runtimes.jax._order_keys import order_keys


@jax.jit
def unique(x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    first = first_positions(order_keys(x)[None])
    first = jnp.where(jnp.isnan(x), jnp.arange(x.size, dtype=np.int32), first)
    y, idx = distinct(x[None], first)
    return y[0], idx[0], idx.max(initial=-1) + 1


def _as_float_bits(keys: jax.Array) -> jax.Array:
    """The float32 values whose total order, NaN payloads included, is that of the keys."""
    if keys.dtype == np.uint32:
        keys = (keys ^ np.uint32(2**31)).view(np.int32)
    keys = keys.astype(np.int32)
    return jnp.where(keys < 0, keys ^ np.int32(2**31 - 1), keys).view(np.float32)


@functools.partial(jax.jit, static_argnums=1)
def top_k(input: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    def largest(keys: jax.Array) -> jax.Array:
        return jax.lax.top_k(keys, k)[1]

    keys = order_keys(input)
    if keys.dtype.itemsize == 8:
        indices = largest(keys)
    else:
        # On a CPU, XLA selects among float32 by their bits, and sorts the whole row for any other dtype.
        indices = jax.lax.platform_dependent(
            keys, cpu=lambda keys: largest(_as_float_bits(keys)), default=largest
        )
    return jnp.take_along_axis(input, indices, -1, mode="promise_in_bounds"), indices


@functools.partial(jax.jit, static_argnums=2)
def searchsorted(sorted_sequence: jax.Array, values: jax.Array, side: str) -> jax.Array:
    passed = jnp.zeros(values.shape, np.int32)
    if sorted_sequence.size == 0 or values.size == 0:
        return passed
    length, wanted = jnp.asarray(sorted_sequence.shape[-1], np.int32), order_keys(values)
    precedes = jnp.less if side == "left" else jnp.less_equal

    def advance(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        passed, step = state
        further = jnp.minimum(passed + step, length)
        last = jnp.take_along_axis(sorted_sequence, further - 1, -1, mode="clip")
        return jnp.where(precedes(order_keys(last), wanted), further, passed), step >> 1

    first_step = np.int32(1) << (31 - jax.lax.clz(length))
    return jax.lax.while_loop(lambda state: state[1] > 0, advance, (passed, first_step))[0]
