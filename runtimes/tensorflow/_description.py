"""Describes the TensorFlow backend and its modes, without importing TensorFlow."""

from dataclasses import replace

from opspec.backend import Backend, Mode

_UNDER_XLA = "tf.function(lambda {tensors}: {call}, jit_compile=True)({tensors})"
_BY_TAPE = """def gradient({tensors}):
    with tf.GradientTape() as tape:
        tape.watch({source})
        y = {call} * cotangent
    return tf.nest.map_structure(tf.convert_to_tensor, tape.gradient(y, {source}))
"""

_GRAPH = Mode(
    "graph",
    value_rules="assert",
    traces=True,
    effects=True,
    calls_back=True,
    cost=1,
    budget="other",
)
_GRAPH_PURE = replace(_GRAPH, effects=False)
_GRAPH_OPTIONAL = replace(_GRAPH_PURE, optional=True, cost=2)
_GRAPH_OPTIONAL_GRAD = replace(_GRAPH_OPTIONAL, gradient=True)
# Lanes whose sizes their data decides cannot be stacked.
_VECTORIZED = replace(_GRAPH_OPTIONAL, name="vectorized", batched=True, static_outputs=True)
_XLA = Mode(
    "xla",
    value_rules="compiled",
    traces=True,
    static_outputs=True,
    effects=True,
    cost=2,
    joins=True,
    foreign=False,
    budget="other",
)
_XLA_PURE = replace(_XLA, effects=False)
_MODES = (
    Mode("eager", effects=True, budget="eager", audit="{}"),
    _GRAPH,
    replace(_GRAPH_PURE, name="graph-dynamic", open_shapes=True, variables=False),
    replace(_XLA, budget="compiled", audit="{} under XLA", audit_code=_UNDER_XLA),
    replace(_XLA_PURE, name="xla-dynamic", open_shapes=True, variables=False),
    replace(_GRAPH_PURE, name="data", cost=2, variables=False),
    Mode("grad", gradient=True, audit="{}", audit_code=_BY_TAPE + "gradient({tensors})"),
    replace(
        _GRAPH_PURE,
        name="graph-grad",
        open_shapes=True,
        variables=False,
        gradient=True,
        cost=2,
    ),
    replace(
        _XLA_PURE,
        name="xla-grad",
        budget="compiled-gradient",
        gradient=True,
        audit="{} under XLA",
        audit_code=_BY_TAPE + "tf.function(gradient, jit_compile=True)({tensors})",
    ),
    replace(_GRAPH_OPTIONAL, name="autograph"),
    Mode("forward", gradient=True, derivative="forward", optional=True, cost=2),
    replace(_GRAPH_OPTIONAL_GRAD, name="second-grad", derivative="second"),
    replace(_GRAPH_OPTIONAL_GRAD, name="loop-grad"),
    _VECTORIZED,
    replace(_VECTORIZED, name="vectorized-grad", gradient=True),
    replace(_GRAPH_OPTIONAL, name="saved", foreign=False),
    replace(_GRAPH_OPTIONAL_GRAD, name="saved-grad", foreign=False),
)
_SUMMARIES = {
    "eager": "One op at a time",
    "graph": "In a `tf.function`",
    "graph-dynamic": "In a `tf.function`, with unknown sizes",
    "xla": "With `jit_compile=True`",
    "xla-dynamic": "With `jit_compile=True` and unknown sizes",
    "data": "Inside `tf.data.Dataset.map`",
    "grad": "With its gradient",
    "graph-grad": "With its gradient, in a `tf.function`",
    "xla-grad": "With its gradient, under XLA",
    "autograph": "In a `tf.function` with AutoGraph on",
    "forward": "Differentiated in forward mode",
    "second-grad": "Differentiated twice",
    "loop-grad": "Differentiated inside a loop and a branch",
    "vectorized": "Under `tf.vectorized_map`",
    "vectorized-grad": "With its gradient, under `tf.vectorized_map`",
    "saved": "Saved as a SavedModel and loaded",
    "saved-grad": "With its gradient, after saving and loading",
}

BACKEND = Backend(
    name="tensorflow",
    title="TensorFlow",
    requires="tensorflow",
    install="pip install 'tensorflow>=2.20' 'numpy<2.6'",
    support="opspec.runtimes.tensorflow.support",
    namespace="opspec.runtimes.tensorflow._array_api",
    portable_wrapper="opspec.runtimes.tensorflow._array_api.array:on_tensors",
    adapter="opspec.runtimes.tensorflow._suite.adapter:TensorFlowAdapter",
    foreign="opspec.runtimes.tensorflow._binding.foreign",
    open_shapes=True,
    variables=True,
    modes=tuple(replace(mode, summary=_SUMMARIES[mode.name]) for mode in _MODES),
    environment={"cpu": {"CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "3"}},
    settings=("XLA_FLAGS", "TF_XLA_FLAGS", "TF_ENABLE_", "ONEDNN_", "DNNL_"),
    constructor=("import tensorflow as tf", "tf.constant({values}, tf.{dtype})"),
)
