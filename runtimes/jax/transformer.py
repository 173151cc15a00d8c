"""JAX kernels for the transformer ops. Half precision is computed in float32, and rounded once."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from opspec.runtimes.common import transformer as common
from opspec.runtimes.jax._algorithms.blocks import in_blocks
from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.rows import accumulator

# By default a TPU multiplies float32 matrices in bfloat16, and a GPU in TensorFloat-32.
_einsum = functools.partial(jnp.einsum, precision=lax.Precision.HIGHEST)


def _widened(x: Array) -> Array:
    return x.astype(accumulator(x.dtype))


def _positions(length: int) -> Array:
    return lax.iota(np.int32, length)


def _or_nan(valid: Array | None, x: Array) -> Array:
    """`valid` is a mask over the leading axes, or None."""
    if valid is None:
        return x
    return jnp.where(lax.expand_dims(valid, range(valid.ndim, x.ndim)), x, np.nan)


@jitted("axis")
def softmax(x: Array, axis: int) -> Array:
    return jax.nn.softmax(_widened(x), axis).astype(x.dtype)


def _targets(labels: Array, ignore_index: int, valid: Array | None) -> Array:
    """Return each label plus one, and 0 for a label that does not count."""
    counts = jnp.ones(labels.shape, bool) if valid is None else valid
    if common.can_hold(labels.dtype.name, ignore_index):
        counts &= labels != labels.dtype.type(ignore_index)
    return jnp.where(counts, labels.astype(np.int32) + 1, 0)


def _for_loss(x: Array, loss_dtype: str) -> Array:
    return x.astype(common.loss_accumulator(x.dtype.name, loss_dtype))


def _losses(logits: Array, targets: Array, smoothing: float) -> Array:
    counts, peak = targets > 0, lax.stop_gradient(logits.max(-1))
    # From a row that does not count, the gradient could carry a NaN.
    shifted = jnp.where(counts[..., None], logits - peak[..., None], 0)
    own = jnp.take_along_axis(logits, jnp.maximum(targets - 1, 0)[..., None], -1, mode="clip")
    target = own[..., 0] - peak
    if smoothing:
        classes = jnp.asarray(logits.shape[-1], logits.dtype)
        target = common.smoothed(target, (shifted / classes).sum(-1), smoothing)
    return jnp.where(counts, jnp.log(jnp.exp(shifted).sum(-1)) - target, 0)


@jitted("ignore_index", "loss_dtype", "label_smoothing")
def cross_entropy(
    logits: Array,
    labels: Array,
    ignore_index: int,
    loss_dtype: str,
    label_smoothing: float,
    label_in_range: Array | None,
) -> Array:
    targets = _targets(labels, ignore_index, label_in_range)
    loss = _losses(_for_loss(logits, loss_dtype), targets, label_smoothing)
    return _or_nan(label_in_range, loss).astype(loss_dtype)


@jitted("ignore_index", "loss_dtype", "label_smoothing")
def linear_cross_entropy(
    x: Array,
    weight: Array,
    labels: Array,
    ignore_index: int,
    loss_dtype: str,
    label_smoothing: float,
    label_in_range: Array | None,
) -> Array:
    targets, wide = _targets(labels, ignore_index, label_in_range), _for_loss(weight, loss_dtype)
    sizes = (1024 if jax.export.is_symbolic_dim(size) else size for size in weight.shape)
    loss = in_blocks(
        lambda rows, targets: _losses(_einsum("th,ch->tc", rows, wide), targets, label_smoothing),
        common.token_block(*sizes),
        # From a row that does not count, a gradient could carry a NaN.
        jnp.where(targets[:, None] > 0, _for_loss(x, loss_dtype), 0),
        targets,
    )
    return _or_nan(label_in_range, loss).astype(loss_dtype)


@jitted("approximate")
def gelu(x: Array, approximate: bool) -> Array:
    return jax.nn.gelu(_widened(x), approximate).astype(x.dtype)


@jitted()
def swiglu(gate: Array, up: Array) -> Array:
    return (jax.nn.silu(_widened(gate)) * _widened(up)).astype(gate.dtype)


def _grouped(query: Array, kv_heads: int, scale: float | None) -> Array:
    """Return the scaled queries, with their heads as `[kv_heads, group]`."""
    *outer, heads, dim = query.shape
    wide = _widened(query)
    factor = 1 / jnp.sqrt(jnp.asarray(dim, wide.dtype)) if scale is None else scale
    return (wide * factor).reshape(*outer, kv_heads, heads // kv_heads, dim)


def _attend(query: Array, key: Array, value: Array, seen: Array | None) -> Array:
    """Take and give `[q_len, batch, kv_heads, group, dim]`. `seen` is `[batch or 1, q_len, kv_len]`."""
    scores = _einsum("qbhgd,bkhd->bhgqk", query, key)
    if seen is not None:
        scores = jnp.where(seen[:, None, None], scores, -np.inf)
    least = np.finfo(scores.dtype).min
    weights = jnp.exp(scores - lax.stop_gradient(scores).max(-1, keepdims=True, initial=least))
    total = weights.sum(-1, keepdims=True)
    output = _einsum("bhgqk,bkhd->bhgqd", weights, value) / jnp.where(total == 0, 1, total)
    return jnp.moveaxis(output, 3, 0)


@jitted("causal", "window", "scale")
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    causal: bool,
    window: int | None,
    scale: float | None,
) -> Array:
    key, value = _widened(key), _widened(value)

    def attend(rows: Array, positions: Array, *masks: Array) -> Array:
        distances = positions[None, :, None] - _positions(key.shape[1])[None, None]
        seen = common.within_reach(distances, causal, window)
        for given in masks:
            seen = given.swapaxes(0, 1) if seen is None else given.swapaxes(0, 1) & seen
        return _attend(rows, key, value, seen)

    rows = _grouped(query, key.shape[2], scale).swapaxes(0, 1)
    masks = [] if mask is None else [mask.swapaxes(0, 1)]
    output = in_blocks(attend, common.QUERY_BLOCK, rows, _positions(query.shape[1]), *masks)
    return output.swapaxes(0, 1).reshape(query.shape).astype(query.dtype)


@jitted("scale")
def paged_attention(
    query: Array,
    key_pages: Array,
    value_pages: Array,
    page_table: Array,
    lengths: Array,
    scale: float | None,
    length_in_range: Array | None,
    page_in_range: Array | None,
) -> Array:
    (batch, slots), (_, page_size, kv_heads, dim) = page_table.shape, key_pages.shape
    seen = lax.iota(lengths.dtype, slots * page_size)[None] < lengths[:, None]

    def cached(pages: Array) -> Array:
        own = jnp.take(pages, page_table, 0, mode="clip")
        tokens = own.reshape(batch, slots * page_size, kv_heads, dim)
        return jnp.where(seen[:, :, None, None], _widened(tokens), 0)

    rows = _grouped(query, kv_heads, scale)[None]
    output = _attend(rows, cached(key_pages), cached(value_pages), seen[:, None])
    output = _or_nan(length_in_range, output.reshape(query.shape))
    output = _or_nan(None if page_in_range is None else page_in_range.all(1), output)
    return lax.stop_gradient(output.astype(query.dtype))


@jitted()
def matmul(a: Array, b: Array) -> Array:
    rank = max(a.ndim, b.ndim)
    a, b = (lax.expand_dims(x, range(rank - x.ndim)) for x in (a, b))
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


@jitted()
def ragged_dot(
    lhs: Array,
    rhs: Array,
    group_sizes: Array,
    size_in_range: Array | None,
    sizes_add_up: Array | None,
) -> Array:
    """Fill each group up to whole tiles of the mean group's size, of which there are under two a group.

    On a CPU, `lax.ragged_dot` multiplies every row by every matrix, and so spreads an infinity.
    """
    (m, _), (groups, _, n) = lhs.shape, rhs.shape
    tile = m // groups + 1
    sizes = group_sizes.astype(np.int32)
    ends, tile_ends = jnp.cumsum(sizes), jnp.cumsum((sizes + (tile - 1)) // tile)
    # How far each group's rows move.
    shifts = jnp.pad(tile_ends * tile - ends, (1, 0))[:-1]
    owners = (_positions(2 * groups)[:, None] >= tile_ends[None, :-1]).sum(1)
    sources = _positions(2 * groups * tile).reshape(2 * groups, tile) - shifts[owners][:, None]
    sources = jnp.where(sources < ends[owners][:, None], sources, m)
    tiles = jnp.take(jnp.pad(_widened(lhs), [(0, 1), (0, 0)]), sources, 0, mode="clip")
    products = _einsum("trk,tkn->trn", tiles, _widened(rhs)[owners])
    places = _positions(m) + shifts[(_positions(m)[:, None] >= ends[None, :-1]).sum(1)]
    product = jnp.take(products.reshape(2 * groups * tile, n), places, 0, mode="clip")
    product = _or_nan(None if size_in_range is None else size_in_range.all(), product)
    return _or_nan(sizes_add_up, product).astype(lhs.dtype)


@jitted("dtype", "block")
def quantize(x: Array, dtype: str, block: int) -> tuple[Array, Array]:
    most, wide = common.largest(dtype), lax.stop_gradient(x).astype(np.float32)
    split = wide.reshape(*x.shape[:-1], x.shape[-1] // block, block)
    scales = jnp.abs(split).max(-1) / most
    values = (split / jnp.where(scales == 0, 1, scales)[..., None]).clip(-most, most)
    values = jnp.rint(values) if dtype == "int8" else values
    return values.astype(dtype).reshape(x.shape), scales


@jitted("dtype")
def dequantize(values: Array, scales: Array, dtype: str) -> Array:
    wide = accumulator(dtype)
    # A symbolic size is at least 1.
    block = 1 if scales.shape[-1] == 0 else values.shape[-1] // scales.shape[-1]
    split = lax.stop_gradient(values).astype(wide).reshape(*scales.shape, block)
    return (split * scales.astype(wide)[..., None]).astype(dtype).reshape(values.shape)
