"""The transformations that JAX's modes are made of. Each one's source must run alone."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from opspec.backend import Program
from opspec.runtimes.common._suite.steps import Function
from opspec.runtimes.jax import support
from opspec.runtimes.jax._algorithms import platforms


def to_native(array: Any, variable: bool) -> Any:
    tensor = jax.device_put(array.copy())
    return jax.new_ref(tensor) if variable else tensor


def to_sharded(array: Any) -> Any:
    table = support.shard_table(array, jax.sharding.get_mesh())
    return table.array if table.array.shape == table.shape else table


def to_numpy(tensor: Any) -> Any:
    if not isinstance(tensor, jax.Array | jax.Ref | support.ShardedTable):
        raise TypeError
    return np.asarray(tensor[...] if isinstance(tensor, jax.Ref) else tensor)


def rows_mesh() -> Any:
    return jax.sharding.Mesh(jax.devices(), "rows", (jax.sharding.AxisType.Explicit,))


def jitted(function: Function, program: Program) -> Function:
    return jax.jit(function)


def checked(function: Function, program: Program) -> Function:
    return support.checked(function)


def as_on_tpu(function: Function, program: Program) -> Function:
    def run(*tensors: Any) -> Any:
        with platforms.as_on_tpu(True):
            return function(*tensors)

    return run


def with_strict_promotion(function: Function, program: Program) -> Function:
    def run(*arguments: Any) -> Any:
        with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
            return function(*arguments)

    return run


def in_second_lane(function: Function, program: Program) -> Function:
    """Runs `function` under vmap beside a lane of zeros, which must not leak into it."""
    batched = jax.jit(jax.vmap(function, axis_size=2))  # A call may have no tensors.

    def run(*tensors: Any) -> Any:
        lanes = batched(*(np.stack([np.zeros_like(t), t]) for t in map(np.asarray, tensors)))
        return jax.tree.map(lambda output: jax.device_put(np.asarray(output)[1]), lanes)

    return run


def exported(function: Function, program: Program) -> Function:
    """A size that `program.shapes` gives as text is symbolic."""
    loaded: list[Function] = []

    def run(*tensors: Any) -> Any:
        if not loaded:
            sizes = [
                ", ".join(s if type(s) is str else "_" for s in each) for each in program.shapes
            ]
            specs = jax.export.symbolic_args_specs(list(tensors), sizes) if tensors else []
            serialized = jax.export.export(jax.jit(function))(*specs).serialize()
            loaded.append(jax.jit(jax.export.deserialize(serialized).call))
        return loaded[0](*tensors)

    return run


def with_gradients(function: Function, program: Program) -> Function:
    def conjugated(tree: Any) -> Any:
        """JAX's complex cotangents and gradients are the conjugates of the suite's."""
        return jax.tree.map(lambda x: x.conj() if x.dtype.kind == "c" else x, tree)

    def run(cotangents: list[Any], *tensors: Any) -> Any:
        def of_sources(*sources: Any) -> Any:
            replaced = dict(zip(program.differentiate, sources, strict=True))
            outputs = function(*(replaced.get(n, tensor) for n, tensor in enumerate(tensors)))
            return program.floating(outputs), outputs

        sources = [tensors[n] for n in program.differentiate]
        _, backward, outputs = jax.vjp(of_sources, *sources, has_aux=True)
        return outputs, conjugated(backward(conjugated(cotangents)))

    return run


def with_tangents(function: Function, program: Program) -> Function:
    def run(tangents: list[Any], *tensors: Any) -> Any:
        def of_sources(*sources: Any) -> Any:
            replaced = dict(zip(program.differentiate, sources, strict=True))
            outputs = function(*(replaced.get(n, tensor) for n, tensor in enumerate(tensors)))
            return program.floating(outputs), outputs

        sources = [tensors[n] for n in program.differentiate]
        _, found, outputs = jax.jvp(of_sources, sources, tangents, has_aux=True)
        return outputs, found

    return run


def differentiated_again(function: Function, program: Program) -> Function:
    def run(cotangents: list[Any], tangents: list[Any], *tensors: Any) -> Any:
        def gradients(cotangents: list[Any], sources: list[Any]) -> Any:
            replaced = dict(zip(program.differentiate, sources, strict=True))
            outputs, found = function(
                cotangents, *(replaced.get(*pair) for pair in enumerate(tensors))
            )
            return list(found), outputs

        sources = [tensors[n] for n in program.differentiate]
        _, backward, outputs = jax.vjp(gradients, cotangents, sources, has_aux=True)
        by_cotangents, by_sources = backward(tangents)
        return outputs, [*by_cotangents, *by_sources]

    return run


def in_control_flow(function: Function, program: Program) -> Function:
    """The outputs come from the second turn of a scan, through a branch that the first does not take."""

    def run(*tensors: Any) -> Any:
        zeros = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(function, *tensors))

        def turn(tensors: Any, is_last: Any) -> Any:
            return tensors, jax.lax.cond(is_last, function, lambda *_: zeros, *tensors)

        _, both = jax.lax.scan(turn, tensors, np.array([False, True]))
        return jax.tree.map(lambda output: output[1], both)

    return run
