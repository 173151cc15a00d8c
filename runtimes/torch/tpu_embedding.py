"""PyTorch kernels for the two TPU embedding ops that need no engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opspec.runtimes.embedding_engine.tuple_masks import FLOAT, INTEGER, cut, of_kind


def reset_state() -> None:
    """Start a sequence of the suite's calls. This backend has no engine, and so nothing to reset."""


def split_dedup_data(
    leaves: Sequence[Tensor], kinds: Sequence[int], integer_type: str, float_type: str
) -> tuple[Tensor, Tensor]:
    device = leaves[0].device if leaves else None
    integers = [leaf.long() for leaf in of_kind(leaves, kinds, INTEGER)]
    floats = [leaf.detach() for leaf in of_kind(leaves, kinds, FLOAT)]
    return (
        torch.cat(integers or [torch.zeros(0, device=device)]).to(getattr(torch, integer_type)),
        torch.cat(floats or [torch.zeros(0, device=device)]).to(getattr(torch, float_type)),
    )


def merge_dedup_data(
    integers: Tensor, floats: Tensor, kinds: Sequence[int], lengths: Sequence[int]
) -> Any:
    both = integers.to(torch.uint32, copy=True), floats.detach().to(torch.float32, copy=True)
    return cut(both, kinds, lengths)
