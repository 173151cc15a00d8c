"""Reads the rules that a spec writes out."""

from __future__ import annotations

import re

from opspec.codegen.derive.steps import rule_id
from opspec.codegen.language import functions
from opspec.codegen.language.expressions import UNKNOWN, Stage
from opspec.codegen.language.parser import INVALID
from opspec.codegen.language.scopes import Scope
from opspec.codegen.model import (
    ERRORS,
    Attr,
    Formula,
    Rule,
)
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.formulas import (
    FormulaReader,
    name_problem,
    static_condition,
    without_values,
)
from opspec.codegen.reading.yaml_nodes import Node, Scalar

_RULE_ID = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")


def read_attr_rule(
    read: FormulaReader, attr: Attr, found: dict[str, Node], scope: Scope
) -> Rule | None:
    if ("require" in found) != ("message" in found):
        read.note(found.get("require") or found["message"], "'require' and 'message' go together")
    require = read.formula(
        found.get("require"), scope, lambda e: without_values(functions.condition(e))
    )
    message = read.message(found.get("message"), scope, on_values=False)
    return (
        Rule(rule_id(attr.name, "valid"), "InvalidArgumentError", require, message, derived=False)
        if require
        else None
    )


def read_rule(read: FormulaReader, key: Scalar, node: Node, scope: Scope) -> Rule:
    if not _RULE_ID.fullmatch(key.text):
        like = re.sub(r"[^a-z0-9]+", "-", key.text.lower()).strip("-0123456789") or "index-in-range"
        read.note(key, f"a rule's id is lower-case words joined by '-', such as {like!r}")
    found = read.record(node, spec_keys.RULE, key)
    loop, scope = read.loop(found.get("for"), scope)
    when = read.formula(found.get("when"), scope, static_condition)
    scope = scope.given(when.expr if when else None)
    require = read.formula(found.get("require"), scope, functions.condition) or Formula("", INVALID)
    typed = require.expr.type != UNKNOWN
    on_values = require.expr.stage == Stage.VALUES
    if on_values and "compiled" not in found:
        read.note(
            key,
            f"a rule on values needs the key 'compiled', one of: {', '.join(spec_keys.COMPILED)}",
        )
    elif typed and not on_values and "compiled" in found:
        read.note(
            found["compiled"],
            "this rule needs no values and raises in every mode; remove 'compiled'",
        )
    rule = Rule(
        id=key.text,
        error=read.choice(found.get("raise"), "error", ERRORS),
        require=require,
        message=read.message(
            found.get("message"), scope.given(require.expr, False), on_values or not typed
        ),
        when=when,
        loop=loop,
        compiled=read.choice(found.get("compiled"), "result", spec_keys.COMPILED) or None,
        doc=read.text(found.get("doc")),
        derived=False,
    )
    if (
        rule.mask
        and _RULE_ID.fullmatch(rule.id)
        and (name_problem(rule.mask) or rule.mask in (*scope.symbols, "name"))
    ):
        read.note(
            key,
            f"this rule's mask would be named {rule.mask!r}, which is taken; choose another id",
        )
    return rule
