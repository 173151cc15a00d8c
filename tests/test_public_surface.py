"""What docs/compatibility.md promises. A released name never leaves these lists."""

import argparse
import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

from opspec._base.backends import BUILT_IN, ENTRY_POINT_GROUP
from opspec._cli import build_parser

ROOT = Path(__file__).parent.parent

SUPPORT = "Call DTypeLike Size Tensor TensorLike"
JAX_EXPORTS = "ShardedTable asarray checked shard_table"
ENGINE = "activations initial_tables updated_rows"
MODULES = {
    "src/opspec/errors.py": "OpError DTypeError FailedPreconditionError InvalidArgumentError OutOfRangeError ShapeError",
    "src/opspec/testing.py": "InconclusiveError ReferenceBound assert_accurate implements may_round only_if",
    "src/opspec/backend.py": "Adapter Backend Mode Program",
    "src/opspec/tpu_embedding.py": "Config Table Feature SGD Adagrad AdagradMomentum Adam FTRL DynamicRate config_from_tensorflow core embedding_cores queue_limit DeduplicationData PADDING tuple_mask",
    "src/opspec/portable.py": "unwidened",
    "runtimes/plugin.py": "BaseCall Deferred Writes",
    "runtimes/shapes.py": "Call DTypeLike ShapeDtype Size TensorLike",
    "runtimes/numpy/support.py": SUPPORT,
    "runtimes/jax/support.py": f"{SUPPORT} {JAX_EXPORTS}",
    "runtimes/tensorflow/support.py": SUPPORT,
    "runtimes/numpy/engine.py": ENGINE,
    "runtimes/jax/engine.py": f"{ENGINE} apply_gradients data_shapes",
    "runtimes/tensorflow/engine.py": ENGINE,
    "conformance/calls.py": "Call Earlier",
    "conformance/natives.py": "differs native only_if table",
    "conformance/recording.py": "Bench NotHere Recording SequenceRecording Source",
}

LIMITS = "* gradient_limits weight_limits weight_decay_factor multiply_weight_decay_factor_by_learning_rate"
CONSTRUCTORS = {
    "tpu_embedding.Config": "tables features * batch_size_per_tensor_core mode num_hosts num_tensor_cores sharding_strategy",
    "tpu_embedding.Table": "name vocabulary_size dimension optimizer num_features * combiner",
    "tpu_embedding.Feature": "table_id input_shape name",
    "tpu_embedding.DynamicRate": "tag",
    "tpu_embedding.SGD": f"learning_rate {LIMITS}",
    "tpu_embedding.Adagrad": f"learning_rate {LIMITS}",
    "tpu_embedding.Adam": f"learning_rate beta1 beta2 epsilon use_sum_inside_sqrt use_non_lazy_adam {LIMITS}",
    "tpu_embedding.AdagradMomentum": f"learning_rate momentum use_nesterov exponent beta2 epsilon {LIMITS}",
    "numpy.EmbeddingEngine": "config",
    "tensorflow.TPUEmbedding": "feature_config optimizer pipeline_execution_with_tensor_core",
    "tpu_embedding.FTRL": f"learning_rate l1 l2 lr_power beta multiply_linear_by_lr {LIMITS}",
    "backend.Backend": "name * title requires install support adapter namespace modes open_shapes variables exports environment ops package settings numpy_tensors constructor tpu_compiler",
    "backend.Mode": "name * value_rules traces open_shapes static_outputs narrows gradient effects calls_back sharded cost optional variables derivative batched symbolic joins audit",
    "backend.Program": "function * differentiate floating shapes",
    "backend.Adapter": "device",
    "testing.implements": "op backend * title where finite modes intermediates arithmetic overwrites_inputs contiguous limitations",
    "conformance.natives.native": "op title",
    "runtimes.plugin.BaseCall": "op name",
    "runtimes.plugin.Deferred": "tensor",
    "conformance.calls.Call": "op arguments context",
    "conformance.calls.Earlier": "position",
    "conformance.recording.Source": "op version call gradients",
    "conformance.recording.Recording": "name source arguments departs",
    "conformance.recording.SequenceRecording": "name source calls",
}

HOOKS = """
    native defaults from_host stack dtype shape constant values attr from_native narrow untraced
    __enter__ __exit__ binding result_class run is_tracing is_int defer data_decides enforce_shape
    over_ragged in_graphs leave_meshes_to_kernel on_host error
"""
MEMBERS = {
    "runtimes.plugin.BaseCall": HOOKS,
    "runtimes.plugin.Deferred": "dtype apply",
    "runtimes.shapes.ShapeDtype": "shape dtype",
    "backend.Adapter": "versions to_native to_numpy prepare definitions is_assertion to_sharded device_name context cache_in",
    "tpu_embedding.Config": "serialize parse combiners learning_rates",
    "numpy.EmbeddingEngine": "current as_default get_state set_state save load",
    "tensorflow.TPUEmbedding": "build enqueue dequeue apply_gradients embedding_tables",
    "conformance.recording.Bench": "sample",
}

SELECTION = "--op --seed --backend --mode --case --impl --device --timeout --where --finite --intermediates --arithmetic"
COMMANDS = {
    "opspec": "--version",
    "opspec init": "--package --backend",
    "opspec import": "--family",
    "opspec scaffold": "--op",
    "opspec schema": "",
    "opspec diff": "--release",
    "opspec check": "",
    "opspec generate": "--check",
    "opspec conform": f"{SELECTION} --profile --no-golden --shard --jobs --no-cache --json --junit --verbose --scheduler --changed --family",
    "opspec merge": "--json --junit --verbose",
    "opspec limitations": "",
    "opspec golden": "--op",
    "opspec golden verify": "--op --timeout",
    "opspec golden record": "--op --python --overwrite --timeout",
    "opspec golden freeze": "--op --count --seed --overwrite --timeout",
    "opspec golden pin": SELECTION,
    "opspec mutate": "--op --seed --sample --min-score --timeout",
    "opspec audit": "--op --seed --backend --json --timeout --update",
    "opspec tpu": "--op --topology --arg --profile --json",
    "opspec docs": "--out --report --audit --runtimes --tpu",
    "opspec test-backend": "--onnx --onnx-device --torch-device --torch-compile --torch-import --intermediates --arithmetic --limitations --json --junit --op --family --profile --seed --case --timeout --jobs --no-cache --verbose",
    "opspec scoreboard": "--runtime --out --op --family --profile --seed --case --timeout --jobs --no-cache --verbose",
}
PYTEST_FLAGS = "--opspec --opspec-op --opspec-backend --opspec-profile --opspec-seed --opspec-impl --opspec-where --opspec-finite --opspec-intermediates --opspec-arithmetic"
MODES = {
    "numpy": "eager numba",
    "torch": "eager grad export vmap compile compile-grad compile-dynamic vmap-grad forward second-grad",
    "jax": "eager jit vmap checked export grad eager-x64 jit-x64 grad-x64 tpu-lowering sharded sharded-grad export-symbolic strict strict-grad forward second-grad loop-grad",
    "tensorflow": "eager graph graph-dynamic xla xla-dynamic data grad graph-grad xla-grad autograph forward second-grad loop-grad vectorized vectorized-grad saved saved-grad",
}


def sets(lists):
    return {key: set(names.split()) for key, names in lists.items()}


def find(path):
    module, _, name = f"opspec.{path}".rpartition(".")
    if not hasattr(importlib.import_module(module), name):
        return importlib.import_module(f"{module}.{name}")
    return getattr(importlib.import_module(module), name)


def statements(path):
    """Read and not imported, since JAX and TensorFlow take seconds to load."""
    return ast.parse((ROOT / path).read_bytes()).body


def defined_in(path, name):
    (body,) = (node.body for node in statements(path) if getattr(node, "name", "") == name)
    methods = {node.name for node in body if isinstance(node, ast.FunctionDef)}
    return methods | {node.target.id for node in body if isinstance(node, ast.AnnAssign)}


def test_modules_export_the_promised_names():
    found = {
        path: set(ast.literal_eval(node.value))
        for path in MODULES
        for node in statements(path)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
    }
    assert found == sets(MODULES)
    assert set(BUILT_IN["jax"].exports) == set(JAX_EXPORTS.split())


@pytest.mark.parametrize("path", CONSTRUCTORS)
def test_a_constructor_keeps_its_arguments(path):
    parameters = inspect.signature(find(path)).parameters
    positional, _, keywords = (part.split() for part in CONSTRUCTORS[path].partition("*"))
    found = [name for name, each in parameters.items() if each.kind != each.KEYWORD_ONLY]
    assert found[: len(positional)] == positional
    assert set(keywords) <= set(parameters)


def test_classes_keep_their_members():
    assert not [
        f"{path}.{name}"
        for path, names in sets(MEMBERS).items()
        for name in names
        if not hasattr(find(path), name)
    ]
    assert {"open_size", "shaped"} <= defined_in("runtimes/tensorflow/support.py", "Call")
    assert {"array", "shape", "dtype", "__array__"} <= defined_in(
        "runtimes/jax/_sharded_table.py", "ShardedTable"
    )


def test_the_command_line_keeps_its_commands_and_flags():
    def flags(parser):
        options = {flag for action in parser._actions for flag in action.option_strings}
        yield parser.prog, options - {"-h", "--help"}
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for command in action.choices.values():
                    yield from flags(command)

    assert dict(flags(build_parser())) == sets(COMMANDS)
    plugin = (ROOT / "src/opspec/_pytest_plugin.py").read_text()
    assert set(re.findall(r'"(--[\w-]+)"', plugin)) == set(PYTEST_FLAGS.split())


def test_backends_keep_their_names_and_modes():
    assert ENTRY_POINT_GROUP == "opspec.backends"
    assert {name: {mode.name for mode in b.modes} for name, b in BUILT_IN.items()} == sets(MODES)
