"""OpenVINO, behind ONNX's `Backend` interface. By default it may compute float32 in bfloat16."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import openvino
from onnx import ModelProto, helper

from opspec.conformance.tensors import Array

PACKAGE = "openvino"
SCRIPT = """import sys

sys.modules["openvino_telemetry"] = None
import openvino

core = openvino.Core()
core.compile_model(core.read_model(model.SerializeToString()), "{device}", {{"EXECUTION_MODE_HINT": "ACCURACY"}})(inputs).to_tuple()"""


@functools.cache
def _core() -> Any:
    return openvino.Core()


def supports_device(device: str) -> bool:
    return device == "CPU" or device in _core().available_devices


class Prepared:
    def __init__(self, model: ModelProto, device: str) -> None:
        graph = model.graph
        # Its Python API takes and gives arrays of NumPy's own dtypes alone.
        for each in (*graph.input, *graph.output):
            dtype = np.dtype(helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type))
            if dtype.type.__module__ != np.__name__:
                raise NotImplementedError(f"its Python API has no arrays of {dtype.name}")
        self._names = [each.name for each in graph.input]
        loaded = _core().read_model(model.SerializeToString())
        self._compiled = _core().compile_model(loaded, device, {"EXECUTION_MODE_HINT": "ACCURACY"})

    def run(self, inputs: list[Array]) -> tuple[Array, ...]:
        return self._compiled(dict(zip(self._names, inputs, strict=True))).to_tuple()


prepare = Prepared
