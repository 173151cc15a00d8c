"""Runs the conformance suite on TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from opspec.backend import Adapter, Mode, Program


def _with_gradients(program: Program) -> Callable[..., Any]:
    def run(cotangents: list[Any], *tensors: Any) -> Any:
        sources = [tensors[n] for n in program.differentiate]
        with tf.GradientTape() as tape:
            tape.watch([source for source in sources if not isinstance(source, tf.Variable)])
            outputs = program.function(*tensors)
        gradients = tape.gradient(program.floating(outputs), sources, cotangents)
        if any(gradient is None for gradient in gradients):
            raise LookupError("the tape gives None as a gradient")
        return outputs, gradients

    return run


def _in_dataset(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*tensors: Any) -> Any:
        # A dataset needs at least one tensor, and a call with an empty list has none.
        return tf.data.Dataset.from_tensors((0, *tensors)).map(mapped).get_single_element()

    mapped = tf.function(lambda _, *tensors: function(*tensors), autograph=False)
    return run


class TensorFlowAdapter(Adapter):
    def __init__(self, device: str, quick: bool) -> None:
        super().__init__(device, quick)
        tf.get_logger().setLevel("ERROR")

    def versions(self) -> dict[str, str]:
        return {"tensorflow": tf.__version__, "numpy": np.__version__}

    def to_native(self, array: Any, mode: Mode, variable: bool) -> Any:
        tensor = tf.constant(array.copy())
        return (
            tf.Variable(tensor)
            if variable and not mode.open_shapes and mode.name != "data"
            else tensor
        )

    def to_numpy(self, tensor: Any) -> Any:
        if isinstance(tensor, tf.IndexedSlices):
            dense = np.zeros(tensor.dense_shape.numpy(), tensor.dtype.as_numpy_dtype)
            rows = tensor.indices.numpy()
            if not ((rows >= 0) & (rows < len(dense))).all():
                raise IndexError(f"a gradient lists rows that the table lacks: {rows}")
            np.add.at(dense, rows, tensor.values.numpy())
            return dense
        if not isinstance(tensor, tf.Tensor | tf.Variable):
            raise TypeError
        return np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype)

    def prepare(self, program: Program, mode: Mode, tensors: Sequence[Any]) -> Callable[..., Any]:
        function = _with_gradients(program) if mode.gradient else program.function
        if mode.name == "data":
            return _in_dataset(function)
        if not mode.traces:
            return function
        compiled = tf.function(function, autograph=False, jit_compile=mode.name.startswith("xla"))
        if not mode.open_shapes:
            return compiled
        specs = [
            tf.TensorSpec(shape, tensor.dtype)
            for shape, tensor in zip(program.shapes, tensors, strict=True)
        ]
        traced: list[Any] = []

        def run(*arguments: Any) -> Any:
            if not traced:
                leading = (
                    [[tf.TensorSpec([None] * c.shape.rank, c.dtype) for c in arguments[0]]]
                    if mode.gradient
                    else []
                )
                traced.append(compiled.get_concrete_function(*leading, *specs))
            return traced[0](*arguments)

        return run

    def script(self, mode: Mode) -> str:
        lines = ["import tensorflow as tf", "", "tensors = [tf.constant(t) for t in tensors]"]
        if mode.traces:
            specs = (
                ", [tf.TensorSpec([None] * t.ndim, t.dtype) for t in tensors]" * mode.open_shapes
            )
            lines.append(
                f"call = tf.function(call{specs}, jit_compile={mode.name.startswith('xla')})"
            )
        if not mode.gradient:
            return "\n".join([*lines, "print(call(*tensors))"])
        taped = [
            "with tf.GradientTape() as tape:",
            "    tape.watch(tensors)",
            "    outputs = call(*tensors)",
        ]
        return "\n".join([*lines, *taped, "print(outputs, tape.gradient(outputs, tensors))"])

    def is_assertion(self, error: Exception) -> bool:
        return isinstance(error, tf.errors.InvalidArgumentError)
