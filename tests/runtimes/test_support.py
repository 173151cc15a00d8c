"""What bindings take and raise, beyond what generated cases can show."""

import importlib
import pickle
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.tpu.tpu_embedding_configuration_pb2 import TPUEmbeddingConfiguration

import opspec.jax
import opspec.numpy
import opspec.tensorflow
from opspec import errors, shapes
from opspec.runtimes.tensorflow.support import Call

ROW = np.float32([11, 22, 33, 44])


@pytest.fixture(params=[opspec.numpy, opspec.jax, opspec.tensorflow], ids=lambda m: m.__name__)
def ops(request):
    return request.param


def test_nested_lists_scalars_and_odd_arrays_are_inputs(ops):
    assert np.array_equal(ops.resource_gather([[1, 2], [3, 4]], (1, 0)), [[3, 4], [1, 2]])
    assert np.asarray(ops.resource_gather([0.5, 1], [])).shape == (0,)
    assert np.array_equal(ops.resource_gather(ROW.astype(">f4"), np.int64(2), name="pick"), 33)
    assert np.array_equal(
        ops.resource_gather(ROW, range(2), np.float32, np.int8(0), np.True_), [11, 22]
    )
    assert np.array_equal(ops.embedding_lookup_unique([[1, 2], [3, 4]], [1]), [[3, 4]])
    assert np.array_equal(ops.embedding_lookup_unique(([1, 2], [3]), [1, 2]), [3, 2])


@pytest.mark.parametrize(
    ("arguments", "error", "rule"),
    [
        (([[1], [2, 3]], [0]), errors.ShapeError, "resource-array"),
        ((None, [0]), errors.DTypeError, "resource-dtype"),
        ((["a"], [0]), errors.DTypeError, "resource-dtype"),
        ((ROW, {}), errors.DTypeError, "indices-dtype"),
        ((ROW, [0.0]), errors.DTypeError, "indices-dtype"),
        ((ROW, [True]), errors.DTypeError, "indices-dtype"),
        ((ROW, [2**32 + 1]), errors.OutOfRangeError, "index-in-range"),
        ((ROW, [2**70]), errors.OutOfRangeError, "indices-fits"),
        ((ROW, [-1, 2**63]), errors.OutOfRangeError, "indices-fits"),
        ((ROW, [0], object()), errors.DTypeError, "dtype-type"),
        ((ROW, [0], None, None), errors.InvalidArgumentError, "batch-dims-type"),
    ],
)
def test_bad_input_gets_the_same_error_everywhere(ops, arguments, error, rule):
    with pytest.raises(error) as raised:
        ops.resource_gather(*arguments)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.op, copy.rule, str(copy)) == ("resource_gather", rule, str(raised.value))


def test_errors_are_also_pythons_own():
    pairs = {
        "DTypeError": TypeError,
        "ShapeError": ValueError,
        "InvalidArgumentError": ValueError,
        "OutOfRangeError": IndexError,
        "FailedPreconditionError": RuntimeError,
    }
    assert all(issubclass(getattr(errors, name), builtin) for name, builtin in pairs.items())


def test_constant_indices_follow_the_mode_that_they_are_used_in():
    def gather(ops):
        return lambda table: ops.resource_gather(table, [1, 6])

    assert jax.jit(gather(opspec.jax))(ROW).tolist() == [22, 0]
    assert jax.jit(lambda: gather(opspec.jax)(ROW))().tolist() == [22, 0]
    assert jax.vmap(gather(opspec.jax))(ROW[None]).tolist() == [[22, 0]]
    with pytest.raises(errors.OutOfRangeError):
        jax.grad(lambda table: gather(opspec.jax)(table).sum())(ROW)
    assert tf.function(gather(opspec.tensorflow), jit_compile=True)(
        tf.constant(ROW)
    ).numpy().tolist() == [22, 0]
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"resource_gather: .*\[index-in-range\]"
    ):
        tf.function(gather(opspec.tensorflow))(tf.constant(ROW))


def test_checked_sees_into_jit_scan_vmap_and_grad_and_leaves_no_trace():
    inner, bad = jax.jit(opspec.jax.resource_gather), jnp.array([[0, 1], [2, 9]])
    inner(ROW, bad)
    for function in (
        inner,
        jax.vmap(inner, (None, 0)),
        jax.grad(lambda table, ids: inner(table, ids).sum()),
        lambda table, ids: jax.lax.scan(lambda _, row: (None, inner(table, row)), None, ids)[1],
    ):
        assert np.array_equal(opspec.jax.checked(function)(ROW, bad % 4), function(ROW, bad % 4))
        with pytest.raises(errors.OutOfRangeError, match=r"= 9 is not in \[0, 4\)"):
            opspec.jax.checked(function)(ROW, bad)
    assert jax.export.export(inner)(ROW, bad).serialize()


def test_jax_refuses_a_host_integer_that_it_would_wrap():
    assert opspec.jax.asarray(np.int64([1, 2])).dtype == jnp.int32
    for call in (
        lambda: opspec.jax.asarray([2**31]),
        lambda: opspec.jax.ctc_unique_labels(np.int64([[2**40]])),
        lambda: opspec.jax.ctc_unique_labels(np.uint32([[2**31]])),
        lambda: opspec.jax.checked(opspec.jax.resource_gather)(ROW, np.int64([2**32])),
    ):
        with pytest.raises(errors.OutOfRangeError):
            call()


def test_a_traced_attribute_is_refused_by_name():
    with pytest.raises(errors.InvalidArgumentError, match="must be static"):
        jax.jit(lambda b: opspec.jax.resource_gather(ROW, [0], batch_dims=b))(0)
    assert opspec.tensorflow.resource_gather(ROW, [0], tf.float32, tf.constant(0)) == 11


def test_jax_exports_with_a_symbolic_batch():
    (batch,) = jax.export.symbolic_shape("batch")
    exported = jax.export.export(jax.jit(opspec.jax.ctc_unique_labels))(
        jax.ShapeDtypeStruct((batch, 3), "int32")
    )
    assert jax.export.deserialize(exported.serialize()).call(
        np.int32([[5, 2, 5]])
    ).idx.tolist() == [[0, 1, 0]]


def test_tensorflow_keeps_known_dimensions_under_autograph_and_a_name_scope(caplog):
    @tf.function(input_signature=[tf.TensorSpec([None, 8]), tf.TensorSpec([None, 3], tf.int32)])
    def lookup(table, ids):
        return opspec.tensorflow.resource_gather(table, ids, name="mine")

    traced = lookup.get_concrete_function()
    assert "AutoGraph" not in caplog.text
    assert traced.structured_outputs.shape.as_list() == [None, 3, 8]
    assert any(op.name.startswith("mine/") for op in traced.graph.get_operations())
    with pytest.raises(errors.ShapeError, match="rank of indices must be known"):
        tf.function(opspec.tensorflow.resource_gather).get_concrete_function(
            ROW, tf.TensorSpec(None, tf.int32)
        )


def test_shape_functions_take_any_description_and_keep_what_is_known():
    table = tf.TensorSpec([None, 9, 4], tf.bfloat16)
    assert shapes.resource_gather(table, jax.ShapeDtypeStruct((5, 2), "int32"), batch_dims=1) == (
        (5, 2, 4),
        jnp.bfloat16,
    )
    y, idx = shapes.ctc_unique_labels(SimpleNamespace(shape=(None, 7), dtype="int8"))
    assert (y.shape, y.dtype, idx.dtype) == ((None, 7), np.int64, np.int32)
    assert shapes.embedding_lookup_unique(y, idx).shape == (None, 7, 7)
    with pytest.raises(errors.ShapeError):
        shapes.embedding_lookup_unique([np.zeros(1), np.zeros(4)], [0])


def test_a_graph_keeps_its_check_of_an_open_size_against_a_known_one():
    specs = [tf.TensorSpec([None]), tf.TensorSpec([2, 1], tf.int32), tf.TensorSpec([None])]
    add = tf.function(lambda *tensors: opspec.tensorflow.scatter_nd_add(*tensors), specs)
    with pytest.raises(tf.errors.InvalidArgumentError, match="updates-dim-picks"):
        add([1.0], [[0], [0]], [1.0])


def test_a_kernel_that_reshapes_an_open_size_does_not_undo_its_check():
    def add(table, other):
        with Call("add") as call:
            size = call.shape(other)[0]
            call.enforce_shape(size == 2, errors.ShapeError, "two", "{} is not 2", size)
            return call.run(lambda t, o: tf.gather(t, [0, 0]) + tf.reshape(o, [2]), table, other)

    traced = tf.function(add, [tf.TensorSpec([None])] * 2, autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not 2"):
        traced([1.0], [1.0])


def test_a_table_with_open_sizes_still_gets_a_sparse_gradient():
    @tf.function(input_signature=[tf.TensorSpec([None, None])] * 2, autograph=False)
    def rows_touched(first, second):
        with tf.GradientTape() as tape:
            tape.watch(first)
            found = opspec.tensorflow.embedding_lookup((first, second), [4, 4])
        return tape.gradient(found, first).indices

    assert rows_touched(tf.ones([3, 2]), tf.ones([3, 2])).numpy().tolist() == [2]


@pytest.mark.parametrize("length", [5000, None])
def test_a_graph_names_the_first_bad_one_of_many_ids(length):
    specs = [tf.TensorSpec([4]), tf.TensorSpec([length], tf.int32)]
    traced, ids = (
        tf.function(lambda *tensors: opspec.tensorflow.gather(*tensors), specs),
        np.ones(5000, np.int32),
    )
    assert traced(tf.range(4.0), ids).numpy().sum() == 5000
    ids[[77, 4000]] = 9, -1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"77.*9.*index-in-range"):
        traced(tf.range(4.0), ids)
    assert tf.function(traced, jit_compile=True)(tf.range(4.0), ids).numpy().sum() == 4998


def test_a_mask_is_refused_and_not_ignored(ops):
    masked = np.ma.array([0, 1, 1], mask=[0, 0, 1])
    for given in (masked, [masked]):
        with pytest.raises(errors.InvalidArgumentError, match=r"arr\.compressed\(\)"):
            ops.bincount(given, 2)
    assert np.array_equal(ops.bincount(np.ma.array([0, 1, 1]), 2), [1, 2])


@pytest.mark.parametrize("ids", [tf.ragged.constant([[0], [1, 2]]), tf.sparse.from_dense([[0, 1]])])
def test_ragged_and_sparse_ids_are_told_where_to_go(ids):
    with pytest.raises(errors.ShapeError, match=r"row_splits .*to embedding_lookup_ragged"):
        opspec.tensorflow.gather(ROW, ids)


def test_none_for_weights_is_told_what_to_pass(ops):
    with pytest.raises(errors.DTypeError, match=r"weights\[0\] is None; pass .* empty list \[\]"):
        ops.enqueue_tpu_embedding_ragged_tensor_batch([[0, 1]], [[0]], [None], "train", [0])


def test_a_config_proto_is_told_to_pass_its_bytes(ops):
    with pytest.raises(errors.InvalidArgumentError, match=r"config\.SerializeToString\(\)"):
        ops.configure_tpu_embedding(TPUEmbeddingConfiguration())


def test_an_error_keeps_its_class_and_message_under_autograph():
    @tf.function
    def bad(table):
        return opspec.tensorflow.gather(table, [0], axis=3)

    with pytest.raises(errors.InvalidArgumentError) as raised:
        bad(ROW)
    with pytest.raises(errors.InvalidArgumentError) as eagerly:
        opspec.tensorflow.gather(ROW, [0], axis=3)
    assert str(raised.value) == str(eagerly.value)


def test_a_list_of_traced_arrays_is_a_tensor():
    pick = jax.jit(lambda i: opspec.jax.gather(ROW, [[i, 0], [i + 1, i]]))
    assert pick(2).tolist() == [[33, 11], [44, 33]]


def test_jax_exports_gather_nd_of_a_table_with_symbolic_sizes():
    table = jax.ShapeDtypeStruct(jax.export.symbolic_shape("r, c"), np.float32)
    tuples = np.int32([[1, 0], [0, 2]])
    exported = jax.export.export(jax.jit(opspec.jax.gather_nd))(table, tuples)
    assert exported.call(ROW.reshape(2, 2), tuples).tolist() == [33, 0]


def test_a_module_of_jax_bindings_reloads():
    module = importlib.reload(sys.modules[opspec.jax.unique.__module__])
    exported = jax.export.export(jax.jit(module.unique))(ROW)
    assert type(jax.export.deserialize(exported.serialize()).call(ROW)) is opspec.jax.UniqueResult
