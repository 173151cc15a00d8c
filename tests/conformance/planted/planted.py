"""Faults that only large sizes, awkward values or a second call show. Each has a right twin.

A function's first parameter says whether to make the mistake. `<name>.wrong` and `<name>.right` fix it.
"""

import functools
from types import SimpleNamespace

import numpy as np

import opspec.numpy as ops

FAULTS = {}
TILE = 64


def planted(op):
    def register(function):
        FAULTS[function.__name__] = op
        wrong, right = (functools.partial(function, flag) for flag in (True, False))
        return SimpleNamespace(wrong=wrong, right=right)

    return register


def wide(x):
    return x.astype(np.float32) if x.dtype.itemsize < 4 else x


def tiles(length, size=TILE):
    return [slice(start, start + size) for start in range(0, length, size)]


def through(dtype, ids, wrong):
    """Ids that have passed through a narrower type, kept inside the range that they had."""
    return ids.astype(dtype).astype(ids.dtype).clip(ids.min(initial=0)) if wrong else ids


@planted("gather")
def ids_in_int16(wrong, params, indices, **options):
    return ops.gather(params, through(np.int16, indices, wrong), **options)


@planted("gather")
def columns_past_the_first_tile(wrong, params, indices, **options):
    output = np.array(ops.gather(params, indices, **options))
    if wrong and params.ndim > 1 and output.shape[-1:] == params.shape[-1:]:
        output[..., 256:] = 0
    return output


_copies = {}


@planted("gather")
def table_cached_by_identity(wrong, params, indices, **options):
    if not wrong or _copies.get("source") is not params:
        _copies.update(source=params, copy=params.copy())
    return ops.gather(_copies["copy"], indices, **options)


@planted("embedding_lookup")
def ids_in_uint16(wrong, params, ids, **options):
    return ops.embedding_lookup(params, through(np.uint16, ids, wrong), **options)


@planted("embedding_lookup")
def corner_tile_of_ids_and_columns(wrong, params, ids, **options):
    output = np.array(ops.embedding_lookup(params, ids, **options))
    if wrong and output.ndim > ids.ndim and output.size:
        output.reshape(ids.size, -1)[128:, 128:] = 0
    return output


_buffers = {}


@planted("segment_sum")
def same_buffer_twice(wrong, data, segment_ids, num_segments):
    sums = ops.segment_sum(data, segment_ids, num_segments)
    if not wrong or _buffers.get("form") != (sums.shape, sums.dtype):
        _buffers.update(form=(sums.shape, sums.dtype), output=np.empty_like(sums))
    _buffers["output"][...] = sums
    return _buffers["output"]


@planted("segment_sum")
def last_whole_tile_of_items(wrong, data, segment_ids, num_segments):
    if wrong and segment_ids.ndim and segment_ids.shape[0] % 128 == 0:
        data, segment_ids = data[:-128], segment_ids[:-128]
    return ops.segment_sum(data, segment_ids, num_segments)


@planted("segment_sum")
def segments_in_uint16(wrong, data, segment_ids, num_segments):
    ids = np.where(segment_ids < 0, segment_ids, through(np.uint16, segment_ids, wrong))
    return ops.segment_sum(data, ids, num_segments)


@planted("searchsorted")
def sixteen_halvings(wrong, sorted_sequence, values, **options):
    found = ops.searchsorted(sorted_sequence, values, **options)
    return found // 2 * 2 if wrong and sorted_sequence.shape[-1] >= 2**16 else found


@planted("top_k")
def few_candidates_from_each_tile(wrong, input, k=1, **options):
    values, indices = map(np.array, ops.top_k(input, k, **options))
    if wrong and input.shape[-1] > 2 * TILE and k > TILE:
        values[..., TILE:], indices[..., TILE:] = values[..., :1], indices[..., :1]
    return values, indices


@planted("collapse_repeated")
def previous_label_lost_between_tiles(wrong, labels, seq_length):
    kept = np.arange(labels.shape[1]) < seq_length[:, None].astype(int)
    starts = (np.arange(1, labels.shape[1]) % 128 == 0) & wrong
    kept[:, 1:] &= (labels[:, 1:] != labels[:, :-1]) | starts
    merged, length = np.zeros_like(labels), kept.sum(1)
    merged[np.arange(labels.shape[1]) < length[:, None]] = labels[kept]
    return merged, length.astype(np.int32)


def product(a, b, parts):
    total = wide(a[..., :0]) @ wide(b[..., :0, :])
    for part in parts:
        total += wide(a[..., part]) @ wide(b[..., part, :])
    return total.astype(a.dtype)


@planted("matmul")
def part_tile_of_the_sum(wrong, a, b):
    inner = a.shape[-1]
    return product(a, b, tiles(inner - inner % TILE if wrong and inner > TILE else inner))


@planted("matmul")
def last_whole_tile_of_the_sum(wrong, a, b):
    inner = a.shape[-1]
    return product(a, b, tiles(inner - 256 if wrong and inner % 256 == 0 else inner, 256))


@planted("matmul")
def tiles_off_the_diagonal_swapped(wrong, a, b):
    output = np.array(ops.matmul(a, b))
    if wrong and min(output.shape[-2:]) >= 256:
        output[..., :128, 128:256] = output[..., 128:256, :128]
    return output


@planted("matmul")
def accumulator_not_cleared(wrong, a, b):
    output = np.array(ops.matmul(a, b))
    if wrong and min(*output.shape[-2:], a.shape[-1]) > 32:
        output[..., 32, 32] += output[..., 0, 0]
    return output


@planted("matmul")
def one_term_of_a_very_long_sum(wrong, a, b):
    inner = a.shape[-1]
    return product(a, b, [slice(inner - TILE if wrong and inner > 2**16 else inner)])


def online_softmax(x, axis, start=-np.inf, rescales=True, guards=True, padding=-np.inf):
    logits = np.moveaxis(wide(x), axis, -1)
    length, size = logits.shape[-1], max(TILE, logits.shape[-1] // 2048 * TILE)
    spare = [(0, 0)] * (x.ndim - 1) + [(0, -length % TILE * (length > TILE))]
    padded = np.pad(logits, spare, constant_values=padding)
    top, total = np.full_like(logits[..., :1], start), np.zeros_like(logits[..., :1])
    for part in tiles(padded.shape[-1], size):
        new = np.maximum(top, padded[..., part].max(-1, keepdims=True))
        shift = np.where(guards & (new == -np.inf), 0, new)
        total = total * np.exp(top - shift) if rescales else total
        top, total = new, total + np.exp(padded[..., part] - shift).sum(-1, keepdims=True)
    return np.moveaxis(np.exp(logits - top) / total, -1, axis).astype(x.dtype)


@planted("softmax")
def total_not_rescaled(wrong, x, axis=-1):
    return online_softmax(x, axis, rescales=not wrong)


@planted("softmax")
def masked_first_tile(wrong, x, axis=-1):
    return online_softmax(x, axis, guards=not wrong or x.shape[axis] <= TILE)


@planted("softmax")
def maximum_starts_at_zero(wrong, x, axis=-1):
    return online_softmax(x, axis, start=0 if wrong else -np.inf)


@planted("softmax")
def padded_with_zeros(wrong, x, axis=-1):
    return online_softmax(x, axis, padding=0 if wrong else -np.inf)


@planted("rms_norm")
def mean_over_the_padding(wrong, x, scale, epsilon=1e-6):
    count = x.shape[-1] + -x.shape[-1] % 16 * (wrong and x.shape[-1] > TILE)
    mean_square = np.square(wide(x)).sum(-1, keepdims=True) / count
    return (wide(x) / np.sqrt(mean_square + epsilon) * wide(scale)).astype(x.dtype)


@planted("rms_norm")
def rows_past_the_largest_grid(wrong, x, scale, epsilon=1e-6):
    y = np.array(ops.rms_norm(x, scale, epsilon), order="C")
    if wrong and y.size:
        y.reshape(-1, x.shape[-1])[65535:] = 0
    return y


@planted("permute_dims")
def does_nothing(wrong, x, axes):
    y = ops.permute_dims(x, axes)
    return np.array(x if wrong and x.shape == y.shape else y)


@planted("permute_dims")
def tiles_stay_in_place(wrong, x, axes):
    y = np.array(ops.permute_dims(x, axes))
    if wrong and sum(size > 2 * TILE for size in x.shape) > 1 and y.strides != x.copy().strides:
        y[...] = np.roll(y, TILE, y.shape.index(max(y.shape)))
    return y


@planted("sum")
def axes_taken_as_sorted(wrong, x, axis=None, keepdims=False):
    if not wrong or keepdims or np.ndim(axis) == 0:
        return ops.sum(x, axis, keepdims)
    total = wide(x) if x.dtype.kind in "fV" else x
    for each in [each % x.ndim for each in axis[::-1]]:
        total = total.sum(min(each, total.ndim - 1))
    return np.asarray(total).astype(x.dtype)


@planted("add")
def result_in_an_input(wrong, x1, x2):
    z = ops.add(x1, x2)
    if wrong and x1.shape == z.shape and x1.size > 4096 and x1.flags.writeable:
        x1[...] = z
    return z


@planted("row_sums")
def eight_bits_summed_in_float16(wrong, x):
    return x.astype(np.float16 if wrong else np.float32).cumsum(-1)[:, -1:].sum(-1, np.float32), x
