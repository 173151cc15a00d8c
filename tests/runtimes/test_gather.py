"""What the conformance suite cannot see of the ops that read and write by index."""

import tracemalloc

import jax
import numpy as np
import pytest
import tensorflow as tf

import opspec.jax as jax_ops
import opspec.numpy as numpy_ops
import opspec.tensorflow as tf_ops

BACKENDS = pytest.mark.parametrize(
    "ops", [numpy_ops, jax_ops, tf_ops], ids=lambda ops: ops.__name__
)
CUBE = np.arange(24, dtype=np.float32).reshape(4, 3, 2)
READS = {
    "rows": lambda ops, table: ops.gather(table, [1, 0]),
    "later axis": lambda ops, table: ops.gather(table, [1, 0], axis=1),
    "tuples": lambda ops, table: ops.gather_nd(table, [[1, 0], [0, 1]]),
}


def table_gradient(read, table):
    with tf.GradientTape() as tape:
        found = read(table)
    return tape.gradient(found, table)


@BACKENDS
def test_rank_nine_and_tuples_of_eight(ops):
    tensor = np.arange(2**9, dtype=np.float32).reshape((2,) * 9)
    tuples = np.array([[1, 0, 1, 1, 0, 0, 1, 0]] * 2, np.int32)
    place, updates = tuple(tuples[0]), np.array([[1, 2], [3, 4]], np.float32)
    added, replaced = tensor.copy(), tensor.copy()
    added[place] += [4, 6]
    replaced[place] = [3, 4]
    np.testing.assert_array_equal(ops.gather(tensor, [1, 1], axis=7), tensor.take([1, 1], 7))
    np.testing.assert_array_equal(ops.gather_nd(tensor, tuples), [tensor[place]] * 2)
    np.testing.assert_array_equal(ops.scatter_nd_add(tensor, tuples, updates), added)
    np.testing.assert_array_equal(ops.scatter_nd_update(tensor, tuples, updates), replaced)
    bits = tensor.astype(np.int32) % 2
    np.testing.assert_array_equal(ops.one_hot(bits, 2, axis=6), np.stack([1 - bits, bits], 6))


@BACKENDS
def test_the_last_of_many_duplicates_wins(ops):
    count = 100_000
    turns = np.arange(count, dtype=np.int32)
    found = ops.scatter_nd_update(np.zeros(10, np.int32), turns[:, None] % 10, turns)
    np.testing.assert_array_equal(found, turns[-10:])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_numpy_reads_do_not_copy_the_table(read, order):
    table = np.zeros((1000, 1000), np.float32, order)
    tracemalloc.start()
    read(numpy_ops, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 10


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_graph_reads_a_variable_in_place_and_compiles_later(read):
    table = tf.Variable(CUBE)
    traced = tf.function(lambda: read(tf_ops, table), autograph=False).get_concrete_function()
    kinds = [op.type for op in traced.graph.get_operations()]
    assert "ReadVariableOp" not in kinds
    compiled = tf.function(lambda: traced(), jit_compile=True, autograph=False)
    np.testing.assert_array_equal(compiled(), read(numpy_ops, CUBE))


@pytest.mark.parametrize("tuples", [[[3], [1], [3]], [[3, 2], [1, 0], [3, 2]]])
def test_a_variables_gradient_lists_only_the_rows_that_tuples_reach(tuples):
    gradient = table_gradient(lambda table: tf_ops.gather_nd(table, tuples), tf.Variable(CUBE))
    expected = np.zeros_like(CUBE)
    np.add.at(expected, tuple(np.transpose(tuples)), 1)
    assert isinstance(gradient, tf.IndexedSlices)
    assert set(gradient.indices.numpy()) == {1, 3}
    np.testing.assert_array_equal(tf.convert_to_tensor(gradient), expected)


def test_a_bad_tuple_puts_no_row_into_a_compiled_gradient():
    table = tf.Variable(CUBE)

    @tf.function(jit_compile=True, autograph=False)
    def rows(tuples):
        return table_gradient(lambda table: tf_ops.gather_nd(table, tuples), table).indices

    assert rows(tf.constant([[1, 3], [2, 0], [-1, 0], [2, 1]])).numpy().tolist() == [2]


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_an_empty_table_has_a_compiled_gradient(read):
    @tf.function(jit_compile=True, autograph=False)
    def gradient(table):
        with tf.GradientTape() as tape:
            tape.watch(table)
            found = read(tf_ops, table)
        return tf.shape(tape.gradient(found, table))

    assert gradient(tf.zeros([2, 0])).numpy().tolist() == [2, 0]


def test_an_overwritten_update_gets_no_gradient():
    tensor, indices, updates = np.zeros(3, np.float32), [[2], [2]], np.array([5, 6], np.float32)
    on_jax = jax.grad(lambda u: jax_ops.scatter_nd_update(tensor, indices, u).sum())(updates)
    on_tf = table_gradient(
        lambda u: tf_ops.scatter_nd_update(tensor, indices, u), tf.Variable(updates)
    )
    assert on_jax.tolist() == on_tf.numpy().tolist() == [0, 1]


def test_jax_exports_with_a_symbolic_batch():
    def step(ops, table, tuples):
        found = ops.gather_nd(table, tuples)
        written = ops.scatter_nd_update(
            ops.scatter_nd_add(table, tuples, found), tuples[:, ::-1], found
        )
        return ops.gather(written, tuples, axis=1), ops.one_hot(tuples, tuples.shape[0])

    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2"), np.int32)
    exported = jax.export.export(jax.jit(lambda *tensors: step(jax_ops, *tensors)))(CUBE, batch)
    tuples = np.array([[2, 1], [0, 2], [2, 1]], np.int32)
    for found, expected in zip(
        exported.call(CUBE, tuples), step(numpy_ops, CUBE, tuples), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
