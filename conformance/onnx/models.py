"""Makes a model of a mapping's outputs, and the code that makes the same model without opspec.

A model gets the lowest opset that has its nodes and their dtypes, so that a runtime which lags behind
ONNX still loads most models. ONNX's own checker and shape inference must accept it: a runtime is
never blamed for a model that is not valid.
"""

from __future__ import annotations

import onnx
from onnx import helper, numpy_helper

from opspec.conformance.natives import NoCounterpart
from opspec.conformance.onnx.graph import BASE_OPSET, Node, Value, element_type, op
from opspec.conformance.running.execution.scripts import array_source, numbers_source
from opspec.conformance.tensors import Array

_REFUSALS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError)
_SCRIPT = """inputs = {inputs}
constants = {constants}
nodes = [
{nodes}
]
graph = helper.make_graph(
    nodes,
    "case",
    [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in inputs.items()],
    [helper.make_tensor_value_info(*each) for each in {outputs}],
    [numpy_helper.from_array(x, n) for n, x in constants.items()],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", {opset})], ir_version={ir})"""


def _arrays_source(arrays: dict[str, Array]) -> str:
    lines = "".join(f'    "{name}": {array_source(array)},\n' for name, array in arrays.items())
    return f"{{\n{lines}}}" if lines else "{}"


class Model:
    """Raises NoCounterpart if ONNX refuses it in every opset."""

    def __init__(self, outputs: list[Value]) -> None:
        #: By name, the place of each input among the call's tensors.
        self.inputs: dict[str, int] = {}
        self._examples: dict[str, Array] = {}
        self._constants: dict[str, Array] = {}
        self._nodes: dict[Node, tuple[list[str], list[str]]] = {}
        self._outputs: list[str] = []
        for value in outputs:
            is_own = value.node and self._name(value) not in self._outputs
            self._outputs.append(self._name(value if is_own else op.Identity(value)))
        self.proto = self._in_lowest_opset()
        types = (each.type.tensor_type.elem_type for each in self.proto.graph.output)
        #: Those of the outputs.
        self.dtypes = list(map(helper.tensor_dtype_to_np_dtype, types))

    def _name(self, value: Value) -> str:
        """Return a value's name, once all that it needs is in the graph."""
        if node := value.node:
            if node not in self._nodes:
                reads = [self._name(each) if each else "" for each in node.inputs]
                while reads and not reads[-1]:
                    reads.pop()
                count = sum(len(writes) for _, writes in self._nodes.values())
                self._nodes[node] = reads, [f"y{count + n}" for n in range(node.outputs)]
            return self._nodes[node][1][value.number]
        assert value.array is not None
        if value.position is None:
            self._constants[name := f"c{len(self._constants)}"] = value.array
        else:
            self._examples[name := f"x{value.position}"] = value.array
            self.inputs[name] = value.position
        return name

    def _in_lowest_opset(self) -> onnx.ModelProto:
        graph = helper.make_graph(
            [helper.make_node(n.type, *names, **n.attributes) for n, names in self._nodes.items()],  # type: ignore[arg-type]
            "case",
            [
                helper.make_tensor_value_info(name, element_type(x.dtype.name), x.shape)
                for name, x in self._examples.items()
            ],
            list(map(helper.make_empty_tensor_value_info, self._outputs)),
            [numpy_helper.from_array(array, name) for name, array in self._constants.items()],
        )
        first = max(BASE_OPSET, *(node.opset for node in self._nodes))
        problem = f"it has no opset {first}"
        for opset in range(first, onnx.defs.onnx_opset_version() + 1):
            imports = [helper.make_opsetid("", opset)]
            version = helper.find_min_ir_version_for(imports, ignore_unknown=True)
            model = helper.make_model(graph, opset_imports=imports, ir_version=version)
            try:
                model = onnx.shape_inference.infer_shapes(model, True, True, True)
                onnx.checker.check_model(model)
            except _REFUSALS as refusal:
                problem = " ".join(str(refusal).split())
                continue
            del model.graph.value_info[:]
            return model
        raise NoCounterpart(f"ONNX refuses the model: {problem[:200]}")

    def source(self) -> str:
        """Return Python that makes `model`, and the `inputs` that it was traced with."""
        nodes = [
            f"    helper.make_node({node.type!r}, {reads}, {writes}"
            + "".join(f", {k}={numbers_source(v)}" for k, v in node.attributes.items())
            + "),"
            for node, (reads, writes) in self._nodes.items()
        ]
        outputs = [
            (
                each.name,
                each.type.tensor_type.elem_type,
                [
                    d.dim_value if d.HasField("dim_value") else None
                    for d in each.type.tensor_type.shape.dim
                ],
            )
            for each in self.proto.graph.output
        ]
        return _SCRIPT.format(
            inputs=_arrays_source(self._examples),
            constants=_arrays_source(self._constants),
            nodes="\n".join(nodes),
            outputs=outputs,
            opset=self.proto.opset_import[0].version,
            ir=self.proto.ir_version,
        )
