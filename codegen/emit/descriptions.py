"""An op's arguments and outputs in words, for docstrings and pages."""

from __future__ import annotations

from opspec._base import dtypes
from opspec.codegen.emit.python_text import literal
from opspec.codegen.model import Attr, Input, Output


def dtype_names(members: tuple[str, ...]) -> str:
    """Return the dtypes, with whole groups named as groups."""
    singles, groups = dtypes.grouped(members)
    words = ("any dtype" if group == "any" else f"any {group} dtype" for group in groups)
    return dtypes.describe((*singles, *words))


def input_form(tensor: Input) -> str:
    if tensor.kind == "nested":
        return "nested tuples of tensors"
    noun = "tensor or variable" if tensor.kind == "variable" else "tensor"
    if tensor.is_list:
        noun = f"{noun}, or a list of them" if tensor.accepts_single else "list of tensors"
    if tensor.takes_int:
        noun = f"int or {noun}"
    if tensor.ragged:
        noun += "; may be ragged, where the framework has such tensors"
    if tensor.sharded:
        noun += "; may be sharded over a mesh"
    return noun


def input_dtype(tensor: Input) -> str:
    if tensor.may_be_float32:
        return f"{tensor.type_variable}, or float32 if {tensor.type_variable} is half precision"
    allowed = dtype_names(tensor.dtypes)
    return f"{tensor.type_variable} ({allowed})" if tensor.type_variable else allowed


def output_form(output: Output) -> str:
    if output.loop:
        return f"list of tensors, for {output.loop}"
    return "nested tuples of tensors" if output.kind == "nested" else output.kind


def attr_notes(attr: Attr) -> list[str]:
    """Return sentences on what the attribute's type leaves unsaid."""
    notes = []
    if attr.rank:
        notes.append("A negative axis counts from the end.")
    if attr.type == "axes" and attr.nullable:
        notes.append("None stands for every axis.")
    if attr.count and attr.accepts_single and not attr.rank:
        notes.append(f"One value stands for `{attr.count.source}` of them.")
    if attr.dtype:
        notes.append(f"It takes the dtype `{attr.dtype.source}`.")
    return notes


def output_notes(output: Output) -> list[str]:
    notes, accuracy = [], output.accuracy
    if output.in_place:
        notes.append(f"It is also written to `{output.in_place}`, unless that is immutable.")
    if accuracy.unspecified_where:
        notes.append(f"Elements are unspecified where `{accuracy.unspecified_where.source}`.")
    if accuracy.any_zero_sign:
        notes.append("A zero may have either sign.")
    return notes


def default_source(argument: Input | Attr) -> str | None:
    if isinstance(argument, Input):
        return "None" if argument.optional else None
    return None if argument.required else literal(argument.default)
