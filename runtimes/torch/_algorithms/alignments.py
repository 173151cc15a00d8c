"""The sum over all CTC alignments, with its gradient from the forward-backward algorithm.

An alignment of n labels walks through n + 1 blank states and n label states. All values are
log-probabilities. Every function takes time-major `logits`; `live`, which marks the frames that
count; `classes`, which holds each example's blank and then its labels; and the number of labels.

PyTorch's own `ctc_loss` has no second derivative, and a NaN gradient beside a logit of -inf.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.nn.functional import pad

from opspec.runtimes.torch._binding.tracing import is_eager, is_recording, may_be_differentiated


def _peak(values: Tensor, axis: int) -> Tensor:
    """Return what to subtract before `exp`: the greatest value, but -inf less -inf would be NaN."""
    return values.detach().amax(axis, keepdim=True).nan_to_num(math.nan, math.inf, 0)


def _smooth_log_add(a: Tensor, b: Tensor) -> Tensor:
    """`torch.logaddexp` has a NaN derivative where both are -inf."""
    high = torch.maximum(a, b).detach()
    is_never = high == -math.inf
    peak = torch.where(is_never, 0, high)
    return high + torch.where(is_never, 1, (a - peak).exp() + (b - peak).exp()).log()


def _sweep(start: Tensor, labels: Tensor, emitted: Tensor, keeps: bool) -> tuple[Tensor, list[Any]]:
    """Walk from the blank state `start`, and return the total at each blank state in the end.

    With `keeps`, also return the arrivals at the blank and label states in each frame, before its
    emission. They are lowered by their greatest. Left to grow with the frames, they would lose the
    digits in which they differ.
    """
    log_add = _smooth_log_add if may_be_differentiated(emitted) else torch.logaddexp
    repeats = labels == labels.roll(1, 1)
    is_start = torch.arange(labels.shape[1] + 1, device=start.device) == start[:, None]
    on_blank = torch.where(is_start, 0, emitted.new_full((), -math.inf))
    on_label, peaks, arrivals = torch.full_like(on_blank[:, 1:], -math.inf), [], []
    for of_blank, of_labels in zip(emitted[..., :1], emitted[..., 1:], strict=True):
        to_blank = log_add(on_blank, pad(on_label, (1, 0), value=-math.inf))
        to_label = log_add(on_label, torch.where(repeats, on_blank[:, :-1], to_blank[:, :-1]))
        # Every state leads to a blank one, so the greatest of those is within log 3 of all.
        peaks.append(peak := _peak(to_blank, 1))
        to_blank, to_label = to_blank - peak, to_label - peak
        if keeps:
            arrivals.append((to_blank, to_label))
        on_blank, on_label = to_blank + of_blank, to_label + of_labels
    totals = log_add(on_blank, pad(on_label, (1, 0), value=-math.inf))
    totals = totals + torch.stack(peaks).sum(0) if peaks else totals
    return totals, [torch.stack(each) for each in zip(*arrivals, strict=True)]


def _emissions(
    logits: Tensor, live: Tensor, classes: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the probabilities of all classes, and the log-probabilities of `classes`."""
    shifted = logits - _peak(logits, 2)
    weights = shifted.exp()
    total = weights.sum(2, keepdim=True)
    total = torch.where(total == 0, 1, total)
    picked = shifted.gather(2, classes.expand(logits.shape[0], -1, -1)) - total.log()
    places = torch.arange(classes.shape[1], device=classes.device)
    # Past its length an example emits blanks for certain, which carries its total to the end.
    padding = torch.where(places == 0, 0, logits.new_full((), -math.inf))
    in_use = live[..., None] & (places <= lengths[:, None])
    return weights / total, torch.where(in_use, picked, padding)


def _loss_from(totals: Tensor, lengths: Tensor, emitted: Tensor) -> Tensor:
    total = totals.gather(1, lengths[:, None])[:, 0]
    has_nan = emitted[..., 0].isnan().any(0)
    return torch.where(has_nan, math.nan, torch.where(total >= 0, 0, -total))


def _loss(logits: Tensor, live: Tensor, classes: Tensor, lengths: Tensor) -> Tensor:
    _, emitted = _emissions(logits, live, classes, lengths)
    totals, _ = _sweep(torch.zeros_like(lengths), classes[:, 1:], emitted, False)
    return _loss_from(totals, lengths, emitted)


def _loss_and_gradient(
    logits: Tensor, live: Tensor, classes: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    batch, labels = classes.shape[0], classes[:, 1:]
    probabilities, emitted = _emissions(logits, live, classes, lengths)
    parts = emitted[..., :1], emitted[..., 1:]
    # The backward recursion is the forward one on reversed frames and labels, so one loop does both.
    totals, arrivals = _sweep(
        torch.cat([torch.zeros_like(lengths), labels.shape[1] - lengths]),
        torch.cat([labels, labels.flip(1)]),
        torch.cat([emitted, torch.cat([part.flip(0, 2) for part in parts], 2)], 1),
        True,
    )
    pairs = zip(arrivals, parts, strict=True)
    through = torch.cat([b[:, :batch] + part + b[:, batch:].flip(0, 2) for b, part in pairs], 2)
    # Each frame is normalized by its own sum. The loss would do, but not once it is so large that its
    # rounding error overflows `exp`.
    weights, blanks = (through - _peak(through, 2)).exp(), classes.shape[1]
    shares = torch.cat([weights[..., :blanks].sum(2, keepdim=True), weights[..., blanks:]], 2)
    total = shares.sum(2, keepdim=True)
    shares = shares / torch.where(total == 0, 1, total)
    by_logits = probabilities.scatter_add(2, classes.expand(shares.shape), -shares)
    loss = _loss_from(totals[:batch], lengths, emitted)[:, None]
    by_logits = torch.where(loss.isnan(), math.nan, torch.where(loss == math.inf, 0, by_logits))
    return loss[:, 0], by_logits.contiguous()


def _logit_gradient(logits: Tensor, live: Tensor, classes: Tensor, lengths: Tensor) -> Tensor:
    """Return the derivative of each example's loss by its logits. This has derivatives too."""
    if logits.numel() == 0:
        return logits.clone(memory_format=torch.contiguous_format)
    return _loss_and_gradient(logits, live, classes, lengths)[1]


# A graph holds each as one operator. Traced, the loop would be written out for every frame.
# Saved programs hold the operators' names.
_loss_operator = torch.library.custom_op("opspec::ctc_loss", _loss, mutates_args=())
_gradient_operator = torch.library.custom_op(
    "opspec::ctc_loss_slopes", _logit_gradient, mutates_args=()
)
_loss_operator.register_fake(lambda logits, *_: logits.new_empty(logits.shape[1]))
_gradient_operator.register_fake(lambda logits, *_: logits.new_empty(logits.shape))


def _gradient_from_saved(ctx: FunctionCtx) -> Tensor:
    return (_gradient_operator if is_recording() else _logit_gradient)(*ctx.saved_tensors)


def _pulled_back(by_logits: Tensor, gradient: Tensor) -> tuple[Tensor, None, None, None]:
    # An infinite loss may get an infinite cotangent, and still has no gradient.
    factors = torch.where((by_logits == 0).all((0, 2)), 0, gradient)
    return by_logits * factors[:, None], None, None, None


class _LossInOneSweep(torch.autograd.Function):
    """Keeps the gradient by the logits from the forward pass. A sweep costs by its frames, hardly by its width."""

    @staticmethod
    def forward(ctx: FunctionCtx, *inputs: Tensor) -> Tensor:
        loss, by_logits = _loss_and_gradient(*inputs)
        ctx.save_for_backward(by_logits, *inputs)
        return loss.clone()

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        by_logits, *inputs = ctx.saved_tensors
        return _pulled_back(
            _logit_gradient(*inputs) if torch.is_grad_enabled() else by_logits, gradient
        )


class _Loss(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(logits: Tensor, live: Tensor, classes: Tensor, lengths: Tensor) -> Tensor:
        return (_loss_operator if is_recording() else _loss)(logits, live, classes, lengths)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _pulled_back(_gradient_from_saved(ctx), gradient)

    @staticmethod
    def jvp(ctx: FunctionCtx, *tangents: Tensor | None) -> Tensor:
        return (_gradient_from_saved(ctx) * tangents[0]).sum((0, 2))


_loss_operator.register_autograd(_Loss.backward, setup_context=_Loss.setup_context)


def negative_log_likelihood(logits: Tensor, *rest: Tensor) -> Tensor:
    is_training = is_eager(logits, *rest) and may_be_differentiated(logits) and logits.numel()
    return (_LossInOneSweep if is_training else _Loss).apply(logits, *rest)
