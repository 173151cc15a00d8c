"""Reads a spec's arguments: first the names that they declare, then their expressions."""

from __future__ import annotations

from dataclasses import replace

from opspec._base import dtypes
from opspec._base.diagnostics import suggestion
from opspec.codegen.language import functions
from opspec.codegen.language.expressions import (
    BOOL,
    DTYPE,
    FLOAT,
    INT,
    MAX_TENSORS,
    NESTED,
    RUN,
    Expr,
    Stage,
    Symbol,
    Type,
)
from opspec.codegen.language.scopes import Scope
from opspec.codegen.model import Attr, Hints, Input, ShapePattern
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.attributes import read_attr, symbol_of
from opspec.codegen.reading.formulas import (
    NAME,
    FormulaReader,
    name_problem,
    of_type,
    split_run,
)
from opspec.codegen.reading.hints import input_hints
from opspec.codegen.reading.yaml_nodes import Node, Scalar

Fields = dict[str, Node]


class Declarations:
    """The names of one spec, in one namespace."""

    def __init__(self, reader: FormulaReader) -> None:
        self.reader = reader
        self.symbols: dict[str, Symbol] = {}
        self.places: dict[str, Scalar] = {}
        self.types: dict[str, tuple[str, ...]] = {}
        self.unbound_types: set[str] = set()
        #: The type variables of inputs that every call gives, as far as they have been read.
        self._settled_types: set[str | None] = set()

    def declare(self, key: Scalar, symbol: Symbol) -> None:
        if key.text in self.symbols:
            role = self.symbols[key.text].role
            self.reader.note(
                key, f"{key.text!r} already names this spec's {role}; choose another name"
            )
            return
        self.reader.is_name(key)
        for name, other in self.symbols.items():
            alike = other.role == symbol.role and name.lower() == key.text.lower()
            if alike and symbol.role in ("input", "attribute"):
                self.reader.note(key, f"this and {name!r} would get the same rule ids; rename one")
        self.symbols[key.text] = symbol
        self.places[key.text] = key

    def type_variable(self, key: Scalar, node: Node) -> None:
        if key.text in dtypes.ALL or key.text in dtypes.GROUPS:
            self.reader.note(
                key, f"{key.text!r} already names dtypes; choose another name, such as 'T'"
            )
        self.types[key.text] = self.reader.dtype_set(node)
        self.unbound_types.add(key.text)
        self.declare(key, Symbol("type variable", DTYPE))

    def input(self, key: Scalar, fields: Fields) -> Input:
        """Return the input without its expressions, which need every name declared first."""
        reader = self.reader
        kind = reader.choice(fields.get("kind"), "kind", spec_keys.INPUT_KINDS, "tensor")
        listed = reader.choice(fields.get("list"), "value", ("true", "false", "or-single"), "false")
        for name in ("dtype", "shape"):
            if kind == "nested" and name in fields:
                reader.note(
                    fields[name], f"a nested input has no {name}; state rules on leaves({key.text})"
                )
            elif kind != "nested" and fields and name not in fields:
                reader.note(
                    key, f"an input needs the key {name!r}: {spec_keys.INPUT.optional[name]}"
                )
        for name in ("min_count", "count", "each"):
            if name in fields and listed == "false":
                reader.note(fields[name], f"{name!r} is for lists; add 'list: true'")
        dtype = fields.get("dtype")
        variable = dtype.text if isinstance(dtype, Scalar) and dtype.text in self.types else None
        allowed = self.types[variable] if variable else reader.dtype_set(dtype, tuple(self.types))
        declared = Input(
            name=key.text,
            doc=reader.text(fields.get("doc")),
            kind=kind,
            dtypes=allowed,
            type_variable=variable,
            shape=ShapePattern(()),
            sharded=reader.flag(fields.get("sharded")),
            optional=reader.flag(fields.get("optional")),
            is_list=listed != "false" and kind != "nested",
            accepts_single=listed == "or-single",
            min_count=reader.integer(fields.get("min_count"), 1, most=MAX_TENSORS),
            count=None,
            each=tuple(word.text for word in reader.scalars(fields.get("each"))),
            hints=Hints(),
            ragged=reader.flag(fields.get("ragged")),
            may_be_float32=reader.flag(fields.get("may_be_float32")),
            takes_int=reader.flag(fields.get("takes_int")),
        )
        has_half = bool(set(allowed) & set(dtypes.HALF))
        if declared.may_be_float32 and not (has_half and variable in self._settled_types):
            reader.note(
                fields["may_be_float32"],
                "'may_be_float32' needs as its dtype a type variable that allows half precision, "
                "and that an earlier required input has too",
            )
        if variable and not declared.may_be_absent:
            self._settled_types.add(variable)
        is_integer = kind == "tensor" and not variable and set(allowed) <= set(dtypes.INTEGER)
        if declared.takes_int and (declared.is_list or not is_integer):
            problem = "'takes_int' is for one tensor of integers, without a type variable"
            reader.note(fields["takes_int"], problem)
        element = (
            BOOL if allowed == ("bool",) else INT if set(allowed) <= set(dtypes.INTEGER) else FLOAT
        )
        type_ = NESTED if kind == "nested" else Type("tensor", element)
        type_ = Type("list", type_) if declared.is_list else type_
        self.declare(key, Symbol("input", type_.or_none(declared.optional)))
        return declared

    def attr(self, key: Scalar, fields: Fields) -> Attr:
        attr = read_attr(self.reader, key, fields)
        self.declare(key, symbol_of(attr))
        return attr

    def dimensions(self, declared: Input, fields: Fields, lets: set[str]) -> None:
        """Declares the dimensions and type variable that an input is the first to name."""
        guard = declared.name if declared.optional and declared.min_count else None
        variable = declared.type_variable
        if (
            variable
            and self.symbols[variable].role == "type variable"
            and variable in self.unbound_types
        ):
            self.symbols[variable] = Symbol(
                "type variable", DTYPE.or_none(declared.may_be_absent), guard=guard
            )
            self.unbound_types.remove(variable)
        fresh = set()
        for item in (
            item for branch in self.reader.pattern_items(fields.get("shape")) for item in branch
        ):
            text, is_run = split_run(item)
            is_word = NAME.fullmatch(text) or (text.isidentifier() and name_problem(text))
            if not is_word or text in self.symbols or text in lets:
                continue
            type_ = RUN if is_run else INT
            if text in declared.each:
                type_ = Type("list", type_).or_none(declared.optional)
            else:
                type_ = type_.or_none(declared.may_be_absent)
            self.declare(
                replace(item, text=text) if text != item.text else item,
                Symbol("dimension", type_, Stage.SHAPE, guard),
            )
            fresh.add(text)
        for word in self.reader.scalars(fields.get("each")):
            if word.text not in fresh:
                hint = suggestion(word.text, sorted(fresh))
                self.reader.note(
                    word, f"{word.text!r} is not a dimension that only this input names{hint}"
                )


def _tensor_count(expr: Expr) -> Expr:
    if (functions.constant(expr) or 0) > MAX_TENSORS:
        raise functions.Mistyped(f"a spec asks for at most {MAX_TENSORS:,} tensors in a list")
    return functions.known(of_type(INT)(expr))


def finish_input(reader: FormulaReader, declared: Input, fields: Fields, scope: Scope) -> Input:
    own = {
        name
        for name, symbol in scope.symbols.items()
        if symbol.role == "dimension" and symbol.type.optional
    }
    mine = {
        name
        for branch in reader.pattern_items(fields.get("shape") if own else None)
        for item in branch
        if (name := split_run(item)[0]) in own
        and scope.symbols[name].guard in (declared.name, None)
    }
    scope = scope.with_present(declared.name, *mine)
    return replace(
        declared,
        shape=reader.pattern(fields.get("shape"), scope, declared.each),
        count=reader.formula(fields.get("count"), scope, _tensor_count),
        hints=input_hints(reader, declared, fields.get("hints"), scope),
    )


def order_arguments(
    reader: FormulaReader, arguments: list[Input | Attr], node: Node | None
) -> tuple[tuple[Input | Attr, ...], tuple[Input | Attr, ...]]:
    """Return the positional arguments and the keyword-only ones."""
    if node is None:
        return tuple(sorted(arguments, key=lambda argument: not argument.required)), ()
    left = {argument.name: argument for argument in arguments}
    groups: list[list[Input | Attr]] = [[]]
    for word in reader.scalars(node):
        if word.text == "*" and len(groups) == 1:
            groups.append([])
        elif word.text not in left:
            reader.note(
                word,
                f"{word.text!r} is no argument, or is listed twice{suggestion(word.text, left)}",
            )
        else:
            argument = left.pop(word.text)
            if len(groups) == 1 and argument.required and not all(a.required for a in groups[0]):
                reader.note(
                    word, f"{word.text!r} has no default; move it before those that have one"
                )
            groups[-1].append(argument)
    if left:
        reader.note(node, f"the signature leaves out {', '.join(left)}")
    return tuple(groups[0]), tuple(groups[1]) if len(groups) > 1 else ()
