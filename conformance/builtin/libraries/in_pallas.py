"""The kernels in `jax.experimental.pallas.ops`, in interpret mode."""

from __future__ import annotations

import importlib
from typing import Any

import jax.numpy as jnp
from jax import Array

from opspec.conformance.builtin.libraries import fault
from opspec.testing import implements

_MODES = ("jit", "grad")
# They add in float32 whatever their inputs are, so they do not claim float64.
_DTYPES = "T != float64"
# The interpreter takes one program after another.
_ROWS = [_DTYPES, "rank(x) == 3", "1 <= prod(batch) <= 300", "features >= 1"]


def _kernel(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"jax.experimental.pallas.ops.{module}"), name)


@implements(
    "softmax", "jax", where=[_DTYPES, "axis == -1", "1 <= size(x) <= 300 * dims[-1]"], modes="jit"
)
def softmax(x: Array) -> Array:
    """`gpu.softmax`"""
    return _kernel("gpu.softmax", "softmax")(x, interpret=True)


@implements("layer_norm", "jax", where=_ROWS, modes=_MODES)
def layer_norm(x: Array, scale: Array, bias: Array, epsilon: float) -> Array:
    """`gpu.layer_norm`"""
    return _kernel("gpu.layer_norm", "layer_norm")(x, scale, bias, eps=epsilon, interpret=True)


@implements("rms_norm", "jax", where=_ROWS, modes=_MODES)
def rms_norm(x: Array, scale: Array, epsilon: float) -> Array:
    """`gpu.rms_norm`

    It takes a bias, and its default epsilon is 1e-5.
    """
    kernel = _kernel("gpu.rms_norm", "rms_norm")
    return kernel(x, scale, jnp.zeros_like(scale), eps=epsilon, interpret=True)


@implements(
    "attention",
    "jax",
    where=[
        _DTYPES,
        "mask is None and window is None",
        "heads == kv_heads and 1 <= batch * heads <= 16",
        "q_len == kv_len and q_len in [32, 64, 128, 256]",
    ],
    modes=_MODES,
)
def attention(query: Array, key: Array, value: Array, causal: bool, scale: float | None) -> Array:
    """`gpu.attention.mha`

    The default scale is 1.
    """
    factor = query.shape[-1] ** -0.5 if scale is None else scale
    return _kernel("gpu.attention", "mha")(query, key, value, None, factor, causal, interpret=True)


@implements(
    "paged_attention",
    "jax",
    where=[
        _DTYPES,
        "dtype(page_table) == int32 and dtype(lengths) == int32",
        "slots >= 1 and slots % 2 == 0",
        "heads >= 1",
        "value_dim == dim",
        "1 <= batch * heads <= 64",
    ],
    modes="jit",
    limitations=[
        *(
            fault("pallas_reads_past_the_length", kind=kind, message="is nan")
            for kind in ("nan", "infinity")
        ),
        fault("pallas_sums_overflow", dtype="float16", message="inf,"),
        fault("pallas_empty_sequence_gives_nan", dtype="float16", message="is nan, expected 0.0"),
    ],
)
def paged_attention(
    query: Array,
    key_pages: Array,
    value_pages: Array,
    page_table: Array,
    lengths: Array,
    scale: float | None,
    softcap: float | None,
) -> Array:
    """`gpu.paged_attention`

    It does not scale the scores.
    The heads come before the pages.
    Every entry of the table must name a page.
    """
    return _kernel("gpu.paged_attention", "paged_attention")(
        query * (query.shape[-1] ** -0.5 if scale is None else scale),
        *(jnp.moveaxis(pages, 2, 0) for pages in (key_pages, value_pages)),
        page_table.clip(0, len(key_pages) - 1),
        lengths,
        pages_per_compute_block=1,
        k_splits=2,
        attn_logits_soft_cap=softcap,
        interpret=True,
    )


@implements(
    "ragged_dot",
    "jax",
    where=[
        "T in [bfloat16, float32]",
        "dtype(group_sizes) == int32",
        "m % 16 == 0",
        "1 <= m * k * n <= 4000000",
        "max([m, k, n]) <= 2048",  # The interpreter copies whole arrays for each tile.
    ],
    modes=_MODES,
)
def ragged_dot(lhs: Array, rhs: Array, group_sizes: Array) -> Array:
    """`tpu.megablox.gmm`

    By default the result is a float32.
    """
    gmm = _kernel("tpu.megablox", "gmm")
    return gmm(lhs, rhs, group_sizes, lhs.dtype, (16, 128, 128), interpret=True)
