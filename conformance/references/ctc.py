"""References for CTC."""

from __future__ import annotations

import itertools
import math

import numpy as np

from opspec.conformance.tensors import Array


def ctc_unique_labels(labels: Array) -> tuple[Array, Array]:
    y, idx = np.zeros_like(labels), np.zeros_like(labels)
    for row, sequence in enumerate(labels):
        seen: dict[int, int] = {}
        for column, label in enumerate(sequence):
            idx[row, column] = seen.setdefault(label, len(seen))
            y[row, seen[label]] = label
    return y, idx


def _log_likelihood(sequence: Array, frames: Array, blank: int) -> float:
    """Graves's forward recursion, over the labels with a blank before, between and after them."""
    states = np.full(2 * len(sequence) + 1, blank)
    states[1::2] = sequence
    may_skip = states[2:] != states[:-2]
    alpha = np.full(len(states), -np.inf)
    alpha[0] = 0
    for frame in frames:
        if frame.max() == -np.inf:
            return -np.inf
        shifted = frame - frame.max()
        reached = alpha.copy()
        reached[1:] = np.logaddexp(reached[1:], alpha[:-1])
        reached[2:] = np.logaddexp(reached[2:], np.where(may_skip, alpha[:-2], -np.inf))
        alpha = reached + shifted[states] - np.log(np.exp(shifted).sum())
    return float(np.logaddexp.reduce(alpha[-2:]))


def ctc_loss(
    labels: Array,
    logits: Array,
    label_length: Array,
    logit_length: Array,
    logits_time_major: bool,
    blank: int,
    logit_length_in_range: Array,
    label_length_in_range: Array,
    label_in_alphabet: Array,
    label_not_blank: Array,
) -> Array:
    loss = np.full(len(labels), np.nan)
    for row, example in enumerate(logits.swapaxes(0, 1) if logits_time_major else logits):
        sequence, frames = labels[row, : label_length[row]], example[: logit_length[row]]
        if (
            logit_length_in_range[row]
            and label_length_in_range[row]
            and all(label_in_alphabet[row, n] for n in range(len(sequence)))
            and all(label_not_blank[row, n] for n in range(len(sequence)))
            and (frames < np.inf).all()
        ):
            loss[row] = max(0.0, -_log_likelihood(sequence, frames, blank))
    return loss


def ctc_loss_magnitude(
    labels: Array,
    logits: Array,
    label_length: Array,
    logit_length: Array,
    logits_time_major: bool,
    blank: int,
    logit_length_in_range: Array,
    label_length_in_range: Array,
    label_in_alphabet: Array,
    label_not_blank: Array,
) -> Array:
    """The loss is no sum of logits, so their sizes say nothing of its error.

    The sums that count are about as large as the loss. Besides, a logarithm turns the relative error
    of each frame's probabilities into an absolute one, which stays when the loss is near 0.
    """
    masks = logit_length_in_range, label_length_in_range, label_in_alphabet, label_not_blank
    loss = ctc_loss(labels, logits, label_length, logit_length, logits_time_major, blank, *masks)
    return loss + logit_length.astype(float)


def ctc_greedy_decode(
    logits: Array, logit_length: Array, logits_time_major: bool, blank: int, merge_repeated: bool
) -> tuple[Array, Array, Array]:
    examples = logits.swapaxes(0, 1) if logits_time_major else logits
    decoded = np.full(examples.shape[:2], -1, object)
    length, neg_sum_logits = np.zeros(len(examples), object), np.zeros(len(examples))
    for row, example in enumerate(examples):
        previous = None
        for frame in example[: logit_length[row]].tolist():
            best = 0
            for number, logit in enumerate(frame):
                if logit > frame[best] or (math.isnan(logit) and not math.isnan(frame[best])):
                    best = number
            if best != blank and not (merge_repeated and best == previous):
                decoded[row, length[row]] = best
                length[row] += 1
            neg_sum_logits[row] -= frame[best]
            previous = best
    return decoded, length, neg_sum_logits


def collapse_repeated(labels: Array, seq_length: Array) -> tuple[Array, Array]:
    merged, length = np.zeros_like(labels), np.zeros_like(seq_length)
    for row, sequence in enumerate(labels):
        for label, _ in itertools.groupby(sequence[: seq_length[row]]):
            merged[row, length[row]] = label
            length[row] += 1
    return merged, length
