"""The heads of bindings and the fields of their result classes, with their annotations.

Each function adds the names that it writes to `uses`, for the module to import.
"""

from __future__ import annotations

from opspec.codegen.emit import descriptions
from opspec.codegen.emit.python_text import wrapped_call
from opspec.codegen.model import Attr, Input, Op, Output

_ATTR_ANNOTATIONS = {"size": "Size", "dtype": "DTypeLike", "object": "Any", "scalar": "float"}


def _annotation(single: str, is_list: bool, uses: set[str]) -> str:
    uses.add(single)
    if not is_list:
        return single
    uses.add("Sequence")
    return f"Sequence[{single}]"


def _attr_annotation(attr: Attr, uses: set[str]) -> str:
    item = single = _annotation(_ATTR_ANNOTATIONS.get(attr.item_type, attr.item_type), False, uses)
    if attr.item_type == "pair":
        item, single = _annotation("int", True, uses), "int"
        item = f"int | {item}" if attr.accepts_single else item
    elif attr.has_optional_items:
        item += " | None"
    options = [single] if attr.accepts_single else []
    options.append(_annotation(item, attr.is_list, uses))
    return " | ".join([*options, "str"] if attr.words else options)


def _parameter(argument: Input | Attr, uses: set[str]) -> str:
    if isinstance(argument, Input):
        single, optional = "Any" if argument.kind == "nested" else "TensorLike", argument.optional
        annotation = _annotation(single, argument.is_list, uses)
        annotation = f"{single} | {annotation}" if argument.accepts_single else annotation
    else:
        annotation = _attr_annotation(argument, uses)
        optional = argument.nullable or argument.takes_none
    if optional:
        annotation += " | None"
    parameter = f"{argument.name}: {annotation}"
    default = descriptions.default_source(argument)
    return f"{parameter} = {default}" if default else parameter


def output_annotation(output: Output, computes: bool, uses: set[str]) -> str:
    """Return the output's type in a binding, or without `computes` in a shape function."""
    if output.kind != "tensor":
        return _annotation("bool" if output.kind == "bool" and computes else "Any", False, uses)
    return _annotation("Tensor" if computes else "ShapeDtype", bool(output.loop), uses)


def head(op: Op, computes: bool, uses: set[str]) -> list[str]:
    """Return the lines from `def` to the colon."""
    parameters = [*(_parameter(each, uses) for each in op.positional), "name: str | None = None"]
    if op.keyword_only:
        parameters += ["*", *(_parameter(each, uses) for each in op.keyword_only)]
    returns = op.result_class or "None"
    if len(op.outputs) == 1:
        returns = output_annotation(op.outputs[0], computes, uses)
    return wrapped_call(f"def {op.name}", parameters, 0, f" -> {returns}:")
