"""TensorFlow kernels for the transformer ops. Half precision is computed in float32, and rounded once."""

from __future__ import annotations

import math

import ml_dtypes
import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common import transformer as common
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


def _by_head(x: Tensor) -> Tensor:
    return tf.transpose(x, [0, 2, 1, 3])


def _attend(query: Tensor, key: Tensor, value: Tensor, seen: Tensor | None) -> Tensor:
    """Take and give `[batch, kv_heads, length, dim]`. `seen` is `[batch or 1, queries, kv_len]`."""
    scores = product(query, key, transpose_b=True)
    if seen is not None:
        scores = or_else(seen[:, None], scores, -math.inf)
    weights = tf.exp(scores - tf.maximum(_peak(scores, 3), scores.dtype.min))
    total = tf.reduce_sum(weights, 3, keepdims=True)
    return product(weights, value) / or_else(tf.not_equal(total, 0), total, 1)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    window: int | None,
    scale: float | None,
) -> Tensor:
    batch, _, heads, dim = sizes(query)
    kv_heads = sizes(key)[2]
    group = heads // kv_heads

    def attend(positions: Tensor, rows: Tensor, key: Tensor, value: Tensor) -> Tensor:
        # The heads that share keys are more queries of one head.
        count, positions = (
            sizes(rows)[0],
            tf.reshape(positions[:, None] + tf.zeros([group], tf.int32), [-1]),
        )
        split = tf.reshape(rows, [count, batch, kv_heads, group, dim])
        queries = tf.reshape(
            tf.transpose(split, [1, 2, 0, 3, 4]), [batch, kv_heads, count * group, dim]
        )
        seen = common.within_reach(
            positions[None, :, None] - tf.range(sizes(key)[2]), causal, window
        )
        if mask is not None:
            given = tf.gather(mask, positions, axis=1)
            seen = given if seen is None else given & seen
        output = tf.reshape(
            _attend(queries, key, value, seen), [batch, kv_heads, count, group, dim]
        )
        return tf.reshape(tf.transpose(output, [2, 0, 1, 3, 4]), sizes(rows))

    rows = tf.transpose(_scaled(query, scale), [1, 0, 2, 3])
    shared = (_by_head(_widened(x)) for x in (key, value))
    output = in_blocks(attend, common.QUERY_BLOCK, tf.range(sizes(rows)[0]), rows, *shared)
    return _like(tf.transpose(output, [1, 0, 2, 3]), query)


def paged_attention(
    query: Tensor,
    key_pages: Tensor,
    value_pages: Tensor,
    page_table: Tensor,
    lengths: Tensor,
    scale: float | None,
    length_in_range: Tensor | None,
    page_in_range: Tensor | None,
) -> Tensor:
    (batch, slots), (pages, page_size, kv_heads, dim) = sizes(page_table), sizes(key_pages)
    seen = tf.cast(tf.range(slots * page_size), lengths.dtype) < lengths[:, None]
    table = tf.clip_by_value(tf.cast(page_table, tf.int32), 0, pages - 1)

    def cached(all_pages: Tensor) -> Tensor:
        tokens = tf.reshape(tf.gather(all_pages, table), [batch, slots * page_size, kv_heads, dim])
        return _by_head(or_else(seen[:, :, None, None], _widened(tokens), 0))

    rows = tf.reshape(_scaled(query, scale), [batch, kv_heads, sizes(query)[1] // kv_heads, dim])
    output = _like(_attend(rows, cached(key_pages), cached(value_pages), seen[:, None]), query)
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
