"""Describes the JAX backend and its modes, without importing JAX."""

from dataclasses import replace

from opspec.backend import Backend, Mode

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

_EAGER = Mode("eager", narrows=True, effects=True, cost=2)
_JIT = Mode(
    "jit",
    value_rules="compiled",
    traces=True,
    static_outputs=True,
    narrows=True,
    effects=True,
    cost=2,
    joins=True,
)
_JIT_PURE = replace(_JIT, effects=False, variables=False)
_JIT_OPTIONAL = replace(_JIT_PURE, optional=True, joins=False)
_JIT_OPTIONAL_GRAD = replace(_JIT_OPTIONAL, gradient=True)

BACKEND = Backend(
    name="jax",
    title="JAX",
    requires="jax",
    install="pip install 'jax>=0.9' flatbuffers",
    support="opspec.runtimes.jax.support",
    adapter="opspec.runtimes.jax._adapter:JaxAdapter",
    exports=("ShardedTable", "asarray", "checked", "shard_table"),
    variables=True,
    modes=(
        _EAGER,
        replace(_JIT, audit="{}"),
        replace(_JIT_PURE, name="vmap"),
        replace(_JIT_PURE, name="checked", value_rules="raise", joins=False),
        replace(_JIT_PURE, name="export"),
        replace(_JIT_PURE, name="grad", gradient=True, audit="{}"),
        replace(_EAGER, name="eager-x64", narrows=False),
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
    constructor=("import jax.numpy as jnp", "jnp.array({values}, jnp.{dtype})"),
    tpu_compiler="opspec.runtimes.jax._tpu_compiler",
)
