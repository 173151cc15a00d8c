"""Runs the conformance suite on TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from opspec.backend import Adapter, Array, Mode, Program
from opspec.runtimes.common._suite.steps import Function, Step, apply_steps, steps_source
from opspec.runtimes.tensorflow._private import uses_onednn
from opspec.runtimes.tensorflow._suite import steps as _steps
from opspec.runtimes.tensorflow._suite.steps import (
    in_graph,
    under_xla,
    with_gradients,
    with_open_shapes,
)

_STEPS: dict[str, tuple[Step, ...]] = {
    "eager": (),
    "graph": (in_graph,),
    "graph-dynamic": (in_graph, with_open_shapes),
    "xla": (under_xla,),
    "xla-dynamic": (under_xla, with_open_shapes),
    "data": (_steps.in_dataset,),
    "grad": (with_gradients,),
    "graph-grad": (with_gradients, in_graph, with_open_shapes),
    "xla-grad": (with_gradients, under_xla),
    "autograph": (_steps.with_autograph,),
    "forward": (_steps.with_tangents,),
    "second-grad": (with_gradients, _steps.differentiated_again, in_graph),
    "loop-grad": (_steps.gradients_in_control_flow, in_graph),
    "vectorized": (_steps.vectorized, in_graph),
    "vectorized-grad": (with_gradients, _steps.vectorized, in_graph),
    "saved": (_steps.saved_and_loaded,),
    "saved-grad": (_steps.saved_and_loaded, with_gradients),
}


class TensorFlowAdapter(Adapter):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        tf.get_logger().setLevel("ERROR")
        # A failure's script sets this too, so that it gets the same kernels on another CPU.
        if (is_on := uses_onednn()) is not None:
            os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(is_on))

    def versions(self) -> dict[str, str]:
        return {"tensorflow": tf.__version__, "numpy": np.__version__}

    def to_native(self, array: Array, mode: Mode, variable: bool) -> tf.Tensor | tf.Variable:
        return _steps.to_native(array, variable)

    def is_mutable(self, tensor: object) -> bool:
        return isinstance(tensor, tf.Variable)

    def to_numpy(self, tensor: object) -> Array:
        return _steps.to_numpy(tensor)

    def prepare(
        self, program: Program, mode: Mode, tensors: Sequence[tf.Tensor | tf.Variable]
    ) -> Function:
        return apply_steps(_STEPS[mode.name], program)

    def definitions(self, mode: Mode) -> str:
        source = steps_source(_STEPS[mode.name], _steps.to_native, _steps.to_numpy)
        return f"import tensorflow as tf\n\n{source}"

    def is_assertion(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.InvalidArgumentError)
