"""Every use of a TensorFlow API that is not public.

Nothing here fails at import. If a release renames something that only makes a call faster, the call
takes its plain path. Any other rename raises, in the one feature that needs it, an error that names it.
"""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.common.private_names import find, missing, require

_RECORD = "tensorflow.python.eager.record"
_VARIABLES = "tensorflow.python.ops.resource_variable_ops"

_eager_class = find("tensorflow:__internal__.EagerTensor")
#: The exact class of eager tensors, for fast paths. No tensor has it if those paths are closed.
EagerTensor: Any = (
    _eager_class
    if hasattr(_eager_class, "_shape_tuple") and hasattr(_eager_class, "_numpy")
    else type("NoTensor", (), {})
)


def known_sizes(tensor: Tensor) -> Any:
    """Return the static shape. For an eager tensor a TensorShape would cost more than a small op."""
    return tensor._shape_tuple() if type(tensor) is EagerTensor else tensor.shape


def host_view(tensor: Tensor) -> Any:
    """Return an eager tensor as a NumPy array, which may share its memory."""
    return tensor._numpy() if type(tensor) is EagerTensor else np.asarray(tensor)


def keep_autograph_out(function: Callable[..., object]) -> None:
    """Do what `do_not_convert` does, without its cost on every call."""
    vars(function)["autograph_info__"] = None


def under_xla() -> bool:
    """Only for choosing the faster lowering: a graph traced outside XLA may be compiled by it later."""
    if tf.executing_eagerly():
        return False
    enclosing = find("tensorflow:__internal__.get_enclosing_xla_context")
    return enclosing is not None and enclosing() is not None


def _enclosing_graphs() -> Iterator[tf.Graph]:
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while graph is not None:
        yield graph
        graph = getattr(graph, "outer_graph", None)


def vectorizing() -> bool:
    """Say whether `tf.vectorized_map` is tracing its function, where no shape may depend on data."""
    scopes = (graph.get_name_scope() for graph in _enclosing_graphs())
    return any(re.search(r"(^|/)loop_body(_\d+)?(/|$)", scope) for scope in scopes)


def saving() -> bool:
    """Say whether `tf.saved_model.save` is tracing."""
    in_save_context = find("tensorflow.python.saved_model.save_context:in_save_context")
    return in_save_context is not None and in_save_context()


def in_control_flow() -> bool:
    """Say whether the body of a loop or of a branch is being traced."""
    return any(getattr(graph, "is_control_flow_graph", False) for graph in _enclosing_graphs())


def on_cpu_or_else(on_cpu: Callable[[], Tensor], anywhere: Callable[[], Tensor]) -> Tensor:
    """Choose where the graph runs. XLA takes `anywhere` if it compiles the graph later."""
    switch = find("tensorflow:__internal__.execute_fn_for_device")
    return switch({"CPU": on_cpu}, anywhere) if switch else anywhere()


def may_differentiate() -> bool:
    """Say whether a derivative may be asked of what runs now. Of a graph it may be asked later."""
    recording = find(f"{_RECORD}:could_possibly_record")
    return recording is None or recording() or not tf.executing_eagerly()


def is_watched(tensors: list[Tensor]) -> bool:
    """Say whether a tape or a forward accumulator is known to follow one of these tensors."""
    kinds = find("tensorflow.python.ops.gradients_util:PossibleTapeGradientTypes")
    return kinds is not None and bool(kinds(tensors))


def can_record() -> bool:
    """Say whether `unrecorded` and `record` work, and warn if they do not."""
    needed = (f"{_RECORD}:{name}" for name in ("stop_recording", "record_operation"))
    if lacking := next((name for name in needed if find(name) is None), None):
        warnings.warn(missing(lacking, "Listing each row once in a gradient"), stacklevel=2)
    return lacking is None


def unrecorded() -> Any:
    """Return a context that tapes and forward accumulators do not see into. A graph keeps its edges."""
    return find(f"{_RECORD}:stop_recording")() if can_record() else contextlib.nullcontext()


def record(
    result: Tensor,
    sources: list[Tensor],
    backward: Callable[[Any], Any],
    forward: Callable[..., Any],
) -> None:
    """Tell tapes and forward accumulators that `result`, made `unrecorded`, comes from `sources`."""
    if can_record():
        record_operation = find(f"{_RECORD}:record_operation")
        record_operation(
            "Opspec", [result], sources, backward, lambda *tangents: [forward(*tangents)]
        )


def replace_gradient(result: Tensor, backward: Callable[[Any], Any]) -> None:
    """In a graph, give the op that made `result` another gradient by its first input.

    Unlike `tf.custom_gradient` this leaves no mark on the op. So a copy of it, in a SavedModel or in a
    vectorized graph, has the op's own gradient.
    """
    if not tf.executing_eagerly():
        others = [None] * (len(result.op.inputs) - 1)
        result.op._gradient_function = lambda _, incoming: [backward(incoming), *others]


def watch(variable: tf.Variable) -> None:
    """Make tapes and graphs note a variable, as they do only when it is read by its own methods."""
    if accessed := find(f"{_VARIABLES}:variable_accessed"):
        accessed(variable)
    else:
        tf.gather(variable, tf.zeros([0], tf.int32))


def held_by(handle: Tensor) -> tuple[tf.DType, tf.TensorShape] | None:
    """Return the dtype and the shape of the variable behind a handle, if the handle knows them."""
    data = require(f"{_VARIABLES}:get_eager_safe_handle_data", "Reading a variable's handle")(
        handle
    )
    if data is None or not data.is_set or len(data.shape_and_type) != 1:
        return None
    return tf.as_dtype(data.shape_and_type[0].dtype), tf.TensorShape(data.shape_and_type[0].shape)


def parts_of(value: Any) -> list[tf.Variable] | None:
    """Return the variables of a sharded or partitioned variable. TensorFlow exports neither class."""
    if hasattr(value, "_get_partitions"):
        return list(value)
    parts = getattr(value, "variables", None)
    return list(parts) if isinstance(parts, list | tuple) and hasattr(value, "shape") else None


def untracked_variable(value: Any, **settings: object) -> tf.Variable:
    """Make a variable. While a function is traced, `tf.Variable` refuses on any but the first call."""
    variable = require(f"{_VARIABLES}:ResourceVariable", "The TPU embedding engine")
    return variable(value, trainable=False, **settings)


_KERAS = find("keras.src.saving.keras_saveable:KerasSaveable") or object


class Saved(find("tensorflow:__internal__.tracking.AutoTrackable") or tf.Module, _KERAS):  # type: ignore[misc, valid-type]
    """An object that chooses its children in a checkpoint, and that a Keras model's files include."""

    def _saved_variables(self) -> dict[str, Any]:
        raise NotImplementedError

    def _checkpointed(self) -> dict[str, Any]:
        """Return the children that a checkpoint has and a SavedModel has not."""
        raise NotImplementedError

    def _trackable_children(self, save_type: str = "checkpoint", **options: Any) -> dict[str, Any]:
        children = super()._trackable_children(save_type, **options) | self._saved_variables()
        return children | self._checkpointed() if save_type == "checkpoint" else children

    def _lookup_dependency(self, name: str, cached_dependencies: Any = None) -> Any:
        return (cached_dependencies or self._trackable_children()).get(name)

    def _obj_type(self) -> str:
        return "Operation"  # The plainest kind that Keras knows.


def keras_variable(variable: tf.Variable, path: str) -> Any:
    """Return a Keras variable that shares the memory of one of TensorFlow's."""
    keras_class = require("keras:Variable", "Listing tables among a Keras model's weights")
    if isinstance(variable, keras_class):
        return variable

    # Keras would copy what an initializer gives, and refuses a plain value while it infers shapes.
    class Shared(keras_class):  # type: ignore[misc, valid-type]
        def _initialize_with_initializer(self, initializer: object) -> None:
            self._value = variable

    shared = Shared(
        lambda *_, **__: variable,
        tuple(variable.shape),
        variable.dtype.name,
        trainable=False,
        autocast=False,
        name=path.rpartition("/")[2],
    )
    shared._path = path
    return shared


def op_definition(name: str) -> Any:
    """Return the registry's record of a raw op, or None if there is no such op."""
    return require("tensorflow.python.framework.op_def_registry:get", "Drafting a spec")(name)


def uses_onednn() -> bool | None:
    """Say whether oneDNN's kernels are on, which by default depends on the CPU. None if unknown."""
    is_enabled = find("tensorflow.python.util._pywrap_util_port:IsMklEnabled")
    return None if is_enabled is None else bool(is_enabled())
