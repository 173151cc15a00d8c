"""Holds the TPU embedding ops against what TensorFlow has of them on a CPU."""

import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import DescriptorProto

import opspec.numpy
from opspec import errors
from opspec import tpu_embedding as te
from opspec.codegen.reading.loader import load_specs
from opspec.conformance.builtin.references._engine.wire import write
from opspec.conformance.calls import Earlier

tf = pytest.importorskip("tensorflow")
registry = importlib.import_module("tensorflow.python.framework.op_def_registry")
runs = importlib.import_module("opspec.conformance.builtin.recorders._engine.embedding_calls")
on_cpu = importlib.import_module("opspec.conformance.builtin.recorders._engine.embedding_on_cpu")
Message = on_cpu.TPUEmbeddingConfiguration

SPECS = Path(importlib.import_module("opspec.specs").__file__).parent
OPS = [op for op in load_specs(SPECS).ops.values() if op.family == "tpu_embedding"]


def registered_parameters(definition):
    """As TensorFlow's Python wrappers have them: inputs, required attributes, then the rest."""
    inferred = {name for arg in definition.input_arg for name in (arg.type_attr, arg.number_attr)}
    # These two take the dtypes as arguments although the inputs imply them.
    attrs = [a for a in definition.attr if a.name not in inferred or a.name.endswith("_type")]
    required = [*definition.input_arg, *(a for a in attrs if not a.HasField("default_value"))]
    defaults = {"int": lambda v: v.i, "string": lambda v: v.s.decode()}
    return [(each.name, inspect.Parameter.empty) for each in required] + [
        (a.name, defaults.get(a.type, lambda v: (*v.list.i, *v.list.s))(a.default_value))
        for a in attrs
        if a.HasField("default_value")
    ]


def test_there_are_25_ops():
    assert len(OPS) == 25


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_names_order_and_defaults_are_those_of_the_registry(op):
    definition = registry.get(op.mirrors["tensorflow"])
    parameters = inspect.signature(getattr(opspec.numpy, op.name)).parameters.values()
    found = [(parameter.name, parameter.default) for parameter in parameters]
    assert found == [*registered_parameters(definition), ("name", None)]
    assert [output.name for output in op.outputs] == [arg.name for arg in definition.output_arg]


@pytest.mark.parametrize("kind", runs.OPTIMIZERS)
@pytest.mark.slow
def test_tables_after_20_steps_match_the_cpu_update_ops(kind):
    run = runs.Run(kind, hosts=2)
    for step in range(20):
        run.enqueue(("sum", "mean", "sqrtn")[step % 3])
        run.step(xla=True)
    wanted = on_cpu.replay(run.retrieve())
    assert len(wanted) == 22
    for backend in ("numpy", "tensorflow", "jax"):
        pytest.importorskip(backend)
        ops, results = importlib.import_module(f"opspec.{backend}"), []
        for call in run.calls:
            arguments = {
                name: results[value.position] if isinstance(value, Earlier) else value
                for name, value in call.arguments.items()
            }
            results.append(getattr(ops, call.op)(**arguments))
        for position, outputs in wanted.items():
            for pair in zip(*map(tf.nest.flatten, (results[position], outputs)), strict=True):
                np.testing.assert_allclose(*pair, rtol=1e-5, atol=1e-5)


def test_the_classes_and_tensorflow_read_each_other():
    optimizers = [
        te.SGD(0.5, weight_limits=(0, np.inf)),
        te.Adagrad(te.DynamicRate(0), gradient_limits=(-1, 2)),
        te.Adam(0.25, 0.5, 0.75, 0.125, True),
        te.FTRL(te.DynamicRate(1), 1, 2, -0.25, 3, True),
    ]
    tables = [te.Table(o.kind, 9, 4, o) for o in optimizers]
    config = te.Config(tables, [te.Feature(2, [3, 5], "f")], num_hosts=2, sharding_strategy="mod")
    message = Message.FromString(config.serialize())
    sgd, adagrad, adam, ftrl = (t.optimization_parameters for t in message.table_descriptor)
    assert sgd.HasField("stochastic_gradient_descent") and sgd.learning_rate.constant == 0.5
    assert sgd.clipping_limits.HasField("lower") and not sgd.clipping_limits.HasField("upper")
    assert adagrad.learning_rate.HasField("dynamic")
    assert adagrad.gradient_clipping_limits.upper.value == 2
    assert (adam.adam.beta2, adam.adam.epsilon, adam.adam.use_sum_inside_sqrt) == (
        0.75,
        0.125,
        True,
    )
    assert (ftrl.ftrl.l2, ftrl.ftrl.beta, ftrl.learning_rate.dynamic.tag) == (2, 3, 1)
    assert (message.mode, message.sharding_strategy) == (Message.TRAINING, Message.MOD)
    assert te.Config.parse(message.SerializeToString()) == config


def valid_message():
    return Message.FromString(runs.Run().config)


def test_every_other_optimizer_is_refused_by_name():
    choices = valid_message().table_descriptor[0].optimization_parameters.DESCRIPTOR
    others = {f.name for f in choices.oneofs_by_name["parameters"].fields} - set(runs.OPTIMIZERS)
    assert "momentum" in others
    for name in others:
        message = valid_message()
        getattr(message.table_descriptor[0].optimization_parameters, name).SetInParent()
        with pytest.raises(errors.InvalidArgumentError, match=rf"not implement .*\.{name} "):
            opspec.numpy.configure_tpu_embedding(message.SerializeToString())


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("simulated_quantization.enabled", {"simulated_quantization": {"enabled": True}}),
        ("low_dimensional_packing_status", {"low_dimensional_packing_status": "ENABLED"}),
        ("hot_id_replication", {"hot_id_replication_configuration": {"status": "ENABLED"}}),
        ("learning_rate must be finite", {"learning_rate": {"constant": np.nan}}),
        ("clipping limit", {"clipping_limits": {"lower": {"value": 1}, "upper": {"value": 0}}}),
        ("lr_power of at most 0", {"ftrl": {"lr_power": 0.5}}),
        ("learning rate of 0", {"ftrl": {}, "learning_rate": {"constant": 0}}),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(text, settings):
    with pytest.raises(errors.InvalidArgumentError, match=text):
        opspec.numpy.configure_tpu_embedding(runs.Run("ftrl", settings).config)


def test_every_field_that_tensorflow_has_removed_or_deprecated_is_accepted():
    def parts(message):
        yield message
        for field, value in message.ListFields():
            if field.message_type:
                for part in [value] if hasattr(value, "ListFields") else value:
                    yield from parts(part)

    ignored = set()
    for kind in runs.OPTIMIZERS:
        config = runs.Run(kind).config
        message = Message.FromString(config)
        for part in list(parts(message)):
            part.DESCRIPTOR.CopyToProto(schema := DescriptorProto())
            numbers = [n for span in schema.reserved_range for n in range(span.start, span.end)]
            for number in numbers + [f.number for f in schema.field if f.options.deprecated]:
                part.MergeFromString(write({number: 1}))
                ignored.add((schema.name, number))
        assert te.Config.parse(message.SerializeToString()) == te.Config.parse(config)
    assert {("FtrlParameters", 8), ("AdagradParameters", 1)} < ignored
    with pytest.raises(ValueError, match="<field 40>"):
        te.Config.parse(config + write({40: 1}))


def test_pipelining_is_accepted_only_for_inference_where_it_has_no_effect():
    message = valid_message()
    message.pipeline_execution_with_tensor_core, message.mode = True, Message.INFERENCE
    opspec.numpy.configure_tpu_embedding(message.SerializeToString())
    message.mode = Message.TRAINING
    with pytest.raises(errors.InvalidArgumentError, match="pipeline_execution"):
        opspec.numpy.configure_tpu_embedding(message.SerializeToString())


@pytest.mark.parametrize("backend", ["numpy", "jax", "tensorflow"])
def test_ftrl_trains_from_an_accumulator_of_zero(backend):
    ops = importlib.import_module(f"opspec.{backend}")
    plain = te.Config([te.Table("a", 1, 2, te.FTRL(0.5))], [te.Feature(0, [1])])
    message = Message.FromString(plain.serialize())
    message.table_descriptor[0].optimization_parameters.ftrl.allow_zero_accumulator = True
    config, zeros = message.SerializeToString(), np.zeros((1, 2), np.float32)
    with ops.EmbeddingEngine(config).as_default() as engine:
        ops.load_tpu_embedding_ftrl_parameters(zeros, zeros, zeros, 1, 0, table_id=0)
        ops.enqueue_tpu_embedding_integer_batch([[0]], "train")
        ops.recv_tpu_embedding_activations(1, config)
        ops.send_tpu_embedding_gradients([np.float32([[0, 2]])], [], config)
    assert np.asarray(engine.get_state()["a"]["parameters"]).tolist() == [[0, -0.5]]


def test_tensors_serve_as_mode_ordinal_config_and_mask():
    ops = importlib.import_module("opspec.tensorflow")
    # The message ends in a zero byte, which NumPy's strings would lose.
    config = tf.constant(valid_message().SerializeToString() + b"\x30\x00")
    ops.configure_tpu_embedding(config)
    ops.dynamic_enqueue_tpu_embedding_ragged_tensor_batch(
        [[], []], [[1] * 3, [2] * 6], [[], []], tf.constant("train"), tf.constant(1), [0, 0]
    )
    with te.core(1):
        data = ops.xla_recv_tpu_embedding_deduplication_data(config)
    mask = te.tuple_mask(data)
    for form in (tf.constant(mask), tf.make_tensor_proto(mask).SerializeToString()):
        integers, floats = ops.split_dedup_data(data, tf.uint32, tf.float32, form)
        assert len(integers) + len(floats) == mask[:, 1].sum()
