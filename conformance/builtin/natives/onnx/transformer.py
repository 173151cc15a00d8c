"""ONNX's nodes for the layers of a transformer."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from opspec.conformance.natives import differs, native, only_if, table
from opspec.conformance.onnx.graph import Value, cast, constant, fits_attribute, op, reshape

OPS = table(
    softmax=lambda x, axis: op.Softmax(x, axis=axis),
    gelu=(
        lambda x, approximate: op.Gelu(x, approximate="tanh" if approximate else "none"),
        differs(
            "ONNX defines the tanh form with constants in float32.",
            lambda x, approximate: approximate and x.dtype == np.float64,
        ),
    ),
    matmul=lambda a, b: op.MatMul(a, b),
)


@native("layer_norm", "LayerNormalization")
def layer_norm(x: Value, scale: Value, bias: Value, epsilon: float) -> Value:
    """It finds the mean and the variance in float32, even of float64."""
    only_if(x.dtype != "float64" and fits_attribute(epsilon, x.dtype))
    only_if(x.dtype == scale.dtype == bias.dtype)
    return op.LayerNormalization(x, scale, bias, epsilon=float(epsilon))


@native("rms_norm", "RMSNormalization")
def rms_norm(x: Value, scale: Value, epsilon: float) -> Value:
    """By default it normalizes in float32, even float64, and its epsilon is 1e-5."""
    only_if(x.dtype != "float64" and fits_attribute(epsilon, x.dtype))
    only_if(x.dtype == scale.dtype)
    return op.RMSNormalization(x, scale, epsilon=float(epsilon))


@native("cross_entropy", "SoftmaxCrossEntropyLoss")
def cross_entropy(logits: Value, labels: Value, ignore_index: int) -> Value:
    """The classes are the second axis. By default it gives the mean, and ignores no label."""
    only_if(labels.dtype in ("int32", "int64"))
    rows = reshape(logits, [labels.size, logits.shape[-1]])
    losses = op.SoftmaxCrossEntropyLoss(
        rows, reshape(labels, [labels.size]), ignore_index=ignore_index, reduction="none"
    )
    return reshape(losses, labels.shape)


@native("attention", "Attention")
@differs(
    "ONNX scales the query and the key apart, and rounds each to half precision.",
    lambda query: query.itemsize == 2,
)
@differs(
    "ONNX adds the mask to the scores, so an infinity or a NaN that it hides may still show.",
    lambda query, key, value: not all(np.isfinite(x).all() for x in (query, key, value)),
)
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    causal: bool,
    scale: float | None,
    bias: Value | None,
    softcap: float | None,
) -> Value:
    """The heads come before the length.
    It takes the square root of `scale`, in float32, so that must be positive.
    It takes either a mask or a bias, with an entry for each query and key.
    """
    only_if(query.shape[2] and key.shape[1] and query.dtype != "float64")
    only_if(scale is None or (scale > 0 and fits_attribute(scale, query.dtype)))
    only_if(softcap is None or fits_attribute(softcap, query.dtype))
    only_if(bias is None or (mask is None and bias.dtype == query.dtype))
    by_head = [op.Transpose(x, perm=[0, 2, 1, 3]) for x in (query, key, value)]
    seen = mask and op.Unsqueeze(mask, [1])
    added = bias and op.Expand(bias, [1, 1, query.shape[1], key.shape[1]])
    numbers = {"scale": scale and float(scale), "softcap": softcap and float(softcap)}
    output = op.Attention(*by_head, seen or added, is_causal=causal, **numbers)
    return op.Transpose(output, perm=[0, 2, 1, 3])


@native("rope", "RotaryEmbedding")
def rope(x: Value, cos: Value, sin: Value, interleaved: bool) -> Value:
    """The heads come before the length, and each item of the batch has its own tables."""
    only_if(cos.shape[-1] and x.shape[-1] % 2 == 0 and x.dtype == cos.dtype == sin.dtype)
    tables = [op.Expand(each, [x.shape[0], 1, 1]) for each in (cos, sin)]
    turned = op.RotaryEmbedding(
        op.Transpose(x, perm=[0, 2, 1, 3]),
        *tables,
        interleaved=interleaved,
        rotary_embedding_dim=2 * cos.shape[-1] if 2 * cos.shape[-1] < x.shape[-1] else None,
    )
    return op.Transpose(turned, perm=[0, 2, 1, 3])


@native("quantize", "QuantizeLinear")
@differs(
    "ONNX does not say what a NaN or an infinity is quantized to.",
    lambda x: not np.isfinite(x).all(),
)
def quantize(x: Value, dtype: str, block: int) -> tuple[Value, Value]:
    """It is given the scales, so other nodes find them."""
    only_if(x.dtype != "float64" and x.size)
    wide, largest = cast(x, "float32"), 127 if dtype == "int8" else ml_dtypes.finfo(dtype).max
    blocks = reshape(wide, [*x.shape[:-1], x.shape[-1] // block, block])
    scales = op.Div(op.ReduceMax(op.Abs(blocks), [-1], keepdims=0), constant(largest, "float32"))
    divisors = op.Where(op.Equal(scales, constant(0, "float32")), constant(1, "float32"), scales)
    zeros = constant(np.zeros((*x.shape[:-1], x.shape[-1] // block)), dtype)
    return op.QuantizeLinear(wide, divisors, zeros, axis=-1, block_size=block), scales


@native("dequantize", "DequantizeLinear")
def dequantize(values: Value, scales: Value, dtype: str) -> Value:
    """It takes the length of a block, and multiplies in the dtype of the scales."""
    only_if(values.size and dtype != "float64")
    block = values.shape[-1] // scales.shape[-1]
    return cast(op.DequantizeLinear(values, scales, axis=-1, block_size=block), dtype)
