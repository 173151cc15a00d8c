"""ONNX's reference evaluator, behind ONNX's `Backend` interface."""

from __future__ import annotations

from onnx import ModelProto
from onnx.reference import ReferenceEvaluator

from opspec.conformance.tensors import Array

PACKAGE = "onnx"
SCRIPT = """from onnx.reference import ReferenceEvaluator
ReferenceEvaluator(model).run(None, inputs)"""


def supports_device(device: str) -> bool:
    return device == "CPU"


def run_model(model: ModelProto, inputs: list[Array], device: str) -> object:
    names = (each.name for each in model.graph.input)
    return ReferenceEvaluator(model).run(None, dict(zip(names, inputs, strict=True)))
