"""Keeps matrix products at their operands' precision, whatever the process has allowed.

`torch.set_float32_matmul_precision` and the `fp32_precision` settings let a float32 product round its
operands to TF32 or bfloat16. They hold for every thread, and no single call can opt out. Sums stay in
float32, so half precision comes to no harm if that format has all its digits: an input is then exact,
and a probability or a cotangent is rounded no more than the specs allow. A kernel must multiply such
an input as it is, and scale the product.
"""

from __future__ import annotations

import torch
from torch import Tensor

from opspec.runtimes.torch._dtypes import widened

#: A CPU without instructions for bfloat16 ignores the setting for it.
_CPU_HAS_BFLOAT16 = any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


def _setting(x: Tensor) -> str:
    return (torch.backends.cuda if x.is_cuda else torch.backends.mkldnn).matmul.fp32_precision


def rounds_operands(x: Tensor) -> bool:
    """Say whether a product of this tensor may round it first."""
    return x.dtype == torch.float32 and _setting(x) not in ("none", "ieee")


def precise(x: Tensor) -> Tensor:
    """Return a tensor in a dtype whose products keep all its digits."""
    if x.dtype == torch.float16:  # It has as many as TF32.
        loses_digits = x.is_cpu and _CPU_HAS_BFLOAT16 and _setting(x) == "bf16"
    else:
        loses_digits = rounds_operands(x)
    return x.double() if loses_digits else widened(x)
