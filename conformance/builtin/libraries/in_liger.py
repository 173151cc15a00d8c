"""Liger Kernel, in Triton's interpreter. That has no bfloat16, and takes one program after another."""

from __future__ import annotations

import importlib
from typing import Any

import torch
from torch import Tensor

from opspec.conformance.builtin.libraries import fault
from opspec.testing import implements

_DTYPES = "T in [float16, float32]"
_LABELS = "dtype(labels) == int64"


def _function(module: str, name: str) -> Any:
    return getattr(
        importlib.import_module(f"liger_kernel.ops.{module}"), f"Liger{name}Function"
    ).apply


@implements(
    "softmax",
    "torch",
    where=[_DTYPES, "axis == -1", "1 <= size(x) <= 12 * dims[-1]", "dims[-1] <= 65536"],
)
def softmax(x: Tensor) -> Tensor:
    """`LigerSoftmaxFunction`"""
    return _function("softmax", "Softmax")(x)


@implements(
    "cross_entropy",
    "torch",
    where=[_DTYPES, _LABELS, "rank(labels) == 1", "1 <= size(labels) <= 12"],
    overwrites_inputs=True,
    limitations=[fault("liger_cross_entropy_transposed", mode="grad", kind="strided")],
)
def cross_entropy(
    logits: Tensor, labels: Tensor, ignore_index: int, label_smoothing: float = 0.0
) -> Tensor:
    """`LigerCrossEntropyFunction`

    By default it gives the mean.
    """
    function = _function("cross_entropy", "CrossEntropy")
    return function(logits, labels, None, ignore_index, 0.0, label_smoothing, "none")[0].to(
        logits.dtype
    )


@implements(
    "linear_cross_entropy", "torch", where=[_DTYPES, _LABELS, "1 <= tokens <= 12", "hidden >= 1"]
)
def linear_cross_entropy(
    x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, label_smoothing: float = 0.0
) -> Tensor:
    """`LigerFusedLinearCrossEntropyFunction`

    By default it gives the mean.
    The loss is a float32.
    """
    function = _function("fused_linear_cross_entropy", "FusedLinearCrossEntropy")
    return function(x, weight, labels, None, None, ignore_index, 0.0, label_smoothing, "none")[
        0
    ].to(x.dtype)


@implements(
    "rope",
    "torch",
    where=[
        _DTYPES,
        "not interleaved",
        "dim == 2 * pairs",
        "dtype(cos) == T and dtype(sin) == T",
        "1 <= batch * length <= 12",
        "1 <= heads * dim <= 65536",
    ],
    modes="eager",
    overwrites_inputs=True,
)
def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """`LigerRopeFunction`

    It rotates queries and keys at once, in place, and turns every feature.
    The heads come before the length.
    The tables hold each angle twice, and get no gradient.
    """
    by_head, tables = x.transpose(1, 2), (torch.cat([each, each], -1) for each in (cos, sin))
    return _function("rope", "Rope")(by_head, by_head.clone(), *tables)[0].transpose(1, 2)
