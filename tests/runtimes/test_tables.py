"""Whatever TensorFlow, Keras and Flax hand to a user as a table works as one."""

import os
import subprocess
import sys
import textwrap

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
from flax import linen, nnx
from tensorflow.python.distribute.sharded_variable import ShardedVariable

import opspec.jax
import opspec.numpy
import opspec.tensorflow
from opspec.runtimes.tensorflow.support import Call

TABLE = np.arange(12, dtype=np.float32).reshape(6, 2)
IDS = np.int32([1, 4, 1])
READS = {
    "gather": lambda ops, table: ops.gather(table, IDS),
    "later-axis": lambda ops, table: ops.gather(table, [1, 1], axis=1),
    "tuples": lambda ops, table: ops.gather_nd(table, [[4, 1], [1, 0]]),
    "lookup": lambda ops, table: ops.embedding_lookup(table, IDS),
    "ragged": lambda ops, table: ops.embedding_lookup_ragged(table, IDS, [0, 3], [1, 2, 3], "sum"),
    "value": lambda ops, table: ops.segment_sum(table, [0, 1] * 3, 2),
}
every_read = pytest.mark.parametrize("read", READS.values(), ids=READS)


def gradient_on_jax(read):
    return jax.grad(lambda table: read(opspec.jax, table).sum())(TABLE)


def run(code, **environment):
    header = "import numpy as np\nTABLE = np.arange(12, dtype=np.float32).reshape(6, 2)\n"
    command = [sys.executable, "-c", header + textwrap.dedent(code)]
    subprocess.run(command, env=os.environ | environment, check=True)


def sharded(*cuts):
    parts = [tf.Variable(part) for part in np.split(TABLE, cuts)]
    return ShardedVariable(parts), parts


def by_handle():
    variable = tf.Variable(TABLE)
    return variable.handle, [variable]


def layer_weight():
    layer = keras.layers.Embedding(6, 2, weights=[TABLE])
    layer.build()
    return layer.embeddings, [layer.embeddings.value]


@every_read
@pytest.mark.parametrize(
    "compiled",
    [None, pytest.param(False, marks=pytest.mark.slow), True],
    ids=["eager", "graph", "xla"],
)
@pytest.mark.parametrize(
    "make",
    [lambda: sharded(3), lambda: sharded(1, 5), by_handle, layer_weight],
    ids=["even-shards", "uneven-shards", "handle", "keras"],
)
def test_a_tensorflow_table_gives_its_rows_and_gets_their_gradient(make, compiled, read):
    table, variables = make()

    def step():
        with tf.GradientTape() as tape:
            tape.watch(variables)
            found = read(opspec.tensorflow, table)
        return found, tf.concat(list(map(tf.convert_to_tensor, tape.gradient(found, variables))), 0)

    found, gradient = step() if compiled is None else tf.function(step, jit_compile=compiled)()
    np.testing.assert_array_equal(found, read(opspec.numpy, TABLE))
    np.testing.assert_array_equal(gradient, gradient_on_jax(read))


def test_a_handle_is_taken_as_the_raw_op_takes_it():
    variable = tf.Variable(TABLE)
    found = opspec.tensorflow.resource_gather(variable.handle, [1], dtype=tf.float32)
    assert found.numpy().tolist() == [[2, 3]]
    traced = tf.function(lambda handle: opspec.tensorflow.resource_gather(handle, [1]))
    assert traced(variable.handle).numpy().tolist() == [[2, 3]]


def test_a_users_kernel_gets_a_sharded_variable_as_a_tensor():
    with Call("doubled") as call:
        table = call.tensor("table", sharded(3)[0], ["float32"], variable=True)
        np.testing.assert_array_equal(call.run(lambda table: table * 2, table), TABLE * 2)


@pytest.mark.slow
def test_distribution_strategies_train_a_table():
    run("""
        import keras, tensorflow as tf
        import opspec.tensorflow as ops

        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        devices = ["CPU:0", "CPU:1"]
        reads = [
            lambda table, ids: ops.embedding_lookup(table, ids),
            lambda table, ids: ops.embedding_lookup_ragged(table, ids, [0, 2], combiner="sum"),
            lambda table, ids: ops.gather_nd(table, [[ids[0], 0], [ids[0], 1]] * 2),
        ]
        for strategy in (
            tf.distribute.MirroredStrategy(devices),
            tf.distribute.experimental.CentralStorageStrategy(devices, "CPU:0"),
            tf.distribute.OneDeviceStrategy("CPU:1"),
        ):
            with strategy.scope():
                tables = tf.Variable(TABLE), keras.Variable(TABLE)
            for table in tables:
                assert ops.gather(table, [1]).numpy().tolist() == [[2, 3]]
                with strategy.scope():
                    assert ops.gather(table, [1]).numpy().tolist() == [[2, 3]]
                source = table.value if isinstance(table, keras.Variable) else table
                for read in reads:
                    def step():
                        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
                        with tf.GradientTape() as tape:
                            found = read(table, tf.stack([replica, replica]))
                        return tape.gradient(found, source)

                    wanted = np.zeros_like(TABLE)
                    wanted[: strategy.num_replicas_in_sync] = 2
                    for each in (lambda f: f(), lambda f: tf.function(f)()):
                        parts = strategy.experimental_local_results(each(lambda: strategy.run(step)))
                        np.testing.assert_array_equal(sum(map(tf.convert_to_tensor, parts)), wanted)
    """)


@every_read
def test_a_flax_parameter_is_a_table_eagerly_and_under_jit(read):
    model = nnx.Embed(6, 2, rngs=nnx.Rngs(0))
    model.embedding[...] = jax.numpy.asarray(TABLE)
    wanted = read(opspec.numpy, TABLE)

    def rows(model):
        return read(opspec.jax, model.embedding)

    for found in (rows(model), nnx.jit(rows)(model), opspec.jax.checked(rows)(model)):
        np.testing.assert_array_equal(found, wanted)
    gradient = nnx.jit(nnx.grad(lambda model: rows(model).sum()))(model)
    np.testing.assert_array_equal(gradient.embedding[...], gradient_on_jax(read))


def test_flax_shards_and_boxed_parameters_are_tables():
    shards = nnx.List([nnx.Param(jax.numpy.asarray(TABLE[n::2])) for n in (0, 1)])
    boxed = linen.Partitioned(jax.numpy.asarray(TABLE), (None, None))
    for table in (shards, boxed):
        found = jax.jit(opspec.jax.embedding_lookup)(table, IDS)
        np.testing.assert_array_equal(found, TABLE[IDS])


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
@pytest.mark.slow
def test_a_keras_model_fits_its_table_and_keeps_an_errors_class(backend):
    code = f"""
        import keras
        import opspec.{backend} as ops
        from opspec import errors

        class Lookup(keras.layers.Layer):
            def build(self, _):
                self.table = self.add_weight((6, 2), keras.initializers.Constant(TABLE))

            def call(self, ids):
                return ops.embedding_lookup(self.table, ids)

        model = keras.Sequential([keras.Input((), dtype="int32"), Lookup()])
        model.compile(keras.optimizers.SGD(0.5), "mse")
        model.fit(np.int32([1, 4]), np.zeros((2, 2)), epochs=30, verbose=0)
        wanted = TABLE * np.array([[1], [0], [1], [1], [0], [1]])
        np.testing.assert_allclose(model.layers[0].table.numpy(), wanted, atol=0.01)

        for given, error, rule in (
            (np.int32([6]), errors.OutOfRangeError, "id-in-range"),
            (np.float32([1]), errors.DTypeError, "ids-dtype"),
            (keras.Input((), dtype="float32"), errors.DTypeError, "ids-dtype"),
        ):
            try:
                model.layers[0](given)
            except error as raised:
                assert (raised.op, raised.rule) == ("embedding_lookup", rule)
                assert "embedding_lookup: ids" in str(raised), raised
            else:
                raise AssertionError(given)
    """
    run(code, KERAS_BACKEND=backend)
