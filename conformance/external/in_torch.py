"""Runs PyTorch's own operators on any device, or under any backend of `torch.compile`."""

from __future__ import annotations

import functools
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import torch

from opspec._base.declarations import LEFT_OUT
from opspec.backend import Adapter, Array, Mode, Program
from opspec.conformance.audit.in_worker import mapping_of
from opspec.conformance.natives import NoCounterpart
from opspec.conformance.protocol import Reply, Request
from opspec.conformance.running.worker.server import Worker
from opspec.runtimes.torch._arrays import from_numpy, to_numpy

_LARGEST_BUFFER = 1 << 26


class _Views:
    """Gives a call tensors with any strides. It sees no stray write, which takes a known allocator."""

    def __init__(self, device: str) -> None:
        self._device = device

    def place(
        self, array: Array, title: str, strides: Sequence[int] | None = None, offset: int = 0
    ) -> torch.Tensor:
        if strides is None:
            return from_numpy(array, "cpu").to(self._device)
        places = offset + np.tensordot(np.array(strides, int), np.indices(array.shape), 1)
        if (size := int(places.max(initial=offset)) + 1) > _LARGEST_BUFFER:
            raise MemoryError
        buffer = np.zeros(size, array.dtype)
        buffer[places] = array
        return self.place(buffer, title).as_strided(array.shape, tuple(strides), offset)

    def run(self, function: Callable[..., Any], *arguments: object) -> Any:
        return function(*arguments)

    def overruns(self) -> list[str]:
        return []


def _compiler(name: str) -> Callable[..., Any]:
    if ":" in name:
        return pkgutil.resolve_name(name)
    try:
        return importlib.import_module("torch._dynamo").lookup_backend(name)
    except Exception:
        known = ", ".join(torch.compiler.list_backends(()))
        raise RuntimeError(f"torch.compile has no backend {name!r}; it has {known}") from None


class DeviceAdapter(Adapter):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._plug_ins = os.environ["OPSPEC_TORCH_IMPORTS"].split()
        for name in self._plug_ins:
            importlib.import_module(name)
        self._device, compiler = (
            os.environ["OPSPEC_TORCH_DEVICE"],
            os.environ["OPSPEC_TORCH_COMPILER"],
        )
        self._compiler = _compiler(compiler) if compiler else None
        try:
            from_numpy(np.zeros(1, np.float32), "cpu").to(self._device).cpu()
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise RuntimeError(f"PyTorch cannot use the device {self._device!r}: {cause}") from None
        self.is_plain = self._device == "cpu" and not compiler

    def versions(self) -> dict[str, str]:
        versions = {torch.__name__: str(torch.__version__)}
        for name in self._plug_ins:
            versions[name] = str(getattr(sys.modules[name], "__version__", 0))
        return versions

    def device_name(self) -> str:
        return self._device

    def context(self, mode: Mode) -> AbstractContextManager[object]:
        """What a mapping makes, such as a mask, is on the device too."""
        return nullcontext() if self._device == "cpu" else torch.device(self._device)

    def memory(self, poison: bool = True) -> _Views:
        return _Views(self._device)

    def to_native(self, array: Array, mode: Mode, variable: bool) -> torch.Tensor:
        return from_numpy(array, "cpu").to(self._device)

    def to_numpy(self, tensor: object) -> Array:
        return to_numpy(tensor.cpu() if isinstance(tensor, torch.Tensor) else tensor)

    def prepare(self, program: Program, mode: Mode, tensors: Sequence[Any]) -> Callable[..., Any]:
        """Dynamo runs a function eagerly after some recompilations, after a break in its graph, and
        where it is told to hide errors or is turned off. So each signature starts afresh, and a result
        counts only if what the compiler made has run.
        """
        if not (mode.traces and (compiler := self._compiler)):
            return program.function
        runs: list[None] = []

        def counted(graph: object, examples: object) -> Callable[..., Any]:
            compiled = compiler(graph, examples)

            def run_compiled(*arguments: object) -> object:
                runs.append(None)
                return compiled(*arguments)

            return run_compiled

        torch.compiler.reset()
        optimized = torch.compile(program.function, backend=counted, fullgraph=True, dynamic=False)

        def run_optimized(*arguments: object) -> object:
            runs.clear()
            try:
                outputs = optimized(*arguments)
            except Exception as error:
                raise getattr(error, "inner_exception", error) from None
            if not runs:
                raise NoCounterpart("torch.compile gave the backend nothing to compile")
            return outputs

        return run_optimized


@functools.cache
def _without_guards(target: str) -> str:
    """Return the target of a copy of a mapping that has no `only_if`, which is what its script has."""
    mapping, module = mapping_of(None, target), ModuleType(f"mapping{len(sys.modules)}")
    sys.modules[module.__name__] = module
    exec(mapping.source, vars(module))
    return f"{module.__name__}:{mapping.name}"


def run(worker: Worker, request: Request) -> Reply:
    """Make a call. A guard may read values, so guards run on the CPU, and never on what is under test."""
    assert isinstance(worker.adapter, DeviceAdapter)
    if worker.adapter.is_plain:
        return worker.run(request)
    try:
        worker.program(request).function(*(from_numpy(each, "cpu") for each in request.tensors))
    except Exception as error:  # What else the CPU refuses, a device may yet take.
        if LEFT_OUT in str(error):
            return Reply(raised=worker.raised(error, request.target))
    return worker.run(replace(request, target=_without_guards(request.target)))
