"""A segment sum in Triton, and the same kernel with faults planted in it."""

from typing import Any

import torch
import triton
import triton.language as tl

from opspec.testing import implements

TILE, BLOCK = 64, 1024
SUPPORTED = ["T == float32", "rank(data) == 2", "rank(segment_ids) == 1"]


@triton.jit
def _add_tile(
    data: Any,
    ids: Any,
    sums: Any,
    rows: int,
    width: int,
    row_stride: int,
    column_stride: int,
    TILE: tl.constexpr,
    FAULT: tl.constexpr,
) -> None:
    # An offset may pass 2**31 though each stride is below it.
    row = (tl.program_id(0) * TILE + tl.arange(0, TILE)).to(tl.int64)
    column = (tl.program_id(1) * TILE + tl.arange(0, TILE)).to(tl.int64)
    segment = tl.load(ids + row, mask=row < rows, other=-1)
    is_kept = (segment >= 0)[:, None] & (column < width)[None, :]
    if FAULT == "column stride":
        column_stride = 1
    values = tl.load(data + row[:, None] * row_stride + column[None, :] * column_stride, is_kept)
    if FAULT == "half precision":
        values = values.to(tl.float16).to(tl.float32)
    tl.atomic_add(sums + segment[:, None] * width + column[None, :], values, mask=is_kept)


@triton.jit
def _clear(sums: Any, size: int, BLOCK: tl.constexpr, FAULT: tl.constexpr) -> None:
    place = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if FAULT == "unmasked store":
        tl.store(sums + place, 0.0)
    else:
        tl.store(sums + place, 0.0, mask=place < size)


def launch(
    data: torch.Tensor, segment_ids: torch.Tensor, num_segments: int, fault: str = ""
) -> torch.Tensor:
    rows, width = data.shape
    sums = data.new_empty((num_segments, width))
    if sums.numel():
        _clear[(triton.cdiv(sums.numel(), BLOCK),)](sums, sums.numel(), BLOCK, fault)
    tiles = max(rows // TILE, 1) if fault == "last tile" else triton.cdiv(rows, TILE)
    if data.numel() and sums.numel():
        grid, ids = (tiles, triton.cdiv(width, TILE)), segment_ids.contiguous()
        _add_tile[grid](data, ids, sums, rows, width, *data.stride(), TILE, fault)
    return sums


@implements("segment_sum", "torch", where=SUPPORTED, modes="eager")
def segment_sum(*arguments: Any) -> torch.Tensor:
    return launch(*arguments)


@implements("segment_sum", "torch", where=SUPPORTED, modes="eager")
def drops_the_last_tile(*arguments: Any) -> torch.Tensor:
    return launch(*arguments, fault="last tile")


@implements("segment_sum", "torch", where=SUPPORTED, modes="eager")
def loads_in_half_precision(*arguments: Any) -> torch.Tensor:
    return launch(*arguments, fault="half precision")


@implements("segment_sum", "torch", where=SUPPORTED, modes="eager")
def ignores_the_column_stride(*arguments: Any) -> torch.Tensor:
    return launch(*arguments, fault="column stride")


@implements("segment_sum", "torch", where=SUPPORTED, modes="eager")
def stores_without_a_mask(*arguments: Any) -> torch.Tensor:
    return launch(*arguments, fault="unmasked store")
