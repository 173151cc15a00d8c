"""The transformations that TensorFlow's modes are made of. Each one's source must run alone."""

from __future__ import annotations

import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from opspec.backend import Program
from opspec.runtimes.common._suite.steps import Function


def to_native(array: Any, variable: bool) -> Any:
    tensor = tf.constant(array.copy())
    return tf.Variable(tensor) if variable else tensor


def to_numpy(tensor: Any) -> Any:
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


def in_graph(function: Function, program: Program) -> Function:
    return tf.function(function, autograph=False)


def under_xla(function: Function, program: Program) -> Function:
    return tf.function(function, autograph=False, jit_compile=True)


def with_autograph(function: Function, program: Program) -> Function:
    # AutoGraph reads source code, so a script with this step must be run from a file.
    return tf.function(function)


def with_open_shapes(function: Any, program: Program) -> Function:
    traced: list[Any] = []

    def run(*arguments: Any) -> Any:
        if not traced:
            count = len(arguments) - len(program.shapes)
            cotangents = tf.nest.map_structure(
                lambda c: tf.TensorSpec([None] * c.shape.rank, c.dtype), arguments[:count]
            )
            dtypes = [tensor.dtype for tensor in arguments[count:]]
            specs = map(tf.TensorSpec, program.shapes, dtypes)
            traced.append(function.get_concrete_function(*cotangents, *specs))
        return traced[0](*arguments)

    return run


def in_dataset(function: Function, program: Program) -> Function:
    # A dataset needs at least one tensor, and a call with an empty list has none.
    mapped = tf.function(lambda _, *tensors: function(*tensors), autograph=False)
    return lambda *t: tf.data.Dataset.from_tensors((0, *t)).map(mapped).get_single_element()


def with_gradients(function: Function, program: Program) -> Function:
    def run(cotangents: list[Any], *tensors: Any) -> Any:
        sources = [tensors[n] for n in program.differentiate]
        with tf.GradientTape() as tape:
            tape.watch([source for source in sources if not isinstance(source, tf.Variable)])
            outputs = function(*tensors)
        gradients = tape.gradient(program.floating(outputs), sources, cotangents)
        if any(gradient is None for gradient in gradients):
            raise LookupError("the tape gives None as a gradient")
        return outputs, gradients

    return run


def with_tangents(function: Function, program: Program) -> Function:
    def run(tangents: list[Any], *tensors: Any) -> Any:
        sources = [tensors[n] for n in program.differentiate]
        with tf.autodiff.ForwardAccumulator(sources, tangents) as accumulator:
            outputs = function(*tensors)
        found = [accumulator.jvp(output) for output in program.floating(outputs)]
        if all(tangent is None for tangent in found):
            raise LookupError("the accumulator gives None as the tangent")
        return outputs, accumulator.jvp(program.floating(outputs), "zero")

    return run


def differentiated_again(function: Function, program: Program) -> Function:
    def run(cotangents: list[Any], tangents: list[Any], *tensors: Any) -> Any:
        sources = [*cotangents, *(tensors[n] for n in program.differentiate)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            outputs, gradients = function(cotangents, *tensors)
            gradients = list(map(tf.convert_to_tensor, gradients))
        return outputs, tape.gradient(gradients, sources, tangents, "zero")

    return run


def gradients_in_control_flow(function: Function, program: Program) -> Function:
    """Half of each gradient comes through two turns of a loop, and half through a branch."""

    def run(cotangents: list[Any], *tensors: Any) -> Any:
        # TensorFlow cannot take a float of one byte into a branch, so it goes as a float32.
        packed = [
            tf.cast(t, tf.float32) if t.dtype.is_floating and t.dtype.size == 1 else t
            for t in tensors
        ]

        def loss() -> Any:
            given = [
                p if p is t else tf.cast(p, t.dtype) for p, t in zip(packed, tensors, strict=True)
            ]
            pairs = zip(program.floating(function(*given)), cotangents, strict=True)
            terms = [tf.math.real(o * tf.math.conj(c)) for o, c in pairs]
            return tf.add_n([tf.cast(tf.reduce_sum(each), tf.float64) for each in terms])

        sources, zero = [tensors[n] for n in program.differentiate], tf.zeros([], tf.float64)
        with tf.GradientTape() as tape:
            tape.watch([source for source in sources if not isinstance(source, tf.Variable)])
            _, looped = tf.while_loop(
                lambda turn, _: turn < 2, lambda turn, total: (turn + 1, total + loss()), (0, zero)
            )
            total = looped / 4 + tf.cond(tf.random.uniform([]) < 2, loss, lambda: zero) / 2
        return function(*tensors), tape.gradient(total, sources, unconnected_gradients="zero")

    return run


def vectorized(function: Function, program: Program) -> Function:
    """Tensors come in two lanes, of which the last is the case. A variable is shared."""

    def run(*arguments: Any) -> Any:
        count = len(arguments) - len(program.shapes)

        def lane(number: Any) -> Any:
            tensors = [
                tensor if isinstance(tensor, tf.Variable) else tf.gather(tensor, number)
                for tensor in arguments[count:]
            ]
            found = function(*arguments[:count], *tensors)
            return tf.nest.map_structure(tf.convert_to_tensor, found)

        lanes = tf.vectorized_map(lane, tf.range(2))
        # A slice would take no more than eight dimensions.
        return tf.nest.map_structure(lambda both: tf.gather(both, 1), lanes)

    return run


def saved_and_loaded(function: Function, program: Program) -> Function:
    loaded: list[Any] = []

    def run(*tensors: Any) -> Any:
        if not loaded:
            module = tf.Module()
            module.run = tf.function(lambda *t: tf.nest.flatten(function(*t)), autograph=False)
            module.run.get_concrete_function(*tensors)
            with tempfile.TemporaryDirectory() as folder:
                tf.saved_model.save(module, folder)
                model = tf.saved_model.load(folder)
            traced = tf.function(function, autograph=False).get_concrete_function(*tensors)
            loaded.extend([model, traced.structured_outputs])
        return tf.nest.pack_sequence_as(loaded[1], loaded[0].run(*tensors))

    return run
