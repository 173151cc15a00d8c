"""JAX's own ops, and Optax's CTC loss."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from opspec.conformance.natives import native, only_if


@native("gather", "jnp.take")
def gather(params: Any, indices: Any, axis: int | None = None, batch_dims: int = 0) -> Any:
    only_if(not batch_dims)
    return jnp.take(params, indices, axis or 0)


@native("gather_nd", "params[tuple]")
def gather_nd(params: Any, indices: Any, batch_dims: int = 0) -> Any:
    only_if(not batch_dims and indices.shape[-1])
    return params[tuple(jnp.moveaxis(indices, -1, 0))]


def _at(tensor: Any, indices: Any) -> Any:
    only_if(indices.shape[-1])
    return tensor.at[tuple(jnp.moveaxis(indices, -1, 0))]


@native("scatter_nd_add", "tensor.at[].add")
def scatter_nd_add(tensor: Any, indices: Any, updates: Any) -> Any:
    return _at(tensor, indices).add(updates)


@native("scatter_nd_update", "tensor.at[].set")
def scatter_nd_update(tensor: Any, indices: Any, updates: Any) -> Any:
    return _at(tensor, indices).set(updates)


@native("one_hot", "jax.nn.one_hot")
def one_hot(indices: Any, depth: int, axis: int = -1, dtype: str = "float32") -> Any:
    return jax.nn.one_hot(indices, depth, axis=axis, dtype=jax.dtypes.canonicalize_dtype(dtype))


def _segments(name: str) -> Callable[..., Any]:
    def reduce(data: Any, segment_ids: Any, num_segments: int) -> Any:
        rows = data.reshape(segment_ids.size, *data.shape[segment_ids.ndim :])
        return getattr(jax.ops, name)(rows, segment_ids.ravel(), num_segments)

    return native(name, f"jax.ops.{name}")(reduce)


segment_sum, segment_max, segment_min = map(
    _segments, ("segment_sum", "segment_max", "segment_min")
)


@native("bincount", "jnp.bincount")
def bincount(arr: Any, size: int, weights: Any = None) -> Any:
    return jnp.bincount(arr.ravel(), None if weights is None else weights.ravel(), length=size)


@native("unique", "jnp.unique")
def unique(x: Any) -> Any:
    values, first, inverse, counts = jnp.unique(x, True, True, True, size=len(x), fill_value=0)
    order = jnp.argsort(jnp.where(counts > 0, first, len(x)))
    return values[order], jnp.argsort(order)[inverse], (counts > 0).sum()


@native("top_k", "jax.lax.top_k")
def top_k(input: Any, k: int = 1) -> Any:
    return jax.lax.top_k(input, k)


@native("searchsorted", "jnp.searchsorted")
def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Any:
    only_if(values.ndim == 1)
    return jnp.searchsorted(sorted_sequence, values, side)


if importlib.util.find_spec("optax"):
    import optax

    @native("ctc_loss", "optax.ctc_loss")
    def ctc_loss(
        labels: Any, logits: Any, label_length: Any, logit_length: Any, **attrs: Any
    ) -> Any:
        logits = logits.swapaxes(0, 1) if attrs.get("logits_time_major", True) else logits
        frames_past, labels_past = (
            (jnp.arange(padded.shape[1]) >= length[:, None]).astype(logits.dtype)
            for padded, length in ((logits, logit_length), (labels, label_length))
        )
        blank = attrs.get("blank_index", 0) % logits.shape[2]
        return optax.ctc_loss(logits, frames_past, labels, labels_past, blank_id=blank).astype(
            logits.dtype
        )
