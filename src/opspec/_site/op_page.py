"""Lowers an op to what its page shows."""

from __future__ import annotations

import ast
import importlib.util
import textwrap
from dataclasses import dataclass
from typing import assert_never

from opspec._site import markdown
from opspec.codegen.emit import descriptions
from opspec.codegen.emit.python_text import literal
from opspec.codegen.model import AccuracyKind, Attr, Input, Op, Output
from opspec.codegen.project import Project


@dataclass(frozen=True)
class Entry:
    """An argument or an output. `facts` is Markdown."""

    name: str
    facts: str
    doc: str


def signature(op: Op) -> str:
    def parameter(argument: Input | Attr) -> str:
        default = descriptions.default_source(argument)
        return f"{argument.name}={default}" if default else argument.name

    keywords = ["*", *map(parameter, op.keyword_only)] if op.keyword_only else []
    return f"{op.name}({', '.join([*map(parameter, op.positional), 'name=None', *keywords])})"


def argument_entry(argument: Input | Attr) -> Entry:
    if isinstance(argument, Input):
        facts = [descriptions.input_form(argument)]
        if argument.dtypes:
            facts += [
                f"shape {markdown.code(argument.shape)}",
                markdown.text(descriptions.input_dtype(argument)),
            ]
    else:
        facts = [markdown.text(argument.type_text)]
        if argument.item_type == "dtype" and argument.choices:
            facts.append(descriptions.dtype_names(argument.choices))
        elif argument.choices:
            facts.append(
                f"one of {', '.join(markdown.code(literal(choice)) for choice in argument.choices)}"
            )
    if default := descriptions.default_source(argument):
        facts.append(f"default {markdown.code(default)}")
    notes = [] if isinstance(argument, Input) else descriptions.attr_notes(argument)
    return Entry(argument.name, "; ".join(facts), " ".join([argument.doc, *notes]))


def output_entry(output: Output) -> Entry:
    facts = [markdown.text(descriptions.output_form(output))]
    if output.dtype:
        facts += [
            f"shape {markdown.code(output.pattern)}",
            f"dtype {markdown.code(output.dtype.source)}",
        ]
    return Entry(
        output.name, "; ".join(facts), " ".join([output.doc, *descriptions.output_notes(output)])
    )


def accuracy(output: Output) -> str:
    promise = _promise(output)
    if output.accuracy.any_nonfinite:
        promise += " Where it is not finite, it may be NaN or either infinity."
    if exact_if := output.accuracy.exact_if:
        return f"exact if {markdown.code(exact_if.source)}. Otherwise {promise}"
    return promise


def _promise(output: Output) -> str:
    accuracy = output.accuracy
    match accuracy.kind:
        case AccuracyKind.EXACT:
            return "exact, signed zeros included. A NaN stays a NaN."
        case AccuracyKind.ROUNDED:
            return "correctly rounded. Zero's sign is free, and a subnormal may become zero."
        case AccuracyKind.DERIVED:
            return "within the error that the reference's own steps may have in float32, or in float64 for float64, with sums in any order; and then one rounding."
        case AccuracyKind.OPAQUE:
            return "its layout is the backend's own; it is checked through the ops that take it."
        case AccuracyKind.ULPS:
            assert accuracy.ulps
            return f"within {markdown.code(accuracy.ulps.source)} units in the last place. A subnormal may become zero."
        case AccuracyKind.PROPERTY:
            assert accuracy.property
            return f"it has no single right value. The function {markdown.code(accuracy.property)}, beside the reference, judges it."
        case AccuracyKind.SUM:
            assert accuracy.terms
            exact = ", or exact where that is `None`" if accuracy.terms.expr.type.optional else ""
            return f"within the error of a sum of {markdown.code(accuracy.terms.source)} terms in the accumulator's precision, and then one rounding{exact}. Integers are exact."
        case _:
            assert_never(accuracy.kind)


def _name_in(node: ast.AST) -> str | None:
    """Return the name that a node reads, alone or on `self`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="self"), attr=name):
            return name
    return None


def definition(project: Project, op: Op) -> str:
    """Return the source of the op's reference, after that of the functions in its module that it calls."""
    module, _, function = (op.reference or f"{project.references}.{op.family}:{op.name}").partition(
        ":"
    )
    # To find any other module from opspec's own project would import its package.
    if project.has_built_in_ops and not module.startswith(f"{project.references}."):
        return ""
    _, path = project.module_place(module)
    try:
        source = importlib.util.decode_source(path.read_bytes())
        tops = ast.parse(source).body
    except (OSError, SyntaxError, ValueError):
        return ""
    methods = [
        member
        for top in tops
        if isinstance(top, ast.ClassDef) and top.name == "State"
        for member in top.body
    ]
    functions = {node.name: node for node in (*tops, *methods) if isinstance(node, ast.FunctionDef)}
    needed = [function] if function in functions else []
    for name in needed:
        for node in ast.walk(functions[name]):
            used = _name_in(node)
            if used in functions and used not in needed:
                needed.append(used)
    texts = (
        ast.get_source_segment(source, functions[name], padded=True) or ""
        for name in reversed(needed)
    )
    return "\n\n\n".join(map(textwrap.dedent, texts))
