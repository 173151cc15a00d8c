"""JAX kernels for the ops that write in place."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.common.update import AdamFactors
from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.rows import accumulator, along_rows
from opspec.runtimes.jax.gather import scatter_nd_update


def _scattered(cache: jax.Array, values: jax.Array, slots: jax.Array) -> jax.Array:
    sequences = jax.lax.broadcasted_iota(slots.dtype, slots.shape, 0)
    if slots.shape[1] == 1:  # A single token has no duplicates to settle.
        return cache.at[sequences, slots].set(
            values, mode="drop", wrap_negative_indices=False, unique_indices=True
        )
    return scatter_nd_update(cache, jnp.stack([sequences, slots], -1), values, None)


def _token_by_token(cache: jax.Array, values: jax.Array, slots: jax.Array) -> jax.Array:
    """A loop that also read the cache would copy it, so a dropped token is written too.

    It puts back what slot 0 holds, before any other token is written.
    """
    is_kept, first = slots >= 0, cache[:, :1].view(jnp.uint16)
    rows = jnp.where(along_rows(is_kept, values), values.view(jnp.uint16), first)

    def write(cache: jax.Array, number: jax.Array) -> tuple[jax.Array, None]:
        place = jnp.divmod(number, slots.shape[1])
        slot = jnp.maximum(slots[place], 0).astype(number.dtype)
        start = place[0], slot, *[jnp.zeros_like(slot)] * (cache.ndim - 2)
        bits = jax.lax.dynamic_update_slice(cache.view(jnp.uint16), rows[place][None, None], start)
        return bits.view(cache.dtype), None

    return jax.lax.scan(write, cache, jnp.argsort(is_kept.ravel(), stable=True))[0]


@jitted()
def _updated(
    cache: jax.Array, values: jax.Array, positions: jax.Array, valid: jax.Array | None
) -> jax.Array:
    if cache.size == 0 or values.size == 0:
        return cache
    slots = positions if valid is None else jnp.where(valid, positions, -1)
    arguments = *jax.lax.stop_gradient((cache, values)), jnp.broadcast_to(slots, values.shape[:2])
    if cache.dtype != jnp.bfloat16:
        return _scattered(*arguments)
    # On a CPU, XLA scatters bfloat16 into a float32 copy of the whole cache.
    return jax.lax.platform_dependent(*arguments, cpu=_token_by_token, default=_scattered)


@jitted()
def _update_ref(cache: Any, *arguments: Any) -> None:
    """Within one program, XLA turns the read and the store into a write in place."""
    cache[...] = _updated(cache[...], *arguments)


def update_cache(
    cache: Any, values: jax.Array, positions: jax.Array, position_in_range: jax.Array | None
) -> Any:
    if not isinstance(cache, jax.Ref):
        return _updated(cache, values, positions, position_in_range)
    _update_ref(cache, values, positions, position_in_range)
    return cache


@jitted()
def _adam_step(tensors: tuple[jax.Array, ...], step: jax.Array, factors: Any) -> Any:
    param, grad, exp_avg, exp_avg_sq = (each.astype(factors.dtype) for each in tensors)
    results = AdamFactors(*factors).applied(jnp, param, grad, exp_avg, exp_avg_sq, step)
    return tuple(each.astype(tensors[0].dtype) for each in results)


def adam_step(
    param: jax.Array,
    grad: jax.Array,
    exp_avg: jax.Array,
    exp_avg_sq: jax.Array,
    step: jax.Array,
    lr: float,
    betas: tuple[float, ...],
    eps: float,
    weight_decay: float,
) -> Any:
    # The factors are data, so that a schedule of learning rates compiles only once.
    factors = np.array(AdamFactors.of(lr, betas, eps, weight_decay), accumulator(param.dtype))
    with jax.transfer_guard("allow"):
        return _adam_step((param, grad, exp_avg, exp_avg_sq), step, factors)
