"""Runs the conformance suite on PyTorch."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np
import torch

from opspec.backend import Adapter, Array, Memory, Mode, Program
from opspec.runtimes.common._suite.steps import Function, Step, apply_steps, steps_source
from opspec.runtimes.torch._suite import steps as _steps
from opspec.runtimes.torch._suite.memory import TorchMemory, intercept_allocations

_STEPS: dict[str, tuple[Step, ...]] = {
    "eager": (),
    "grad": (_steps.with_gradients,),
    "export": (_steps.exported,),
    "vmap": (_steps.in_second_lane,),
    "compile": (_steps.compiled,),
    "compile-grad": (_steps.compiled, _steps.with_gradients),
    "compile-dynamic": (_steps.compiled_for_any_size,),
    "vmap-grad": (_steps.with_functional_gradients, _steps.in_second_lane),
    "forward": (_steps.with_tangents,),
    "second-grad": (_steps.differentiated_twice,),
}


class TorchAdapter(Adapter):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        if device == "gpu":
            if not torch.cuda.is_available():
                raise RuntimeError("PyTorch finds no GPU on this machine")
            torch.set_default_device("cuda")
        intercept_allocations("CUDA" if device == "gpu" else "CPU")

    def memory(self, poison: bool = True) -> Memory:
        return TorchMemory(poison)

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__), "numpy": np.__version__}

    def cache_in(self, folder: str) -> None:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", folder)  # The user's own cache stays.

    def device_name(self) -> str:
        return torch.cuda.get_device_name() if self.device == "gpu" else self.device

    def to_native(self, array: Array, mode: Mode, variable: bool) -> torch.Tensor:
        return _steps.to_native(array, variable)

    def is_mutable(self, tensor: object) -> bool:
        return True

    def to_numpy(self, tensor: object) -> Array:
        return _steps.to_numpy(tensor)

    def prepare(self, program: Program, mode: Mode, tensors: Sequence[torch.Tensor]) -> Function:
        return apply_steps(_STEPS[mode.name], program)

    def definitions(self, mode: Mode) -> str:
        steps = _STEPS[mode.name]
        others: list[Function] = [_steps.to_native, _steps.to_numpy]
        if mode.gradient:
            others.append(_steps.gradients_of)
        if _steps.compiled_for_any_size in steps:
            others.append(_steps.compiled)
        lines = [
            "import torch",
            "from opspec import errors",
            "from opspec.runtimes.torch import _arrays, _private\n",
            steps_source(steps, *others),
            *(['torch.set_default_device("cuda")'] if self.device == "gpu" else []),
        ]
        return "\n".join(lines)
