"""JAX kernels that compare values."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.jax._algorithms.compiling import (
    cut,
    is_on_one_device,
    jitted,
    padded,
    padded_length,
    placed_like,
)
from opspec.runtimes.jax._algorithms.first_seen import distinct, first_positions
from opspec.runtimes.jax._algorithms.order_keys import order_keys
from opspec.runtimes.jax._algorithms.platforms import by_platform

# Up to this length a TPU compares with every element sooner than it gathers a few.
_SHORT = 4096


@jitted()
def _unique(
    x: jax.Array, length: jax.Array | None = None
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Past `length`, `x` is padded with zeros. As the last distinct value, 0 looks like `y`'s own padding."""
    positions = jnp.arange(x.size, dtype=np.int32)
    first = jnp.where(jnp.isnan(x), positions, first_positions(order_keys(x)[None])[0])
    y, idx = distinct(x[None], first[None])
    counted = idx[0] if length is None else jnp.where(positions < length, idx[0], -1)
    return y[0], idx[0], counted.max(initial=-1) + 1


def unique(x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    if not is_on_one_device(x):
        return _unique(x)
    y, idx, count = _unique(padded(x, padded_length(len(x)), 0), placed_like(np.int32(len(x)), x))
    return cut(y, len(x)), cut(idx, len(x)), count


def _as_float_bits(keys: jax.Array) -> jax.Array:
    """The float32 values whose total order, NaN payloads included, is that of the keys."""
    if keys.dtype == np.uint32:
        keys = (keys ^ np.uint32(2**31)).view(np.int32)
    keys = keys.astype(np.int32)
    return jnp.where(keys < 0, keys ^ np.int32(2**31 - 1), keys).view(np.float32)


@jitted(1)
def top_k(input: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    # XLA selects among float32, and sorts the whole row for any other dtype.
    def largest(keys: jax.Array) -> jax.Array:
        return jax.lax.top_k(keys, k)[1]

    def as_numbers(input: jax.Array) -> jax.Array:
        """Rests on no order among NaN payloads, which only a CPU is known to keep."""
        keys = order_keys(input)
        if input.dtype == np.float32:
            return largest(jnp.where(jnp.isnan(input), np.nan, jnp.where(keys == 0, 0, input)))
        return largest(keys.astype(np.float32) if keys.dtype.itemsize < 4 else keys)

    def as_bits(input: jax.Array) -> jax.Array:
        keys = order_keys(input)
        if keys.dtype.itemsize == 8:
            return largest(keys)
        return jax.lax.platform_dependent(
            keys, cpu=lambda keys: largest(_as_float_bits(keys)), default=largest
        )

    indices = by_platform(jax.lax.stop_gradient(input), tpu=as_numbers, other=as_bits)
    return jnp.take_along_axis(input, indices, -1, mode="promise_in_bounds"), indices


@jitted(2)
def searchsorted(sorted_sequence: jax.Array, values: jax.Array, side: str) -> jax.Array:
    # Made from both, so that under a shard_map it varies over the devices as either does.
    passed = jnp.zeros_like(values, np.int32) + jnp.zeros_like(sorted_sequence, np.int32, ())
    length = sorted_sequence.shape[-1]
    if sorted_sequence.size == 0 or values.size == 0:
        return passed
    queries, precedes = order_keys(values), jnp.less if side == "left" else jnp.less_equal

    def advance(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        passed, step = state
        further = jnp.minimum(passed + step, length)
        last = jnp.take_along_axis(sorted_sequence, further - 1, -1, mode="clip")
        return jnp.where(precedes(order_keys(last), queries), further, passed), step >> 1

    def bisect() -> jax.Array:
        first_step = np.int32(1) << (31 - jax.lax.clz(jnp.asarray(length, np.int32)))
        return jax.lax.while_loop(lambda state: state[1] > 0, advance, (passed, first_step))[0]

    def count() -> jax.Array:
        keys = order_keys(sorted_sequence)[..., None, :]
        return precedes(keys, queries[..., None]).sum(-1, dtype=np.int32)

    short = not jax.export.is_symbolic_dim(length) and length <= _SHORT
    return by_platform(tpu=count, other=bisect) if short else bisect()


@jitted(1, 2)
def argsort(x: jax.Array, axis: int, descending: bool) -> jax.Array:
    keys, places = order_keys(x), jax.lax.broadcasted_iota(np.int32, x.shape, axis)
    return jax.lax.sort_key_val(~keys if descending else keys, places, axis, is_stable=True)[1]


@jitted(1, 2)
def sort(x: jax.Array, axis: int, descending: bool) -> jax.Array:
    if not jnp.issubdtype(x.dtype, np.floating):
        return jnp.sort(x, axis, descending=descending)
    return jnp.take_along_axis(x, argsort(x, axis, descending), axis, mode="promise_in_bounds")
