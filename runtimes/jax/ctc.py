"""JAX kernels for CTC."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.jax._algorithms.alignments import negative_log_likelihood
from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.first_seen import distinct, first_positions, starts_run
from opspec.runtimes.jax._algorithms.platforms import by_platform
from opspec.runtimes.jax._algorithms.rows import accumulator


@jitted()
def ctc_unique_labels(labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    return distinct(labels.astype(int), first_positions(labels))


def _time_major(logits: jax.Array, logits_time_major: bool) -> jax.Array:
    """In the dtype that sums are kept in."""
    wide = logits.astype(accumulator(logits.dtype))
    return wide if logits_time_major else wide.swapaxes(0, 1)


def _within(length: jax.Array, width: int) -> jax.Array:
    return jnp.arange(width, dtype=length.dtype)[None] < length[:, None]


def _pack(labels: jax.Array, keep: jax.Array, padding: int) -> tuple[jax.Array, jax.Array]:
    batch, width = labels.shape
    places = jnp.where(keep, jnp.cumsum(keep, 1, dtype=np.int32) - 1, width)
    packed = jnp.full_like(labels, padding).at[jnp.arange(batch)[:, None], places]
    return packed.set(labels, mode="drop"), keep.sum(1, dtype=np.int32)


@jitted("logits_time_major", "blank")
def ctc_loss(
    labels: jax.Array,
    logits: jax.Array,
    label_length: jax.Array,
    logit_length: jax.Array,
    logits_time_major: bool,
    blank: int,
    **masks: jax.Array | None,
) -> jax.Array:
    frames = _time_major(logits, logits_time_major)
    valid = jnp.ones(label_length.shape, bool)
    for mask in masks.values():
        if mask is not None:
            valid &= mask.all(tuple(range(1, mask.ndim)))
    # An invalid example goes through as an empty one.
    label_length, logit_length = (jnp.where(valid, n, 0) for n in (label_length, logit_length))
    labels = jnp.where(_within(label_length, labels.shape[1]), labels, blank)
    live = _within(logit_length, frames.shape[0]).T[:, :, None]
    loss = negative_log_likelihood(
        jnp.where(live, frames, 0),
        live,
        labels.astype(np.int32),
        label_length.astype(np.int32),
        blank,
    )
    return jnp.where(valid, loss, np.nan).astype(logits.dtype)


@jitted("logits_time_major", "blank", "merge_repeated")
def ctc_greedy_decode(
    logits: jax.Array,
    logit_length: jax.Array,
    logits_time_major: bool,
    blank: int,
    merge_repeated: bool,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    frames = _time_major(jax.lax.stop_gradient(logits), logits_time_major)
    best = jax.lax.argmax(frames, 2, np.int32)
    greatest = by_platform(
        frames,
        best[:, :, None],
        tpu=lambda frames, best: jnp.where(
            jnp.arange(frames.shape[2], dtype=best.dtype)[None, None] == best, frames, 0
        ).sum(2),
        other=lambda frames, best: jnp.take_along_axis(frames, best, 2).squeeze(2),
    ).T
    best, live = best.T, _within(logit_length, frames.shape[0])
    keep = live & (best != blank)
    if merge_repeated:
        keep &= starts_run(best)
    return *_pack(best, keep, -1), jnp.where(live, -greatest, 0).sum(1).astype(logits.dtype)


@jitted()
def collapse_repeated(labels: jax.Array, seq_length: jax.Array) -> tuple[jax.Array, jax.Array]:
    return _pack(labels, _within(seq_length, labels.shape[1]) & starts_run(labels), 0)
