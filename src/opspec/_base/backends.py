"""The built-in backends, and those that other packages add through an entry point."""

from __future__ import annotations

from dataclasses import replace

from opspec._base.diagnostics import UsageError
from opspec.backend import Backend, Mode

ENTRY_POINT_GROUP = "opspec.backends"

# libtpu asks a cloud metadata server about its host unless it is told these.
WITHOUT_TPU = {
    "JAX_PLATFORMS": "cpu",
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_LOG_DIR": "disabled",
    # Compiling takes no chip, so one process need not lock out the others.
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "1",
}


def install_command(extra: str) -> str:
    return f"pip install 'opspec[{extra}]' (in a clone of opspec: pip install '.[{extra}]')"


_JAX_EAGER = Mode("eager", narrows=True, effects=True, cost=2)
_JIT = Mode(
    "jit",
    value_rules="compiled",
    traces=True,
    static_outputs=True,
    narrows=True,
    effects=True,
    cost=2,
)
_JIT_PURE = replace(_JIT, effects=False, variables=False)
_JIT_OPTIONAL = replace(_JIT_PURE, optional=True)
_JIT_OPTIONAL_GRAD = replace(_JIT_OPTIONAL, gradient=True)
_GRAPH = Mode("graph", value_rules="assert", traces=True, effects=True, cost=1)
_GRAPH_PURE = replace(_GRAPH, effects=False)
_GRAPH_OPTIONAL = replace(_GRAPH_PURE, optional=True, cost=2)
_GRAPH_OPTIONAL_GRAD = replace(_GRAPH_OPTIONAL, gradient=True)
# Lanes whose sizes their data decides cannot be stacked.
_VECTORIZED = replace(_GRAPH_OPTIONAL, name="vectorized", batched=True, static_outputs=True)
_XLA = Mode("xla", value_rules="compiled", traces=True, static_outputs=True, effects=True, cost=2)
_XLA_PURE = replace(_XLA, effects=False)

BUILT_IN = {
    "numpy": Backend(
        name="numpy",
        title="NumPy",
        requires="numpy",
        install="pip install numpy",
        support="opspec.runtimes.numpy.support",
        adapter="opspec.runtimes.numpy._adapter:NumPyAdapter",
    ),
    "jax": Backend(
        name="jax",
        title="JAX",
        requires="jax",
        install=install_command("jax"),
        support="opspec.runtimes.jax.support",
        adapter="opspec.runtimes.jax._adapter:JaxAdapter",
        exports=("ShardedTable", "asarray", "checked", "shard_table"),
        variables=True,
        modes=(
            _JAX_EAGER,
            _JIT,
            replace(_JIT_PURE, name="vmap"),
            replace(_JIT_PURE, name="checked", value_rules="raise"),
            replace(_JIT_PURE, name="export"),
            replace(_JIT_PURE, name="grad", gradient=True),
            replace(_JAX_EAGER, name="eager-x64", narrows=False),
            replace(_JIT, name="jit-x64", narrows=False),
            replace(_JIT_PURE, name="grad-x64", narrows=False, gradient=True),
            replace(_JIT_PURE, name="tpu-lowering", variables=True),
            replace(_JIT, name="sharded", sharded=True, variables=False),
            replace(_JIT_PURE, name="sharded-grad", sharded=True, gradient=True),
            replace(_JIT_OPTIONAL, name="export-symbolic", symbolic=True),
            replace(_JIT_OPTIONAL, name="strict"),
            replace(_JIT_OPTIONAL_GRAD, name="strict-grad"),
            replace(_JIT_OPTIONAL_GRAD, name="forward", derivative="forward"),
            replace(_JIT_OPTIONAL_GRAD, name="second-grad", derivative="second"),
            replace(_JIT_OPTIONAL_GRAD, name="loop-grad"),
        ),
        # With one platform named, JAX fails without it and never falls back to the CPU.
        environment={
            "cpu": {**WITHOUT_TPU, "JAX_NUM_CPU_DEVICES": "8"},
            "gpu": {**WITHOUT_TPU, "JAX_PLATFORMS": "cuda"},
            "tpu": {"JAX_PLATFORMS": "tpu"},
        },
        settings=("XLA_FLAGS", "JAX_"),
    ),
    "tensorflow": Backend(
        name="tensorflow",
        title="TensorFlow",
        requires="tensorflow",
        install=install_command("tensorflow"),
        support="opspec.runtimes.tensorflow.support",
        adapter="opspec.runtimes.tensorflow._adapter:TensorFlowAdapter",
        open_shapes=True,
        variables=True,
        modes=(
            Mode("eager", effects=True),
            _GRAPH,
            replace(_GRAPH_PURE, name="graph-dynamic", open_shapes=True, variables=False),
            _XLA,
            replace(_XLA_PURE, name="xla-dynamic", open_shapes=True, variables=False),
            replace(_GRAPH_PURE, name="data", cost=2, variables=False),
            Mode("grad", gradient=True),
            replace(
                _GRAPH_PURE,
                name="graph-grad",
                open_shapes=True,
                variables=False,
                gradient=True,
                cost=2,
            ),
            replace(_XLA_PURE, name="xla-grad", gradient=True),
            replace(_GRAPH_OPTIONAL, name="autograph"),
            Mode("forward", gradient=True, derivative="forward", optional=True, cost=2),
            replace(_GRAPH_OPTIONAL_GRAD, name="second-grad", derivative="second"),
            replace(_GRAPH_OPTIONAL_GRAD, name="loop-grad"),
            _VECTORIZED,
            replace(_VECTORIZED, name="vectorized-grad", gradient=True),
            replace(_GRAPH_OPTIONAL, name="saved"),
            replace(_GRAPH_OPTIONAL_GRAD, name="saved-grad"),
        ),
        environment={"cpu": {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"}},
        settings=("XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_", "ONEDNN_", "DNNL_"),
    ),
}


def plug_ins(name: str | None = None) -> list[Backend]:
    from importlib.metadata import entry_points  # Slow to import, and most runs do not need it.

    backends = []
    for point in (p for p in entry_points(group=ENTRY_POINT_GROUP) if name in (None, p.name)):
        try:
            backend = point.load()
        except Exception as error:
            raise UsageError(f"the plug-in {point.value} cannot be loaded: {error!r}") from None
        if not isinstance(backend, Backend) or backend.name != point.name:
            raise UsageError(f"the plug-in {point.value} must be a Backend named {point.name!r}")
        backends.append(backend)
    return [backend for backend in backends if backend.name not in BUILT_IN]


def find_backend(name: str) -> Backend | None:
    return BUILT_IN.get(name) or next(iter(plug_ins(name=name)), None)
