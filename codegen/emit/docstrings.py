"""The text of a binding's docstring, as lines for the template to lay out."""

from __future__ import annotations

from dataclasses import dataclass

from opspec.codegen.emit import descriptions
from opspec.codegen.emit.python_text import INDENT, WIDTH, docstring_line, prose
from opspec.codegen.model import Attr, Convert, Input, Op, Output, Rule


@dataclass(frozen=True)
class Entry:
    """One item of a docstring's section."""

    head: str
    lines: list[str]


def _doc_lines(text: str, depth: int) -> list[str]:
    return [docstring_line(line) for line in prose(text, WIDTH - depth * len(INDENT))]


def paragraphs(*texts: str) -> list[list[str]]:
    return [_doc_lines(text, 2) for text in texts if text.strip()]


def _rules(op: Op) -> dict[str, str]:
    """Return what each rule requires."""
    meanings = {}
    for step in op.steps:
        if isinstance(step, Convert) and isinstance(step.argument, Attr) and step.rule:
            meanings[step.rule] = step.doc
        elif isinstance(step, Rule):
            when = f", if `{step.when.source}`" if step.when else ""
            meanings[step.id] = step.doc or f"`{step.require.source}`{when}."
    return meanings


def sections(op: Op) -> dict[str, list[Entry]]:
    def entry(head: str, *texts: str) -> Entry:
        return Entry(docstring_line(head), _doc_lines(" ".join(texts), 2))

    def parameter(argument: Input | Attr) -> Entry:
        default = descriptions.default_source(argument)
        suffix = f", default {default}" if default else ""
        if isinstance(argument, Attr):
            return entry(
                f"{argument.name} : {argument.type_text}{suffix}",
                argument.doc,
                *descriptions.attr_notes(argument),
            )
        form = (
            f"Shape {argument.shape}; {descriptions.input_dtype(argument)}."
            if argument.dtypes
            else ""
        )
        return entry(
            f"{argument.name} : {descriptions.input_form(argument)}{suffix}", argument.doc, form
        )

    def result(output: Output) -> Entry:
        form = f"Shape {output.pattern}; dtype {output.dtype.source}." if output.dtype else ""
        return entry(
            f"{output.name} : {descriptions.output_form(output)}",
            output.doc,
            form,
            *descriptions.output_notes(output),
        )

    raised: dict[str, list[str]] = {}
    for rule, meaning in _rules(op).items():
        raised.setdefault(op.rule_errors[rule], []).extend(_doc_lines(f"{rule}: {meaning}", 2))
    name = entry("name : str, default None", "A name scope, on backends that have them.")
    found = {
        "Parameters": [*map(parameter, op.positional), name, *map(parameter, op.keyword_only)],
        "Returns": [result(output) for output in op.outputs],
        "Raises": [Entry(error, lines) for error, lines in raised.items()],
        "Departures": [entry("From what it mirrors:", *op.departures)] if op.departures else [],
    }
    return {title: entries for title, entries in found.items() if entries}
