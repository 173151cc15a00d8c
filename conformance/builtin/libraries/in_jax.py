"""`jax.nn` and `jax.lax`."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from opspec.conformance.builtin.libraries import fault
from opspec.testing import implements

# With x64 every dtype is tried as itself.
_MODES = ("jit-x64", "grad-x64")


@implements("softmax", "jax", modes=_MODES)
def softmax(x: Array, axis: int) -> Array:
    """`jax.nn.softmax`"""
    return jax.nn.softmax(x, axis)


@implements("cross_entropy", "jax", where=["dtype(labels) == int32"], modes=_MODES)
def cross_entropy(logits: Array, labels: Array, ignore_index: int) -> Array:
    """`jax.nn.log_softmax`, at the label

    It ignores no label.
    """
    counts = (labels != ignore_index)[..., None]
    logs = jax.nn.log_softmax(jnp.where(counts, logits, 0))
    return jnp.where(counts, -jnp.take_along_axis(logs, labels[..., None], -1, mode="clip"), 0)[
        ..., 0
    ]


@implements("layer_norm", "jax", modes=_MODES)
def layer_norm(x: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    """`jax.nn.standardize`

    By default its variance takes one pass, which a common offset ruins. This has `algorithm="stable"`.
    """
    y = jax.nn.standardize(x, epsilon=epsilon, algorithm="stable") * scale + bias  # type: ignore[call-arg]
    return y.astype(x.dtype)


@implements("gelu", "jax", modes=_MODES)
def gelu(x: Array, approximate: bool) -> Array:
    """`jax.nn.gelu`

    The tanh form is the default.
    """
    return jax.nn.gelu(x, approximate)


@implements("swiglu", "jax", modes=_MODES)
def swiglu(gate: Array, up: Array) -> Array:
    """`jax.nn.silu`, times `up`"""
    return jax.nn.silu(gate) * up


@implements(
    "attention",
    "jax",
    where=["heads * kv_len >= 1", "value_dim == dim"],
    modes=_MODES,
    limitations=[
        fault("jax_attention_refuses_half", dtype="float16", message="precision"),
        fault("jax_attention_in_float32", dtype="float64"),
    ],
)
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    causal: bool,
    window: int | None,
    scale: float | None,
    bias: Array | None = None,
    lengths: Array | None = None,
) -> Array:
    """`jax.nn.dot_product_attention`

    A query that sees no key gives the mean of the values, or NaN if its bias is -inf throughout.
    A NaN past a length reaches the result.
    """
    distances = jnp.arange(query.shape[1])[None, :, None] - jnp.arange(key.shape[1])
    seen = ((distances >= 0) | (not causal)) & (window is None or abs(distances) <= window)
    seen = (seen if mask is None else seen & mask)[:, None]
    if lengths is not None:
        exists = jnp.arange(key.shape[1]) < lengths[:, None]
        key, value = (jnp.where(exists[..., None, None], x, 0) for x in (key, value))
        seen, lengths = seen & exists[:, None, None], lengths.astype("int32")
    if bias is not None:
        seen &= bias > -jnp.inf
        bias = jnp.where(seen.any(3, keepdims=True), bias, 0)
    output = jax.nn.dot_product_attention(
        query,
        key,
        value,
        bias,
        mask=None if mask is None else mask[:, None],
        scale=scale,
        is_causal=causal,
        key_value_seq_lengths=lengths,
        local_window_size=window,
    )
    return jnp.where(seen.any(3).swapaxes(1, 2)[..., None], output, 0)


@implements("matmul", "jax", modes=_MODES)
def matmul(a: Array, b: Array) -> Array:
    """`jax.numpy.matmul`

    It also takes vectors.
    On a TPU or a GPU its default precision is less than float32's.
    """
    return jnp.matmul(a, b)


@implements(
    "ragged_dot",
    "jax",
    modes=_MODES,
    limitations=[
        fault("jax_ragged_dot_spreads_infinity", kind=kind) for kind in ("infinity", "nan")
    ],
)
def ragged_dot(lhs: Array, rhs: Array, group_sizes: Array) -> Array:
    """`jax.lax.ragged_dot`

    Rows past the sum of the sizes give zeros.
    """
    return jax.lax.ragged_dot(lhs, rhs, group_sizes.astype("int32"))
