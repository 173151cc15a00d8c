"""Runs the conformance suite on PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from opspec.backend import Adapter, Mode, Program
from opspec_torch.arrays import from_numpy, to_numpy


class TorchAdapter(Adapter):
    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}

    def to_native(self, array: Any, mode: Mode, variable: bool) -> Any:
        return from_numpy(array)

    def to_numpy(self, tensor: Any) -> Any:
        if not isinstance(tensor, torch.Tensor):
            raise TypeError
        return to_numpy(tensor)

    def prepare(self, program: Program, mode: Mode, tensors: Sequence[Any]) -> Callable[..., Any]:
        def with_gradients(cotangents: list[Any], *tensors: Any) -> Any:
            sources = [tensors[n].requires_grad_() for n in program.differentiate]
            outputs = program.function(*tensors)
            return outputs, torch.autograd.grad(program.floating(outputs), sources, cotangents)

        return with_gradients if mode.gradient else program.function
