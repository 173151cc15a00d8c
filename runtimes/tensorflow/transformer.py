"""TensorFlow kernels for the transformer ops. Half precision is computed in float32, and rounded once."""

from __future__ import annotations

import math

import ml_dtypes
import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common import transformer as common
from opspec.runtimes.tensorflow._algorithms import attention as attending
from opspec.runtimes.tensorflow._algorithms.blocks import in_blocks
from opspec.runtimes.tensorflow._algorithms.gradients import linear
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator, or_else, product, sizes


def _widened(x: Tensor) -> Tensor:
    return tf.cast(x, accumulator(x.dtype))


def _like(y: Tensor, x: Tensor) -> Tensor:
    return tf.cast(tf.reshape(y, sizes(x)), x.dtype)


def _peak(x: Tensor, axis: int) -> Tensor:
    return tf.reduce_max(tf.stop_gradient(x), axis, keepdims=True)


def softmax(x: Tensor, axis: int) -> Tensor:
    # With oneDNN, `tf.nn.softmax([1, nan])` is `[0, nan]`. Here a NaN reaches its row by the sum.
    shape, axis = sizes(x), axis % x.shape.rank
    # XLA is twenty times slower with a last axis of size 1.
    inner = [math.prod(shape[axis + 1 :])] if axis + 1 < len(shape) else []
    wide = tf.reshape(_widened(x), [math.prod(shape[:axis]), shape[axis], *inner])
    weights = tf.exp(wide - _peak(wide, 1))
    return _like(weights / tf.reduce_sum(weights, 1, keepdims=True), x)


def _targets(labels: Tensor, ignore_index: int, valid: Tensor | None) -> Tensor:
    """Return a vector of each label plus one, and 0 for a label that does not count."""
    targets = tf.cast(labels, tf.int32) + 1
    if common.can_hold(labels.dtype.name, ignore_index):
        ignored = tf.cast(tf.constant(ignore_index, labels.dtype), tf.int64)
        targets = tf.where(tf.equal(tf.cast(labels, tf.int64), ignored), 0, targets)
    return tf.reshape(or_else(valid, targets, 0), [-1])


def _for_loss(x: Tensor, loss_dtype: str) -> Tensor:
    return tf.cast(x, common.loss_accumulator(x.dtype.name, loss_dtype))


def _losses(targets: Tensor, logits: Tensor, smoothing: float) -> Tensor:
    shifted, classes = logits - _peak(logits, 1), sizes(logits)[1]
    is_own = tf.equal(tf.range(classes), targets[:, None] - 1)
    target = tf.reduce_sum(or_else(is_own, shifted, 0), 1)
    if smoothing:
        mean = tf.reduce_sum(shifted / tf.cast(classes, shifted.dtype), 1)
        target = common.smoothed(target, mean, smoothing)
    return or_else(targets > 0, tf.math.log(tf.reduce_sum(tf.exp(shifted), 1)) - target, 0)


def _counted(rows: Tensor, targets: Tensor) -> Tensor:
    """Return a matrix with zeros in the rows that do not count, from which a gradient could carry a NaN."""
    *batch, width = sizes(rows)
    # Many of TensorFlow's kernels stop at five dimensions.
    return or_else(targets[:, None] > 0, tf.reshape(rows, [math.prod(batch), width]), 0)


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    ignore_index: int,
    loss_dtype: str,
    label_smoothing: float,
    label_in_range: Tensor | None,
) -> Tensor:
    targets = _targets(labels, ignore_index, label_in_range)
    rows = _counted(_for_loss(logits, loss_dtype), targets)
    loss = tf.reshape(_losses(targets, rows, label_smoothing), sizes(labels))
    return tf.cast(or_else(label_in_range, loss, math.nan), loss_dtype)


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    ignore_index: int,
    loss_dtype: str,
    label_smoothing: float,
    label_in_range: Tensor | None,
) -> Tensor:
    def losses(targets: Tensor, rows: Tensor, wide: Tensor) -> Tensor:
        return _losses(targets, product(rows, wide, transpose_b=True), label_smoothing)

    targets = _targets(labels, ignore_index, label_in_range)
    loss = in_blocks(
        losses,
        common.token_block(*(size or 1024 for size in weight.shape)),
        targets,
        _counted(_for_loss(x, loss_dtype), targets),
        _for_loss(weight, loss_dtype),
    )
    return tf.cast(or_else(label_in_range, loss, math.nan), loss_dtype)


def gelu(x: Tensor, approximate: bool) -> Tensor:
    # `tf.nn.gelu` rounds its constants to float32, also for a float64.
    wide = _widened(x)
    if approximate:
        share = 1 + tf.tanh(wide * (common.GELU_LINEAR + common.GELU_CUBIC * tf.square(wide)))
    else:
        share = 1 + tf.math.erf(wide * math.sqrt(0.5))
    return tf.cast(0.5 * wide * share, x.dtype)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    wide = _widened(gate)
    return tf.cast(wide * tf.sigmoid(wide) * _widened(up), gate.dtype)


def _scaled(query: Tensor, scale: float | None) -> Tensor:
    wide = _widened(query)
    return wide / tf.sqrt(tf.cast(sizes(query)[-1], wide.dtype)) if scale is None else wide * scale


def _band(
    causal: bool, window: int | None, offset: Tensor | int | None, query: Tensor
) -> common.Band:
    if offset is None or isinstance(offset, int):
        return common.Band.of(causal, window, offset)

    def clip(x: Tensor, low: int, high: int) -> Tensor:
        return tf.minimum(tf.maximum(x, tf.constant(low, x.dtype)), tf.constant(high, x.dtype))

    band = common.Band.of(causal, window, offset, offset.dtype.name, clip)
    return band.map(lambda end: tf.cast(end, tf.int32) + tf.zeros(sizes(query)[:1], tf.int32))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    window: int | None,
    scale: float | None,
    offset: Tensor | int | None,
    bias: Tensor | None,
    softcap: float | None,
    sinks: Tensor | None,
    lengths: Tensor | None,
    length_in_range: Tensor | None,
) -> Tensor:
    sight = attending.Sight(
        _band(causal, window, offset, query),
        None if mask is None else mask[:, None],
        None if lengths is None else tf.cast(lengths, tf.int32),
    )
    if bias is not None:
        bias = tf.reshape(_widened(bias), [*[1] * (4 - bias.shape.rank), *sizes(bias)])
    scoring = attending.Scoring(softcap, None if sinks is None else _widened(sinks), bias)
    heads = _scaled(query, scale), _widened(key), _widened(value)
    output = attending.attention(*heads, sight, scoring, common.band_width(causal, window))
    valid = None if length_in_range is None else length_in_range[:, None, None, None]
    return tf.cast(or_else(valid, output, math.nan), query.dtype)


def paged_attention(
    query: Tensor,
    key_pages: Tensor,
    value_pages: Tensor,
    page_table: Tensor,
    lengths: Tensor,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    sinks: Tensor | None,
    length_in_range: Tensor | None,
    page_in_range: Tensor | None,
) -> Tensor:
    (batch, slots), (pages, page_size, kv_heads, dim) = sizes(page_table), sizes(key_pages)
    heads, ends = sizes(query)[1], tf.cast(lengths, tf.int32)[:, None]
    table = tf.clip_by_value(tf.cast(page_table, tf.int32), 0, pages - 1)
    if window is None:
        count, seen = slots, tf.range(slots * page_size) < ends
    else:  # Only the slots that the window can touch are read.
        first = ends - (min(window, common.FAR) + 1)
        count = attending.lesser(min(window, common.FAR) // page_size + 2, slots)
        start = tf.clip_by_value(first // page_size, 0, slots - count)
        table = tf.gather(
            tf.reshape(table, [-1]), tf.range(batch)[:, None] * slots + start + tf.range(count)
        )
        tokens = start * page_size + tf.range(count * page_size)
        seen = (tokens >= first) & (tokens < ends)

    def cached(all_pages: Tensor) -> Tensor:
        shape = [batch, count * page_size, *sizes(all_pages)[2:]]
        tokens = tf.reshape(tf.gather(all_pages, table), shape)
        return attending.by_head(or_else(seen[:, :, None, None], _widened(tokens), 0))

    groups = kv_heads, heads // kv_heads
    rows = tf.reshape(_scaled(query, scale), [batch, *groups, dim])
    sinks = None if sinks is None else tf.reshape(_widened(sinks), [*groups, 1])
    scoring = attending.Scoring(softcap, sinks)
    output = attending.attend(rows, cached(key_pages), cached(value_pages), seen[:, None], scoring)
    output = tf.cast(tf.reshape(output, [batch, heads, sizes(value_pages)[3]]), query.dtype)
    for valid in (
        length_in_range,
        None if page_in_range is None else tf.reduce_all(page_in_range, 1),
    ):
        output = or_else(None if valid is None else valid[:, None, None], output, math.nan)
    return tf.stop_gradient(output)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return tf.cast(product(_widened(a), _widened(b)), a.dtype)


def _take(rows: Tensor, places: Tensor) -> Tensor:
    """Gather rows, with a gradient that is a tensor. `tf.gather` has IndexedSlices for one."""
    return linear(
        lambda source: tf.gather(source, places),
        rows,
        lambda incoming: tf.math.unsorted_segment_sum(incoming, places, sizes(rows)[0]),
    )


def _in_tiles(lhs: Tensor, rhs: Tensor, group_sizes: Tensor) -> Tensor:
    """Fill each group up to whole tiles of the mean group's size, of which there are under two a group."""
    (m, _), (groups, _, n) = sizes(lhs), sizes(rhs)
    tile, counts = m // groups + 1, tf.cast(group_sizes, tf.int32)
    ends, tile_ends = tf.cumsum(counts), tf.cumsum((counts + tile - 1) // tile)

    def group_of(length: Tensor, ends: Tensor) -> Tensor:
        return tf.reduce_sum(tf.cast(tf.range(length)[:, None] >= ends[:-1], tf.int32), 1)

    # How far each group's rows move.
    shifts, owners = tf.pad(tile_ends * tile - ends, [[1, 0]]), group_of(2 * groups, tile_ends)
    sources = tf.reshape(tf.range(2 * groups * tile), [2 * groups, tile])
    sources -= tf.gather(shifts, owners)[:, None]
    sources = tf.where(sources < tf.gather(ends, owners)[:, None], sources, m)
    tiles = _take(tf.pad(lhs, [[0, 1], [0, 0]]), sources)
    products = tf.reshape(product(tiles, _take(rhs, owners)), [2 * groups * tile, n])
    return _take(products, tf.range(m) + tf.gather(shifts, group_of(m, ends)))


def ragged_dot(
    lhs: Tensor,
    rhs: Tensor,
    group_sizes: Tensor,
    size_in_range: Tensor | None,
    sizes_add_up: Tensor | None,
) -> Tensor:
    # A split does half the work of the tiles. But XLA cannot compile one by sizes that it does not
    # know, and any graph may be compiled later.
    if tf.executing_eagerly():
        groups = tf.split(_widened(lhs), group_sizes.numpy().tolist())
        products = list(map(product, groups, tf.unstack(_widened(rhs))))
        return tf.cast(tf.concat(products, 0), lhs.dtype)
    result = _in_tiles(_widened(lhs), _widened(rhs), group_sizes)
    result = or_else(
        None if size_in_range is None else tf.reduce_all(size_in_range), result, math.nan
    )
    return tf.cast(or_else(sizes_add_up, result, math.nan), lhs.dtype)


def _rounded(values: Tensor, dtype: str) -> Tensor:
    """Round float32 to the dtype's numbers. TensorFlow 2.20's XLA would round twice in a cast to float8."""
    if dtype == "int8":
        return tf.math.rint(values)
    limits, exponent_bits = ml_dtypes.finfo(dtype), 0x7F800000
    power = tf.bitcast(tf.bitcast(values, tf.int32) & exponent_bits, tf.float32)
    step = tf.maximum(power, float(limits.smallest_normal)) * float(limits.eps)
    return tf.math.rint(values / step) * step


def quantize(x: Tensor, dtype: str, block: int) -> tuple[Tensor, Tensor]:
    (*batch, width), most = sizes(x), common.largest(dtype)
    wide = tf.cast(tf.stop_gradient(x), tf.float32)
    split = tf.reshape(wide, [math.prod(batch) * (width // block), block])
    scales = tf.reduce_max(tf.abs(split), 1) / most
    values = tf.clip_by_value(
        split / or_else(tf.not_equal(scales, 0), scales, 1)[:, None], -most, most
    )
    values = tf.reshape(_rounded(values, dtype), sizes(x))
    return tf.cast(values, dtype), tf.reshape(scales, [*batch, width // block])


def dequantize(values: Tensor, scales: Tensor, dtype: str) -> Tensor:
    wide = accumulator(tf.as_dtype(dtype))
    factors = tf.reshape(tf.cast(scales, wide), [math.prod(sizes(scales)), 1])
    block = sizes(values)[-1] // tf.maximum(sizes(scales)[-1], 1)
    split = tf.reshape(tf.stop_gradient(tf.cast(values, wide)), [sizes(factors)[0], block])
    return tf.cast(tf.reshape(split * factors, sizes(values)), dtype)
