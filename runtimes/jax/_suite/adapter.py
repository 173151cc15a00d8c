"""Runs the conformance suite on JAX."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import jax
import numpy as np

from opspec.backend import Adapter, Array, Mode, Program
from opspec.runtimes.common._suite.steps import Function, Step, apply_steps, steps_source
from opspec.runtimes.jax._suite import steps as _steps
from opspec.runtimes.jax._suite.steps import jitted, with_gradients

_STEPS: dict[str, tuple[Step, ...]] = {
    "eager": (),
    "jit": (jitted,),
    "vmap": (_steps.in_second_lane,),
    "checked": (_steps.checked,),
    "export": (_steps.exported,),
    "grad": (with_gradients, jitted),
    "eager-x64": (),
    "jit-x64": (jitted,),
    "grad-x64": (with_gradients, jitted),
    "tpu-lowering": (jitted, _steps.as_on_tpu),
    "sharded": (jitted,),
    "sharded-grad": (with_gradients, jitted),
    "export-symbolic": (_steps.exported,),
    "strict": (jitted, _steps.with_strict_promotion),
    "strict-grad": (with_gradients, jitted, _steps.with_strict_promotion),
    "forward": (_steps.with_tangents, jitted),
    "second-grad": (with_gradients, _steps.differentiated_again, jitted),
    "loop-grad": (_steps.in_control_flow, with_gradients, jitted),
}


class JaxAdapter(Adapter):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        try:
            self._device = jax.devices(device)[0]
        except (RuntimeError, AssertionError) as error:
            raise RuntimeError(f"JAX finds no {device.upper()} on this machine: {error}") from error
        self._mesh = _steps.rows_mesh()

    def versions(self) -> dict[str, str]:
        return {"jax": jax.__version__, "numpy": np.__version__}

    def cache_in(self, folder: str) -> None:
        if not jax.config.values["jax_compilation_cache_dir"]:  # The user's own cache stays.
            jax.config.update("jax_compilation_cache_dir", folder)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

    def device_name(self) -> str:
        return str(self._device.device_kind)

    @contextmanager
    def context(self, mode: Mode) -> Iterator[None]:
        mesh = jax.set_mesh(self._mesh) if mode.sharded else nullcontext()
        with jax.enable_x64(not mode.narrows), mesh:
            yield

    def to_sharded(self, array: Array, mode: Mode) -> jax.Array:
        return _steps.to_sharded(array)

    def to_native(self, array: Array, mode: Mode, variable: bool) -> jax.Array:
        return _steps.to_native(array, variable)

    def is_mutable(self, tensor: object) -> bool:
        return isinstance(tensor, jax.Ref)

    def to_numpy(self, tensor: object) -> Array:
        return _steps.to_numpy(tensor)

    def prepare(self, program: Program, mode: Mode, tensors: Sequence[jax.Array]) -> Function:
        return apply_steps(_STEPS[mode.name], program)

    def definitions(self, mode: Mode) -> str:
        on_mesh: list[Function] = [_steps.rows_mesh, _steps.to_sharded] if mode.sharded else []
        lines = [
            "import jax",
            "from opspec.runtimes.jax import support",
            "from opspec.runtimes.jax._algorithms import platforms\n",
            steps_source(_STEPS[mode.name], _steps.to_native, _steps.to_numpy, *on_mesh),
            f'jax.config.update("jax_enable_x64", {not mode.narrows})',
            *(["jax.set_mesh(rows_mesh())"] if mode.sharded else []),
        ]
        return "\n".join(lines)
