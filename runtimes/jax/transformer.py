"""JAX kernels for the transformer ops. Half precision is computed in float32, and rounded once."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from opspec.runtimes.common import transformer as common
from opspec.runtimes.jax._algorithms import attention as attending
from opspec.runtimes.jax._algorithms.blocks import in_blocks
from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.rows import accumulator
from opspec.runtimes.jax._private import extreme_size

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


@jitted("causal", "window")
def _band(offset: Array, causal: bool, window: int | None) -> common.Band:
    band = common.Band.of(causal, window, offset.reshape(-1), offset.dtype.name, jnp.clip)
    return band.map(lambda end: end.astype(np.int32))


@jitted("causal", "window", "scale", "softcap")
def _attention(
    heads: tuple[Array, Array, Array],
    mask: Array | None,
    band: common.Band | None,
    bias: Array | None,
    sinks: Array | None,
    lengths: Array | None,
    length_in_range: Array | None,
    causal: bool,
    window: int | None,
    scale: float | None,
    softcap: float | None,
) -> Array:
    query, key, value = heads
    sight = attending.Sight(
        common.Band.of(causal, window, None) if band is None else band,
        None if mask is None else mask[:, None],
        None if lengths is None else lengths.astype(np.int32),
    )
    scoring = attending.Scoring(
        softcap,
        None if sinks is None else _widened(sinks),
        None if bias is None else lax.expand_dims(_widened(bias), range(4 - bias.ndim)),
    )
    rows, width = (
        _grouped(query, key.shape[2], scale).swapaxes(0, 1),
        common.band_width(causal, window),
    )
    output = attending.attention(rows, _widened(key), _widened(value), sight, scoring, width)
    output = output.swapaxes(0, 1).reshape(*query.shape[:3], value.shape[3])
    return _or_nan(length_in_range, output).astype(query.dtype)


def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    causal: bool,
    window: int | None,
    scale: float | None,
    offset: Array | int | None,
    bias: Array | None,
    softcap: float | None,
    sinks: Array | None,
    lengths: Array | None,
    length_in_range: Array | None,
) -> Array:
    band = None
    if isinstance(offset, int):  # It is not static, or each step of decoding would be compiled.
        band = common.Band.of(causal, window, offset)
        band = band.map(lambda end: jax.device_put(np.array([end], np.int32)))
    elif offset is not None:
        band = _band(jnp.asarray(offset), causal, window)
    tensors = (query, key, value), mask, band, bias, sinks, lengths, length_in_range
    return _attention(*tensors, causal, window, scale, softcap)


@jitted("scale", "window", "softcap")
def paged_attention(
    query: Array,
    key_pages: Array,
    value_pages: Array,
    page_table: Array,
    lengths: Array,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    sinks: Array | None,
    length_in_range: Array | None,
    page_in_range: Array | None,
) -> Array:
    (batch, slots), (_, page_size, kv_heads, _) = page_table.shape, key_pages.shape
    ends = lengths.astype(np.int32)[:, None]
    if window is None:
        seen = _positions(slots * page_size)[None] < ends
    else:  # Only the slots that the window can touch are read.
        first = ends - (min(window, common.FAR) + 1)
        count = extreme_size("min", min(window, common.FAR) // page_size + 2, slots)
        start = jnp.clip(first // page_size, 0, slots - count).astype(np.int32)
        page_table = jnp.take_along_axis(
            page_table, start + _positions(count)[None], 1, mode="clip"
        )
        tokens = start * page_size + _positions(count * page_size)[None]
        seen = (tokens >= first) & (tokens < ends)

    def cached(pages: Array) -> Array:
        own = jnp.take(pages, page_table, 0, mode="clip")
        tokens = own.reshape(batch, seen.shape[1], *pages.shape[2:])
        return jnp.where(seen[:, :, None, None], _widened(tokens), 0)

    rows = _grouped(query, kv_heads, scale)[None]
    scoring = attending.Scoring(softcap, None if sinks is None else _widened(sinks))
    output = attending.attend(rows, cached(key_pages), cached(value_pages), seen[:, None], scoring)
    output = _or_nan(length_in_range, output.reshape(*query.shape[:2], value_pages.shape[3]))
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
