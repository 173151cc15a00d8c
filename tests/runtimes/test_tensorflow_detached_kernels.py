"""A TensorFlow binding whose spec has a gradient raises where a tape would give None."""

import pytest
import tensorflow as tf

import opspec.tensorflow as ops
from opspec import errors


@pytest.fixture(autouse=True)
def detaching(monkeypatch):
    kernel = "opspec.runtimes.tensorflow.transformer.gelu"
    monkeypatch.setattr(kernel, lambda x, _: tf.stop_gradient(x))


def gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = ops.gelu(x)
    return tape.gradient(y, x)


def tangent(x):
    with tf.autodiff.ForwardAccumulator(x, tf.ones(2)) as accumulator:
        return accumulator.jvp(ops.gelu(x))


@pytest.mark.parametrize("derivative", [gradient, tf.function(gradient), tangent])
@pytest.mark.parametrize("make", [tf.constant, tf.Variable])
def test_a_kernel_that_detaches_raises_where_a_derivative_is_taken(derivative, make):
    with pytest.raises(errors.FailedPreconditionError, match=r"gelu: .* by x, .*keeps-gradient"):
        derivative(make([1.0, 2.0]))


def test_a_kernel_that_detaches_runs_where_none_is():
    x, weight = tf.ones(2), tf.Variable(2.0)
    for function in (ops.gelu, tf.function(ops.gelu)):
        with tf.GradientTape() as tape:
            y = function(x) * weight
        assert tape.gradient(y, weight) == 2
    assert gradient(tf.ones(0)) is None
