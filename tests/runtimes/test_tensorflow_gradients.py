"""Small gradients whose values are known by hand, in the places where TensorFlow's own ops have them."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import opspec.tensorflow as ops

TABLE = np.arange(6, dtype=np.float32).reshape(3, 2)


def dense(gradient):
    return tf.convert_to_tensor(gradient).numpy().tolist()


def gradient_of(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        value = function(x)
    return tape.gradient(value, x)


def test_the_second_derivative_of_a_cubed_update():
    def cubed(u):
        return ops.scatter_nd_update(tf.zeros(1), [[0]], u) ** 3

    assert dense(gradient_of(lambda u: gradient_of(cubed, u), tf.constant([2.0]))) == [12]


def test_forward_mode_through_a_lookup_and_through_ctc():
    table, logits = tf.Variable(TABLE), tf.zeros([1, 1, 2])
    tangents = [tf.constant(TABLE * 10), tf.constant([[[1.0, 0.0]]])]
    with tf.autodiff.ForwardAccumulator([table, logits], tangents) as accumulator:
        rows, loss = ops.embedding_lookup(table, [2, 2]), ops.ctc_loss([[1]], logits, [1], [1])
    assert dense(accumulator.jvp(rows)) == [[40, 50]] * 2
    assert dense(accumulator.jvp(loss)) == [0.5]


def test_a_variable_that_a_loop_gathers_from():
    table = tf.Variable([[1.0], [2.0]])

    @tf.function
    def total(table):
        found = 0.0
        for i in tf.range(2):
            found += tf.reduce_sum(ops.gather(table, i))
        return found

    assert dense(gradient_of(total, table)) == [[1], [1]]
    assert dense(tf.function(gradient_of)(total, table)) == [[1], [1]]


def test_a_tensor_that_one_branch_gathers_from():
    @tf.function
    def gradient(x, flag):
        return gradient_of(lambda x: tf.cond(flag, lambda: ops.gather(x, [2, 2]), lambda: x[:2]), x)

    assert dense(gradient(tf.constant(TABLE), tf.constant(True))) == [[0, 0], [0, 0], [2, 2]]
    assert dense(gradient(tf.constant(TABLE), tf.constant(False))) == [[1, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize("dtype", [tf.float32, tf.bfloat16])
def test_a_loaded_model_merges_the_rows_of_its_gradient(dtype, tmp_path):
    model = tf.Module()
    model.table = tf.Variable(tf.cast(TABLE, dtype))
    model.rows = tf.function(
        lambda ids: ops.gather(model.table, ids), [tf.TensorSpec([None], tf.int32)]
    )
    tf.saved_model.save(model, str(tmp_path))
    again = tf.saved_model.load(str(tmp_path))
    gradient = gradient_of(lambda _: again.rows([2] * 512 + [0]), again.table)
    assert dense(gradient) == [[1, 1], [0, 0], [512, 512]]
    assert np.count_nonzero(gradient.values.numpy()[:, 0]) == 2


def test_per_example_gradients_with_repeated_ids():
    table = tf.Variable(TABLE[:, 0])
    found = tf.vectorized_map(
        lambda ids: tf.convert_to_tensor(
            gradient_of(lambda table: ops.embedding_lookup(table, ids), table)
        ),
        tf.constant([[2, 0], [1, 1]]),
    )
    assert dense(found) == [[1, 0, 1], [0, 2, 0]]


def test_vectorized_extremes_keep_their_bits_and_share_ties():
    data = tf.constant([[1e-40, -1.0, -0.0, 3.0, np.inf], [0.0, -np.inf, -1.0, 3.0, 1.0]])

    def greatest(data):
        return tf.vectorized_map(lambda x: ops.segment_max(x, [0, 0], 1), data[None])[0, 0]

    assert greatest(data).numpy().tobytes() == data[0].numpy().tobytes()
    assert dense(gradient_of(greatest, data))[0][1:] == [1, 1, 0.5, 1]


@pytest.mark.parametrize("lookup", [ops.gather, ops.resource_gather, ops.embedding_lookup])
@pytest.mark.parametrize("compiled", [None, False, True], ids=["eager", "graph", "xla"])
def test_a_clipped_step_sees_merged_rows(lookup, compiled):
    table, optimizer = keras.Variable(TABLE), keras.optimizers.SGD(0.5, clipnorm=1)
    optimizer.build([table])

    def step(ids):
        gradient = gradient_of(lambda _: lookup(table, ids), table.value)
        optimizer.apply([gradient], [table])
        return gradient.indices

    run = step if compiled is None else tf.function(step, jit_compile=compiled)
    assert run(tf.constant([2, 0, 2])).numpy().tolist() == [2, 0]
    wanted = TABLE - 0.5 * np.array([[1], [0], [2]]) / np.sqrt(10)
    np.testing.assert_allclose(table.numpy(), wanted, rtol=1e-6)


def test_xla_compiles_the_merged_gradient_of_10000_ids():
    ids = np.arange(10_000, dtype=np.int32) % 100

    @tf.function(jit_compile=True)
    def gradient(table, ids):
        with tf.GradientTape() as tape:
            tape.watch(table)
            rows = ops.gather(table, ids)
        return tape.gradient(rows, table)

    found = gradient(tf.ones([200, 1]), tf.constant(ids))
    assert found.indices.numpy().tolist() == list(range(100))
    assert (found.values.numpy() == 100).all()


def test_xla_clips_a_constant_table_of_zeros_to_zeros():
    lookup = tf.function(
        lambda ids: ops.embedding_lookup(tf.zeros([0]), ids, max_norm=0.5), jit_compile=True
    )
    assert lookup(tf.constant([0, 1])).numpy().tolist() == [0, 0]
