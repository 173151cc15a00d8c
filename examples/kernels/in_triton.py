"""A segment sum in Triton, and the same kernel with faults planted in it."""

from typing import Any

import torch
import triton
import triton.language as tl

from opspec.testing import implements

TILE = 64
SUPPORTED = ["T == float32", "rank(data) == 2", "rank(segment_ids) == 1"]


@triton.jit
def _add_tile(
    data: Any, ids: Any, sums: Any, rows: int, width: int, TILE: tl.constexpr, FAULT: tl.constexpr
) -> None:
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)
    segment = tl.load(ids + row, mask=row < rows, other=-1)
    is_kept = (segment >= 0)[:, None] & (column < width)[None, :]
    values = tl.load(data + row[:, None] * width + column[None, :], mask=is_kept)
    if FAULT == "half precision":
        values = values.to(tl.float16).to(tl.float32)
    tl.atomic_add(sums + segment[:, None] * width + column[None, :], values, mask=is_kept)


def launch(
    data: torch.Tensor, segment_ids: torch.Tensor, num_segments: int, fault: str = ""
) -> torch.Tensor:
    rows, width = data.shape
    sums = data.new_zeros((num_segments, width))
    tiles = max(rows // TILE, 1) if fault == "last tile" else triton.cdiv(rows, TILE)
    if data.numel() and sums.numel():
        grid = (tiles, triton.cdiv(width, TILE))
        _add_tile[grid](data.contiguous(), segment_ids.contiguous(), sums, rows, width, TILE, fault)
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
