"""Reads what a spec says for the generator alone: hints, and the sizes of real models."""

from __future__ import annotations

from opspec._base import dtypes
from opspec._base.diagnostics import suggestion
from opspec.codegen.language import building, functions
from opspec.codegen.language.expressions import FLOAT, INT, RUN, UNKNOWN, Expr, Form
from opspec.codegen.language.functions import Mistyped
from opspec.codegen.language.parser import INVALID
from opspec.codegen.language.printing import printed
from opspec.codegen.language.scopes import Scope
from opspec.codegen.model import MATRICES, CallHints, Formula, Hints, Input, OptIn
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.formulas import FormulaReader, name_problem, of_type, without_values
from opspec.codegen.reading.yaml_nodes import Node, Scalar, Sequence


def input_hints(read: FormulaReader, tensor: Input, node: Node | None, scope: Scope) -> Hints:
    found = read.record(node, spec_keys.HINTS) if node else {}
    if "matrix" in found and not set(tensor.dtypes) <= {*dtypes.FLOATING, *dtypes.COMPLEX}:
        read.note(found["matrix"], "'matrix' is for an input that is floating or complex")
    elif "matrix" in found and (other := found.keys() - {"matrix", "finite"}):
        read.note(found["matrix"], f"'matrix' decides every value; remove {min(other)!r}")
    if "padding" in found and (tensor.is_list or not set(tensor.dtypes) <= set(dtypes.FLOATING)):
        read.note(found["padding"], "'padding' is for one floating tensor")
    return Hints(
        sorted=read.flag(found.get("sorted")),
        splits_of=read.formula(found.get("splits_of"), scope, of_type(INT)),
        min=read.formula(found.get("min"), scope, of_type(FLOAT)),
        max=read.formula(found.get("max"), scope, of_type(FLOAT)),
        finite=read.flag(found.get("finite")),
        distinct=read.flag(found.get("distinct")),
        matrix=read.choice(found.get("matrix"), "matrix", MATRICES) or None,
        padding=read.formula(found.get("padding"), scope, functions.condition),
    )


def call_hints(read: FormulaReader, node: Node | None, scope: Scope) -> CallHints:
    found = read.record(node, spec_keys.CALL_HINTS) if node else {}
    where = [read.formula(w, scope, functions.condition) for w in read.scalars(found.get("where"))]
    function = read.text(found.get("inputs"))
    if function and name_problem(function.lstrip("_")):
        read.note(found["inputs"], "expected the name of a function in the reference's module")
    opt_in = _opt_in(read, found["opt_in"], scope) if "opt_in" in found else OptIn()
    return CallHints(tuple(filter(None, where)), function or None, opt_in)


def _opt_in(read: FormulaReader, node: Node, scope: Scope) -> OptIn:
    def named(word: Scalar, what: str, *roles: str) -> str:
        known = [name for name, symbol in scope.symbols.items() if symbol.role in roles]
        if word.text not in known:
            read.note(word, f"{word.text!r} is no {what}{suggestion(word.text, known)}")
        return word.text

    found = read.record(node, spec_keys.OPT_IN)
    words = read.scalars(found.get("arguments"))
    sizes = {
        named(key, "dimension", "dimension"): formula
        for key, value in read.entries(found.get("sizes"))
        if (formula := read.formula(value, scope, functions.condition))
    }
    return OptIn(tuple(named(word, "argument", "input", "attribute") for word in words), sizes)


def model_sizes(
    read: FormulaReader, node: Node | None, scope: Scope
) -> dict[str, tuple[Formula, ...]]:
    return {
        model.text: tuple(
            equation
            for key, value in read.entries(sizes)
            if (equation := _equation(read, key, value, scope))
        )
        for model, sizes in read.entries(node)
    }


def _equation(read: FormulaReader, key: Scalar, node: Node, scope: Scope) -> Formula | None:
    """Return the condition that a name has a value. One number may stand for a run of one."""
    names = [name for name, symbol in scope.symbols.items() if symbol.role != "input"]
    if key.text not in names:
        read.note(key, f"{key.text!r} is no dimension or attribute{suggestion(key.text, names)}")
        return None
    symbol = scope.symbols[key.text]
    is_text = "str" in (symbol.type.kind, symbol.type.item and symbol.type.item.kind)
    if isinstance(node, Scalar) and node.text in symbol.type.words:
        name = Expr(Form.NAME, symbol.type, symbol.stage, key.text)
        equation = functions.compare("==", name, building.literal(node.text))
        return Formula(printed(equation), equation)

    def item(node: Node) -> Expr:
        if isinstance(node, Sequence):
            row = [item(each) for each in node.items]
            is_typed = all(each.type == INT for each in row)
            return building.listed(row) if is_typed else functions.node(Form.LIST, FLOAT, None)
        if not (word := read.scalar(node)):
            return INVALID
        if is_text:
            return building.literal(word.text)
        if word.text in ("true", "false"):
            return building.literal(word.text == "true")
        return read.span(word, 0, len(word.text), scope, without_values).expr

    items = [
        item(each) for each in (node.items if isinstance(node, Sequence) else read.scalars(node))
    ]
    is_list = isinstance(node, Sequence) or symbol.type.kind == "list"
    if symbol.role == "attribute" and symbol.type.item == RUN:  # An int stands for an even pair.
        items = [building.listed([each, each]) if each.type == INT else each for each in items]
    if UNKNOWN in (symbol.type, *(item.type for item in items)):
        return None
    try:
        if symbol.role == "dimension" and any((functions.constant(i) or 0) < 0 for i in items):
            raise Mistyped("a size cannot be negative")
        value = building.listed(items) if is_list or not items else items[0]
        if not functions.fits_type(value.type, symbol.type):
            raise Mistyped(f"expected {symbol.type.required()}, found {value.type}")
        name = without_values(Expr(Form.NAME, symbol.type, symbol.stage, key.text))
        equation = functions.compare("==", name, value)
    except Mistyped as error:
        read.note(node, str(error))
        return None
    return Formula(printed(equation), equation)
