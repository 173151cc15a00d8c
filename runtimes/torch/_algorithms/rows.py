"""Reads rows of a table and adds rows into one. A bad id reads zeros, and adds nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from opspec.runtimes.embedding_engine.partitioning import locate
from opspec.runtimes.torch._algorithms.dtypes import accumulator, signed, widened
from opspec.runtimes.torch._binding.tracing import may_be_differentiated
from opspec.runtimes.torch._sparse import DistinctRows, wants_sparse_gradient


def along_rows(mask: Tensor, rows: Tensor) -> Tensor:
    """Shape a tensor over leading dimensions to broadcast over the rest of `rows`."""
    return mask.reshape((*mask.shape, *[1] * (rows.ndim - mask.ndim)))


def or_zero(rows: Tensor, valid: Tensor | None) -> Tensor:
    """Return the rows, with zeros for those that are not valid."""
    return rows if valid is None else torch.where(along_rows(valid, rows), rows, rows.new_zeros(()))


def _two_rows_or_more(table: Tensor) -> Tensor:
    """A bad id needs a row to go to, and Inductor fails to compile sums into a single element."""
    if table.shape[0] >= 2:
        return table
    return torch.cat([table, table.new_zeros((2, *table.shape[1:]))])


def add_rows(sums: Tensor, ids: Tensor, terms: Tensor, valid: Tensor | None = None) -> Tensor:
    """Return `sums` with each of `terms` added to the row that its id names."""
    if sums.is_complex():  # `index_add` multiplies by 1, which turns an infinite part into NaN.
        start, parts = (torch.view_as_real(each.resolve_conj()) for each in (sums, terms))
        return torch.view_as_complex(add_rows(start, ids, parts, valid).contiguous())
    places = or_zero(ids, valid).flatten().long()
    rows = or_zero(terms, valid).reshape((places.shape[0], *sums.shape[1:]))
    found = _two_rows_or_more(sums).index_add(0, places, rows)
    return found[: sums.shape[0]] if sums.shape[0] < 2 else found


class _ReadNarrow(torch.autograd.Function):
    """Reads rows in half precision. A row's gradients are summed in float32, and rounded once."""

    generate_vmap_rule = True

    @staticmethod
    def forward(table: Tensor, ids: Tensor, dtype: torch.dtype) -> Tensor:
        return table.index_select(0, ids).to(dtype)

    @staticmethod
    def setup_context(ctx: FunctionCtx, inputs: tuple[Any, ...], output: Tensor) -> None:
        table, ids, ctx.result_dtype = inputs
        ctx.shape, ctx.dtype = table.shape, table.dtype
        ctx.save_for_backward(ids)
        ctx.save_for_forward(ids)

    @staticmethod
    def backward(ctx: FunctionCtx, gradient: Tensor) -> tuple[Tensor | None, ...]:
        terms = widened(gradient)
        sums = terms.new_zeros(ctx.shape).index_add(0, ctx.saved_tensors[0], terms)
        return sums.to(ctx.dtype), None, None

    @staticmethod
    def jvp(ctx: FunctionCtx, *tangents: Tensor) -> Tensor:
        return tangents[0].index_select(0, ctx.saved_tensors[0]).to(ctx.result_dtype)


def take_rows(table: Tensor, ids: Tensor, valid: Tensor | None, widen: bool = False) -> Tensor:
    """Read a row for each id.

    With `widen` the rows come in the accumulator's dtype, and their gradients go back unrounded.
    """
    if wants_sparse_gradient(table):
        distinct_ids = (ids if valid is None else ids[valid]).unique().long()
        table, ids = (
            DistinctRows.apply(table, distinct_ids),
            torch.searchsorted(distinct_ids, ids.contiguous()),
        )
    dtype = accumulator(table.dtype) if widen else table.dtype
    source = _two_rows_or_more(signed(table))
    places = or_zero(ids, valid).flatten()
    if accumulator(table.dtype) != table.dtype and may_be_differentiated(table):
        rows = _ReadNarrow.apply(source, places, dtype)
    else:
        rows = source.index_select(0, places)
    return or_zero(rows.reshape((*ids.shape, *table.shape[1:])), valid).to(dtype)


def take_sharded(
    shards: Sequence[Tensor], ids: Tensor, strategy: str, valid: Tensor | None, widen: bool = False
) -> Tensor:
    if len(shards) == 1:
        return take_rows(shards[0], ids, valid, widen)
    rows = ids.new_full((), sum(shard.shape[0] for shard in shards), dtype=torch.int64)
    owner, local = locate(ids.long(), rows, len(shards), strategy, torch.clamp_min)
    owner = owner if valid is None else torch.where(valid, owner, -1)
    first = take_rows(shards[0], local, owner == 0, widen)
    found = signed(first)
    for number, shard in enumerate(shards[1:], 1):
        own = signed(take_rows(shard, local, owner == number, widen))
        found = torch.where(along_rows(owner == number, own), own, found)
    return found.to(first.dtype)
