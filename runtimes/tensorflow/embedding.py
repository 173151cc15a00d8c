"""TensorFlow kernels for embedding lookups."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.gradients import may_lose_gradients, with_derivatives
from opspec.runtimes.tensorflow._algorithms.shards import take_sharded
from opspec.runtimes.tensorflow._algorithms.tensors import accumulator, sizes
from opspec.runtimes.tensorflow._binding.tables import takes_any_table
from opspec.runtimes.tensorflow._private import on_cpu_or_else, under_xla

_CHUNK = 512


@takes_any_table
def embedding_lookup_unique(
    params: Sequence[Tensor],
    ids: Tensor,
    partition_strategy: str,
    max_unique_ids: int | None,
    id_in_range: Tensor | None,
) -> Tensor:
    return take_sharded(params, ids, partition_strategy, id_in_range)


def _wide_matrix(
    params: Sequence[Tensor], ids: Tensor, strategy: str, valid: Tensor | None
) -> Tensor:
    """A flat row for each id, in the accumulator's dtype. Broadcasts have no kernels past rank 5."""
    found = take_sharded(params, ids, strategy, valid, widen=True)
    return tf.reshape(found, [math.prod(sizes(ids)), math.prod(sizes(params[0])[1:])])


def _clip_norms(rows: Tensor, max_norm: float) -> Tensor:
    # Each row is measured in units of its largest element, so that no square leaves the range. XLA
    # divides by multiplying with the reciprocal, which must not be subnormal.
    limits, one = np.finfo(rows.dtype.as_numpy_dtype), tf.ones([], rows.dtype)
    peak = tf.reduce_max(tf.abs(tf.stop_gradient(rows)), 1, keepdims=True)
    unit = tf.clip_by_value(peak, limits.smallest_normal, 1 / limits.smallest_normal)
    # For constant zeros XLA would square the reciprocal first, which overflows, and then give NaN.
    unit = tf.where(peak == 0, one, unit)
    squares = tf.reduce_sum(tf.square(rows / unit), 1, keepdims=True)
    limit = tf.constant(math.inf if max_norm > float(limits.max) else max_norm, rows.dtype)
    short = tf.sqrt(squares) * unit <= limit
    # The root has no gradient at 0. Under a limit of 0 the result is constant, even at a row of zeros.
    factor = tf.where(short, tf.sign(limit), limit / tf.sqrt(tf.where(short, one, squares)))
    return rows / tf.where(short, one, unit) * factor


@takes_any_table
def embedding_lookup(
    params: Sequence[Tensor],
    ids: Tensor,
    partition_strategy: str,
    max_norm: float | None,
    max_unique_ids: int | None,
    id_in_range: Tensor | None,
) -> Tensor:
    if max_norm is None:
        return take_sharded(params, ids, partition_strategy, id_in_range)
    clipped = _clip_norms(_wide_matrix(params, ids, partition_strategy, id_in_range), max_norm)
    return tf.reshape(tf.cast(clipped, params[0].dtype), sizes(ids) + sizes(params[0])[1:])


def _sequences(
    params: Sequence[Tensor],
    ids: Tensor,
    row_splits: Tensor,
    weights: Tensor | None,
    length: Tensor,
    valid: Tensor | None,
) -> Tensor:
    (count,), nowhere = sizes(ids), tf.constant(-1, ids.dtype)
    places = row_splits[:-1, None] + tf.range(length)
    places = tf.where(places < row_splits[1:, None], places, count)
    ids = ids if valid is None else tf.where(valid, ids, nowhere)
    ids = tf.gather(tf.concat([ids, [nowhere]], 0), places)
    present = ids >= 0

    def read() -> Tensor:
        return take_sharded(params, ids, "mod", present)

    shape = sizes(ids) + sizes(params[0])[1:]
    if params[0].shape[0] is None and not under_xla():
        # Padding reads row 0 before it is masked, and a table that nothing is read from may lack it.
        found = tf.cond(tf.reduce_any(present), read, lambda: tf.zeros(shape, params[0].dtype))
    else:
        found = read()
    # The weights have no effect, so their gradient is zeros, and not None.
    return found if weights is None else tf.where(True, found, tf.reduce_sum(weights[:0]))


def _sum_runs(terms: Tensor, owners: Tensor, samples: Tensor) -> Tensor:
    """The sums of a matrix's rows by `owners`, which ascend."""

    def anywhere(terms: Tensor) -> Tensor:
        # XLA cannot scatter into no rows, so there is one more, for the ids past the last split.
        return tf.math.unsorted_segment_sum(terms, owners, samples + 1)[:-1]

    def shaped(sums: Tensor) -> Tensor:
        return tf.reshape(sums, [samples, sizes(terms)[1]])

    def on_cpu() -> Tensor:
        sums = tf.math.segment_sum(terms, owners)
        return shaped(tf.pad(sums, [[0, samples - tf.shape(sums)[0]], [0, 0]]))

    def by_device() -> Tensor:
        # The sorted sum is twice as fast, but XLA has no kernel for it.
        return shaped(on_cpu_or_else(on_cpu, lambda: shaped(anywhere(terms))))

    if under_xla() or may_lose_gradients():
        return anywhere(terms)
    return with_derivatives(
        by_device, terms, lambda incoming: tf.gather(incoming, owners), anywhere
    )


def _sum_in_chunks(
    params: Sequence[Tensor],
    ids: Tensor,
    valid: Tensor | None,
    weights: Tensor | None,
    owners: Tensor,
    samples: Tensor,
) -> Tensor:
    """XLA writes out all the weighted rows before it adds them up. So few of them stay in the cache."""
    (count,), wide = sizes(ids), accumulator(params[0].dtype)
    width, factors = (
        math.prod(sizes(params[0])[1:]),
        tf.ones([count, 1], wide) if weights is None else weights,
    )
    valid = tf.ones([count], tf.bool) if valid is None else valid

    def chunked(vector: Tensor, padding: Tensor) -> Tensor:
        padded = tf.concat([vector, tf.fill([-count % _CHUNK], tf.cast(padding, vector.dtype))], 0)
        return tf.reshape(padded, [-1, _CHUNK])

    chunks = list(map(chunked, (ids, valid, factors[:, 0], owners), (0, False, 0, samples)))

    def add(number: Tensor, sums: Tensor) -> Tensor:
        ids, valid, factors, owners = (tf.gather(each, number) for each in chunks)
        terms = _wide_matrix(params, ids, "mod", valid) * factors[:, None]
        return number + 1, tf.tensor_scatter_nd_add(sums, owners[:, None], terms)

    # One more row, for the padding and for the ids past the last split.
    start, rounds = tf.zeros([samples + 1, width], wide), chunks[0].shape[0]
    _, sums = tf.while_loop(
        lambda number, _: number < rounds, add, (0, start), maximum_iterations=rounds
    )
    return sums[:-1]


def _combine(
    params: Sequence[Tensor],
    ids: Tensor,
    valid: Tensor | None,
    row_splits: Tensor,
    weights: Tensor | None,
    combiner: str,
) -> Tensor:
    (count,), samples, ends = sizes(ids), sizes(row_splits)[0] - 1, row_splits[1:]
    wide = accumulator(params[0].dtype)
    # An id's sample is the number of samples that end at or before it.
    owners = tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, count + 1))[:-1]
    if weights is not None:
        weights = tf.cast(weights, wide)[:, None]
    fixed = all(
        tensor.shape.is_fully_defined() and 0 not in tensor.shape for tensor in (ids, ends, *params)
    )
    rows = _wide_matrix(params, ids, "mod", valid)
    sums = _sum_runs(rows if weights is None else rows * weights, owners, samples)
    if under_xla() and fixed and count > _CHUNK and not may_lose_gradients():
        # The gradient goes through the plain sums, whose own value XLA then never computes.
        in_chunks = functools.partial(_sum_in_chunks, params, ids, valid, weights, owners, samples)
        sums = with_derivatives(in_chunks, sums, tf.identity, tf.identity)
    if combiner == "sum":
        return sums
    if weights is None:
        totals = tf.cast(ends - row_splits[:-1], wide)[:, None]
    else:
        totals = _sum_runs(tf.square(weights) if combiner == "sqrtn" else weights, owners, samples)
    is_zero = totals == 0
    totals = tf.where(is_zero, tf.ones([], wide), totals)
    sums = tf.where(is_zero, tf.zeros([], wide), sums)
    return sums / (tf.sqrt(totals) if combiner == "sqrtn" else totals)


@takes_any_table
def embedding_lookup_ragged(
    params: Sequence[Tensor],
    ids: Tensor,
    row_splits: Tensor,
    weights: Tensor | None,
    combiner: str,
    max_sequence_length: int | Tensor,
    max_unique_ids: int | None,
    id_in_range: Tensor | None,
) -> Tensor:
    row_splits = tf.cast(row_splits, tf.int32)
    if tf.is_tensor(max_sequence_length) or max_sequence_length:
        return _sequences(params, ids, row_splits, weights, max_sequence_length, id_in_range)
    combined = _combine(params, ids, id_in_range, row_splits, weights, combiner)
    shape = [sizes(row_splits)[0] - 1, *sizes(params[0])[1:]]
    return tf.reshape(tf.cast(combined, params[0].dtype), shape)
