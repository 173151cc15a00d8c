"""Builds one op's model from its YAML, reporting every mistake that it can find."""

from __future__ import annotations

import re
from dataclasses import replace

from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import Diagnostic, suggestion
from opspec.codegen.derive.argument_rules import check_attrs, check_dtypes
from opspec.codegen.derive.shape_rules import ShapeRules
from opspec.codegen.derive.steps import Steps, Underivable
from opspec.codegen.language import functions
from opspec.codegen.language.expressions import INT, RUN, UNKNOWN, Expr, Form, Query, Stage, Symbol
from opspec.codegen.language.functions import Mistyped
from opspec.codegen.language.parser import INVALID
from opspec.codegen.language.scopes import Scope
from opspec.codegen.model import (
    ERRORS,
    Attr,
    Effects,
    Formula,
    Input,
    Op,
    Rule,
    Step,
    rule_errors,
)
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.arguments import (
    Declarations,
    finish_input,
    order_arguments,
)
from opspec.codegen.reading.attributes import finish_attr, named_type
from opspec.codegen.reading.documents import Document
from opspec.codegen.reading.examples import read_examples
from opspec.codegen.reading.foreign import foreign_problems
from opspec.codegen.reading.formulas import (
    FormulaReader,
    anything,
    name_problem,
    of_type,
    without_values,
)
from opspec.codegen.reading.hints import call_hints, model_sizes
from opspec.codegen.reading.outputs import read_output
from opspec.codegen.reading.written_rules import read_attr_rule, read_rule
from opspec.codegen.reading.yaml_nodes import Mapping, Node, Scalar, is_null

_IMPORT_PATH = re.compile(r"(\w+(?:\.\w+)*):(\w+)", re.ASCII)
# A module of bindings needs these names for itself.
RESERVED_OPS = (
    *("int", "float", "bool", "str", "object", "tuple", "frozenset"),
    *("annotations", "TYPE_CHECKING"),
    *("Call", "Any", "Tensor", "TensorLike", "Size", "DTypeLike", "Sequence", "NamedTuple"),
    *("ShapeDtype", *ERRORS),
    *(name for backend in BUILT_IN.values() for name in backend.exports),
)
_QUERY_TYPES = (*spec_keys.ATTR_TYPES, "nested", "list[list[int]]")
_MAX_LETS = 50


def check_spec(document: Document, diagnostics: list[Diagnostic]) -> Op | None:
    """Return the op, or None if this call added to `diagnostics`."""
    before = len(diagnostics)
    op = _Checker(document.root, FormulaReader(diagnostics)).op(document)
    return op if len(diagnostics) == before else None


class _Checker:
    def __init__(self, root: Node, reader: FormulaReader) -> None:
        self._root = root
        self._read = reader
        self._fields = reader.record(root, spec_keys.SPEC)
        self._names = Declarations(reader)
        self._places = {key.text: key for key, _ in self._entries("errors")}

    def _entries(self, key: str) -> list[tuple[Scalar, Node]]:
        return list(self._read.entries(self._fields.get(key)))

    def op(self, document: Document) -> Op:
        read, fields, names = self._read, self._fields, self._names
        read.format(fields.get("format"), spec_keys.FORMAT)
        scope = Scope(names.symbols, self._queries())
        for key, node in self._entries("types"):
            names.type_variable(key, node)
        input_fields = [
            (key, read.record(node, spec_keys.INPUT, key)) for key, node in self._entries("inputs")
        ]
        attr_fields = [
            (key, read.record(node, spec_keys.ATTR, key)) for key, node in self._entries("attrs")
        ]
        declared_inputs = [(names.input(key, found), found) for key, found in input_fields]
        declared_attrs = [(names.attr(key, found), found) for key, found in attr_fields]
        let_names = {key.text for key, _ in self._entries("let")}
        for declared, found in sorted(declared_inputs, key=lambda pair: pair[0].may_be_absent):
            names.dimensions(declared, found, let_names)
        if all(declared.dtypes or declared.kind == "nested" for declared, _ in declared_inputs):
            for unused in sorted(names.unbound_types & names.places.keys()):
                read.note(
                    names.places[unused], f"no input has the dtype {unused!r}; use it or remove it"
                )
        lets = self._lets(scope)
        ranks = self._ranks(scope)
        inputs = [finish_input(read, declared, found, scope) for declared, found in declared_inputs]
        attrs = [finish_attr(read, declared, found, scope) for declared, found in declared_attrs]
        attr_rules = {
            a.name: rule
            for a, found in declared_attrs
            if (rule := read_attr_rule(read, a, found, scope))
        }
        rules = [read_rule(read, key, node, scope) for key, node in self._entries("errors")]
        positional, keyword_only = order_arguments(read, [*inputs, *attrs], fields.get("signature"))
        kernel = read.record(fields["kernel"], spec_keys.KERNEL) if "kernel" in fields else {}
        kernel_arguments = self._kernel_arguments(kernel, [*positional, *keyword_only], scope)
        data_dependent = self._data_dependent()
        open_sizes = {name: Symbol("dimension", INT, Stage.SHAPE) for name in data_dependent}
        output_scope = scope._replace(symbols={**names.symbols, **open_sizes})
        outputs = [
            read_output(read, key, node, output_scope, inputs)
            for key, node in self._entries("outputs")
        ]
        op = Op(
            name=self._name(document),
            family=document.family,
            path=document.path,
            version=read.integer(fields.get("version"), 1, least=1),
            summary=" ".join(read.text(fields.get("summary")).split()),
            doc=read.text(fields.get("doc")),
            mirrors={key.text: read.text(node) for key, node in self._entries("mirrors")},
            aliases=tuple(word.text.strip() for word in read.scalars(fields.get("aliases"))),
            departures=tuple(word.text.strip() for word in read.scalars(fields.get("departures"))),
            types=names.types,
            inputs=tuple(inputs),
            attrs=tuple(attrs),
            positional=positional,
            keyword_only=keyword_only,
            symbols=names.symbols,
            lets=lets,
            ranks=ranks,
            steps=(),
            outputs=tuple(outputs),
            data_dependent=data_dependent,
            gradient=self._gradient(inputs),
            autocast=read.choice(fields.get("autocast"), "policy", spec_keys.AUTOCAST, "promote"),
            effects=self._effects(),
            queries=scope.queries,
            kernel_arguments=kernel_arguments,
            kernels={
                key.text: self._import_path(n) for key, n in read.entries(kernel.get("paths"))
            },
            kernel_on_host=read.flag(kernel.get("on_host")),
            kernel_is_foreign=read.flag(kernel.get("foreign")),
            reference=self._reference(),
            examples=(),
            hints=call_hints(read, fields.get("hints"), scope),
            sizes=model_sizes(read, fields.get("sizes"), scope),
        )
        if not op.outputs and not op.effects and isinstance(self._root, Mapping):
            read.note(fields.get("op", self._root), "an op needs 'outputs' or 'effects'")
        for output, (key, _) in zip(op.outputs, self._entries("outputs"), strict=True):
            if any(map(op.reads_state, output.expressions)):
                read.note(
                    key,
                    "an output's form cannot depend on the state; name its size under 'data_dependent'",
                )
            if output.in_place and op.written_inputs.count(output.in_place) > 1:
                read.note(key, f"another output is written to {output.in_place!r} too")
        if op.written_inputs and "autocast" in fields:
            problem = (
                "an op that writes in place converts its inputs to the dtype of what it writes"
            )
            read.note(fields["autocast"], f"{problem}; remove 'autocast'")
        if op.written_inputs and op.gradient:
            problem = (
                "an op that writes in place has no gradient: it destroys what a backward pass reads"
            )
            read.note(fields["gradient"], f"{problem}; remove 'gradient' or 'in_place'")
        if op.written_inputs and op.effects and op.effects.in_graphs:
            read.note(
                fields["effects"], "'in_graphs' hands an op copies, so it cannot write in place"
            )
        for problem in foreign_problems(op) if op.kernel_is_foreign else ():
            read.note(kernel["foreign"], problem)
        steps = self._steps(op, scope, attr_rules, rules)
        valued = _read_by_value(replace(op, steps=tuple(steps or ())))
        for declared, found in declared_inputs:
            if declared.takes_int and declared.name in valued:
                problem = "no expression can read the values of an input with 'takes_int'"
                read.note(found["takes_int"], f"{problem}; remove it, or that expression")
        examples = read_examples(
            read, fields.get("examples"), op, None if steps is None else rule_errors(steps)
        )
        return replace(op, steps=tuple(steps or ()), examples=examples)

    def _name(self, document: Document) -> str:
        name = self._read.scalar(self._fields.get("op"))
        if name and self._read.is_name(name, in_scope=False):
            if name.text in RESERVED_OPS:
                self._read.note(
                    name, f"bindings need the name {name.text!r}; call the op something else"
                )
            elif name.text != document.name:
                file = document.path.name
                self._read.note(name, f"the op is {name.text!r} but its file is {file}; rename one")
        return name.text if name else ""

    def _reference(self) -> str | None:
        if (node := self._fields.get("reference")) is None or is_null(node):
            return None
        if "effects" in self._fields:
            self._read.note(node, "the reference of an op with effects is a method of its State")
        return self._import_path(node)

    def _queries(self) -> dict[str, Query]:
        read, queries = self._read, {}
        for key, node in self._entries("queries"):
            found = read.record(node, spec_keys.QUERY, key)
            if read.is_name(key, in_scope=False) and key.text in functions.FUNCTIONS:
                read.note(
                    key,
                    f"the rule language already has a function {key.text!r}; choose another name",
                )
            takes = [
                read.choice(word, "type", _QUERY_TYPES) for word in read.scalars(found.get("takes"))
            ]
            returns = named_type(read.choice(found.get("returns"), "type", _QUERY_TYPES))
            reads_state = read.flag(found.get("state"))
            # A family's ops share their queries, and only those with effects are handed the state.
            if not reads_state or "effects" in self._fields:
                queries[key.text] = Query(
                    key.text,
                    tuple(map(named_type, takes)),
                    returns,
                    reads_state,
                    read.text(found.get("doc")),
                )
        return queries

    def _effects(self) -> Effects | None:
        if "effects" not in self._fields:
            return None
        found = self._read.record(self._fields["effects"], spec_keys.EFFECTS)
        advice = self._read.text(found.get("eager_only")) or None
        if (in_graphs := self._read.flag(found.get("in_graphs"))) and not advice:
            self._read.note(found["in_graphs"], "'in_graphs' is for an op with 'eager_only'")
        return Effects(self._read.text(found.get("doc")), advice, in_graphs)

    def _lets(self, scope: Scope) -> dict[str, Formula]:
        lets = {}
        for count, (key, node) in enumerate(self._entries("let")):
            formula = self._read.formula(node, scope, anything) or Formula("", INVALID)
            if count == _MAX_LETS:
                self._read.note(key, f"a spec has at most {_MAX_LETS} names under 'let'")
            if key.text not in scope.symbols and count < _MAX_LETS:
                lets[key.text] = formula
            self._names.declare(key, Symbol("let", formula.expr.type, formula.expr.stage))
        return lets

    def _ranks(self, scope: Scope) -> dict[str, Formula]:
        runs = [
            n
            for n, s in scope.symbols.items()
            if s.role == "dimension" and RUN in (s.type.required(), s.type.item)
        ]
        ranks = {}
        for key, node in self._entries("ranks"):
            if key.text not in runs:
                self._read.note(
                    key, f"no input has the run '{key.text}...'{suggestion(key.text, runs)}"
                )
            if formula := self._read.formula(node, scope, of_type(INT)):
                ranks[key.text] = formula
        return ranks

    def _data_dependent(self) -> tuple[str, ...]:
        words = self._read.scalars(self._fields.get("data_dependent"))
        for word in words:
            if self._read.is_name(word) and word.text in self._names.symbols:
                self._read.note(
                    word,
                    f"{word.text!r} is already bound; a size that the data decides needs a new name",
                )
        return tuple(word.text for word in words)

    def _gradient(self, inputs: list[Input]) -> tuple[str, ...]:
        floating = [
            i.name
            for i in inputs
            if not i.dtypes or any("float" in dtype or "complex" in dtype for dtype in i.dtypes)
        ]
        words = self._read.scalars(self._fields.get("gradient"))
        return tuple(self._read.choice(word, "floating input", floating) for word in words)

    def _kernel_arguments(
        self, kernel: dict[str, Node], arguments: list[Input | Attr], scope: Scope
    ) -> tuple[Formula, ...]:
        if "takes" in kernel:
            items = self._read.items(kernel["takes"])
            return tuple(
                f for item in items if (f := self._read.formula(item, scope, without_values))
            )
        return tuple(
            Formula(a.name, Expr(Form.NAME, (s := scope.symbols[a.name]).type, s.stage, a.name))
            for a in arguments
        )

    def _import_path(self, node: Node) -> str:
        path = self._read.text(node)
        parts = re.split("[.:]", path)
        if not _IMPORT_PATH.fullmatch(path) or any(name_problem(p.lstrip("_")) for p in parts):
            self._read.note(node, "expected an import path such as 'package.module:function'")
        return path

    def _steps(
        self, op: Op, scope: Scope, attr_rules: dict[str, Rule], rules: list[Rule]
    ) -> list[Step] | None:
        """Return the op's steps, or None if they cannot all be derived.

        The order of checking is dtypes, attributes, shapes, and then the written rules.
        """
        formulas = [*op.lets.values(), *op.ranks.values()]
        formulas += [
            f for a in op.attrs for f in (a.min, a.max, a.when, a.count, a.rank, a.dtype) if f
        ]
        formulas += [f for i in op.inputs for f in (i.count, i.shape.condition) if f]
        formulas += [dim.size for i in op.inputs for dims in i.shape.branches for dim in dims]
        names_hold = not any(name_problem(name) for name in op.symbols) and len(
            op.arguments
        ) == len(op.inputs + op.attrs)
        typed = all(f.expr.type != UNKNOWN for f in formulas) and all(
            s.type.kind != "unknown" for s in op.symbols.values()
        )
        if not (names_hold and typed and all(i.dtypes or i.kind == "nested" for i in op.inputs)):
            return None
        steps = Steps(scope.symbols, op.lets)
        inputs = sorted(op.inputs, key=lambda tensor: tensor.may_be_absent)
        try:
            check_dtypes(steps, inputs)
            check_attrs(steps, list(op.attrs), attr_rules)
            ShapeRules(steps, op.ranks, op.attrs).check(inputs)
            taken = rule_errors(steps.steps)
            for rule in rules:
                if rule.id in taken:
                    self._read.note(
                        self._places[rule.id],
                        f"the compiler derives a rule {rule.id!r}; choose another id",
                    )
                steps.add(rule, rule.id)
            results = [expr for output in op.outputs for expr in output.expressions]
            steps.provide([*results, *(f.expr for f in op.kernel_arguments)], op.name)
        except Underivable as error:
            place = self._names.places.get(error.name) or self._places.get(error.name) or self._root
            self._read.note(place, str(error))
            return None
        except Mistyped as error:
            self._read.note(
                self._root, f"the rules on dtypes and shapes cannot be derived: {error}"
            )
            return None
        return steps.steps


def _read_by_value(op: Op) -> set[str]:
    """Return the inputs whose elements a binding's expressions read."""
    nodes = (node for expr in op.expressions for node in expr.walk() if node.form == Form.VALUES)
    return {name for node in nodes for name in node.names()}
