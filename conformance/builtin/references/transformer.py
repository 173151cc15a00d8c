"""References for the transformer ops. Their bounds follow from these very steps."""

from __future__ import annotations

import numpy as np
import scipy.special

from opspec.conformance.tensors import Array, float_limits
from opspec.testing import may_round


def softmax(x: Array, axis: int) -> Array:
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def cross_entropy(
    logits: Array, labels: Array, ignore_index: int, label_smoothing: float, label_in_range: Array
) -> Array:
    counts = label_in_range & (labels != ignore_index)
    logits = np.where(counts[..., None], logits, 0)
    own = np.take_along_axis(logits, np.where(counts, labels, 0).astype(int)[..., None], -1)
    log_total = scipy.special.logsumexp(logits, -1)
    loss = log_total - own[..., 0]
    if label_smoothing:
        mean_loss = log_total - logits.sum(-1) / logits.shape[-1]
        loss = (1 - label_smoothing) * loss + label_smoothing * mean_loss
    return np.where(counts, loss, np.where(label_in_range, 0, np.nan))


def linear_cross_entropy(
    x: Array,
    weight: Array,
    labels: Array,
    ignore_index: int,
    label_smoothing: float,
    label_in_range: Array,
) -> Array:
    return cross_entropy(x @ weight.T, labels, ignore_index, label_smoothing, label_in_range)


def layer_norm(x: Array, scale: Array, bias: Array, epsilon: float, features: int) -> Array:
    centred = x - x.sum(-1, keepdims=True) / features
    variance = (centred**2).sum(-1, keepdims=True) / features
    return centred / np.sqrt(variance + epsilon) * scale + bias


def rms_norm(x: Array, scale: Array, epsilon: float, features: int) -> Array:
    return x / np.sqrt((x**2).sum(-1, keepdims=True) / features + epsilon) * scale


def gelu(x: Array, approximate: bool) -> Array:
    if approximate:
        return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
    return x * (1 + scipy.special.erf(x / 2**0.5)) / 2


def swiglu(gate: Array, up: Array) -> Array:
    return gate * scipy.special.expit(gate) * up


def rope(x: Array, cos: Array, sin: Array, interleaved: bool, pairs: int) -> Array:
    end = 2 * pairs
    first, second = np.s_[:end:2, 1:end:2] if interleaved else np.s_[:pairs, pairs:end]
    a, b, cos, sin = x[..., first], x[..., second], cos[:, :, None], sin[:, :, None]
    y = np.zeros(x.shape)
    y[..., end:] = x[..., end:]
    y[..., first], y[..., second] = a * cos - b * sin, b * cos + a * sin
    return y


def _scaled(scores: Array, dim: int, scale: float | None, softcap: float | None) -> Array:
    scores = scores * (dim**-0.5 if scale is None else scale)
    return scores if softcap is None else softcap * np.tanh(scores / softcap)


def _probabilities(scores: Array, sinks: Array | None) -> Array:
    """`sinks` broadcasts to one more score for each row, whose share is left out."""
    if sinks is None:
        return softmax(scores, -1)
    last = np.broadcast_to(sinks, (*scores.shape[:-1], 1))
    return softmax(np.concatenate([scores, last], -1), -1)[..., :-1]


def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    causal: bool,
    window: int | None,
    scale: float | None,
    offset: Array | None,
    bias: Array | None,
    softcap: float | None,
    sinks: Array | None,
    lengths: Array | None,
    length_in_range: Array | None,
) -> Array:
    (_, q_len, heads, dim), j = query.shape, np.arange(key.shape[1])
    starts = [0] if offset is None else offset.reshape(-1).tolist()

    def positions(shift: int) -> Array:
        """Python's integers do not overflow, and it makes no difference how far past the keys one is."""
        held = [min(max(start + shift, -q_len), len(j)) for start in starts]
        return np.array(held, int)[:, None, None] + np.arange(q_len)[:, None]

    seen = (j <= positions(0)) | (not causal)
    if window is not None:
        seen = seen & (positions(-window) <= j) & (j <= positions(window))
    if lengths is not None:
        exists = j < lengths[:, None]
        key, value = (np.where(exists[:, :, None, None], x, 0) for x in (key, value))
        seen = seen & exists[:, None]
    seen = (seen if mask is None else seen & mask)[:, None]
    key, value = (np.repeat(x, heads // x.shape[2], 2) for x in (key, value))
    scores = _scaled(np.einsum("bqhd,bkhd->bhqk", query, key, optimize=True), dim, scale, softcap)
    if bias is not None:
        seen = seen & (bias > -np.inf)
        scores = scores + np.where(bias > -np.inf, bias, 0)
    sees_any = seen.any(-1, keepdims=True)
    scores = np.where(sees_any, np.where(seen, scores, -np.inf), 0)
    probabilities = _probabilities(scores, None if sinks is None else sinks[:, None, None])
    probabilities = may_round(np.where(sees_any, probabilities, 0))
    output = np.einsum("bhqk,bkhd->bqhd", probabilities, value, optimize=True)
    if lengths is None or length_in_range is None:
        return output
    return np.where(length_in_range[:, None, None, None], output, np.nan)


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
    length_in_range: Array,
    page_in_range: Array,
) -> Array:
    heads, (page_size, kv_heads, dim) = query.shape[1], key_pages.shape[1:]
    valid, group = length_in_range & page_in_range.all(1), heads // kv_heads
    sinks = None if sinks is None else sinks.reshape(kv_heads, group, 1)
    output = np.zeros((len(query), heads, value_pages.shape[3]))
    output[~valid] = np.nan
    # Sequences of one length go together, so nothing past a length or before a window is read.
    for length in np.unique(lengths[valid & (lengths > 0)]).tolist():
        alike = valid & (lengths == length)
        tokens = np.arange(0 if window is None else max(length - 1 - window, 0), length)
        places = page_table[alike][:, tokens // page_size], tokens % page_size
        key, value = key_pages[places].swapaxes(1, 2), value_pages[places].swapaxes(1, 2)
        groups = query[alike].reshape(len(key), kv_heads, group, dim)
        scores = _scaled(groups @ key.swapaxes(2, 3), dim, scale, softcap)
        averages = may_round(_probabilities(scores, sinks)) @ value
        output[alike] = averages.reshape(len(key), *output.shape[1:])
    return output


def finite_where_seen(
    key_pages: Array,
    value_pages: Array,
    page_table: Array,
    lengths: Array,
    reach: int,
    rng: np.random.Generator,
) -> dict[str, Array]:
    """Make the seen tokens finite. If any token was not, fill all the rest with such numbers."""
    pages, page_size = key_pages.shape[:2]
    tokens = np.arange(page_table.shape[1] * page_size)
    owners = page_table.clip(0, pages - 1).astype(int)[:, tokens // page_size]
    rows = owners * page_size + tokens % page_size
    seen = (tokens < lengths[:, None]) & (tokens + reach + 1 >= lengths[:, None])
    is_seen = np.isin(np.arange(pages * page_size), rows[seen]).reshape(pages, page_size, 1, 1)
    return {
        name: np.where(is_seen, np.where(np.isfinite(cache), cache, 1), rng.choice(odd))
        for name, cache in (("key_pages", key_pages), ("value_pages", value_pages))
        if (odd := cache[~np.isfinite(cache)]).size
    }


def matmul(a: Array, b: Array) -> Array:
    return a @ b


def ragged_dot(
    lhs: Array, rhs: Array, group_sizes: Array, size_in_range: Array, sizes_add_up: Array
) -> Array:
    if not (np.all(size_in_range) and sizes_add_up):
        return np.full((len(lhs), rhs.shape[2]), np.nan)
    runs = np.split(lhs, np.cumsum(group_sizes)[:-1])
    return np.concatenate([rows @ matrix for rows, matrix in zip(runs, rhs, strict=True)])


def quantize(x: Array, dtype: str, block: int, blocks: int) -> tuple[Array, Array]:
    largest = 127 if dtype == "int8" else float(float_limits(dtype).max)
    split = x.reshape(*x.shape[:-1], blocks, block)
    scales = abs(split).max(-1, initial=0) / largest
    values = (split / np.where(scales == 0, 1, scales)[..., None]).clip(-largest, largest)
    return (np.rint(values) if dtype == "int8" else values).reshape(x.shape), scales


def dequantize(values: Array, scales: Array, block: int) -> Array:
    return values * np.repeat(scales, block, -1)
