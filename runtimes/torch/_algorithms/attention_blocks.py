"""Attention and its derivatives, written out for a block of queries at a time.

Only the inputs are kept for a backward pass, which computes each block again. Each block reads and
adds to just the keys in its reach, so with a window the time is linear in the length.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.nn.functional import pad

from opspec.runtimes.common.transformer import QUERY_BLOCK, Band, both, part, usable_cap
from opspec.runtimes.torch._algorithms.products import rounded_if_cut
from opspec.runtimes.torch._binding.autocast import without_autocast
from opspec.runtimes.torch._binding.tracing import is_recording

#: How many of `Inputs` have a derivative. They come first.
SOURCES = 5


class Inputs(NamedTuple):
    #: These three are `[batch, heads, length, dim]`, with a head of keys for each head of queries.
    query: Tensor
    key: Tensor
    value: Tensor
    #: It and `mask` have four axes, which broadcast to the scores.
    bias: Tensor | None = None
    #: `[heads, 1, 1]`
    sinks: Tensor | None = None
    mask: Tensor | None = None
    #: Which keys each sequence has, as `[batch or 1, 1, 1, kv_len]`.
    present: Tensor | None = None
    #: The ends of a band that are tensors, as `[batch or 1, 1, 1, 1]`.
    first: Tensor | None = None
    last: Tensor | None = None


_BIAS = Inputs._fields.index("bias")


@dataclass(frozen=True)
class Settings:
    #: The ends that are ints.
    band: Band
    #: None is `dim ** -0.5`.
    scale: float | None
    softcap: float | None

    def factor(self, query: Tensor) -> Any:
        return query.shape[-1] ** -0.5 if self.scale is None else self.scale


def blocks(given: Inputs, band: Band) -> Iterator[tuple[slice, slice, Tensor | None]]:
    """Yield each block of queries, the keys in its reach, and which it sees. A symbolic length is one block."""
    q_len, kv_len = given.query.shape[2], given.key.shape[2]
    starts = range(0, max(q_len, 1), QUERY_BLOCK) if isinstance(q_len, int) else [0]
    for start in starts:
        rows = slice(start, min(start + QUERY_BLOCK, q_len) if isinstance(q_len, int) else q_len)
        if isinstance(q_len, int) and isinstance(kv_len, int):
            near = band.keys(start, rows.stop, kv_len)
            own = band.within(rows, near)
        else:
            near, own = slice(0, kv_len), band.map(lambda end: end + start)  # noqa: B023
        masks = [part(x, rows, near) for x in (given.mask, given.present) if x is not None]
        if own != Band(None, None) or given.last is not None:
            i, j = (torch.arange(n.stop - n.start, device=given.query.device) for n in (rows, near))
            ahead = j - i[:, None]
            moved = Band(given.first, given.last).map(lambda end: end + (start - near.start))  # noqa: B023
            masks += [own.holds(ahead), moved.holds(ahead)]
        seen = None
        for mask in masks:
            seen = both(seen, mask)
        yield rows, near, seen


class Weights(NamedTuple):
    """The probabilities of the keys and of the sink, and what the cap has made of the scores, in [-1, 1]."""

    keys: Tensor
    sink: Tensor | None
    capped: Tensor | None

    def through_cap(self, change: Tensor) -> Tensor:
        return change if self.capped is None else change * (1 - self.capped * self.capped)


def weights(given: Inputs, settings: Settings, seen: Tensor | None) -> Weights:
    """Read the queries, the keys, the bias and the sinks."""
    scores, capped = given.query @ given.key.mT * settings.factor(given.query), None
    if settings.softcap is not None:
        cap = usable_cap(settings.softcap, scores.dtype.itemsize)
        scores = (capped := (scores / cap).tanh()) * cap
    if given.bias is not None:
        scores, seen = scores + given.bias, both(seen, given.bias != -math.inf)
    is_blind = None if seen is None else ~seen.any(-1, keepdim=True)
    if seen is not None:
        scores = torch.where(seen, scores, torch.where(is_blind, 0, scores.new_full((), -math.inf)))
    if given.sinks is not None:
        # A finite sink keeps its softmax from NaN where there is no key at all.
        least = given.sinks.clamp(min=torch.finfo(scores.dtype).min)
        scores = torch.cat([scores, least.expand(*scores.shape[:-1], 1)], -1)
    found = scores.softmax(-1)
    found = found if is_blind is None else torch.where(is_blind, 0, found)
    if given.sinks is None:
        return Weights(found, None, capped)
    return Weights(found[..., :-1], found[..., -1:], capped)


def _cut(given: Inputs, rows: slice, near: slice) -> Inputs:
    bias = None if given.bias is None else part(given.bias, rows, near)
    query, key, value = given.query[:, :, rows], given.key[:, :, near], given.value[:, :, near]
    return Inputs(query, key, value, bias, given.sinks)


def _by_block(given: Inputs, settings: Settings) -> Iterator[tuple[slice, slice, Inputs, Weights]]:
    for rows, near, seen in blocks(given, settings.band):
        own = _cut(given, rows, near)
        yield rows, near, own, weights(own, settings, seen)


def _output(given: Inputs, settings: Settings) -> Tensor:
    found = _by_block(given, settings)
    return torch.cat([rounded_if_cut(shares.keys) @ own.value for *_, own, shares in found], 2)


def chunk_length(band: Band, kv_len: int) -> int | None:
    """Return a number of keys that no block's reach exceeds, if the keys are several times as many."""
    if band.first is None or band.last is None or not isinstance(kv_len, int):
        return None
    length = max(band.last - band.first, 0) + QUERY_BLOCK
    return length if 4 * length <= kv_len else None


class _Sums:
    """Adds up runs along the third axis of a tensor. It is held in chunks, so a run costs only its own."""

    def __init__(self, like: Tensor, band: Band) -> None:
        self._length = chunk_length(band, like.shape[2])
        zeros = torch.zeros_like(like)
        self._chunks = list(zeros.split(self._length, 2)) if self._length else [zeros]

    def add(self, start: int, run: Tensor) -> None:
        first = start // self._length if self._length else 0
        for number, chunk in enumerate(self._chunks[first : first + 2], first):
            before = start - number * (self._length or 0)
            after = chunk.shape[2] - before - run.shape[2]
            if number == first or before + run.shape[2] > 0:  # Negative padding cuts.
                self._chunks[number] = chunk + pad(run, (0, 0, before, after))

    def total(self) -> Tensor:
        return torch.cat(self._chunks, 2) if self._length else self._chunks[0]


def gradients(
    given: Inputs, settings: Settings, cotangent: Tensor, by_bias: bool
) -> list[Tensor | None]:
    """Return one for each of the `SOURCES` that is given, but for the bias only if `by_bias`."""
    bias, band = given.bias if by_bias else None, settings.band
    by_query, by_key, by_value = [], _Sums(given.key, band), _Sums(given.value, band)
    by_sinks = None if given.sinks is None else torch.zeros_like(given.sinks)
    # A bias has rows for each block, or else one row to which they all add.
    by_rows, by_row = [], _Sums(bias.mT, band) if bias is not None and bias.shape[2] == 1 else None
    for rows, near, own, shares in _by_block(given, settings):
        incoming = cotangent[:, :, rows]
        by_shares = incoming @ own.value.mT
        mean = (shares.keys * by_shares).sum(-1, keepdim=True)
        by_scores = shares.keys * (by_shares - mean)
        if by_sinks is not None:
            by_sinks = by_sinks - (shares.sink * mean).sum_to_size(by_sinks.shape)
        if bias is not None and own.bias is not None:
            block = by_scores.sum_to_size(own.bias.shape)
            start = 0 if bias.shape[3] == 1 else near.start
            if by_row:
                by_row.add(start, block.mT)
            else:
                by_rows.append(pad(block, (start, bias.shape[3] - start - block.shape[3])))
        by_scores = shares.through_cap(by_scores)
        by_query.append(by_scores @ own.key)
        by_key.add(near.start, by_scores.mT @ own.query)
        by_value.add(near.start, shares.keys.mT @ incoming)
    factor = settings.factor(given.query)
    of_bias = by_row.total().mT if by_row else torch.cat(by_rows, 2) if by_rows else None
    return [
        torch.cat(by_query, 2) * factor,
        by_key.total() * factor,
        by_value.total(),
        of_bias,
        by_sinks,
    ]


def _tangent(given: Inputs, settings: Settings, tangents: Inputs) -> Tensor:
    found, factor = [], settings.factor(given.query)
    for rows, near, own, shares in _by_block(given, settings):
        of = _cut(tangents, rows, near)
        of_scores = shares.through_cap((of.query @ own.key.mT + own.query @ of.key.mT) * factor)
        of_scores = of_scores if of.bias is None else of_scores + of.bias
        mean = (shares.keys * of_scores).sum(-1, keepdim=True)
        mean = mean if shares.sink is None else mean + shares.sink * of.sinks
        found.append(shares.keys * (of_scores - mean) @ own.value + shares.keys @ of.value)
    return torch.cat(found, 2)


def backward(ctx: FunctionCtx, cotangent: Tensor, by_bias: bool) -> tuple[Tensor | None, ...]:
    """Return a gradient or None for each of the `Inputs` that a context has saved."""
    found = gradients(Inputs(*ctx.saved_tensors), ctx.settings, cotangent, by_bias)
    return *found, *[None] * (len(Inputs._fields) - SOURCES)


class InBlocks(torch.autograd.Function):
    """Takes each of the `Inputs`, and then the `Settings`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Tensor:
        return _output(Inputs(*inputs[:-1]), inputs[-1])

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Any, ...], output: Tensor) -> None:
        *tensors, ctx.settings = inputs
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: FunctionCtx, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        return *backward(ctx, cotangent, ctx.needs_input_grad[_BIAS]), None

    @staticmethod
    def jvp(ctx: FunctionCtx, *tangents: Any) -> Tensor:
        return _tangent(Inputs(*ctx.saved_tensors), ctx.settings, Inputs(*tangents[:SOURCES]))


# A graph holds each pass as one operator, which sees real sizes and so can skip blocks. Traced, the
# backward pass would keep the forward one's probabilities.
_ARGUMENTS = ", ".join(
    [
        *(
            f"Tensor{'?' if name in Inputs._field_defaults else ''} {name}"
            for name in Inputs._fields
        ),
        "int? band_first, int? band_last, float? scale, float? softcap",
    ]
)


def _unpacked(arguments: Sequence[Any]) -> tuple[Inputs, Settings]:
    *tensors, first, last, scale, softcap = arguments
    return Inputs(*tensors), Settings(Band(first, last), scale, softcap)


def _packed(given: Inputs, settings: Settings) -> tuple[Any, ...]:
    return *given, *settings.band, settings.scale, settings.softcap


def _run(*arguments: Any) -> Tensor:
    # A graph calls its operators under whatever autocast its own caller has.
    with without_autocast(arguments[0].device.type):
        return _output(*_unpacked(arguments)).contiguous()


def _run_gradients(cotangent: Tensor, by_bias: bool, *arguments: Any) -> list[Tensor]:
    with without_autocast(cotangent.device.type):
        found = gradients(*_unpacked(arguments), cotangent, by_bias)
    return [each.contiguous() for each in found if each is not None]


def _sources(given: Sequence[Any], by_bias: bool) -> list[Tensor | None]:
    return [x if by_bias or n != _BIAS else None for n, x in enumerate(given[:SOURCES])]


def _keep(ctx: FunctionCtx, inputs: tuple[Any, ...], output: Tensor) -> None:
    given, ctx.settings = _unpacked(inputs)
    ctx.save_for_backward(*given)


def _operator_backward(ctx: FunctionCtx, cotangent: Tensor) -> tuple[Tensor | None, ...]:
    given, by_bias = Inputs(*ctx.saved_tensors), ctx.needs_input_grad[_BIAS]
    if is_recording():
        listed = iter(_gradients_operator(cotangent, by_bias, *_packed(given, ctx.settings)))
        found = [None if each is None else next(listed) for each in _sources(given, by_bias)]
    else:
        with without_autocast(cotangent.device.type):
            found = gradients(given, ctx.settings, cotangent, by_bias)
    return *found, *[None] * (len(ctx.needs_input_grad) - SOURCES)


_operator = torch.library.custom_op(
    "opspec::attention", _run, mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor"
)
_gradients_operator = torch.library.custom_op(
    "opspec::attention_gradients",
    _run_gradients,
    mutates_args=(),
    schema=f"(Tensor cotangent, bool by_bias, {_ARGUMENTS}) -> Tensor[]",
)
_operator.register_fake(
    lambda query, _, value, *__: query.new_empty(*query.shape[:3], value.shape[3])
)
_gradients_operator.register_fake(
    lambda _, by_bias, *given: [
        x.new_empty(x.shape) for x in _sources(given, by_bias) if x is not None
    ]
)
_operator.register_autograd(_operator_backward, setup_context=_keep)


def as_operator(given: Inputs, settings: Settings) -> Tensor:
    """Return the result, as one node of the graph that is being recorded."""
    return _operator(*_packed(given, settings))
