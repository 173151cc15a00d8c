"""JAX kernels that cut, pick and pad."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.common.layout import Widths, padding_sources
from opspec.runtimes.jax._algorithms.compiling import is_on_one_device, jitted, placed_like
from opspec.runtimes.jax._algorithms.rows import accumulator
from opspec.runtimes.jax._sharded_table import to_host


def _repeating(move: Callable[..., jax.Array], x: jax.Array, *indices: jax.Array) -> jax.Array:
    """Apply a move that repeats elements, so that their gradients are summed in float32.

    The values stay narrow, since a cast may flush them.
    """
    wide = accumulator(x.dtype)
    if wide == x.dtype:
        return move(x, *indices)
    narrow = jax.custom_jvp(move)

    @narrow.defjvp
    def _(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[jax.Array, jax.Array]:
        found = narrow(*primals)
        return found, move(tangents[0].astype(wide), *primals[1:]).astype(found.dtype)

    return narrow(x, *indices)


@jitted(1)
def broadcast_to(x: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return _repeating(lambda source: jnp.broadcast_to(source, shape), x)


@jitted(1, 2)
def split(x: jax.Array, sizes: tuple[int, ...], axis: int) -> tuple[jax.Array, ...]:
    return tuple(jax.lax.split(x, sizes, axis))


@jitted(2)
def take_along_axis(
    x: jax.Array, indices: jax.Array, axis: int, index_in_range: jax.Array | None
) -> jax.Array:
    def take(source: jax.Array, places: jax.Array) -> jax.Array:
        if source.shape[axis] == 0:
            source = jnp.zeros((*source.shape[:axis], 1, *source.shape[axis + 1 :]), source.dtype)
        return jnp.take_along_axis(source, places, axis, "fill", 0)

    # JAX counts a negative index from the end, and may narrow a large one into the range.
    end = jnp.asarray(x.shape[axis], indices.dtype)
    places = indices if index_in_range is None else jnp.where(index_in_range, indices, end)
    return _repeating(take, x, places)


@jitted()
def _is_nonzero(x: jax.Array) -> jax.Array:
    """Reads the bits of a float, since XLA compares a subnormal as equal to zero."""
    if jnp.issubdtype(x.dtype, jnp.complexfloating):
        return _is_nonzero(x.real) | _is_nonzero(x.imag)
    if jnp.issubdtype(x.dtype, jnp.floating):
        x = x.view(f"uint{8 * x.dtype.itemsize}") << 1
    return x.astype(bool)


def nonzero(x: jax.Array) -> tuple[jax.Array, ...]:
    """The host must learn the count anyway, and there a new count compiles nothing."""
    with jax.ensure_compile_time_eval():  # Traced code may search a constant.
        mask = _is_nonzero(jax.lax.stop_gradient(x))
    found, home = np.nonzero(to_host(mask)), mask if is_on_one_device(mask) else None
    return tuple(placed_like(np.ascontiguousarray(each), home) for each in found)


def _pad_from_itself(x: jax.Array, widths: Widths, mode: str) -> jax.Array:
    for axis, (before, after) in enumerate(widths):
        length = x.shape[axis]
        if not (before or after):
            continue
        if isinstance(length, int) and x.size and (mode == "edge" or max(before, after) < length):
            pairs = [(before, after) if each == axis else (0, 0) for each in range(x.ndim)]
            x = jnp.pad(x, pairs, mode)
        else:  # `jnp.pad` would add ops for each time that it goes round.
            places = jnp.arange(before + length + after) - before
            x = jnp.take(x, padding_sources(jnp, places, length, mode), axis, mode="clip")
    return x


@jitted(1, 2)
def _pad_with_copies(x: jax.Array, widths: Widths, mode: str) -> jax.Array:
    return _repeating(lambda source: _pad_from_itself(source, widths, mode), x)


@jitted(1)
def _pad_with_constant(x: jax.Array, widths: Widths, value: jax.typing.ArrayLike) -> jax.Array:
    return jax.lax.pad(x, value, [(*pair, 0) for pair in widths])


def pad(x: jax.Array, widths: Widths, mode: str, value: float) -> jax.Array:
    if mode != "constant":
        return _pad_with_copies(x, widths, mode)
    with jax.transfer_guard("allow"):  # For the one value.
        return _pad_with_constant(x, widths, np.array(value, x.dtype))
