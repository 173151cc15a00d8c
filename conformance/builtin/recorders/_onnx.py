"""Runs one ONNX op on ONNX Runtime."""

from __future__ import annotations

import os
from typing import Any

# ONNX Runtime reads this as it is imported, and would otherwise report its use to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime

from opspec.conformance.tensors import Array


def onnx_version() -> str:
    return f"onnxruntime {onnxruntime.__version__}"


def run_onnx(op: str, inputs: dict[str, Array], outputs: int, **attrs: Any) -> list[Array]:
    make, names = onnx.helper, [f"output{n}" for n in range(outputs)]
    typed = [
        make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in inputs.items()
    ]
    node, results = (
        make.make_node(op, list(inputs), names, **attrs),
        map(make.make_empty_tensor_value_info, names),
    )
    graph = make.make_graph([node], op, typed, list(results))
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 18)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    ).run(None, inputs)
