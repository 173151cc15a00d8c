"""Describes the outside runtimes that the built-in ops can be put to, without importing any.

Each is a `Backend` with one mode, whose functions are the native mappings. The modules here give
ONNX's `Backend` interface to runtimes that lack it. Each names its `PACKAGE`, and has a `SCRIPT`
that does the same without opspec: its last line runs `model` on `inputs`.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from opspec._base import installing
from opspec._base.backends import BUILT_IN
from opspec.backend import Backend, Mode

_NATIVES, _LIBRARIES = "opspec.conformance.builtin.natives", "opspec.conformance.builtin.libraries"
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
# What a device leaves to the CPU, or the compiler to eager mode, would pass without being checked.
_NO_FALLBACK = {"PYTORCH_ENABLE_MPS_FALLBACK": "0", "PYTORCH_ENABLE_XPU_FALLBACK": "0"}
_ONNX_BACKENDS = {
    "onnxruntime": "onnxruntime.backend",
    "openvino": f"{__name__}.in_openvino",
    "onnx.reference": f"{__name__}.in_reference",
}


@dataclass(frozen=True)
class Runtime:
    backend: Backend
    #: The modules and packages with its mappings. The first mapping of an op counts.
    mappings: tuple[str, ...]
    #: The dtypes that it gives indices and counts in, whichever integer dtype a spec names.
    index_dtypes: tuple[str, ...] = ()
    #: For a script: its first lines, how it makes a `{call}`, and how it reads a `{result}`.
    setup: str = ""
    call: str = "{call}"
    read: str = "np.asarray({result})"
    #: In its worker, as "module:function": what makes a call, and what writes a script for one.
    runner: str = ""
    scripter: str = ""


def environment_source(variables: dict[str, str]) -> str:
    lines = "".join(
        f'os.environ["{name}"] = {json.dumps(value)}\n' for name, value in variables.items()
    )
    return f"import os\n\n{lines}" if lines else ""


def _quiet(name: str) -> dict[str, str]:
    """Return the variable that turns off the telemetry of the runtime in `name`, or both if it is unknown."""
    packages = dict(zip(("onnxruntime", "openvino"), _NO_TELEMETRY, strict=True))
    own = packages.get(name.partition(".")[0])
    return {own: "1"} if own else {} if name == "onnx.reference" else _NO_TELEMETRY


def onnx_runtime(target: str, device: str = "CPU") -> Runtime:
    """`target` is "module" or "module:Class", or a runtime that opspec gives the interface to."""
    settings = {"OPSPEC_ONNX": _ONNX_BACKENDS.get(target, target), "OPSPEC_ONNX_DEVICE": device}
    backend = Backend(
        "onnx",
        title=target,
        requires="onnx",
        install=installing.ONNX,
        support="",
        adapter="opspec.conformance.onnx.adapter:OnnxAdapter",
        modes=(Mode("model", traces=True, variables=False, budget="eager"),),
        environment={"cpu": settings | _NO_TELEMETRY},
    )
    scripter = "opspec.conformance.onnx.adapter:script_of"
    return Runtime(
        backend, (f"{_NATIVES}.onnx",), setup=environment_source(_quiet(target)), scripter=scripter
    )


def torch_runtime(
    device: str = "cpu", compiler: str = "", imports: tuple[str, ...] = ()
) -> Runtime:
    """`compiler` is the name of a backend of `torch.compile`, or "module:function"."""
    mode = Mode("eager", variables=False, strided=True, budget="eager")
    settings = {
        "OPSPEC_TORCH_DEVICE": device,
        "OPSPEC_TORCH_COMPILER": compiler,
        "OPSPEC_TORCH_IMPORTS": " ".join(imports),
    }
    module, _, function = compiler.partition(":")
    setup = [f"import {name}" for name in ("torch", *imports, *([module] if function else []))]
    setup += [f"\ntorch.set_default_device({device!r})"] if device != "cpu" else []
    call = "{call}"
    if compiler:
        mode = Mode("compile", traces=True, variables=False, cost=2, budget="compiled-eager")
        named = f"{module}.{function}" if function else repr(compiler)
        call = f"torch.compile(lambda: {{call}}, backend={named}, fullgraph=True, dynamic=False)()"
    backend = replace(
        BUILT_IN["torch"],
        adapter="opspec.conformance.external.in_torch:DeviceAdapter",
        modes=(mode,),
        environment={"cpu": settings | _NO_TELEMETRY | _NO_FALLBACK},
    )
    return Runtime(
        backend,
        (f"{_NATIVES}.torch", f"{_LIBRARIES}.in_torch"),
        index_dtypes=("int64",),
        setup=environment_source(_NO_TELEMETRY if imports or compiler else {})
        + "\n".join(setup)
        + "\n",
        call=call,
        read="{result}.cpu()",
        runner="opspec.conformance.external.in_torch:run",
    )


def _framework(name: str, library: str, setup: str = "") -> Runtime:
    """Return a framework's own ops, called one at a time, with 64-bit dtypes."""
    backend = BUILT_IN[name]
    mode = next(m for m in backend.modes if not (m.narrows or m.traces or m.gradient))
    budget = "compiled-eager" if mode.cost == 2 else "eager"
    mode = replace(mode, variables=False, strided=False, budget=budget)  # type: ignore[arg-type]
    mappings = (f"{_NATIVES}.{name}", f"{_LIBRARIES}.{library}")
    return Runtime(
        replace(backend, modes=(mode,), numpy_tensors=False), mappings, ("int32", "int64"), setup
    )


def _on_scoreboard(target: str, name: str, title: str) -> Runtime:
    runtime, package = onnx_runtime(target), target.partition(".")[0]
    install = f"pip install {' '.join(dict.fromkeys(['onnx', package]))}"
    backend = replace(runtime.backend, name=name, title=title, requires=package, install=install)
    return replace(runtime, backend=backend)


#: The scoreboard's columns, by name.
SCOREBOARD = {
    runtime.backend.name: runtime
    for runtime in (
        _on_scoreboard("onnxruntime", "onnxruntime", "ONNX Runtime"),
        _on_scoreboard("openvino", "openvino", "OpenVINO"),
        _on_scoreboard("onnx.reference", "onnx-reference", "ONNX reference"),
        _framework("numpy", "in_scipy"),
        _framework("jax", "in_jax", 'import jax\n\njax.config.update("jax_enable_x64", True)\n'),
        _framework("tensorflow", "in_tensorflow"),
        torch_runtime(),
    )
}
