"""NumPy kernels for CTC."""

from __future__ import annotations

import numpy as np

from opspec.runtimes.numpy._algorithms.first_seen import distinct, first_positions
from opspec.runtimes.numpy._algorithms.rows import widened
from opspec.runtimes.numpy.support import Tensor


def ctc_unique_labels(labels: Tensor) -> tuple[Tensor, Tensor]:
    return distinct(labels.astype(np.int64), first_positions(labels))


def _within(length: Tensor, width: int) -> Tensor:
    return np.arange(width) < length[:, None]


def _starts_run(labels: Tensor) -> Tensor:
    starts = np.ones(labels.shape, bool)
    starts[:, 1:] = labels[:, 1:] != labels[:, :-1]
    return starts


def _pack(labels: Tensor, keep: Tensor, padding: int) -> tuple[Tensor, Tensor]:
    length = keep.sum(1, dtype=np.int32)
    packed = np.full(labels.shape, padding, labels.dtype)
    packed[_within(length, labels.shape[1])] = labels[keep]
    return packed, length


@np.errstate(all="ignore")
def ctc_loss(
    labels: Tensor,
    logits: Tensor,
    label_length: Tensor,
    logit_length: Tensor,
    logits_time_major: bool,
    blank: int,
    **_masks: None,
) -> Tensor:
    frames = widened(logits if logits_time_major else logits.swapaxes(0, 1))
    batch, length = labels.shape
    row = np.arange(batch)
    labels = np.where(_within(label_length, length), labels, blank)
    # Both floors are for a frame of nothing but -inf, whose log-probabilities must not turn NaN.
    shifted = frames - frames.max(2, keepdims=True, initial=np.finfo(frames.dtype).min)
    blanks, emitted = shifted[:, :, blank, None].copy(), shifted[:, row[:, None], labels]
    log_total = np.log(np.maximum(np.exp(shifted, out=shifted).sum(2, keepdims=True), 1))
    # Past its length an example emits blanks for certain, which carries its total to the end.
    live = _within(logit_length, len(frames)).T[:, :, None]
    blanks = np.where(live, blanks - log_total, 0)
    emitted = np.where(live, emitted - log_total, -np.inf)

    # Column n: the log-probability of having spelled n labels, and standing on a blank or on the last.
    on_blank, on_label = np.full((2, batch, length + 1), -np.inf, frames.dtype)
    on_blank[:, 0] = 0
    differs = _starts_run(labels)
    for blank_now, labels_now in zip(blanks, emitted, strict=True):
        on_either = np.logaddexp(on_blank, on_label)
        entering = np.where(differs, on_either[:, :-1], on_blank[:, :-1])
        on_label[:, 1:] = np.logaddexp(on_label[:, 1:], entering) + labels_now
        on_blank = on_either + blank_now
    loss: Tensor = np.maximum(0 - np.logaddexp(on_blank, on_label)[row, label_length], 0)
    return loss.astype(logits.dtype)


@np.errstate(all="ignore")
def ctc_greedy_decode(
    logits: Tensor, logit_length: Tensor, logits_time_major: bool, blank: int, merge_repeated: bool
) -> tuple[Tensor, Tensor, Tensor]:
    wide = widened(logits)
    best = wide.argmax(2)
    greatest = np.take_along_axis(wide, best[:, :, None], 2).squeeze(2)
    if logits_time_major:
        best, greatest = best.T, greatest.T
    live = _within(logit_length, best.shape[1])
    keep = live & (best != blank)
    if merge_repeated:
        keep &= _starts_run(best)
    neg_sum_logits = np.sum(-greatest, 1, where=live).astype(logits.dtype)
    return *_pack(best.astype(np.int32), keep, -1), neg_sum_logits


def collapse_repeated(labels: Tensor, seq_length: Tensor) -> tuple[Tensor, Tensor]:
    return _pack(labels, _within(seq_length, labels.shape[1]) & _starts_run(labels), 0)
