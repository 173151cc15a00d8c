"""What the conformance suite cannot see of the segment ops."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import opspec.jax
import opspec.numpy
import opspec.tensorflow

BACKENDS = pytest.mark.parametrize(
    "ops", [opspec.numpy, opspec.jax, opspec.tensorflow], ids=lambda ops: ops.__name__
)
EXTREMES = pytest.mark.parametrize(("op", "sign"), [("segment_max", 1), ("segment_min", -1)])


def jit_gradient(op, data, ids, cotangent):
    def loss(data, ids):
        return jnp.vdot(getattr(opspec.jax, op)(data, ids, len(cotangent)), cotangent)

    return np.asarray(jax.jit(jax.grad(loss))(data, np.int32(ids)))


def xla_gradient(op, data, ids, cotangent):
    @tf.function(jit_compile=True, autograph=False)
    def gradient(data, ids):
        with tf.GradientTape() as tape:
            tape.watch(data)
            output = getattr(opspec.tensorflow, op)(data, ids, len(cotangent))
        return tape.gradient(output, data, tf.constant(cotangent))

    return gradient(tf.constant(data), tf.constant(ids)).numpy()


GRADIENTS = pytest.mark.parametrize("gradient", [jit_gradient, xla_gradient])


@GRADIENTS
@EXTREMES
def test_only_the_tied_rows_of_a_segment_share_its_gradient(gradient, op, sign):
    data = sign * np.float32([3, 1, 3, 3, 3, -np.inf, -np.inf, np.nan, 2, 3])
    ids = [0, 0, 0, -1, 9, 1, 1, 2, 2, 3]
    found = gradient(op, data, ids, np.float32([1, 6, 5, 7, 11]))
    assert found.tolist() == [0.5, 0, 0.5, 0, 0, 3, 3, 0, 0, 7]


@GRADIENTS
def test_more_ties_than_bfloat16_can_count_share_equally(gradient):
    ones = np.ones(1024, ml_dtypes.bfloat16)
    assert (gradient("segment_max", ones, [0] * 1024, ones[:1]) == 1 / 1024).all()


@GRADIENTS
def test_a_row_with_too_high_an_id_gets_no_gradient(gradient):
    found = gradient("segment_sum", np.float32([1, 2, 3]), [0, 5, 1], np.float32([1, 1]))
    assert found.tolist() == [1, 0, 1]


def test_forward_mode_averages_the_tangents_of_ties():
    data, tangent, ids = np.float32([3, 1, 3]), np.float32([2, 100, 4]), [0, 0, 0]
    _, by_jax = jax.jvp(lambda x: opspec.jax.segment_max(x, ids, 1), [data], [tangent])
    primal = tf.constant(data)
    with tf.autodiff.ForwardAccumulator(primal, tf.constant(tangent)) as accumulator:
        output = opspec.tensorflow.segment_max(primal, ids, 1)
    assert by_jax.tolist() == accumulator.jvp(output).numpy().tolist() == [3]


@BACKENDS
@pytest.mark.parametrize(
    ("op", "expected"), [("segment_sum", 4), ("segment_mean", 2), ("segment_max", 3)]
)
def test_rank_ten_is_reduced(ops, op, expected):
    data = np.float32([1, 3]).reshape(2, *[1] * 9)
    found = np.asarray(getattr(ops, op)(data, np.zeros((2, 1, 1), np.int32), 1))
    assert (found.shape, found.item()) == ((1,) * 8, expected)


@pytest.mark.parametrize("op", ["segment_mean", "segment_max"])
def test_jax_exports_with_symbolic_rows_and_segments(op):
    (rows,) = jax.export.symbolic_shape("rows")
    function = jax.jit(lambda data, ids: getattr(opspec.jax, op)(data, ids, data.shape[0]))
    exported = jax.export.export(function)(
        jax.ShapeDtypeStruct((rows, 2), np.float32), jax.ShapeDtypeStruct((rows,), np.int32)
    )
    data, ids = np.float32([[1, 2], [3, 0], [5, 6]]), np.int32([2, 2, 0])
    np.testing.assert_array_equal(exported.call(data, ids), getattr(opspec.numpy, op)(data, ids, 3))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_tensorflow_takes_an_open_size_as_the_number_of_segments(jit_compile):
    @tf.function(
        input_signature=[tf.TensorSpec([None], tf.int32)], jit_compile=jit_compile, autograph=False
    )
    def reduce(ids):
        size = tf.shape(ids)[0]
        return (
            opspec.tensorflow.bincount(ids, size),
            opspec.tensorflow.segment_min(tf.cast(ids, tf.float32), ids, size),
        )

    assert [t.numpy().tolist() for t in reduce([2, 0, 2])] == [[1, 0, 2], [0, np.inf, 2]]


@pytest.mark.filterwarnings("error")
def test_numpy_is_silent_about_nan_and_overflow():
    assert np.isnan(opspec.numpy.segment_max([np.nan, 1.0], [0, 0], 1)).all()
    assert np.isinf(opspec.numpy.segment_sum(np.float16([6e4, 6e4]), [0, 0], 1)).all()


@EXTREMES
@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(rows=st.lists(st.tuples(st.floats(width=32), st.integers(-1, 2)), min_size=1))
def test_tensorflow_orders_floats_of_every_size_as_numpy_does(op, sign, rows):
    values, ids = zip(*rows, strict=True)
    arguments = sign * np.float32(values), np.int32(ids), 3
    np.testing.assert_array_equal(
        getattr(opspec.tensorflow, op)(*arguments), getattr(opspec.numpy, op)(*arguments)
    )
