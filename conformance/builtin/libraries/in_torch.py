"""`torch.nn.functional`."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from opspec.conformance.builtin.libraries import fault
from opspec.testing import implements

_LABELS = ["dtype(labels) == int64"]
_IN_HALF = {"mode": "grad", "dtype": ["float16", "bfloat16"]}


@implements("softmax", "torch")
def softmax(x: Tensor, axis: int) -> Tensor:
    """`softmax`"""
    return functional.softmax(x, axis)


@implements("cross_entropy", "torch", where=_LABELS)
def cross_entropy(
    logits: Tensor, labels: Tensor, ignore_index: int, label_smoothing: float
) -> Tensor:
    """`cross_entropy`

    The classes are the second axis.
    By default it gives the mean.
    """
    rows = logits.reshape(-1, logits.shape[-1])
    loss = functional.cross_entropy(
        rows,
        labels.ravel(),
        ignore_index=ignore_index,
        reduction="none",
        label_smoothing=label_smoothing,
    )
    return loss.view(labels.shape)


@implements(
    "linear_cross_entropy",
    "torch",
    where=_LABELS,
    limitations=[
        # It stores its logits in float16. Where they overflow, a row that counts fares as the script's does.
        fault("torch_ignored_label_gives_nan", mode="grad", dtype="float16", message="is nan")
    ],
)
def linear_cross_entropy(
    x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, label_smoothing: float
) -> Tensor:
    """`linear_cross_entropy`

    By default it gives the mean, and holds all the logits.
    """
    return functional.linear_cross_entropy(
        x,
        weight,
        labels,
        ignore_index=ignore_index,
        reduction="none",
        label_smoothing=label_smoothing,
    )


@implements(
    "layer_norm",
    "torch",
    where="dtype(scale) == dtype(bias)",
    limitations=[fault("torch_layer_norm_sums_in_half", **_IN_HALF, message="by bias")],
)
def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """`layer_norm`"""
    return functional.layer_norm(x, scale.shape, scale, bias, epsilon)


@implements("rms_norm", "torch")
def rms_norm(x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    """`rms_norm`

    The default epsilon depends on the dtype.
    """
    return functional.rms_norm(x, scale.shape, scale, epsilon)


@implements("gelu", "torch")
def gelu(x: Tensor, approximate: bool) -> Tensor:
    """`gelu`"""
    return functional.gelu(x, approximate="tanh" if approximate else "none")


@implements("swiglu", "torch")
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu`, times `up`"""
    return functional.silu(gate) * up


@implements(
    "attention",
    "torch",
    where=["heads >= 1", "bias is None or dtype(bias) == T"],
    limitations=[
        fault("torch_attention_sums_in_half", **_IN_HALF, message="by value"),
        # A query's gradient is summed so too, over blocks of 512 keys, and a partial sum may overflow.
        fault(
            "torch_attention_sums_in_half",
            mode="grad",
            dtype="float16",
            message="inf, expected",
        ),
    ],
)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    window: int | None,
    scale: float | None,
    bias: Tensor | None = None,
) -> Tensor:
    """`scaled_dot_product_attention`

    The heads come before the length.
    Heads share keys only with `enable_gqa`.
    It has no window, and takes only one of a mask, a bias and `is_causal`.
    """
    if mask is not None or window is not None or bias is not None:
        distances = torch.arange(query.shape[1])[:, None] - torch.arange(key.shape[1])
        seen = (distances >= 0) | (not causal)
        seen = seen if window is None else seen & (distances.abs() <= window)
        mask, causal = seen if mask is None else seen & mask[:, None], False
        mask = (
            mask if bias is None else torch.where(mask, bias[(None,) * (4 - bias.ndim)], -torch.inf)
        )
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    output = functional.scaled_dot_product_attention(
        query, key, value, mask, is_causal=causal, scale=scale, enable_gqa=True
    )
    return output.transpose(1, 2)


@implements("matmul", "torch")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`torch.matmul`

    It also takes vectors.
    """
    return torch.matmul(a, b)


@implements(
    "ragged_dot",
    "torch",
    where=["T != float64", "k % 8 == 0", "n % 8 == 0", "m * k * n >= 1"],
    contiguous=True,
    limitations=[
        fault(
            "torch_grouped_mm_refuses_strides",
            kind=["odd-stride", "odd-stride-cotangent", "strided-cotangent"],
            message="strides",
        )
    ],
)
def ragged_dot(lhs: Tensor, rhs: Tensor, group_sizes: Tensor) -> Tensor:
    """`grouped_mm`

    It takes the groups' ends, as int32.
    It needs one axis of each matrix to be contiguous.
    """
    return functional.grouped_mm(lhs, rhs, offs=group_sizes.cumsum(0).int())
