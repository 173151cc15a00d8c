"""Core ops at a model's sizes with gradients, and ResNet-18's forward pass, beside each framework's own."""

from __future__ import annotations

import functools
import runpy
from collections.abc import Callable
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch
from jax import lax
from torch.nn import functional

import opspec.jax
import opspec.tensorflow
import opspec.torch
from benchmarks.forms import Candidates, Function, on_jax, on_tensorflow, on_torch
from benchmarks.inputs import Variant
from benchmarks.measuring import ROTATION, WITHIN_A_FIFTH, Contest, Target
from benchmarks.transformer import with_autograd, with_tape, with_vjp
from opspec.conformance.tensors import Array

#: The speedup of a call that takes 1.15 times as long as its peer.
_WITHIN_15_PERCENT = 0.87
_FORMS: dict[str, tuple[ModuleType, Function, Function]] = {
    "PyTorch": (opspec.torch, on_torch, with_autograd),
    "JAX": (opspec.jax, on_jax, with_vjp),
    "TF": (opspec.tensorflow, on_tensorflow, with_tape),
}
# A size of 0 stands for the batch.
_TOKENS, _IMAGES, _CHANNELS = (0, 256, 1024), (0, 64, 56, 56), (64,)
_FIRST, _LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _around(padding: int) -> list[tuple[int, int]]:
    return [(0, 0), (padding, padding), (padding, padding), (0, 0)]


def _channels_last(function: Function) -> Function:
    """Give images to one of TensorFlow's ops in the only layout that it takes on every CPU."""
    return lambda x, *rest: tf.transpose(function(tf.transpose(x, _LAST), *rest), _FIRST)


def _max_pool_on_tensorflow(x: tf.Tensor, window: int, strides: int, padding: int) -> tf.Tensor:
    """XLA's pooling takes no explicit padding."""
    padded = tf.pad(x, _around(padding), constant_values=-np.inf)
    return tf.nn.max_pool2d(padded, window, strides, "VALID")


def _batch_norm_on_jax(x: jax.Array, *vectors: jax.Array) -> jax.Array:
    scale, bias, mean, variance = (each[:, None, None] for each in vectors)
    return jax.nn.standardize(x, mean=mean, variance=variance) * scale + bias


def _batch_norm_on_tensorflow(x: tf.Tensor, *vectors: tf.Tensor) -> tf.Tensor:
    scale, bias, mean, variance = (each[:, None, None] for each in vectors)
    return tf.nn.batch_normalization(x, mean, variance, bias, scale, 1e-5)


def _group_norm_on_jax(x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    normal = jax.nn.standardize(x.reshape(len(x), 32, -1)).reshape(x.shape)
    return normal * scale[:, None, None] + bias[:, None, None]


def _group_norm_on_tensorflow(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    grouped = tf.reshape(x, [x.shape[0], 32, 2, -1])
    moments = tf.nn.moments(grouped, [2, 3], keepdims=True)
    shift, factor = (tf.reshape(each, [32, 2, 1]) for each in (bias, scale))
    return tf.reshape(tf.nn.batch_normalization(grouped, *moments, shift, factor, 1e-5), x.shape)


class Workload(NamedTuple):
    shapes: list[tuple[int, ...]]
    attributes: dict[str, object]
    #: On PyTorch, JAX and TensorFlow.
    peers: tuple[Function, Function, Function]
    #: How many of the last inputs get no gradient.
    constants: int = 0


WORKLOADS = {
    "add": Workload([_TOKENS, (1024,)], {}, (torch.add, jnp.add, tf.add)),
    "relu": Workload([_IMAGES], {}, (torch.relu, jax.nn.relu, tf.nn.relu)),
    "silu": Workload([_TOKENS], {}, (functional.silu, jax.nn.silu, tf.nn.silu)),
    "mean": Workload(
        [_IMAGES],
        {"axis": (2, 3)},
        (lambda x: x.mean((2, 3)), lambda x: x.mean((2, 3)), lambda x: tf.reduce_mean(x, (2, 3))),
    ),
    "log_softmax": Workload(
        [_TOKENS], {}, (lambda x: x.log_softmax(-1), jax.nn.log_softmax, tf.nn.log_softmax)
    ),
    "conv": Workload(
        [(0, 128, 28, 28), (128, 128, 3, 3)],
        {"padding": 1},
        (
            functools.partial(functional.conv2d, padding=1),
            lambda x, filters: lax.conv(x, filters, (1, 1), "SAME"),
            _channels_last(lambda x, f: tf.nn.conv2d(x, tf.transpose(f, (2, 3, 1, 0)), 1, "SAME")),
        ),
    ),
    "max_pool": Workload(
        [_IMAGES],
        {"window": 3, "strides": 2, "padding": 1},
        (
            lambda x: functional.max_pool2d(x, 3, 2, 1),
            lambda x: lax.reduce_window(
                x, -np.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), [(0, 0)] * 2 + [(1, 1)] * 2
            ),
            _channels_last(lambda x: _max_pool_on_tensorflow(x, 3, 2, 1)),
        ),
    ),
    "batch_norm": Workload(
        [_IMAGES, *[_CHANNELS] * 4],
        {},
        (
            lambda x, scale, bias, *moments: functional.batch_norm(x, *moments, scale, bias),
            _batch_norm_on_jax,
            _batch_norm_on_tensorflow,
        ),
        constants=2,
    ),
    "group_norm": Workload(
        [_IMAGES, _CHANNELS, _CHANNELS],
        {"groups": 32},
        (
            lambda x, *rest: functional.group_norm(x, 32, *rest),
            _group_norm_on_jax,
            _group_norm_on_tensorflow,
        ),
    ),
    "resize": Workload(
        [(0, 64, 28, 28)],
        {"size": 56},
        (
            lambda x: functional.interpolate(x, 56, mode="bilinear"),
            lambda x: jax.image.resize(x, (*x.shape[:2], 56, 56), "linear"),
            _channels_last(lambda x: tf.image.resize(x, (56, 56))),
        ),
    ),
}


def _contest(candidates: Candidates, speedup: float, comparable: Callable[[Any], Any]) -> Contest:
    targets = [Target(f"opspec {title}", f"{title}'s own", speedup) for title in _FORMS]
    return Contest(candidates, targets, comparable, tolerance=1e-3, seconds_each=0.3)


def with_gradients(variant: Variant, op: str) -> Contest:
    workload = WORKLOADS[op]
    arrays = [variant.floats(*(n or variant.sized(10) for n in shape)) for shape in workload.shapes]
    # The images and tokens have either sign. A variance must not.
    inputs = [[arrays[0] * 2 - 1, *arrays[1:]]] * ROTATION
    candidates: Candidates = {}
    for (title, (module, form, derived)), peer in zip(_FORMS.items(), workload.peers, strict=True):
        ours = functools.partial(getattr(module, op), **workload.attributes)
        functions = {f"opspec {title}": ours, f"{title}'s own": peer}
        count = len(arrays) - workload.constants
        candidates |= form(inputs, {name: derived(f, count) for name, f in functions.items()})
    return _contest(candidates, _WITHIN_15_PERCENT, lambda result: [np.asarray(result[0])[:2]])


def _resnet_weights(variant: Variant) -> dict[str, Array]:
    """Random ones that keep the activations near 1, with the names that the example reads."""
    layers = [("conv1", "bn1", (64, 3, 7, 7))]
    for stage, (before, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        for block, layer in np.ndindex(2, 2):
            name, shape = (
                f"layer{stage}.{block}",
                (width, width if block or layer else before, 3, 3),
            )
            layers.append((f"{name}.conv{layer + 1}", f"{name}.bn{layer + 1}", shape))
        if before != width:
            name = f"layer{stage}.0.downsample"
            layers.append((f"{name}.0", f"{name}.1", (width, before, 1, 1)))
    weights = {"fc.weight": (variant.floats(512, 1000) - 0.5) / 8, "fc.bias": variant.floats(1000)}
    for conv, norm, shape in layers:
        factor = 4 / float(np.prod(shape[1:])) ** 0.5
        weights[f"{conv}.weight"] = (variant.floats(*shape) - 0.5) * factor
        for part in ("weight", "bias", "running_mean", "running_var"):
            weights[f"{norm}.{part}"] = variant.floats(shape[0]) + 0.5
    return weights


#: What each framework's layers call, under the names of opspec's ops. As in Flax and Keras, JAX's and
#: TensorFlow's keep the channels last from the first layer to the last.
_LAYERS = {
    "PyTorch": SimpleNamespace(
        conv=lambda x, f, strides, padding: functional.conv2d(x, f, None, strides, padding),
        batch_norm=WORKLOADS["batch_norm"].peers[0],
        max_pool=lambda x, n, strides, padding: functional.max_pool2d(x, n, strides, padding),
        mean=torch.mean,
        relu=torch.relu,
        add=torch.add,
        matmul=torch.matmul,
    ),
    "JAX": SimpleNamespace(
        conv=lambda x, f, strides, padding: lax.conv_general_dilated(
            x, f, (strides,) * 2, [(padding,) * 2] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
        ),
        batch_norm=lambda x, scale, bias, mean, variance: (
            jax.nn.standardize(x, mean=mean, variance=variance) * scale + bias
        ),
        max_pool=lambda x, n, strides, padding: lax.reduce_window(
            x, -np.inf, lax.max, (1, n, n, 1), (1, strides, strides, 1), _around(padding)
        ),
        mean=lambda x, axis: x.mean((1, 2)),
        relu=jax.nn.relu,
        add=jnp.add,
        matmul=jnp.matmul,
    ),
    "TF": SimpleNamespace(
        conv=lambda x, f, strides, padding: tf.nn.conv2d(x, f, strides, _around(padding)),
        batch_norm=lambda x, scale, bias, *moments: tf.nn.batch_normalization(
            x, *moments, bias, scale, 1e-5
        ),
        max_pool=_max_pool_on_tensorflow,
        mean=lambda x, axis: tf.reduce_mean(x, (1, 2)),
        relu=tf.nn.relu,
        add=tf.add,
        matmul=tf.matmul,
    ),
}


def resnet(variant: Variant) -> Contest:
    example = Path(__file__).parent.parent / "examples/resnet/classify.py"
    logits = runpy.run_path(str(example))["logits"]
    weights, images = _resnet_weights(variant), variant.floats(1, 3, 224, 224)
    last = {n: w.transpose(2, 3, 1, 0).copy() if w.ndim == 4 else w for n, w in weights.items()}
    candidates: Candidates = {}
    for title, (module, form, _) in _FORMS.items():
        theirs = [weights, images] if title == "PyTorch" else [last, images.transpose(_LAST).copy()]
        for name, ops, inputs in (
            (f"opspec {title}", module, [weights, images]),
            (f"{title}'s own", _LAYERS[title], theirs),
        ):
            candidates |= form([inputs] * ROTATION, {name: functools.partial(logits, ops)})
    return _contest(candidates, WITHIN_A_FIFTH, lambda result: [result])
