"""Faults of arithmetic, which only a tight bound shows. Each has a right twin, as in `planted`."""

import functools

import ml_dtypes
import numpy as np
import planted
import scipy.special
from blocks.references.layers import LARGEST
from planted import tiles, wide

FAULTS = {}
fault = functools.partial(planted.planted, faults=FAULTS)


def normalized(x, scale, bias, variance_of, factor=1):
    centred = wide(x) - wide(x).mean(-1, keepdims=True)
    inverse = 1 / np.sqrt(variance_of(wide(x), centred) + 1e-5)
    return (centred * inverse * wide(scale) * factor + wide(bias)).astype(x.dtype)


def two_passes(x, centred):
    return (centred * centred).mean(-1, keepdims=True)


@fault("layer_norm")
def one_pass_variance(wrong, x, scale, bias):
    def one_pass(x, centred):
        return np.maximum((x * x).mean(-1, keepdims=True) - x.mean(-1, keepdims=True) ** 2, 0)

    return normalized(x, scale, bias, one_pass if wrong else two_passes)


@fault("layer_norm")
def scale_one_percent_off(wrong, x, scale, bias):
    return normalized(x, scale, bias, two_passes, 1.01 if wrong else 1)


@fault("softmax")
def softmax_without_its_shift(wrong, x, axis=-1):
    peak = 0 if wrong else wide(x).max(axis, keepdims=True, initial=-np.inf)
    weights = np.exp(wide(x) - peak)
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)


@fault("softmax")
def small_probabilities_flushed(wrong, x, axis=-1):
    y = softmax_without_its_shift.right(x, axis)
    return np.where(y < 1e-12, np.zeros_like(y), y) if wrong else y


@fault("matmul")
def half_accumulator_between_tiles(wrong, a, b):
    total = wide(a)[..., :0] @ wide(b)[..., :0, :]
    for tile in tiles(a.shape[-1], 16):
        total = total + wide(a)[..., tile] @ wide(b)[..., tile, :]
        total = wide(total.astype(a.dtype)) if wrong else total
    return total.astype(a.dtype)


@fault("matmul")
def tensor_float_inputs(wrong, a, b):
    if wrong and a.dtype == np.float32:
        a, b = (((x.view(np.uint32) + 2**12) >> 13 << 13).view(np.float32) for x in (a, b))
    return (wide(a) @ wide(b)).astype(a.dtype)


@fault("gelu")
def tanh_form_for_the_exact_one(wrong, x):
    z = wide(x)
    share = (
        np.tanh(0.7978845608 * (z + 0.044715 * z**3)) if wrong else scipy.special.erf(z * 0.5**0.5)
    )
    return np.asarray(0.5 * z * (1 + share), x.dtype)


def flash(query, key, value, *, blocks=None, keep=wide, factor=1):
    """Attention by tiles of keys, with a running maximum, and probabilities in the inputs' dtype."""
    scale = factor * query.shape[1] ** -0.5
    peak = np.full((len(query), 1), -np.inf, np.float32)
    total, output = np.zeros_like(peak), np.zeros(query.shape, np.float32)
    for tile in blocks or tiles(len(key)):
        scores = wide(query) @ wide(key[tile]).T * scale
        before, peak = peak, np.maximum(peak, scores.max(1, keepdims=True))
        weights, decay = np.exp(scores - peak), np.exp(before - peak)
        total = total * decay + weights.sum(1, keepdims=True)
        output = wide(keep(output * decay + wide(weights.astype(query.dtype)) @ wide(value[tile])))
    return (output / total).astype(query.dtype)


@fault("attention")
def last_tile_lost_when_it_is_whole(wrong, query, key, value):
    is_lost = wrong and len(key) % 64 == 0 and len(key) > 64
    return flash(query, key, value, blocks=tiles(len(key) - 64 * is_lost))


@fault("attention")
def attention_accumulated_in_half(wrong, query, key, value):
    keep = (lambda sums: sums.astype(query.dtype)) if wrong else wide
    return flash(query, key, value, blocks=tiles(len(key), 16), keep=keep)


@fault("attention")
def scores_one_percent_off(wrong, query, key, value):
    return flash(query, key, value, factor=1.01 if wrong else 1)


@fault("quantize")
def ties_and_their_neighbours_go_up(wrong, x, to="int8"):
    to, most = np.dtype(getattr(ml_dtypes, str(to), to)), LARGEST[np.dtype(to).name]
    scales = abs(wide(x)).max(-1, initial=0) * np.float32(1 / most)
    values = (wide(x) / np.where(scales == 0, 1, scales)[:, None]).clip(-most, most)
    if to == np.int8:
        values = np.floor(values + (0.501 if wrong else 0.5))
    return values.astype(to), scales


@fault("quantize")
def scaled_for_the_other_float8(wrong, x, to="int8"):
    is_swapped = wrong and np.dtype(to).name == "float8_e5m2"
    values, scales = ties_and_their_neighbours_go_up.right(x, "float8_e4m3fn" if is_swapped else to)
    return values.astype(to), scales


@fault("row_sums")
def eight_bits_summed_in_float16(wrong, x):
    return x.astype(np.float16 if wrong else np.float32).cumsum(-1)[:, -1:].sum(-1, np.float32), x
