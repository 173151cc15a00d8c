"""ONNX backends and `torch.compile` backends, some with a planted fault."""

import os
import time

import numpy as np
from onnx.backend.base import Backend, BackendRep
from onnx.reference import ReferenceEvaluator


class Prepared(BackendRep):
    def __init__(self, model, change):
        self.model, self.change = model, change

    def run(self, inputs, **kwargs):
        names = [each.name for each in self.model.graph.input]
        outputs = ReferenceEvaluator(self.model).run(None, dict(zip(names, inputs, strict=True)))
        return self.change({node.op_type for node in self.model.graph.node}, inputs, outputs)


class Right(Backend):
    @classmethod
    def prepare(cls, model, device="CPU", **kwargs):
        return Prepared(model, cls.change)

    @classmethod
    def supports_device(cls, device):
        return device == "CPU"

    @staticmethod
    def change(nodes, inputs, outputs):
        return outputs


class Faulty(Right):
    """Each op has a fault of its own."""

    @staticmethod
    def change(nodes, inputs, outputs):
        x = inputs[0]
        if "Softmax" in nodes and x.dtype == np.float32:
            return [outputs[0] * np.float32(1.001)]
        if "TopK" in nodes and x.dtype.kind == "f" and np.isnan(x).any():
            return [outputs[0], outputs[1] + 1]  # Also in the rows that ONNX does not leave open.
        if "OneHot" in nodes:
            return [outputs[0][None]]
        if "ScatterND" in nodes and x.dtype == np.float16:
            raise IndexError("list index out of range")
        return outputs


class Dying(Right):
    @staticmethod
    def change(nodes, inputs, outputs):
        if "MatMul" in nodes and inputs[0].dtype == np.float16 and inputs[0].ndim == 2:
            os._exit(3)
        if "Softmax" in nodes and not os.path.exists("has-hung"):
            os.mkdir("has-hung")
            time.sleep(60)
        return outputs


class OnlyFloat32:
    """It has no `prepare`, and its methods need an instance."""

    def run_model(self, model, inputs, device):
        if inputs[0].dtype != np.float32:
            raise TypeError(f"{inputs[0].dtype} is not supported")
        return Right.prepare(model).run(inputs)


class OnlyEmpty(Right):
    @staticmethod
    def change(nodes, inputs, outputs):
        if outputs[0].size:
            raise NotImplementedError
        return outputs


def compiles_right(graph, examples):
    return graph.forward


def compiles_wrong_at_last(graph, examples):
    """Its fault shows only after dynamo's usual limit on recompilations."""
    compiles_wrong_at_last.count = getattr(compiles_wrong_at_last, "count", 0) + 1
    if compiles_wrong_at_last.count <= 8:
        return graph.forward
    return lambda *tensors: [output * 1.25 for output in graph.forward(*tensors)]


def compiles_wrong(graph, examples):
    return lambda *tensors: [output * 1.25 for output in graph.forward(*tensors)]
