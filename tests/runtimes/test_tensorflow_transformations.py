"""One op of each kind of kernel under the combined transformations that no mode has, against JAX."""

import functools

import jax
import numpy as np
import pytest
import tensorflow as tf

import opspec.jax
import opspec.numpy
import opspec.tensorflow as ops
from opspec.backend import Program
from opspec.runtimes.tensorflow._suite.steps import vectorized

START = np.sin(np.arange(12, dtype=np.float32)).reshape(4, 3)
# The first lane repeats an id and the second does not.
LANES = np.array([[1, 1, 0], [2, 0, 1]], np.int32)
IDS = LANES[0]
SPLITS = np.array([0, 2, 3], np.int32)
# Each takes a backend, a table of shape (4, 3) and three ids below 3.
CALLS = {
    "gather": lambda ops, x, ids: ops.gather(x, ids),
    "gather-later-axis": lambda ops, x, ids: ops.gather(x, ids, axis=1),
    "scatter_nd_update": lambda ops, x, ids: ops.scatter_nd_update(x, ids[:, None], x[1:]),
    "lookup-clipped": lambda ops, x, ids: ops.embedding_lookup(x, ids, max_norm=0.5),
    "lookup-sharded": lambda ops, x, ids: ops.embedding_lookup([x, x], 2 * ids + 1),
    "ragged": lambda ops, x, ids: ops.embedding_lookup_ragged(x, ids, SPLITS, 2 + x[0]),
    "sequences": lambda ops, x, ids: ops.embedding_lookup_ragged(x, ids, SPLITS, None, "sum", 2),
    "segment_max": lambda ops, x, ids: ops.segment_max(x[1:], ids % 2, 2),
    "top_k": lambda ops, x, ids: ops.top_k(x, 2).values,
    "ctc_loss": lambda ops, x, ids: ops.ctc_loss([ids[:2] % 2 + 1], x[:, None], [2], [4]),
}
IN_PLACE = ("gather", "lookup", "ragged", "sequences")


def loss(name, x, ids):
    return tf.reduce_sum(CALLS[name](ops, x, ids) ** 3)


@functools.cache
def expected(name):
    """The gradient for each lane of ids, and the first lane's Hessian times START."""
    gradient = jax.grad(lambda x, ids: (CALLS[name](opspec.jax, x, ids) ** 3).sum())
    hessian_product = jax.jit(lambda ids: jax.jvp(lambda x: gradient(x, ids), [START], [START]))
    first, second = map(hessian_product, LANES)
    return np.stack([first[0], second[0]]), first[1]


def gradient_of(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = function(x)
    return tf.convert_to_tensor(tape.gradient(value, x))


def tangent_of(function, x):
    with tf.autodiff.ForwardAccumulator(x, tf.constant(START)) as accumulator:
        value = function(x)
    return tf.convert_to_tensor(accumulator.jvp(value))


def in_loop(f):
    def looped(x):
        total = 0.0
        for _ in tf.range(2):
            total += f(x) / 2
        return total

    return looped


def in_branch(f):
    return lambda x: tf.cond(tf.random.uniform([]) < 2, lambda: f(x), lambda: 0.0)


def jacobian_of(f, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = f(x) * [0.25, 0.75]
    return tf.reduce_sum(tape.jacobian(value, x), 0)


def hessian_product_of(f, x):
    return gradient_of(lambda x: tf.reduce_sum(gradient_of(f, x) * START), x)


def loaded(f, x, folder):
    """`f` and `x` after they are saved and loaded."""
    module = tf.Module()
    module.variables_held = [x] if isinstance(x, tf.Variable) else []
    module.f = tf.function(lambda given: f(*module.variables_held or [given]))
    module.f(tf.constant(START))
    tf.saved_model.save(module, str(folder))
    again = tf.saved_model.load(str(folder))
    if isinstance(x, tf.Variable):
        return lambda _: again.f(tf.constant(START)), again.variables_held[0]
    return again.f, x


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=2e-4, atol=2e-5)


def table_for(name):
    """A variable for the ops that read one in place."""
    return (tf.Variable if name.startswith(IN_PLACE) else tf.constant)(START)


def of_table(name):
    return lambda x: loss(name, x, tf.constant(IDS))


xla = functools.partial(tf.function, jit_compile=True)
FIRST = {
    "tape-outside-xla": lambda f, x: gradient_of(xla(f), x),
    "loop-in-xla": lambda f, x: xla(gradient_of)(in_loop(f), x),
    "tape-outside-branch-in-loop": lambda f, x: gradient_of(tf.function(in_loop(in_branch(f))), x),
    "jacobian": jacobian_of,
}
SECOND = {
    "eager": hessian_product_of,
    "outside-graph": lambda f, x: hessian_product_of(tf.function(f), x),
    "forward-over-reverse": lambda f, x: tangent_of(lambda x: gradient_of(f, x), x),
}
ALWAYS = ("gather", "segment_max")
every_call = pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in ALWAYS else [pytest.mark.slow]) for name in CALLS],
)


@every_call
@pytest.mark.parametrize("way", FIRST)
def test_gradients(name, way):
    close(FIRST[way](of_table(name), table_for(name)), expected(name)[0][0])


@every_call
def test_forward_mode_in_a_graph_and_around_one(name):
    wanted = (expected(name)[0][0] * START).sum()
    close(tf.function(tangent_of)(of_table(name), table_for(name)), wanted)
    close(tangent_of(tf.function(of_table(name)), tf.constant(START)), wanted)


@pytest.mark.parametrize("gather", [tf.gather, ops.gather], ids=["tensorflow", "opspec"])
def test_forward_mode_around_a_graph_that_reads_a_variable_raises(gather):
    with pytest.raises(ValueError, match="without handle data"):
        tangent_of(tf.function(lambda x: gather(x, IDS) ** 3), tf.Variable(START))


@every_call
@pytest.mark.parametrize("way", SECOND)
def test_second_derivatives(name, way):
    close(SECOND[way](of_table(name), table_for(name)), expected(name)[1])


@every_call
def test_a_loaded_loop_has_gradients(name, tmp_path):
    f, x = loaded(in_loop(of_table(name)), table_for(name), tmp_path)
    close(gradient_of(f, x), expected(name)[0][0])


@every_call
def test_a_loaded_model_has_second_derivatives(name, tmp_path):
    close(hessian_product_of(*loaded(of_table(name), table_for(name), tmp_path)), expected(name)[1])


@every_call
def test_per_example_gradients_of_a_tf_function(name):
    x, f = table_for(name), tf.function(functools.partial(loss, name))
    found = tf.vectorized_map(lambda ids: gradient_of(lambda x: f(x, ids), x), tf.constant(LANES))
    close(found, expected(name)[0])


def over_lanes(f):
    return lambda x: tf.reduce_sum(tf.vectorized_map(lambda ids: f(x, ids), tf.constant(LANES)))


@every_call
def test_a_tape_outside_a_vectorized_map(name):
    total = over_lanes(functools.partial(loss, name))
    close(gradient_of(total, table_for(name)), expected(name)[0].sum(0))


@every_call
def test_a_function_traced_before_it_is_vectorized_is_right_or_raises(name):
    x = table_for(name)
    traced = tf.function(lambda x, ids: loss(name, x, ids))
    concrete = traced.get_concrete_function(x, tf.constant(IDS))
    refusals = {
        "segment_max": (LookupError, "lost the gradient of segment_max"),
        # TensorFlow cannot vectorize its own ResourceGather with batch_dims, its sharded lookup,
        # or the gradient of a switch between devices.
        "gather-later-axis": (ValueError, "rank"),
        "ragged": (tf.errors.InvalidArgumentError, "shape"),
        "lookup-sharded": (tf.errors.InvalidArgumentError, "shape"),
    }
    if name in refusals:
        with pytest.raises(refusals[name][0], match=refusals[name][1]):
            gradient_of(over_lanes(concrete), x)
    else:
        close(gradient_of(over_lanes(concrete), x), expected(name)[0].sum(0))


def test_the_vectorized_mode_takes_a_result_of_eight_dimensions():
    lanes = np.arange(6, dtype=np.float32).reshape(2, 3, *[1] * 7)
    run = vectorized(tf.square, Program(tf.square, shapes=(lanes.shape[1:],)))
    np.testing.assert_array_equal(run(tf.constant(lanes)), lanes[1] ** 2, strict=True)


# Three values whose sum wraps. No id names the last of three segments.
SHORTS = np.array([65535, 7, 65535], np.uint16)
ON_SHORTS = {
    "unique": lambda ops, ids: ops.unique(ops.gather(SHORTS, ids)).y,
    "scatter_nd_update": lambda ops, ids: ops.scatter_nd_update(SHORTS, ids[:, None], SHORTS),
    "scatter_nd_add": lambda ops, ids: ops.scatter_nd_add(SHORTS, ids[:, None], SHORTS),
    "bincount": lambda ops, ids: ops.bincount(ids, 3, SHORTS),
    "segment_sum": lambda ops, ids: ops.segment_sum(SHORTS, ids % 2, 3),
    "segment_max": lambda ops, ids: ops.segment_max(SHORTS, ids % 2, 3),
    "segment_min": lambda ops, ids: ops.segment_min(SHORTS, ids % 2, 3),
}


@pytest.mark.parametrize("name", ON_SHORTS)
def test_lanes_may_share_a_uint16_tensor(name):
    call = ON_SHORTS[name]
    found = tf.vectorized_map(lambda ids: call(ops, ids), tf.constant(LANES))
    wanted = np.stack([call(opspec.numpy, ids) for ids in LANES])
    np.testing.assert_array_equal(found, wanted, strict=True)


def test_a_graph_subtracts_unsigned_integers_from_a_constant_zero():
    x = tf.constant([0, 1], tf.uint8)
    for function in (ops.negative, lambda x: ops.subtract(0, x)):
        assert tf.function(function)(x).numpy().tolist() == [0, 255]
