"""The transformer ops at a 768-wide model's sizes, with gradients, beside each framework's own."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch
from torch.nn import functional

import opspec.jax
import opspec.tensorflow
import opspec.torch
from benchmarks.forms import Candidates, on_jax, on_tensorflow, on_torch
from benchmarks.inputs import Variant
from benchmarks.measuring import ROTATION, WITHIN_A_FIFTH, Contest, Target
from opspec.conformance.tensors import Array

_WIDTH, _HEADS, _DIM, _LENGTH, _VOCABULARY, _EXPERTS = 768, 12, 64, 256, 50_257, 8
Function = Callable[..., Any]


def _inputs(variant: Variant, op: str) -> list[Array]:
    """Ten sequences of 256 tokens; for the losses, 200 tokens."""

    def normal(*shape: int) -> Array:
        return variant.floats(*shape) * 2 - 1

    batch, labels = variant.sized(10), variant.ids(_VOCABULARY, variant.sized(200))
    tokens, heads = batch * _LENGTH, (batch, _LENGTH, _HEADS, _DIM)
    shapes: dict[str, list[tuple[int, ...]]] = {
        "softmax": [(batch * _HEADS, _LENGTH, _LENGTH)],
        "cross_entropy": [(len(labels), _VOCABULARY)],
        "linear_cross_entropy": [(len(labels), _WIDTH), (_VOCABULARY, _WIDTH)],
        "layer_norm": [(tokens, _WIDTH), (_WIDTH,), (_WIDTH,)],
        "rms_norm": [(tokens, _WIDTH), (_WIDTH,)],
        "gelu": [(tokens, 4 * _WIDTH)],
        "swiglu": [(tokens, 2048)] * 2,
        "rope": [heads, *[(1, _LENGTH, _DIM // 2)] * 2],
        "attention": [heads] * 3,
        "matmul": [(tokens, _WIDTH), (_WIDTH, _WIDTH)],
        "ragged_dot": [(tokens, _WIDTH), (_EXPERTS, _WIDTH, _WIDTH)],
    }
    floats = [normal(*shape) for shape in shapes[op]]
    if op == "ragged_dot":
        return [*floats, np.diff(variant.splits(_EXPERTS, tokens))]
    return [*floats, labels] if op.endswith("entropy") else floats


def _rope(join: Function, x: Any, cos: Any, sin: Any) -> Any:
    a, b, cos, sin = x[..., : _DIM // 2], x[..., _DIM // 2 :], cos[:, :, None], sin[:, :, None]
    return join([a * cos - b * sin, b * cos + a * sin], -1)


def _attention_on_torch(*heads: torch.Tensor) -> torch.Tensor:
    query, key, value = (x.transpose(1, 2) for x in heads)
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(
        1, 2
    )


def _loss_on_torch(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return functional.cross_entropy(logits, labels.long(), reduction="none")


def _loss_on_jax(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return jax.nn.logsumexp(logits, 1) - jnp.take_along_axis(logits, labels[:, None], 1)[:, 0]


def _loss_on_tensorflow(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


def _ragged_on_tensorflow(lhs: tf.Tensor, rhs: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    return tf.concat(list(map(tf.matmul, tf.split(lhs, sizes, num=_EXPERTS), tf.unstack(rhs))), 0)


#: Each op's peer on PyTorch, JAX and TensorFlow.
PEERS: dict[str, tuple[Function, Function, Function]] = {
    "softmax": (lambda x: x.softmax(-1), jax.nn.softmax, tf.nn.softmax),
    "cross_entropy": (_loss_on_torch, _loss_on_jax, _loss_on_tensorflow),
    "linear_cross_entropy": (
        lambda x, weight, labels: _loss_on_torch(x @ weight.T, labels),
        lambda x, weight, labels: _loss_on_jax(x @ weight.T, labels),
        lambda x, w, labels: _loss_on_tensorflow(tf.matmul(x, w, transpose_b=True), labels),
    ),
    "layer_norm": (
        lambda x, *rest: functional.layer_norm(x, [_WIDTH], *rest),
        lambda x, scale, bias: jax.nn.standardize(x) * scale + bias,
        lambda *x: tf.keras.ops.layer_normalization(*x, epsilon=1e-5),
    ),
    "rms_norm": (
        lambda x, scale: functional.rms_norm(x, [_WIDTH], scale, 1e-6),
        lambda x, scale: x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6) * scale,
        lambda *x: tf.keras.ops.rms_normalization(*x, epsilon=1e-6),
    ),
    "gelu": (functional.gelu, functools.partial(jax.nn.gelu, approximate=False), tf.nn.gelu),
    "swiglu": (
        lambda gate, up: functional.silu(gate) * up,
        lambda gate, up: jax.nn.silu(gate) * up,
        lambda gate, up: tf.nn.silu(gate) * up,
    ),
    "rope": (
        functools.partial(_rope, torch.cat),
        functools.partial(_rope, jnp.concatenate),
        functools.partial(_rope, tf.concat),
    ),
    "attention": (
        _attention_on_torch,
        functools.partial(jax.nn.dot_product_attention, is_causal=True),
        lambda *x: tf.keras.ops.dot_product_attention(*x, is_causal=True),
    ),
    "matmul": (torch.matmul, jnp.matmul, tf.matmul),
    "ragged_dot": (
        lambda lhs, rhs, sizes: functional.grouped_mm(lhs, rhs, offs=sizes.cumsum(0).int()),
        jax.lax.ragged_dot,
        _ragged_on_tensorflow,
    ),
}


# Each result is its own cotangent, so that no compiler can fold the backward pass away.


def with_autograd(function: Function, count: int) -> Function:
    def run(*given: Any) -> tuple[object, ...]:
        sources = [x.detach().requires_grad_() for x in given[:count]]
        result = function(*sources, *given[count:])
        return result.detach(), *torch.autograd.grad(result, sources, result.detach())

    return run


def with_vjp(function: Function, count: int) -> Function:
    def run(*given: Any) -> tuple[object, ...]:
        result, backward = jax.vjp(lambda *x: function(*x, *given[count:]), *given[:count])
        return result, *backward(result)

    return run


def with_tape(function: Function, count: int) -> Function:
    def run(*given: Any) -> tuple[object, ...]:
        with tf.GradientTape() as tape:
            tape.watch(given[:count])
            result = function(*given)
        return result, *map(tf.convert_to_tensor, tape.gradient(result, given[:count], result))

    return run


def ours(module: ModuleType, op: str) -> Function:
    return functools.partial(getattr(module, op), **{"causal": True} if op == "attention" else {})


def with_gradients(variant: Variant, op: str) -> Contest:
    # These inputs are far larger than any cache, so one set of them will do.
    inputs = [_inputs(variant, op)] * ROTATION
    count = 1 if op == "rope" else sum(x.dtype == np.float32 for x in inputs[0])
    # XLA would compile TensorFlow's split again for each set of sizes.
    splits = op == "ragged_dot"
    in_graphs = functools.partial(
        on_tensorflow, without_xla=["TF's own"] if splits else [], eager_too=splits
    )
    forms: dict[str, tuple[ModuleType, Function, Function]] = {
        "PyTorch": (opspec.torch, on_torch, with_autograd),
        "JAX": (opspec.jax, on_jax, with_vjp),
        "TF": (opspec.tensorflow, in_graphs, with_tape),
    }
    candidates: Candidates = {}
    for (title, (module, form, differentiated)), peer in zip(forms.items(), PEERS[op], strict=True):
        functions = {f"opspec {title}": ours(module, op), f"{title}'s own": peer}
        candidates |= form(
            inputs, {name: differentiated(f, count) for name, f in functions.items()}
        )
    targets = [Target(f"opspec {title}", f"{title}'s own", WITHIN_A_FIFTH) for title in forms]
    return Contest(
        candidates,
        targets,
        lambda result: [np.asarray(result[0])[:2]],
        tolerance=1e-3,
        is_heavy=True,
    )


def in_a_window(variant: Variant) -> Contest:
    """Causal attention with a window of 64 and gradients. Four times the length should take four times as long."""
    forms: dict[str, tuple[ModuleType, Function, Function]] = {
        "PyTorch": (opspec.torch, on_torch, with_autograd),
        "JAX": (opspec.jax, on_jax, with_vjp),
        "TF": (opspec.tensorflow, on_tensorflow, with_tape),
    }
    short, long = 2560, 10_240
    whole = [variant.floats(1, long, 2, _DIM) * 2 - 1 for _ in range(3)]
    candidates: Candidates = {}
    for length, (title, (module, form, differentiated)) in itertools.product(
        (short, long), forms.items()
    ):
        function = differentiated(functools.partial(module.attention, causal=True, window=64), 3)
        inputs = [[x[:, :length].copy() for x in whole]] * ROTATION
        candidates |= form(inputs, {f"{title}, {length:,} tokens": function})
    targets = [
        Target(f"{title}, {long:,}", f"{title}, {short:,}", round(WITHIN_A_FIFTH * short / long, 2))
        for title in forms
    ]
    return Contest(
        candidates, targets, lambda result: [np.asarray(result[0])[:, :short]], tolerance=1e-3
    )
