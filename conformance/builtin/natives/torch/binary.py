"""PyTorch's elementwise ops of several operands."""

from __future__ import annotations

import torch
from torch import Tensor

from opspec.conformance.builtin.natives import binary_differences as differences
from opspec.conformance.natives import differs, native, only_if, table

_SCALES = differs(
    "It multiplies `x2` by `alpha`, which makes both parts NaN where a complex `x2` is not finite.",
    differences.is_complex_and_not_finite,
)
OPS = table(
    add=(lambda x1, x2: torch.add(x1, x2), _SCALES),
    subtract=(lambda x1, x2: torch.subtract(x1, x2), _SCALES),
    multiply=lambda x1, x2: torch.multiply(x1, x2),
    divide=lambda x1, x2: torch.divide(x1, x2),
    floor_divide=(
        lambda x1, x2: torch.floor_divide(x1, x2),
        differs("An integer divisor of zero raises.", differences.divides_integers_by_zero),
    ),
    remainder=(
        lambda x1, x2: torch.remainder(x1, x2),
        differs("An integer divisor of zero raises.", differences.divides_integers_by_zero),
    ),
    pow=lambda x1, x2: torch.pow(x1, x2),
    atan2=lambda x1, x2: torch.atan2(x1, x2),
    maximum=lambda x1, x2: torch.maximum(x1, x2),
    minimum=lambda x1, x2: torch.minimum(x1, x2),
    equal=(
        lambda x1, x2: torch.eq(x1, x2),
        "`torch.equal` is another op: it gives one bool for two whole tensors.",
    ),
    not_equal=lambda x1, x2: torch.not_equal(x1, x2),
    less=lambda x1, x2: torch.less(x1, x2),
    less_equal=lambda x1, x2: torch.less_equal(x1, x2),
    greater=lambda x1, x2: torch.greater(x1, x2),
    greater_equal=lambda x1, x2: torch.greater_equal(x1, x2),
    logical_and=lambda x1, x2: torch.logical_and(x1, x2),
    logical_or=lambda x1, x2: torch.logical_or(x1, x2),
    bitwise_and=lambda x1, x2: torch.bitwise_and(x1, x2),
    bitwise_or=lambda x1, x2: torch.bitwise_or(x1, x2),
    bitwise_xor=lambda x1, x2: torch.bitwise_xor(x1, x2),
    where=lambda condition, x1, x2: torch.where(condition, x1, x2),
)


@native("clip", "torch.clamp")
def clip(x: Tensor, min: Tensor | None, max: Tensor | None) -> Tensor:
    """It needs at least one bound."""
    only_if(min is not None or max is not None)
    return torch.clamp(x, min, max)
