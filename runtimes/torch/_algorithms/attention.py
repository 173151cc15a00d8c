"""Attention by PyTorch's fused kernels, and by blocks of queries for the derivatives that they lack.

They have no second derivative, no forward mode and no rule for `vmap`. Tensors here are
`[batch, heads, length, dim]`, with a head of keys for each head of queries. A scale of None is `dim ** -0.5`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.backends import cuda
from torch.nn.functional import pad, scaled_dot_product_attention

from opspec.runtimes.common.transformer import QUERY_BLOCK, keys_in_reach, within_reach
from opspec.runtimes.torch._algorithms.products import (
    cuts_operands,
    precise,
    rounded_if_cut,
    rounds_operands,
)
from opspec.runtimes.torch._binding.tracing import is_plain, is_recording


@dataclass(frozen=True)
class Sight:
    """What limits the keys that a query sees, beside a mask."""

    causal: bool
    window: int | None

    def blocks(self, q_len: int, kv_len: int) -> Iterator[tuple[slice, slice]]:
        """Yield each block of queries, with the keys in its reach. A symbolic length is one block."""
        if not (isinstance(q_len, int) and isinstance(kv_len, int)):
            yield slice(0, q_len), slice(0, kv_len)
            return
        for start in range(0, max(q_len, 1), QUERY_BLOCK):
            stop = min(start + QUERY_BLOCK, q_len)
            near = keys_in_reach(start, stop, self.causal, self.window)
            yield slice(start, stop), slice(*near.indices(kv_len)[:2])

    def seen(
        self, rows: slice, near: slice, mask: Tensor | None, device: torch.device | None
    ) -> Tensor | None:
        i, j = (torch.arange(each.start, each.stop, device=device) for each in (rows, near))
        seen = within_reach(i[:, None] - j, self.causal, self.window)
        if mask is None:
            return seen
        return mask[:, None, rows, near] if seen is None else mask[:, None, rows, near] & seen


def _factor(query: Tensor, scale: float | None) -> Any:
    return query.shape[-1] ** -0.5 if scale is None else scale


def probabilities(query: Tensor, key: Tensor, seen: Tensor | None, scale: float | None) -> Tensor:
    scores = query @ key.mT * _factor(query, scale)
    if seen is None:
        return scores.softmax(-1)
    is_blind = ~seen.any(-1, keepdim=True)
    return torch.where(is_blind, 0, torch.where(seen | is_blind, scores, -math.inf).softmax(-1))


def _by_block(
    query: Tensor, key: Tensor, mask: Tensor | None, sight: Sight, scale: float | None
) -> Iterator[tuple[Any, Any, Tensor]]:
    """Yield the index of each block's queries and of its keys, and its probabilities."""
    for rows, near in sight.blocks(query.shape[2], key.shape[2]):
        seen = sight.seen(rows, near, mask, query.device)
        found = probabilities(query[:, :, rows], key[:, :, near], seen, scale)
        yield (..., rows, slice(None)), (..., near, slice(None)), found


def _through_softmax(found: Tensor, change: Tensor) -> Tensor:
    """The Jacobian of a softmax is its own transpose."""
    return found * (change - (found * change).sum(-1, keepdim=True))


def _gradients(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    sight: Sight,
    scale: float | None,
    cotangent: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    by_query, by_key, by_value = [], torch.zeros_like(key), torch.zeros_like(value)
    for rows, near, found in _by_block(query, key, mask, sight, scale):
        by_scores = _through_softmax(found, cotangent[rows] @ value[near].mT)
        around = (0, 0, near[1].start, key.shape[2] - near[1].stop)
        by_query.append(by_scores @ key[near])
        by_key = by_key + pad(by_scores.mT @ query[rows], around)
        by_value = by_value + pad(found.mT @ cotangent[rows], around)
    factor = _factor(query, scale)
    return torch.cat(by_query, 2) * factor, by_key * factor, by_value


class _InBlocks(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        mask: Tensor | None,
        sight: Sight,
        scale: float | None,
    ) -> Tensor:
        blocks = _by_block(query, key, mask, sight, scale)
        return torch.cat([rounded_if_cut(found) @ value[near] for _, near, found in blocks], 2)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, ctx.sight, ctx.scale = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: FunctionCtx, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, mask = ctx.saved_tensors
        return (
            *_gradients(query, key, value, mask, ctx.sight, ctx.scale, cotangent),
            None,
            None,
            None,
        )

    @staticmethod
    def jvp(
        ctx: FunctionCtx, of_query: Tensor, of_key: Tensor, of_value: Tensor, *_: object
    ) -> Tensor:
        query, key, value, mask = ctx.saved_tensors
        tangents, factor = [], _factor(query, ctx.scale)
        for rows, near, found in _by_block(query, key, mask, ctx.sight, ctx.scale):
            of_scores = (of_query[rows] @ key[near].mT + query[rows] @ of_key[near].mT) * factor
            tangents.append(
                _through_softmax(found, of_scores) @ value[near] + found @ of_value[near]
            )
        return torch.cat(tangents, 2)


class _WithSecondDerivative(torch.autograd.Function):
    """Hands a fused result's cotangent on to its own backward pass, unless that is to be differentiated."""

    @staticmethod
    def forward(ctx: FunctionCtx, output: Tensor, *inputs: Any) -> Tensor:
        *tensors, ctx.sight, ctx.scale = inputs
        ctx.save_for_backward(*tensors)
        return output.clone()

    @staticmethod
    def backward(ctx: FunctionCtx, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return cotangent, None, None, None, None, None, None
        query, key, value, mask = ctx.saved_tensors
        return (
            None,
            *_gradients(query, key, value, mask, ctx.sight, ctx.scale, cotangent),
            None,
            None,
            None,
        )


def _fused(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    sight: Sight,
    scale: float | None,
) -> Tensor:
    if mask is None and sight.window is None:
        return scaled_dot_product_attention(query, key, value, is_causal=sight.causal, scale=scale)
    outputs = []
    for rows, near in sight.blocks(query.shape[2], key.shape[2]):
        seen = sight.seen(rows, near, mask, query.device)
        assert seen is not None
        # Not every device's kernel gives zeros for a query that sees no key.
        is_blind = ~seen.any(-1, keepdim=True)
        parts = query[:, :, rows], key[:, :, near], value[:, :, near]
        found = scaled_dot_product_attention(*parts, seen | is_blind, scale=scale)
        outputs.append(torch.where(is_blind, 0, found))
    return torch.cat(outputs, 2)


def _has_accurate_kernel(*tensors: Tensor) -> bool:
    """Say whether PyTorch's attention keeps its accuracy while products round their operands.

    Without a fused kernel it scales the queries and keys first, which gives them digits to lose.
    """
    if tensors[0].is_cuda:
        return cuda.can_use_efficient_attention(cuda.SDPAParams(*tensors, None, 0.0, False, False))
    # This switch is for the CPU's kernel too.
    is_fused = cuda.flash_sdp_enabled() and all(x.is_cpu and x.stride(-1) == 1 for x in tensors)
    return is_fused and not cuts_operands(tensors[0])


def _needs_blocks(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    return (
        not all(is_plain(x) for x in (query, key, value, mask) if x is not None)
        or 0 in (*query.shape, *key.shape)
        or (rounds_operands(query) and not _has_accurate_kernel(query, key, value))
    )


def _split(scale: float) -> tuple[float, float]:
    """Return a factor that rounds no query, and the rest of the scale, which lies in [1, 2).

    A fused kernel scales the -inf of a key that is not seen, so its scale must be positive.
    """
    if scale == 0:
        return 0.0, 1.0
    rest = 2 * abs(math.frexp(scale)[0])
    return scale / rest, rest


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    sight: Sight,
    scale: float | None,
) -> Tensor:
    """Take and give `[batch, length, heads, dim]`."""
    dtype, group = query.dtype, query.shape[2] // key.shape[2]
    query = precise(query).transpose(1, 2)
    if scale is not None:
        factor, scale = _split(scale)
        query = query * factor
    key, value = (
        precise(x).transpose(1, 2)[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2)
        for x in (key, value)
    )
    inputs = query, key, value, mask, sight, scale
    if _needs_blocks(query, key, value, mask):
        output = _InBlocks.apply(*inputs)
    elif (output := _fused(*inputs)).requires_grad and not is_recording():
        output = _WithSecondDerivative.apply(output, *inputs)
    return output.transpose(1, 2).to(dtype).contiguous()
