"""Reads a spec's outputs."""

from __future__ import annotations

from dataclasses import replace

from opspec.codegen.language import building, functions
from opspec.codegen.language.expressions import DTYPE, FLOAT, RUN, Expr, Form, Stage
from opspec.codegen.language.scopes import Scope
from opspec.codegen.model import (
    Accuracy,
    AccuracyKind,
    Dimension,
    Formula,
    Input,
    Output,
    ShapePattern,
)
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.formulas import (
    FormulaReader,
    of_type,
    static_condition,
)
from opspec.codegen.reading.yaml_nodes import Mapping, Node, Scalar


def read_output(
    read: FormulaReader, key: Scalar, node: Node, scope: Scope, inputs: list[Input]
) -> Output:
    read.is_name(key, in_scope=False)
    found = read.record(node, spec_keys.OUTPUT, key)
    kind = read.choice(found.get("kind"), "kind", spec_keys.OUTPUT_KINDS, "tensor")
    for name in ("accuracy",) if "in_place" in found else ("dtype", "shape", "accuracy"):
        if kind == "tensor" and found and name not in found:
            read.note(key, f"an output needs the key {name!r}: {spec_keys.OUTPUT.optional[name]}")
    for name in ("dtype", "shape", "for", "in_place", "unspecified_where", "zero_sign"):
        if kind != "tensor" and name in found:
            read.note(found[name], f"{name!r} is for tensors; a {kind} output has none")
    loop, scope = read.loop(found.get("for"), scope)
    pattern = read.pattern(found.get("shape"), scope) if kind == "tensor" else None
    accuracy = _accuracy(read, found.get("accuracy"), scope)
    if kind != "tensor" and accuracy.kind in (
        AccuracyKind.DERIVED,
        AccuracyKind.ULPS,
        AccuracyKind.PROPERTY,
    ):
        read.note(
            found["accuracy"], f"this accuracy is for tensors; a {kind} output is exact or opaque"
        )
    if read.choice(found.get("nonfinite"), "nonfinite", spec_keys.SAME_OR_ANY, "same") == "any":
        accuracy = replace(accuracy, any_nonfinite=True)
    if "exact_if" in found:
        if accuracy.kind not in (AccuracyKind.DERIVED, AccuracyKind.ULPS, AccuracyKind.SUM):
            read.note(found["exact_if"], "'exact_if' goes with derived, ulps or terms")
        exact_if = read.formula(found["exact_if"], scope, static_condition)
        accuracy = replace(accuracy, exact_if=exact_if)
    if read.choice(found.get("zero_sign"), "zero_sign", spec_keys.SAME_OR_ANY, "same") == "any":
        accuracy = replace(accuracy, any_zero_sign=True)
    if where := read.formula(found.get("unspecified_where"), scope, _on_values):
        if accuracy.property:
            problem = "a property judges the whole output; let it pass over those elements itself"
            read.note(found["unspecified_where"], problem)
        accuracy = replace(accuracy, unspecified_where=where)
    dtype = read.formula(found.get("dtype"), scope, of_type(DTYPE))
    shape = _shape_expression(pattern) if pattern else None
    doc = read.text(found.get("doc"))
    output = Output(key.text, doc, kind, dtype, pattern, shape, loop, accuracy)
    return _in_place(read, output, found, scope, inputs) if "in_place" in found else output


def _on_values(expr: Expr) -> Expr:
    if (test := functions.condition(expr)).stage != Stage.VALUES:
        raise functions.Mistyped("expected a condition on a tensor's values, such as 'x == 0'")
    return test


def _in_place(
    read: FormulaReader, output: Output, found: dict[str, Node], scope: Scope, inputs: list[Input]
) -> Output:
    """Return the output with the dtype and shape of the input that it overwrites."""
    by_name = {tensor.name: tensor for tensor in inputs}
    for key in found.keys() & {"dtype", "shape", "for"}:
        read.note(found[key], f"an output in place has the form of its input; remove {key!r}")
    if not (tensor := by_name.get(read.choice(found["in_place"], "input", by_name))):
        return output
    if tensor.optional or tensor.is_list or tensor.kind == "nested" or tensor.ragged:
        read.note(found["in_place"], "an input that is written is one tensor, and not optional")
        return output
    if tensor.sharded:
        read.note(found["in_place"], "an input that is written cannot be 'sharded'")
    if (symbol := scope.symbols[tensor.name]).role != "input":
        return output
    whole = Expr(Form.NAME, symbol.type, symbol.stage, tensor.name)
    dtype = Formula(tensor.type_variable or f"dtype({tensor.name})", building.call("dtype", whole))
    shape = _shape_expression(tensor.shape)
    return replace(output, dtype=dtype, pattern=tensor.shape, shape=shape, in_place=tensor.name)


def _accuracy(read: FormulaReader, node: Node | None, scope: Scope) -> Accuracy:
    if not isinstance(node, Mapping):
        return Accuracy(AccuracyKind(read.choice(node, "accuracy", spec_keys.ACCURACIES, "exact")))
    found = read.record(node, spec_keys.ACCURACY)
    if len(found) > 1 or not node.entries:
        read.note(node, "an accuracy has just one of the keys 'terms', 'ulps' and 'property'")
    if "ulps" in found:
        return Accuracy(AccuracyKind.ULPS, ulps=read.formula(found["ulps"], scope, of_type(FLOAT)))
    if "property" in found:
        if not (name := read.text(found["property"])).isidentifier():
            read.note(found["property"], f"'property' is {spec_keys.ACCURACY.optional['property']}")
        return Accuracy(AccuracyKind.PROPERTY, property=name)
    return Accuracy(AccuracyKind.SUM, read.formula(found.get("terms"), scope, _number_or_none))


def _number_or_none(expr: Expr) -> Expr:
    of_type(FLOAT)(expr._replace(type=expr.type.required()))
    return expr


def _shape_expression(pattern: ShapePattern) -> Expr:
    def concatenate(dims: tuple[Dimension, ...]) -> Expr:
        parts: list[Expr] = []
        for dim in dims:
            if dim.is_run:
                parts.append(dim.size.expr)
            else:
                sizes = parts.pop().args if parts and parts[-1].form == Form.LIST else ()
                parts.append(functions.node(Form.LIST, RUN, None, *sizes, dim.size.expr))
        result = parts[0] if parts else functions.node(Form.LIST, RUN, None)
        for part in parts[1:]:
            result = functions.node(Form.BINARY, RUN, "+", result, part)
        return result

    shapes = [concatenate(dims) for dims in pattern.branches]
    return (
        functions.node(Form.IF, RUN, None, pattern.condition.expr, *shapes)
        if pattern.condition
        else shapes[0]
    )
