"""JAX's ops that gather, scatter, group and order, and a CTC loss."""

from __future__ import annotations

import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from opspec.conformance.builtin.natives import differences
from opspec.conformance.natives import differs, native, only_if


@native("gather", "jnp.take")
def gather(params: Array, indices: Array, axis: int | None = 0, batch_dims: int = 0) -> Array:
    """Without `axis` it flattens `params`: `jnp.take(matrix, ids)` gives elements, where the spec gives rows.
    It has no `batch_dims`; use `jax.vmap`, or `jnp.take_along_axis`.
    """
    only_if(not batch_dims)
    return jnp.take(params, indices, axis=axis or 0)


@native("gather_nd", "indexing by a tuple")
def gather_nd(params: Array, indices: Array, batch_dims: int = 0) -> Array:
    """It takes an array for each axis, where the spec has the coordinates along the last axis.
    It has no `batch_dims`.
    """
    only_if(not batch_dims and indices.shape[-1])
    return params[tuple(jnp.moveaxis(indices, -1, 0))]


@native("scatter_nd_add", "tensor.at[].add")
def scatter_nd_add(tensor: Array, indices: Array, updates: Array) -> Array:
    """It takes an array of indices for each axis."""
    only_if(indices.shape[-1])
    return tensor.at[tuple(jnp.moveaxis(indices, -1, 0))].add(updates)


@native("scatter_nd_update", "tensor.at[].set")
@differs("Which of several updates to one place wins is not defined.", differences.is_written_twice)
def scatter_nd_update(tensor: Array, indices: Array, updates: Array) -> Array:
    """It takes an array of indices for each axis."""
    only_if(indices.shape[-1])
    return tensor.at[tuple(jnp.moveaxis(indices, -1, 0))].set(updates)


@native("one_hot", "jax.nn.one_hot")
def one_hot(indices: Array, depth: int, axis: int = -1, dtype: str = "float32") -> Array:
    """`dtype` and `axis` are keywords. With x64 the default dtype is float64."""
    return jax.nn.one_hot(indices, depth, axis=axis, dtype=jax.dtypes.canonicalize_dtype(dtype))


@native("segment_sum", "jax.ops.segment_sum")
def segment_sum(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """It takes a vector of ids, so flatten them and the data's leading axes."""
    only_if(segment_ids.ndim == 1)
    return jax.ops.segment_sum(data, segment_ids, num_segments)


@native("segment_max", "jax.ops.segment_max")
def segment_max(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """It takes a vector of ids, so flatten them and the data's leading axes."""
    only_if(segment_ids.ndim == 1)
    return jax.ops.segment_max(data, segment_ids, num_segments)


@native("segment_min", "jax.ops.segment_min")
def segment_min(data: Array, segment_ids: Array, num_segments: int) -> Array:
    """It takes a vector of ids, so flatten them and the data's leading axes."""
    only_if(segment_ids.ndim == 1)
    return jax.ops.segment_min(data, segment_ids, num_segments)


@native("bincount", "jnp.bincount")
def bincount(arr: Array, size: int, weights: Array | None = None) -> Array:
    """It takes only a vector, and its size is called `length`."""
    return jnp.bincount(arr.ravel(), None if weights is None else weights.ravel(), length=size)


@native("unique", "jnp.unique")
@differs("It takes a subnormal for 0.", lambda x: differences.has_subnormal(x))
@differs("By default all NaNs are one value.", differences.has_nan)
def unique(x: Array) -> tuple[Array, ...]:
    """It sorts the values, where the spec keeps the order in which they first occur.
    Under `jit` it needs `size`, and by default pads with the least value.
    """
    values, first, inverse, counts = jnp.unique(x, True, True, True, size=len(x), fill_value=0)
    order = jnp.argsort(jnp.where(counts > 0, first, len(x)))
    return values[order], jnp.argsort(order)[inverse], (counts > 0).sum()


@native("top_k", "jax.lax.top_k")
@differs(
    "It orders by the bits, so -0 is below 0, and a NaN with its sign set is the least.",
    lambda input: (np.signbit(input) & ((input == 0) | np.isnan(input))).any(-1, keepdims=True),
)
def top_k(input: Array, k: int = 1) -> tuple[Array, ...]:
    """`k` has no default."""
    return jax.lax.top_k(input, k)


@native("searchsorted", "jnp.searchsorted")
@differs(
    "It takes a subnormal for 0.",
    lambda sorted_sequence, values: differences.has_subnormal(sorted_sequence, values),
)
def searchsorted(sorted_sequence: Array, values: Array, side: str = "left") -> Array:
    """It searches one sequence, not a batch of them."""
    only_if(values.ndim == 1)
    return jnp.searchsorted(sorted_sequence, values, side)


if importlib.util.find_spec("optax"):
    import optax

    @native("ctc_loss", "optax.ctc_loss")
    def ctc_loss(
        labels: Array,
        logits: Array,
        label_length: Array,
        logit_length: Array,
        logits_time_major: bool = True,
        blank_index: int = 0,
        **hints: object,
    ) -> Array:
        """The batch comes before the frames, and the logits before the labels.
        It takes masks of the padding in place of lengths.
        """
        logits = logits.swapaxes(0, 1) if logits_time_major else logits
        frames_past, labels_past = (
            (jnp.arange(padded.shape[1]) >= length[:, None]).astype(logits.dtype)
            for padded, length in ((logits, logit_length), (labels, label_length))
        )
        blank = blank_index % logits.shape[2]
        return optax.ctc_loss(logits, frames_past, labels, labels_past, blank_id=blank).astype(
            logits.dtype
        )
