"""Keeps matrix products at float32's precision, whatever the process has allowed."""

from __future__ import annotations

import torch
from torch import Tensor

from opspec.runtimes.torch._dtypes import widened


def precise(x: Tensor) -> Tensor:
    """Return a tensor in a dtype whose products keep that precision.

    `torch.set_float32_matmul_precision` lowers it for every thread, and no single call can opt out.
    """
    settings = torch.backends.cuda.matmul if x.is_cuda else torch.backends.mkldnn.matmul
    return widened(x) if settings.fp32_precision in ("none", "ieee") else x.double()
