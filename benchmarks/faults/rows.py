"""Kernels that reduce along rows: softmax, the losses and the norms."""

from __future__ import annotations

import numpy as np

from benchmarks.faults.planting import TILE, Array, Backward, kernel, padded, rounded, tiles, wide


@kernel(forward=["no_shift", "padded_with_zeros", "small_flushed"], backward=["sum_of_one_tile"])
def softmax(fault: str, x: Array, axis: int = -1) -> tuple[Array, Backward]:
    rows = padded(np.moveaxis(wide(x), axis, -1), 0 if fault == "padded_with_zeros" else -np.inf)
    weights = np.exp(
        rows - (0 if fault == "no_shift" else rows.max(-1, keepdims=True, initial=-np.inf))
    )
    y = (weights / weights.sum(-1, keepdims=True))[..., : x.shape[axis]]
    y = np.where(y < 1e-12, 0, y) if fault == "small_flushed" else y

    def backward(cotangent: Array) -> list[Array]:
        saved, by_y = rounded(y, x), np.moveaxis(cotangent, axis, -1)
        terms = (saved * by_y)[..., : TILE if fault == "sum_of_one_tile" else None]
        return [np.moveaxis(saved * (by_y - terms.sum(-1, keepdims=True)), -1, axis)]

    return np.moveaxis(y, -1, axis).astype(x.dtype), backward


def _losses(
    fault: str, logits: Array, labels: Array, ignore_index: int, smoothing: float
) -> tuple[Array, Array]:
    """Return the losses by a running maximum, and their slopes from the log of each row's sum."""
    counts, classes = (labels != ignore_index)[..., None], logits.shape[-1]
    own = np.where(counts, labels[..., None], 0).astype(
        np.int16 if fault == "labels_in_int16" else int
    )
    peak = np.full(own.shape, np.finfo(logits.dtype).min)
    total, logit_sum = np.zeros_like(peak), np.zeros_like(peak)
    for tile in tiles(classes, 4 * TILE):
        before, peak = peak, np.maximum(peak, logits[..., tile].max(-1, keepdims=True))
        total = total if fault == "sum_not_rescaled" else total * np.exp(before - peak)
        total = total + np.exp(logits[..., tile] - peak).sum(-1, keepdims=True)
        logit_sum = 0 * logit_sum if fault == "smoothed_over_last_tile" else logit_sum
        logit_sum = logit_sum + logits[..., tile].sum(-1, keepdims=True)
    log_total = peak + np.log(total)
    loss = log_total - np.take_along_axis(logits, own, -1)
    loss = -np.log(np.exp(-loss) + 1e-12) if fault == "probability_floored" else loss
    if smoothing or fault == "smoothed_by_zero":
        shares = max(classes - 1, 1) if fault == "smoothed_over_other_classes" else classes
        loss = (1 - smoothing) * loss + smoothing * (log_total - logit_sum / shares)
    spread = 0 if fault == "smoothing_not_differentiated" else smoothing
    targets = (np.arange(classes) == own).astype(logits.dtype) * (1 - spread) + spread / classes
    is_kept = counts | (fault == "ignored_rows_learn")
    slopes = np.where(is_kept, np.exp(logits - log_total) - targets, 0)
    return np.where(counts, loss, 0)[..., 0], slopes


def _as_loss(fault: str, loss: Array, like: Array, dtype: str | None) -> Array:
    return (rounded(loss, like) if fault == "loss_rounded_first" else loss).astype(
        dtype or like.dtype
    )


@kernel(
    forward=[
        "labels_in_int16",
        "sum_not_rescaled",
        "probability_floored",
        "loss_rounded_first",
        "smoothed_by_zero",
        "smoothed_over_last_tile",
    ],
    backward=["ignored_rows_learn", "smoothing_not_differentiated"],
)
def cross_entropy(
    fault: str,
    logits: Array,
    labels: Array,
    ignore_index: int = -100,
    dtype: str | None = None,
    label_smoothing: float = 0.0,
) -> tuple[Array, Backward]:
    loss, slopes = _losses(fault, wide(logits), labels, ignore_index, label_smoothing)
    return _as_loss(fault, loss, logits, dtype), lambda cotangent: [slopes * cotangent[..., None]]


@kernel(
    forward=["padded_classes_count", "loss_rounded_first", "smoothed_over_other_classes"],
    backward=["one_cotangent_for_all", "blocks_overwrite", "smoothing_not_differentiated"],
)
def linear_cross_entropy(
    fault: str,
    x: Array,
    weight: Array,
    labels: Array,
    ignore_index: int = -100,
    dtype: str | None = None,
    label_smoothing: float = 0.0,
) -> tuple[Array, Backward]:
    rows, matrix = (
        wide(x),
        padded(wide(weight), 0, 0) if fault == "padded_classes_count" else wide(weight),
    )
    loss, slopes = _losses(fault, rows @ matrix.T, labels, ignore_index, label_smoothing)

    def backward(cotangent: Array) -> list[Array]:
        scaled = slopes * cotangent[: 1 if fault == "one_cotangent_for_all" else None, None]
        by_weight = np.zeros_like(matrix)
        for tile in tiles(len(x)):
            by_weight = by_weight * (fault != "blocks_overwrite") + scaled[tile].T @ rows[tile]
        return [scaled @ matrix, by_weight[: len(weight)]]

    return _as_loss(fault, loss, x, dtype), backward


def _mean(x: Array) -> Array:
    return x.sum(-1, keepdims=True) / x.shape[-1]


def _over_rows(x: Array) -> Array:
    return x.sum(tuple(range(x.ndim - 1)))


@kernel(
    forward=["one_pass_variance", "unbiased_variance", "epsilon_outside_root", "bias_in_half"],
    backward=["mean_held_constant"],
)
def layer_norm(
    fault: str, x: Array, scale: Array, bias: Array, epsilon: float = 1e-5
) -> tuple[Array, Backward]:
    centred = wide(x) - _mean(wide(x))
    variance, width = _mean(centred**2), x.shape[-1]
    if fault == "one_pass_variance":
        variance = np.maximum(_mean(wide(x) ** 2) - _mean(wide(x)) ** 2, 0)
    variance = variance * width / max(width - 1, 1) if fault == "unbiased_variance" else variance
    is_outside = fault == "epsilon_outside_root"
    inverse = 1 / (np.sqrt(variance) + epsilon if is_outside else np.sqrt(variance + epsilon))
    normal = centred * inverse

    def backward(cotangent: Array) -> list[Array]:
        by_normal = cotangent * wide(scale)
        by_mean = _mean(by_normal) * (fault != "mean_held_constant")
        by_x = (by_normal - by_mean - normal * _mean(by_normal * normal)) * inverse
        return [by_x, _over_rows(cotangent * normal), _over_rows(cotangent)]

    shift = rounded(bias, x) if fault == "bias_in_half" else wide(bias)
    return (normal * wide(scale) + shift).astype(x.dtype), backward


@kernel(
    forward=["squares_in_half", "mean_over_padding", "scale_in_half"],
    backward=["one_program_sums_scale"],
)
def rms_norm(fault: str, x: Array, scale: Array, epsilon: float = 1e-6) -> tuple[Array, Backward]:
    squares = rounded(wide(x) ** 2, x) if fault == "squares_in_half" else wide(x) ** 2
    inverse = 1 / np.sqrt(
        _mean(padded(squares, 0) if fault == "mean_over_padding" else squares) + epsilon
    )
    normal = wide(x) * inverse

    def backward(cotangent: Array) -> list[Array]:
        by_normal, terms = cotangent * wide(scale), cotangent * normal
        if fault == "one_program_sums_scale" and terms.size:
            terms = terms.reshape(-1, x.shape[-1])[:TILE]
        return [(by_normal - normal * _mean(by_normal * normal)) * inverse, _over_rows(terms)]

    factors = rounded(scale, x) if fault == "scale_in_half" else wide(scale)
    return (normal * factors).astype(x.dtype), backward
