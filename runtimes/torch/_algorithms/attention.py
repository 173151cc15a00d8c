"""Attention by PyTorch's fused kernels where they can serve, and otherwise by `attention_blocks`.

The fused kernels have no cap, no sinks, no second derivative, no forward mode and no rule for `vmap`.
They also keep their masks for the backward pass, which is quadratic unless a window bounds them.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.backends import cuda
from torch.nn.functional import pad, scaled_dot_product_attention

from opspec.runtimes.common.transformer import QUERY_BLOCK, Band, both, part
from opspec.runtimes.torch._algorithms.attention_blocks import (
    SOURCES,
    InBlocks,
    Inputs,
    Settings,
    as_operator,
    backward,
    blocks,
    chunk_length,
)
from opspec.runtimes.torch._algorithms.products import cuts_operands, precise, rounds_operands
from opspec.runtimes.torch._binding.tracing import is_plain, is_recording, may_be_differentiated

_OPEN, _CAUSAL = Band(None, None), Band(None, 0)
# Where the number of keys is symbolic, a window is taken to be narrow up to here.
_WIDEST_NARROW = 2**16


class _WithSecondDerivative(torch.autograd.Function):
    """Hands a fused result's cotangent on to its own backward pass, unless that is to be differentiated."""

    @staticmethod
    def forward(ctx: FunctionCtx, output: Tensor, *inputs: Any) -> Tensor:
        *tensors, ctx.settings = inputs
        ctx.save_for_backward(*tensors)
        return output.clone()

    @staticmethod
    def backward(ctx: FunctionCtx, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return cotangent, *[None] * (len(Inputs._fields) + 1)
        return None, *backward(ctx, cotangent, by_bias=False), None


def _runs_of(x: Tensor, band: Band) -> Callable[[slice], Tensor]:
    """Return what cuts runs from the keys or values. A run's gradient is as long as what it is cut from."""
    if not ((length := chunk_length(band, x.shape[2])) and may_be_differentiated(x)):
        return lambda near: x[:, :, near]
    chunks = x.split(length, 2)
    pair = functools.cache(lambda number: torch.cat(chunks[number : number + 2], 2))

    def cut(near: slice) -> Tensor:
        number = min(near.start // length, len(chunks) - 1)
        return pair(number)[:, :, near.start - number * length : near.stop - number * length]

    return cut


def _has_no_rows(given: Inputs, band: Band) -> bool:
    """Say whether every query of a sequence sees the same keys."""
    return band == _OPEN and given.last is None and given.mask is None and given.bias is None


def _is_plainly_causal(given: Inputs, band: Band) -> bool:
    return band == _CAUSAL and all(x is None for x in given[3:])


def _masked(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    seen: Tensor | None,
    bias: Tensor | None,
    scale: float | None,
) -> Tensor:
    if bias is not None:
        seen = both(seen, bias != -math.inf)
    if seen is None:
        return scaled_dot_product_attention(query, key, value, scale=scale)
    # Not every device's kernel gives zeros for a query that sees no key.
    is_blind = ~seen.any(-1, keepdim=True)
    mask = seen | is_blind
    if bias is not None:
        mask = torch.where(seen, bias, torch.where(is_blind, 0, bias.new_full((), -math.inf)))
    if mask.shape[-1] == 1:  # A GPU's kernel reads a mask along the keys.
        mask = mask.expand(*mask.shape[:-1], key.shape[2]).contiguous()
    return torch.where(
        is_blind, 0, scaled_dot_product_attention(query, key, value, mask, scale=scale)
    )


def _fused(given: Inputs, settings: Settings) -> Tensor:
    query, key, value = given[:3]
    band, scale = settings.band, settings.scale
    if (lacking := query.shape[3] - value.shape[3]) > 0:  # Or a CPU would hold all the scores.
        return _fused(given._replace(value=pad(value, (0, lacking))), settings)[..., :-lacking]
    if _is_plainly_causal(given, band):
        return scaled_dot_product_attention(query, key, value, is_causal=True, scale=scale)
    if _has_no_rows(given, band):
        return _masked(query, key, value, given.present, None, scale)
    outputs, keys, values = [], _runs_of(key, band), _runs_of(value, band)
    queries = query.split(QUERY_BLOCK, 2) if isinstance(query.shape[2], int) else [query]
    for own, (rows, near, seen) in zip(queries, blocks(given, band), strict=True):
        if isinstance(near.stop, int) and near.start == near.stop:  # No kernel takes no keys.
            outputs.append(own @ keys(near).mT @ values(near))
        else:
            bias = None if given.bias is None else part(given.bias, rows, near)
            outputs.append(_masked(own, keys(near), values(near), seen, bias, scale))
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


def _suits_fused(given: Inputs, settings: Settings) -> bool:
    """Say whether the fused kernels can do what a call asks, in linear memory."""
    query, key, value = given[:3]
    band, q_len = settings.band, query.shape[2]
    if settings.softcap is not None or given.sinks is not None or value.shape[3] > query.shape[3]:
        return False
    if _is_plainly_causal(given, band) or _has_no_rows(given, band):
        return True
    is_trained = any(x is not None and may_be_differentiated(x) for x in given[:SOURCES])
    if given.bias is not None and is_trained:
        return False
    if band.first is not None and not (isinstance(q_len, int) and isinstance(key.shape[2], int)):
        # No block can be skipped. But an exported program of PyTorch's own ops runs without opspec.
        return torch.compiler.is_exporting()
    if band.first is not None or given.mask is not None:
        return True
    return isinstance(q_len, int) and (q_len <= QUERY_BLOCK or not is_trained)


def _attend(given: Inputs, settings: Settings) -> Tensor:
    query, key, value = given[:3]
    if not all(is_plain(x) for x in given if x is not None):
        return InBlocks.apply(*given, settings)
    if not _suits_fused(given, settings):
        return as_operator(given, settings) if is_recording() else InBlocks.apply(*given, settings)
    is_empty = 0 in (*query.shape, *key.shape, value.shape[3])
    if is_empty or (rounds_operands(query) and not _has_accurate_kernel(query, key, value)):
        return InBlocks.apply(*given, settings)
    if (output := _fused(given, settings)).requires_grad and not is_recording():
        return _WithSecondDerivative.apply(output, *given, settings)
    return output


def _split(scale: float) -> tuple[float, float]:
    """Return a factor that rounds no query, and the rest of the scale, which lies in [1, 2).

    A fused kernel scales the -inf of a key that is not seen, so its scale must be positive.
    """
    if scale == 0:
        return 0.0, 1.0
    rest = 2 * abs(math.frexp(scale)[0])
    return scale / rest, rest


def _with_keys(given: Inputs, take: Callable[[Tensor, int], Tensor]) -> Inputs:
    """Apply `take` to each tensor that has an axis for the keys, with that axis."""
    bias, mask, present = (
        x if x is None or x.shape[3] == 1 else take(x, 3)
        for x in (given.bias, given.mask, given.present)
    )
    key, value = take(given.key, 2), take(given.value, 2)
    return given._replace(key=key, value=value, bias=bias, mask=mask, present=present)


def _cut_to_reach(given: Inputs, band: Band) -> tuple[Inputs, Band]:
    """Leave out the keys that no query sees, and each end of the band that then hides nothing."""
    q_len, kv_len = given.query.shape[2], given.key.shape[2]
    if not (isinstance(q_len, int) and isinstance(kv_len, int)):
        return given, band
    near = band.keys(0, q_len, kv_len)
    if near != slice(0, kv_len):
        given = _with_keys(
            given, lambda x, axis: x.narrow(axis, near.start, near.stop - near.start)
        )
    return given, band.within(slice(0, q_len), near)


def _aligned(given: Inputs, first: Tensor, width: int) -> Inputs:
    """Gather each sequence's keys from the start of its first window, so that its band is `(0, width)`."""
    batch, kv_len = given.key.shape[0], given.key.shape[2]
    places = first + torch.arange(given.query.shape[2] + width, device=first.device)
    inside = places.clamp(min=0).clamp(max=kv_len - 1)

    def take(x: Tensor, axis: int) -> Tensor:
        sizes = [x.shape[0] if first.shape[0] == 1 else batch, *x.shape[1:]]
        index = (inside if axis == 3 else inside.mT).expand(*sizes[:axis], -1, *sizes[axis + 1 :])
        return x.expand(sizes).gather(axis, index)

    given = _with_keys(given, take)
    return given._replace(present=both(given.present, places == inside))


def _gains_by_aligning(given: Inputs, first: Tensor, width: int) -> bool:
    """A bias with rows that the sequences share would be copied for each."""
    bias, kv_len = given.bias, given.key.shape[2]
    if bias is not None and bias.shape[2] != 1 and bias.shape[0] == 1 and first.shape[0] != 1:
        return False
    return width < (kv_len if isinstance(kv_len, int) else _WIDEST_NARROW)


def attend(given: Inputs, settings: Settings, width: int | None) -> Tensor:
    """Take the tensors in their own dtypes, with grouped heads, and the band's ends as ints or tensors.

    `width` is as `band_width` gives it.
    """
    band, dtype = settings.band, given.query.dtype
    if not isinstance(band.last, Tensor):
        given, band = _cut_to_reach(given, band)
    query = precise(given.query)
    # A bias is widened first, so that the gradients of its copies are summed before they are rounded.
    bias, sinks = (None if x is None else x.to(query.dtype) for x in (given.bias, given.sinks))
    given = given._replace(query=query, bias=bias, sinks=sinks)
    if isinstance(band.last, Tensor):
        if width is not None and _gains_by_aligning(given, band.first, width):
            given, band = _aligned(given, band.first, width), Band(0, width)
        else:
            given, band = given._replace(first=band.first, last=band.last), _OPEN
    group, scale = query.shape[1] // given.key.shape[1], settings.scale
    if scale is not None:
        factor, scale = _split(scale)
        query = query * factor

    def for_each_head(x: Tensor) -> Tensor:
        x = precise(x) if given.present is None else torch.where(given.present.mT, precise(x), 0)
        return x[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2)

    given = given._replace(
        query=query, key=for_each_head(given.key), value=for_each_head(given.value)
    )
    return _attend(given, Settings(band, scale, settings.softcap)).to(dtype)
