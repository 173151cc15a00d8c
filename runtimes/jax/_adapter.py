"""Runs the conformance suite on JAX."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import jax
import numpy as np

from opspec.backend import Adapter, Mode, Program
from opspec.runtimes.jax._platforms import as_on_tpu
from opspec.runtimes.jax.support import ShardedTable, checked, shard_table

_SCRIPTS = {
    "eager": "print(call(*tensors))",
    "jit": "print(jax.jit(call)(*tensors))",
    "vmap": "print(jax.vmap(call)(*(np.stack([t, t]) for t in tensors)))",
    "checked": "print(ops.checked(call)(*tensors))",
    "export": "exported = jax.export.export(jax.jit(call))(*tensors)\nprint(jax.export.deserialize(exported.serialize()).call(*tensors))",
    "grad": "outputs, backward = jax.vjp(jax.jit(call), *tensors)\nprint(outputs, backward(jax.tree.map(np.ones_like, outputs)))",
}


_SETTINGS = {
    "tpu-lowering": "from opspec.runtimes.jax._platforms import as_on_tpu\n\nas_on_tpu(True).__enter__()\n",
    "sharded": '# Run with JAX_NUM_CPU_DEVICES=8.\nmesh = jax.make_mesh((jax.device_count(),), ("rows",))\n'
    "tensors = [ops.shard_table(t, mesh) if n in sharded else t for n, t in enumerate(tensors)]\n",
}


def _transform(mode: Mode) -> str:
    if mode.gradient:
        return "grad"
    return "jit" if mode.name in _SETTINGS else mode.name.removesuffix("-x64")


def _second_lane(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `function` under vmap beside a lane of zeros, which must not leak into it."""
    batched = jax.jit(jax.vmap(function, axis_size=2))  # A call may have no tensors.

    def run(*tensors: Any) -> Any:
        lanes = batched(*(np.stack([np.zeros_like(t), t]) for t in map(np.asarray, tensors)))
        return jax.tree.map(lambda output: jax.device_put(np.asarray(output)[1]), lanes)

    return run


def _with_gradients(program: Program) -> Callable[..., Any]:
    def run(cotangents: list[Any], *tensors: Any) -> Any:
        def of_sources(*sources: Any) -> Any:
            replaced = dict(zip(program.differentiate, sources, strict=True))
            outputs = program.function(
                *(replaced.get(n, tensor) for n, tensor in enumerate(tensors))
            )
            return program.floating(outputs), outputs

        _, backward, outputs = jax.vjp(
            of_sources, *(tensors[n] for n in program.differentiate), has_aux=True
        )
        return outputs, backward(cotangents)

    return jax.jit(run)


class JaxAdapter(Adapter):
    def __init__(self, device: str, quick: bool) -> None:
        super().__init__(device, quick)
        if quick and device == "cpu":
            flags = os.environ.get("XLA_FLAGS", "")
            os.environ["XLA_FLAGS"] = f"--xla_backend_optimization_level=0 {flags}"
        try:
            self._device = jax.devices(device)[0]
        except (RuntimeError, AssertionError) as error:
            raise RuntimeError(f"JAX finds no {device.upper()} on this machine: {error}") from error
        self._mesh = jax.sharding.Mesh(
            jax.devices(device), "rows", (jax.sharding.AxisType.Explicit,)
        )

    def versions(self) -> dict[str, str]:
        return {"jax": jax.__version__, "numpy": np.__version__}

    def device_name(self) -> str:
        return str(self._device.device_kind)

    @contextmanager
    def context(self, mode: Mode) -> Iterator[None]:
        with (
            jax.enable_x64(not mode.narrows),
            as_on_tpu(mode.name == "tpu-lowering"),
            jax.set_mesh(self._mesh) if mode.sharded else nullcontext(),
        ):
            yield

    def to_sharded(self, array: Any, mode: Mode) -> Any:
        table = shard_table(array, self._mesh)
        return table.array if table.array.shape == table.shape else table

    def to_native(self, array: Any, mode: Mode, variable: bool) -> Any:
        tensor = jax.device_put(array.copy())
        variable = variable and not mode.sharded
        return jax.new_ref(tensor) if variable and _transform(mode) in ("eager", "jit") else tensor

    def to_numpy(self, tensor: Any) -> Any:
        if not isinstance(tensor, jax.Array | jax.Ref | ShardedTable):
            raise TypeError
        return np.asarray(tensor[...] if isinstance(tensor, jax.Ref) else tensor)

    def prepare(self, program: Program, mode: Mode, tensors: Sequence[Any]) -> Callable[..., Any]:
        function = program.function
        match _transform(mode):
            case "jit":
                return jax.jit(function)
            case "vmap":
                return _second_lane(function)
            case "checked":
                return checked(function)
            case "export":
                exported = jax.export.export(jax.jit(function))(*tensors)
                return jax.jit(jax.export.deserialize(exported.serialize()).call)
            case "grad":
                return _with_gradients(program)
        return function

    def script(self, mode: Mode) -> str:
        settings = _SETTINGS.get(mode.name.removesuffix("-grad"), "")
        return f'import jax\n\njax.config.update("jax_enable_x64", {not mode.narrows})\n{settings}{_SCRIPTS[_transform(mode)]}'
