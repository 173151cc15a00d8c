"""The cross-entropy of `x @ weight.T`, and its derivatives, from a block of tokens at a time.

In `labels`, -1 stands for a label that does not count.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from opspec.runtimes.common.transformer import smoothed, token_block
from opspec.runtimes.torch._binding.autocast import without_autocast
from opspec.runtimes.torch._binding.tracing import is_plain, is_recording


def _is_last_step(*tensors: Tensor) -> bool:
    """Say whether nothing will differentiate or trace what is made of these, so it may be overwritten."""
    return not torch.is_grad_enabled() and all(map(is_plain, tensors))


def _blocks(
    normalize: Callable[..., Tensor], reuses: bool, weight: Tensor, x: Tensor, *others: Tensor
) -> Iterator[tuple[Tensor, ...]]:
    """Yield each block's normalized logits, with its rows of `x` and of the others.

    With `reuses`, each overwrites the last. Fresh blocks this large fragment the heap.
    """
    size = token_block(*weight.shape)
    room = x.new_empty(2, min(size, len(x)), len(weight)) if reuses else None
    for rows, *rest in zip(*(each.split(size) for each in (x, *others)), strict=True):
        logits, result = (None, None) if room is None else room[:, : len(rows)]
        yield normalize(torch.mm(rows, weight.T, out=logits), 1, out=result), rows, *rest


def losses_from(logs: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Return the losses for these log-probabilities."""
    target = logs.gather(-1, labels.clamp(min=0)[..., None])[..., 0]
    if smoothing:
        target = smoothed(target, (logs / logs.shape[-1]).sum(-1), smoothing)
    return torch.where(labels < 0, 0, -target)


def _loss(x: Tensor, weight: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    blocks = _blocks(torch.log_softmax, _is_last_step(x, weight, labels), weight, x, labels)
    return torch.cat([losses_from(logs, own, smoothing) for logs, _, own in blocks])


def _logit_gradient(
    probabilities: Tensor, labels: Tensor, smoothing: float, in_place: bool
) -> Tensor:
    """Return the derivative of each loss by its logits, as if every label counted."""
    own = labels.clamp(min=0)[:, None]
    if smoothing:
        subtract = probabilities.sub_ if in_place else probabilities.sub
        probabilities = subtract(smoothing / probabilities.shape[1])
    add = probabilities.scatter_add_ if in_place else probabilities.scatter_add
    return add(1, own, torch.full_like(own, smoothing - 1, dtype=probabilities.dtype))


def _gradients(
    x: Tensor, weight: Tensor, labels: Tensor, cotangent: Tensor, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    by_rows, by_weight = [], torch.zeros_like(weight, memory_format=torch.contiguous_format)
    in_place = _is_last_step(x, weight, labels, cotangent)
    blocks = _blocks(
        torch.softmax, in_place, weight, x, labels, torch.where(labels < 0, 0, cotangent)
    )
    for probabilities, rows, own, factors in blocks:
        by_logits = _logit_gradient(probabilities, own, smoothing, in_place)
        by_rows.append(by_logits @ weight * factors[:, None])
        add = by_weight.addmm_ if in_place else by_weight.addmm
        by_weight = add(by_logits.T, rows * factors[:, None])
    return torch.cat(by_rows), by_weight


def _operator(name: str, function: Callable[..., Any]) -> Any:
    """A graph calls its operators under whatever autocast its own caller has."""

    @functools.wraps(function)
    def run(x: Tensor, *others: object) -> Any:
        with without_autocast(x.device.type):
            return function(x, *others)

    return torch.library.custom_op(name, run, mutates_args=())


# A graph holds each as one operator. Traced, the backward pass would keep the forward one's logits.
_loss_operator = _operator("opspec::linear_cross_entropy", _loss)
_gradients_operator = _operator("opspec::linear_cross_entropy_gradients", _gradients)
_loss_operator.register_fake(lambda x, *_: x.new_empty(x.shape[0]))
_gradients_operator.register_fake(lambda x, w, *_: (x.new_empty(x.shape), w.new_empty(w.shape)))


class _Loss(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        return (_loss_operator if is_recording() else _loss)(x, weight, labels, smoothing)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, ctx.smoothing = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: FunctionCtx, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _gradients_operator if is_recording() else _gradients
        x, weight, labels = ctx.saved_tensors
        return *gradients(x, weight, labels, cotangent, ctx.smoothing), None, None

    @staticmethod
    def jvp(ctx: FunctionCtx, of_x: Tensor, of_weight: Tensor, *_: object) -> Tensor:
        x, weight, labels = ctx.saved_tensors
        blocks = _blocks(torch.softmax, False, weight, x, of_x, labels)
        tangents = [
            (
                _logit_gradient(shares, own, ctx.smoothing, False)
                * (of_rows @ weight.T + rows @ of_weight.T)
            ).sum(1)
            for shares, rows, of_rows, own in blocks
        ]
        return torch.where(labels < 0, 0, torch.cat(tangents))


_loss_operator.register_autograd(_Loss.backward, setup_context=_Loss.setup_context)
linear_loss = _Loss.apply
