"""`keras.ops`, on TensorFlow."""

from __future__ import annotations

import importlib
import os

from opspec.backend import Tensor
from opspec.conformance.builtin.libraries import ONEDNN_SOFTMAX, fault
from opspec.testing import implements

os.environ["KERAS_BACKEND"] = "tensorflow"
ops = importlib.import_module("keras.ops")


@implements("softmax", "tensorflow", limitations=ONEDNN_SOFTMAX)
def softmax(x: Tensor, axis: int) -> Tensor:
    """`softmax`"""
    return ops.softmax(x, axis)


@implements("cross_entropy", "tensorflow", where=["dtype(labels) in [int32, int64]"])
def cross_entropy(logits: Tensor, labels: Tensor, ignore_index: int) -> Tensor:
    """`sparse_categorical_crossentropy`

    The labels come first.
    By default it takes probabilities.
    It ignores no label.
    """
    counts = labels != ignore_index
    counted = ops.where(counts[..., None], logits, ops.zeros_like(logits))
    own = ops.where(counts, labels, ops.zeros_like(labels))
    loss = ops.sparse_categorical_crossentropy(own, counted, from_logits=True)
    return ops.where(counts, loss, ops.zeros_like(loss))


@implements("layer_norm", "tensorflow", where="dtype(scale) == T and dtype(bias) == T")
def layer_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """`layer_normalization`

    The default epsilon is 1e-7.
    """
    return ops.layer_normalization(x, scale, bias, epsilon=epsilon)


@implements("rms_norm", "tensorflow", where="dtype(scale) == T")
def rms_norm(x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    """`rms_normalization`

    The default epsilon is 1e-7.
    """
    return ops.rms_normalization(x, scale, epsilon=epsilon)


@implements("gelu", "tensorflow", limitations=[fault("tensorflow_gelu_constants", dtype="float64")])
def gelu(x: Tensor, approximate: bool) -> Tensor:
    """`gelu`

    The tanh form is the default.
    """
    return ops.gelu(x, approximate)


@implements("swiglu", "tensorflow")
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu`, times `up`"""
    return ops.silu(gate) * up


@implements(
    "attention",
    "tensorflow",
    where=["heads * kv_len >= 1", "bias is None or dtype(bias) == T"],
    finite=True,
    limitations=[
        fault("keras_grouped_heads", message="Einsum"),
        fault("keras_attention_in_float32", dtype="float64"),
        fault("tensorflow_einsum_in_half", dtype="bfloat16"),
        fault("tensorflow_einsum_in_half", dtype="float16", kind="large"),
        fault("keras_scores_overflow", dtype="float16"),
    ],
)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    window: tuple[int, int] | None,
    scale: float | None,
    bias: Tensor | None = None,
) -> Tensor:
    """`dot_product_attention`

    It has no window.
    A query that sees no key gives the mean of the values.
    """
    distances = ops.arange(query.shape[1])[None, :, None] - ops.arange(key.shape[1])
    near = abs(distances) <= (2**30 if window is None else window)
    near = near if mask is None else near & mask
    given = None if mask is None and window is None else near[:, None]
    output = ops.dot_product_attention(
        query, key, value, bias, mask=given, scale=scale, is_causal=causal
    )
    sees_any = ops.any(near & ((distances >= 0) | (not causal)), 2)
    return ops.where(sees_any[..., None, None], output, ops.zeros_like(output))


@implements("matmul", "tensorflow")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`matmul`

    It also takes vectors.
    """
    return ops.matmul(a, b)
