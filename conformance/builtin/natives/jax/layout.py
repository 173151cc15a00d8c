"""JAX's functions that rearrange, cut, pick and pad."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opspec.conformance.builtin.natives.differences import has_subnormal
from opspec.conformance.natives import differs, native, only_if, table

OPS = table(
    reshape=lambda x, shape: jnp.reshape(x, shape),
    permute_dims=(
        lambda x, axes: jnp.transpose(x, np.atleast_1d(axes).tolist()),
        "`jnp.permute_dims` takes no axis that counts from the end.",
    ),
    broadcast_to=lambda x, shape: jnp.broadcast_to(x, shape),
    concat=lambda arrays, axis: jnp.concat(arrays, axis=axis),
    split=(
        lambda x, sizes, axis: jnp.split(x, np.cumsum(sizes)[:-1], axis),
        "It takes the places of the cuts, and not the sizes.",
    ),
    flip=lambda x, axis: jnp.flip(x, axis),
    take_along_axis=(
        lambda x, indices, axis: jnp.take_along_axis(x, indices, axis),
        "A negative index counts from the end, and one past the end gives NaN.",
    ),
    nonzero=(
        lambda x: list(jnp.nonzero(x)),
        differs("XLA may take a subnormal for zero.", lambda x: has_subnormal(x)),
    ),
)


@native("strided_slice", "slicing")
def strided_slice(x: jax.Array, starts: Any, stops: Any, steps: Any) -> jax.Array:
    """It takes a slice for each axis."""
    return x[tuple(map(slice, starts, stops, steps or [1] * len(starts)))]


@native("pad", "jnp.pad")
def pad(x: jax.Array, widths: Any, mode: str, value: float) -> jax.Array:
    """The constant is `constant_values`, which the other modes refuse."""
    only_if(x.ndim)
    if mode == "constant":
        return jnp.pad(x, widths, constant_values=np.array(value, x.dtype))
    return jnp.pad(x, widths, mode)
