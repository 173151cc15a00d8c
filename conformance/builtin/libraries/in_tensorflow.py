"""`tf.nn`."""

from __future__ import annotations

import tensorflow as tf

from opspec.conformance.builtin.libraries import ONEDNN_SOFTMAX, fault
from opspec.testing import implements


@implements("softmax", "tensorflow", limitations=ONEDNN_SOFTMAX)
def softmax(x: tf.Tensor, axis: int) -> tf.Tensor:
    """`tf.nn.softmax`"""
    return tf.nn.softmax(x, axis)


@implements("cross_entropy", "tensorflow", where=["dtype(labels) in [int32, int64]"])
def cross_entropy(logits: tf.Tensor, labels: tf.Tensor, ignore_index: int) -> tf.Tensor:
    """`tf.nn.sparse_softmax_cross_entropy_with_logits`

    The labels come first.
    It ignores no label.
    """
    counts = labels != ignore_index
    counted = tf.where(counts[..., None], logits, tf.zeros_like(logits))
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.where(counts, labels, 0), counted)
    return tf.where(counts, loss, tf.zeros_like(loss))


@implements(
    "layer_norm",
    "tensorflow",
    where="dtype(scale) == T and dtype(bias) == T",
    limitations=[fault("tensorflow_normalizes_in_float16", dtype="float16")],
)
def layer_norm(x: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> tf.Tensor:
    """`tf.nn.moments` and `tf.nn.batch_normalization`"""
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, bias, scale, epsilon)


@implements("gelu", "tensorflow", limitations=[fault("tensorflow_gelu_constants", dtype="float64")])
def gelu(x: tf.Tensor, approximate: bool) -> tf.Tensor:
    """`tf.nn.gelu`"""
    return tf.nn.gelu(x, approximate)


@implements("swiglu", "tensorflow")
def swiglu(gate: tf.Tensor, up: tf.Tensor) -> tf.Tensor:
    """`tf.nn.silu`, times `up`"""
    return tf.nn.silu(gate) * up


@implements("matmul", "tensorflow")
def matmul(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """`tf.matmul`

    On a GPU its default precision is less than float32's.
    """
    return tf.matmul(a, b)
