"""Flash attention, which rounds its probabilities and computes them again backward, and paged attention."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.faults.planting import Array, Backward, kernel, padded, rounded, tiles, wide


@dataclass(frozen=True)
class _Sight:
    """What limits the keys that a query sees."""

    mask: Array | None
    causal: bool
    window: int | None
    offset: Array | None
    lengths: Array | None

    def seen(self, fault: str, q_len: int, kv_len: int) -> Array:
        rows, j = np.indices((1, q_len, kv_len))[1:]
        # The kernel's positions have 64 bits, and it holds an offset well inside them.
        offset = np.zeros(1, int) if self.offset is None else self.offset.reshape(-1).astype(int)
        offset = offset.clip(-(2**62), 2**62)
        offset = offset[:1] if fault == "first_offset_for_all" else offset
        offset = offset.clip(0) if fault == "negative_offset_as_zero" else offset
        offset = offset - (offset > 0) * (fault == "offset_one_short")
        i = rows + offset[:, None, None]
        seen = np.ones(i.shape, bool) if self.mask is None else self.mask
        if self.causal:
            seen = seen & (j <= i + (kv_len - q_len) * (fault == "causal_from_the_end"))
        if self.causal and fault == "diagonal_tile_skipped":  # If only its first key is in reach.
            seen = seen & ~((j == q_len - 1) & (j % 64 == 0) & (j > 0) & (i == rows))
        if self.causal and fault == "tiles_skipped_without_offset":
            seen = seen & (j // 64 <= rows // 64)
        if self.window is not None and fault == "window_reaches_one_tile":
            seen = seen & (abs(i // 64 - j // 64) <= 1)
        if self.window is not None:
            distances = abs((rows if fault == "window_ignores_offset" else i) - j)
            seen = seen & (distances <= self.window - (fault == "window_one_short"))
        if self.lengths is not None:
            lengths = self.lengths[:, None, None]
            ends = -(-lengths // 64) * 64 if fault == "length_in_whole_tiles" else lengths
            seen = seen & (j < ends + (fault == "length_one_long"))
        return seen[:, None]


@dataclass(frozen=True)
class _Scoring:
    """What becomes of the scaled products of queries and keys."""

    softcap: float | None
    #: `[heads, 1, 1]`
    sinks: Array | None
    #: It has the shape of the scores.
    bias: Array | None = None

    def capped(self, scores: Array) -> Array:
        return scores if self.softcap is None else self.softcap * np.tanh(scores / self.softcap)

    def scores(self, fault: str, products: Array, rows: slice, tile: slice) -> Array:
        bias = 0 if self.bias is None else self.bias[:, :, rows, tile]
        if fault == "cap_after_bias":
            return np.where(bias == -np.inf, bias, self.capped(products + bias))
        if fault == "cap_is_a_clip" and self.softcap is not None:
            return products.clip(-self.softcap, self.softcap) + bias
        return self.capped(products) + bias


def _scoring(
    fault: str, softcap: float | None, sinks: Array | None, scale: float, group: int
) -> _Scoring:
    if fault == "cap_before_scale" and softcap is not None and scale:
        softcap *= abs(scale)
    if sinks is None:
        return _Scoring(softcap, None)
    sinks = wide(sinks)[:, None, None]
    if fault == "sink_of_the_key_head":
        sinks = sinks[np.arange(len(sinks)) // max(group, 1)]
    elif fault == "sink_scaled":
        sinks = np.where(np.isfinite(sinks), sinks * scale, sinks)
    elif fault == "sink_capped":
        sinks = np.where(np.isfinite(sinks), _Scoring(softcap, None).capped(sinks), sinks)
    return _Scoring(softcap, sinks)


def _flash(
    fault: str, q: Array, k: Array, v: Array, seen: Array, scoring: _Scoring, like: Array
) -> tuple[Array, Array]:
    """Return the output and the log of each row's sum. `q` is scaled, and heads come before the length."""
    peak = np.full((*q.shape[:3], 1), -np.inf, q.dtype)
    total, output = np.zeros_like(peak), np.zeros((*q.shape[:3], v.shape[3]), q.dtype)
    if scoring.sinks is not None and fault != "sink_not_in_the_peak":
        peak, total = np.maximum(peak, scoring.sinks), total + (scoring.sinks > -np.inf)
    if fault == "padded_keys_are_seen":
        k, v, seen = padded(k, 0, 2), padded(v, 0, 2), padded(seen, True)
        scoring = replace(scoring, bias=None if scoring.bias is None else padded(scoring.bias, 0))
    for tile in tiles(k.shape[2]):
        products = q @ k[:, :, tile].mT
        products = rounded(products, like) if fault == "scores_in_half" else products
        scores = scoring.scores(fault, products, slice(None), tile)
        scores = np.where(seen[..., tile], scores, -1e4 if fault == "finite_mask" else -np.inf)
        before, peak = peak, np.maximum(peak, scores.max(-1, keepdims=True))
        is_unguarded = fault == "first_tile_masked" and k.shape[2] > tile.stop
        shift = peak if is_unguarded else np.where(peak == -np.inf, 0, peak)
        weights, decay = np.exp(scores - shift), np.exp(before - shift)
        total = total * decay + weights.sum(-1, keepdims=True)
        output = output if fault == "output_not_rescaled" else output * decay
        output = output + rounded(weights, like) @ v[:, :, tile]
    peak = np.where(peak == -np.inf, 0, peak)
    if scoring.sinks is not None and fault == "sink_not_in_the_peak":
        # Its weight is taken as if the greatest score were 0.
        total = total + np.exp(scoring.sinks)
    total = np.where(total == 0, 1, total)
    return output / total, peak + np.log(total)


def _spread(
    fault: str, bias: Array, shape: tuple[int, ...], scale: float, group: int, like: Array
) -> Array:
    """Return the bias with the shape of the scores."""
    whole = np.broadcast_to(wide(bias), shape)
    if fault == "bias_of_the_key_head":
        return whole[:, np.arange(shape[1]) // max(group, 1)]
    if fault == "bias_of_the_first_sequence":
        return np.broadcast_to(whole[:1], shape)
    if fault == "bias_scaled":
        return np.where(np.isfinite(whole), whole * scale, whole)
    if fault == "bias_made_finite":
        return whole.clip(-1e30)
    return rounded(whole, like) if fault == "bias_in_half" else whole


def _summed_to(fault: str, gradient: Array, shape: tuple[int, ...]) -> Array:
    """Return the gradient of the bias from that of the scores."""
    if fault == "bias_gradient_of_one_sequence" and (1, 1, 1, 1, *shape)[-4] == 1:
        gradient = gradient[-1:]
    axes = tuple(axis for axis, size in enumerate((1, 1, 1, 1, *shape)[-4:]) if size == 1)
    return gradient.sum(axes).reshape(shape)


#: By argument, the faults in it: those forward, and those backward.
FAULTS = {
    "value": (["scale_from_the_values", "values_cut_to_the_keys_size"], []),
    "offset": (
        [
            "window_ignores_offset",
            "offset_one_short",
            "first_offset_for_all",
            "negative_offset_as_zero",
            "tiles_skipped_without_offset",
        ],
        ["offset_forgotten"],
    ),
    "bias": (
        [
            "bias_of_the_key_head",
            "bias_of_the_first_sequence",
            "bias_scaled",
            "bias_made_finite",
            "bias_in_half",
        ],
        ["bias_gradient_of_one_sequence", "bias_gradient_through_the_cap"],
    ),
    "softcap": (["cap_after_bias", "cap_before_scale", "cap_is_a_clip"], ["cap_has_no_derivative"]),
    "sinks": (
        ["sink_scaled", "sink_capped", "sink_of_the_key_head", "sink_not_in_the_peak"],
        ["sink_gradient_of_one_sequence", "sink_gradient_has_the_wrong_sign"],
    ),
    "lengths": (
        ["length_one_long", "length_in_whole_tiles", "stale_values_times_zero"],
        ["lengths_forgotten", "stale_keys_times_zero"],
    ),
}


@kernel(
    forward=[
        "causal_from_the_end",
        "diagonal_tile_skipped",
        "window_one_short",
        "window_reaches_one_tile",
        "padded_keys_are_seen",
        "scores_in_half",
        "finite_mask",
        "first_tile_masked",
        "output_not_rescaled",
        "heads_shared_in_turn",
        *(fault for forward, _ in FAULTS.values() for fault in forward),
    ],
    backward=[
        "shared_heads_overwrite",
        "window_forgotten",
        "last_queries_lost",
        "key_not_scaled",
        *(fault for _, backward in FAULTS.values() for fault in backward),
    ],
)
def attention(
    fault: str,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    causal: bool = False,
    window: int | None = None,
    scale: float | None = None,
    offset: Array | None = None,
    bias: Array | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    lengths: Array | None = None,
) -> tuple[Array, Backward]:
    (batch, q_len, heads, dim), (_, kv_len, kv_heads, value_dim) = query.shape, value.shape
    size = max(value_dim, 1) if fault == "scale_from_the_values" else dim
    group, scale = heads // kv_heads, size**-0.5 if scale is None else scale
    read = (
        np.arange(heads) % kv_heads
        if fault == "heads_shared_in_turn"
        else np.arange(heads) // max(group, 1)
    )
    q, stale, v = (wide(x).swapaxes(1, 2) for x in (query, key[:, :, read], value[:, :, read]))
    exists = True if lengths is None else np.arange(kv_len)[:, None] < lengths[:, None, None, None]
    k, v = (
        np.where(exists, stale, 0),
        v if fault == "stale_values_times_zero" else np.where(exists, v, 0),
    )
    if fault == "values_cut_to_the_keys_size":
        v = np.where(np.arange(value_dim) < dim, v, 0)
    sight, scoring = (
        _Sight(mask, causal, window, offset, lengths),
        _scoring(fault, softcap, sinks, scale, group),
    )
    if bias is not None:
        scoring = replace(
            scoring, bias=_spread(fault, bias, (batch, heads, q_len, kv_len), scale, group, query)
        )
    output, log_total = _flash(
        fault, q * scale, k, v, sight.seen(fault, q_len, kv_len), scoring, query
    )

    def backward(cotangent: Array) -> list[Array]:
        name = fault.removesuffix("_forgotten")
        seen = (sight if name == fault else replace(sight, **{name: None})).seen("", q_len, kv_len)  # type: ignore[arg-type]
        by_output, by_q, by_k, by_v = cotangent.swapaxes(1, 2), *map(np.zeros_like, (q, k, v))
        by_bias = np.zeros((batch, heads, q_len, kv_len), q.dtype)
        delta = (by_output * rounded(output, query)).sum(-1, keepdims=True)
        for rows in tiles(q_len):
            products = q[:, :, rows] * scale @ k.mT
            scores = scoring.scores("", products, rows, slice(None)) - log_total[:, :, rows]
            found = np.exp(np.where(seen[:, :, rows], scores, -np.inf))
            by_bias[:, :, rows] = by_scores = found * (
                by_output[:, :, rows] @ v.mT - delta[:, :, rows]
            )
            if softcap is not None and fault != "cap_has_no_derivative":
                by_scores = by_scores * (1 - np.tanh(products / softcap) ** 2)
            if fault == "bias_gradient_through_the_cap":
                by_bias[:, :, rows] = by_scores
            by_scores = rounded(by_scores, query)
            by_q[:, :, rows] = (
                by_scores @ (stale if fault == "stale_keys_times_zero" else k) * scale
            )
            if fault != "last_queries_lost" or not rows.start or rows.stop % 64 == 0:
                by_k += by_scores.mT @ q[:, :, rows] * (1 if fault == "key_not_scaled" else scale)
                by_v += rounded(found, query).mT @ by_output[:, :, rows]
        grouped = (x.reshape(batch, kv_heads, group, *x.shape[2:]) for x in (by_k, by_v))
        kept = np.s_[-1:] if fault == "shared_heads_overwrite" else np.s_[:]
        gradients = [
            x.swapaxes(1, 2) for x in (by_q, *(each[:, :, kept].sum(2) for each in grouped))
        ]
        if bias is not None:
            gradients.append(_summed_to(fault, by_bias, bias.shape))
        if scoring.sinks is not None:
            by_sinks = -np.exp(scoring.sinks - log_total) * delta
            by_sinks = -by_sinks if fault == "sink_gradient_has_the_wrong_sign" else by_sinks
            gradients.append(
                by_sinks[-1 if fault == "sink_gradient_of_one_sequence" else 0 :].sum((0, 2, 3))
            )
        return gradients

    return output.swapaxes(1, 2).astype(query.dtype), backward


#: By argument, the faults in it.
PAGED_FAULTS = {
    "value_pages": ["scale_from_the_values", "values_cut_to_the_keys_size"],
    "window": ["window_one_short", "window_in_whole_pages", "freed_values_times_zero"],
    "softcap": ["cap_before_scale", "cap_is_a_clip"],
    "sinks": ["sink_scaled", "sink_capped", "sink_of_the_key_head", "sink_not_in_the_peak"],
}


@kernel(
    forward=[
        "stale_values_times_zero",
        "pages_taken_as_adjacent",
        *(fault for faults in PAGED_FAULTS.values() for fault in faults),
    ]
)
def paged_attention(
    fault: str,
    query: Array,
    key_pages: Array,
    value_pages: Array,
    page_table: Array,
    lengths: Array,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
) -> tuple[Array, None]:
    (batch, heads, dim), (pages, page_size, kv_heads, value_dim) = query.shape, value_pages.shape
    size = max(value_dim, 1) if fault == "scale_from_the_values" else dim
    output, scale = (
        np.zeros((batch, heads, value_dim), query.dtype),
        size**-0.5 if scale is None else scale,
    )
    scoring = _scoring(fault, softcap, sinks, scale, heads // kv_heads)
    for number, length in enumerate(lengths.tolist()):
        first = 0 if window is None else max(length - 1 - window + (fault == "window_one_short"), 0)
        own = page_table[number, first // page_size : -(-length // page_size)]
        if fault == "pages_taken_as_adjacent":
            own = (own[:1] + np.arange(len(own))) % pages
        tokens = first // page_size * page_size + np.arange(len(own) * page_size)
        k, v = (
            wide(x[own])
            .reshape(1, len(tokens), *x.shape[2:])
            .repeat(heads // kv_heads, 2)
            .swapaxes(1, 2)
            for x in (key_pages, value_pages)
        )
        is_early, is_late = (tokens < first) & (fault != "window_in_whole_pages"), tokens >= length
        v = v if fault == "freed_values_times_zero" else np.where(is_early[:, None], 0, v)
        v = v if fault == "stale_values_times_zero" else np.where(is_late[:, None], 0, v)
        if fault == "values_cut_to_the_keys_size":
            v = np.where(np.arange(value_dim) < dim, v, 0)
        q = wide(query[number])[None, :, None] * scale
        output[number] = _flash(fault, q, k, v, ~(is_early | is_late), scoring, query)[0][0, :, 0]
    return output, None
