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

_IN_JIT = "import jax\njax.jit(lambda {tensors}: {call})({tensors})"
_BY_GRAD = "import jax\njax.grad(lambda {source}: ({call} * cotangent).sum())({source})"

_EAGER = Mode("eager", narrows=True, effects=True, cost=2, budget="other")
_JIT = Mode(
    "jit",
    value_rules="compiled",
    traces=True,
    static_outputs=True,
    narrows=True,
    effects=True,
    cost=2,
    joins=True,
    budget="other",
)
_JIT_PURE = replace(_JIT, effects=False, variables=False)
_JIT_OPTIONAL = replace(_JIT_PURE, optional=True, joins=False)
_JIT_OPTIONAL_GRAD = replace(_JIT_OPTIONAL, gradient=True)
_MODES = (
    replace(_EAGER, budget="compiled-eager"),
    replace(_JIT, budget="main-compiled", audit="{}", audit_code=_IN_JIT),
    replace(_JIT_PURE, name="vmap"),
    replace(_JIT_PURE, name="checked", value_rules="raise", joins=False),
    replace(_JIT_PURE, name="export", foreign=False),
    replace(
        _JIT_PURE,
        name="grad",
        gradient=True,
        budget="compiled-gradient",
        audit="{}",
        audit_code=_BY_GRAD,
    ),
    replace(_EAGER, name="eager-x64", narrows=False),
    replace(_JIT, name="jit-x64", narrows=False),
    replace(_JIT_PURE, name="grad-x64", narrows=False, gradient=True),
    replace(_JIT_PURE, name="tpu-lowering", variables=True),
    replace(_JIT, name="sharded", sharded=True, variables=False),
    replace(_JIT_PURE, name="sharded-grad", sharded=True, gradient=True),
    replace(_JIT_OPTIONAL, name="export-symbolic", symbolic=True, foreign=False),
    replace(_JIT_OPTIONAL, name="strict"),
    replace(_JIT_OPTIONAL_GRAD, name="strict-grad"),
    replace(_JIT_OPTIONAL_GRAD, name="forward", derivative="forward"),
    replace(_JIT_OPTIONAL_GRAD, name="second-grad", derivative="second"),
    replace(_JIT_OPTIONAL_GRAD, name="loop-grad"),
)
_SUMMARIES = {
    "eager": "One op at a time, with 32-bit dtypes",
    "jit": "Under `jax.jit`",
    "vmap": "Under `jax.vmap`",
    "checked": "Compiled inside `opspec.jax.checked`, so that bad values raise",
    "export": "Through `jax.export`, serialized and loaded",
    "grad": "With its gradient",
    "eager-x64": "One op at a time, with 64-bit dtypes",
    "jit-x64": "Under `jax.jit`, with 64-bit dtypes",
    "grad-x64": "With its gradient, with 64-bit dtypes",
    "tpu-lowering": "The code for a TPU, run on this device",
    "sharded": "With its table spread over 8 devices",
    "sharded-grad": "With its gradient, over 8 devices",
    "export-symbolic": "Exported with a symbol for each size that may vary",
    "strict": "With implicit promotion set to raise",
    "strict-grad": "With its gradient, and implicit promotion set to raise",
    "forward": "Differentiated in forward mode",
    "second-grad": "Differentiated twice",
    "loop-grad": "Differentiated inside a loop and a branch",
}

BACKEND = Backend(
    name="jax",
    title="JAX",
    requires="jax",
    install="pip install 'jax>=0.9' flatbuffers",
    support="opspec.runtimes.jax.support",
    namespace="jax.numpy",
    portable_wrapper="opspec.runtimes.jax._binding.portable:compiled",
    adapter="opspec.runtimes.jax._suite.adapter:JaxAdapter",
    foreign="opspec.runtimes.jax._binding.foreign",
    exports=("ShardedTable", "asarray", "checked", "shard_table"),
    variables=True,
    modes=tuple(replace(mode, summary=_SUMMARIES[mode.name]) for mode in _MODES),
    # With one platform named, JAX fails without it and never falls back to the CPU.
    environment={
        "cpu": {**WITHOUT_TPU, "JAX_NUM_CPU_DEVICES": "8"},
        # JAX would take most of the memory at once, and leave too little for PyTorch's worker.
        "gpu": {**WITHOUT_TPU, "JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        "tpu": {"JAX_PLATFORMS": "tpu"},
    },
    settings=("XLA_FLAGS", "JAX_"),
    constructor=("import jax.numpy as jnp", "jnp.array({values}, jnp.{dtype})"),
    tpu_compiler="opspec.runtimes.jax._suite.tpu_compiler",
)
