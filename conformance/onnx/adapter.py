"""Runs mappings to ONNX on a module or class that has ONNX's `Backend` interface."""

from __future__ import annotations

import importlib.metadata
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from opspec.backend import Adapter, Array, Mode, Program
from opspec.conformance.onnx.graph import Value
from opspec.conformance.onnx.models import Model
from opspec.conformance.protocol import Request
from opspec.conformance.running.worker.server import Worker

_ENTRIES = ("prepare", "run_model")


def _has_interface(value: object) -> bool:
    return any(callable(getattr(value, name, None)) for name in _ENTRIES)


def _load(target: str) -> tuple[Any, str]:
    """Return the backend, and Python that makes it as `backend`."""
    found, (module, _, name) = pkgutil.resolve_name(target), target.partition(":")
    if not (name or _has_interface(found)):
        classes = {n: v for n, v in vars(found).items() if inspect.isclass(v) and _has_interface(v)}
        own = [n for n, v in classes.items() if v.__module__.startswith(module)]
        if len(own) == 1:
            return _load(f"{module}:{own[0]}")
    if not _has_interface(found):
        raise RuntimeError(
            f"{target} has neither prepare nor run_model; name a class as MODULE:CLASS"
        )
    entries = [getattr(found, each, None) for each in _ENTRIES]
    if inspect.isclass(found) and any(
        inspect.isfunction(each) and "self" in inspect.signature(each).parameters
        for each in entries
    ):
        found, name = found(), f"{name}()"
    return (
        found,
        f"import {module}\n\nbackend = {module}.{name}" if name else f"import {module} as backend",
    )


def _version(target: str, backend: object) -> tuple[str, str]:
    """Return the name and the version of the package that the backend comes in."""
    package = getattr(backend, "PACKAGE", target.partition(":")[0].partition(".")[0])
    try:
        return package, importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return package, str(getattr(sys.modules.get(package), "__version__", 0))


def _as_declared(output: Any, declared: np.dtype[Any]) -> Any:
    """NumPy lacks the narrow floats, so a runtime may give their bits as unsigned integers."""
    is_bits = (
        declared.type.__module__ != np.__name__
        and getattr(output, "dtype", None) == f"u{declared.itemsize}"
    )
    return output.view(declared) if is_bits else output


def _traced(program: Program, tensors: Sequence[Array]) -> tuple[Model, bool]:
    """Return the mapping's model, and whether it gives several outputs."""
    outputs = program.function(*(Value(array, n) for n, array in enumerate(tensors)))
    is_several = isinstance(outputs, list | tuple)
    return Model(list(outputs) if is_several else [outputs]), is_several


class OnnxAdapter(Adapter):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        # OpenVINO then takes its stub. Older releases know no variable that turns this off.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        self._target, self._device = os.environ["OPSPEC_ONNX"], os.environ["OPSPEC_ONNX_DEVICE"]
        self._backend, self._loading = _load(self._target)
        if not getattr(self._backend, "supports_device", lambda _: True)(self._device):
            raise RuntimeError(f"{self._target} does not support the device {self._device!r}")
        self._prepares = hasattr(self._backend, "prepare")

    def versions(self) -> dict[str, str]:
        return dict([_version(self._target, self._backend), ("onnx", onnx.__version__)])

    def device_name(self) -> str:
        return self._device

    def to_native(self, array: Array, mode: Mode, variable: bool) -> Array:
        return array

    def to_numpy(self, tensor: object) -> Array:
        if not hasattr(tensor, "__array__"):
            raise TypeError
        return np.asarray(tensor)

    def prepare(self, program: Program, mode: Mode, tensors: Sequence[Array]) -> Callable[..., Any]:
        model, is_several = _traced(program, tensors)
        backend, proto, device = self._backend, model.proto, self._device
        names = [each.name for each in proto.graph.output]
        prepared = backend.prepare(proto, device) if self._prepares else None
        # The base class has a `prepare` that only checks the model.
        self._prepares = prepared is not None

        def run(*arrays: Array) -> object:
            inputs = [arrays[position] for position in model.inputs.values()]
            outputs = (
                backend.run_model(proto, inputs, device)
                if prepared is None
                else prepared.run(inputs)
            )
            outputs = [outputs[name] for name in names] if isinstance(outputs, Mapping) else outputs
            if len(outputs) == len(names):
                outputs = list(map(_as_declared, outputs, model.dtypes))
            return outputs if is_several or len(outputs) != 1 else outputs[0]

        return run

    def script(self, program: Program, tensors: Sequence[Array]) -> str:
        """Return Python that leaves the call's outputs in `result`. A backend of ours is written out."""
        model, is_several = _traced(program, tensors)
        loading, given = self._loading, "list(inputs.values())"
        call = f"backend.prepare(model, {self._device!r}).run({given})"
        if hasattr(self._backend, "PACKAGE") and self._target.startswith("opspec."):
            loading, call = self._backend.SCRIPT.format(device=self._device).rsplit("\n", 1)
        elif not self._prepares:
            call = f"backend.run_model(model, {given}, {self._device!r})"
        head = f"from onnx import helper, numpy_helper\n{loading}"
        lines = [head, "", model.source(), f"result = {call}"]
        if narrow := [n for n, d in enumerate(model.dtypes) if d.type.__module__ != np.__name__]:
            lines.append("result = list(result)")
            lines += [
                f"result[{n}] = result[{n}].view(ml_dtypes.{model.dtypes[n]})" for n in narrow
            ]
        if not is_several:
            lines.append("result = result[0]")
        return "\n".join(lines)


def script_of(worker: Worker, request: Request) -> str:
    assert isinstance(worker.adapter, OnnxAdapter)
    return worker.adapter.script(worker.program(request), request.tensors)
