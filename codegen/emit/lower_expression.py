"""Lowers a rule-language expression to Python source.

What is sure to be a plain Python value becomes plain Python. What may be a tensor, or a dimension
that a graph leaves open, uses operators that tensors overload and the functions on `Call`.
"""

from __future__ import annotations

from typing import assert_never

from opspec._base import dtypes
from opspec.codegen.emit.python_text import literal, string, tuple_of
from opspec.codegen.language.expressions import INT, Expr, Form, Stage, free_names
from opspec.codegen.language.printing import Binding, chain
from opspec.codegen.model import Op

Text = tuple[str, Binding]

_OPPOSITE = {
    "==": "!=", "!=": "==", "<": ">=", "<=": ">", ">": "<=", ">=": "<",
    "in": "not in", "not in": "in", "is": "is not", "is not": "is",
}  # fmt: skip
_BUILTINS = {
    "sum": "sum",
    "all": "all",
    "any": "any",
    "abs": "abs",
    "minimum": "min",
    "maximum": "max",
}
_GROUPS = {members: group for group, members in dtypes.GROUPS.items()}


class ExpressionLowering:
    """Lowers the expressions of one statement, and notes what they need defined or imported."""

    def __init__(self, op: Op, open_shapes: bool, shadowed: frozenset[str]) -> None:
        self._op = op
        self._open_shapes = open_shapes
        self._shadowed = shadowed
        #: What the module must define.
        self.uses: set[str] = set()
        #: By name, the lists of dtypes that the module must define.
        self.constants: dict[str, tuple[str, ...]] = {}
        #: By name, the assignments that must come somewhere before the statement.
        self.facts: dict[str, str] = {}
        #: Whether the text so far is the same whether or not shapes may be open.
        self.universal = True

    def deferred(self, expr: Expr) -> bool:
        if expr.stage == Stage.SHAPE:
            self.universal = False
            return self._open_shapes
        return expr.stage == Stage.VALUES

    def source(self, expr: Expr, at_least: Binding = Binding.IF) -> str:
        text, binding = self._lowered(expr)
        return text if binding >= at_least else f"({text})"

    def _lowered(self, expr: Expr) -> Text:
        match expr.form:
            case Form.NAME:
                return str(expr.value), Binding.ATOM
            case Form.LITERAL:
                return self._literal(expr)
            case Form.DTYPE:
                return self._dtype(expr)
            case Form.LIST:
                return self._list(expr)
            case Form.BINARY:
                return self._binary(expr)
            case Form.COMPARE:
                return self._compare(expr)
            case Form.AND:
                return self._and(expr)
            case Form.OR:
                return self._or(expr)
            case Form.NOT:
                return self._not(expr)
            case Form.NEGATE:
                return self._negate(expr)
            case Form.IF:
                return self._if(expr)
            case Form.INDEX | Form.PART | Form.SUBSCRIPT:
                return self._index(expr)
            case Form.SLICE:
                return self._slice(expr)
            case Form.EACH:
                return self._each(expr)
            case Form.CALL:
                return self._call(expr)
            case Form.QUERY:
                return self._query(expr)
            case Form.VALUES:
                return self._values(expr)
            case Form.VECTOR:
                return self._vector(expr)
            case Form.KNOWN:
                return self._known(expr)
            case Form.GIVEN:
                raise AssertionError("only the shape solver's conditions have this form")
            case _:
                assert_never(expr.form)

    def requirement(self, expr: Expr) -> str:
        """Return a rule's condition as code, which may give True for a mask that is true everywhere."""
        if expr.form == Form.AND and [(a.form, a.value) for a in expr.args] == [
            (Form.COMPARE, "<="),
            (Form.COMPARE, "<"),
        ]:
            (low, values), (same, high) = (side.args for side in expr.args)
            if values == same and values.stage == Stage.VALUES and low.type == high.type == INT:
                return self._method("between", low, values, high)[0]
        return self.source(expr)

    def negation(self, expr: Expr) -> str:
        if expr.form == Form.COMPARE and all(arg.type.kind != "float" for arg in expr.args):
            return self.source(expr._replace(value=_OPPOSITE[expr.value]), Binding.NOT)
        return f"not {self.source(expr, Binding.NOT)}"

    def dtype_constant(self, members: tuple[str, ...]) -> str:
        """Return the name under which the module has these dtypes."""
        members = dtypes.expand(list(members))
        if members in _GROUPS:
            self.uses.add("_dtypes")
            return f"_dtypes.{_GROUPS[members].upper()}"
        singles, groups = dtypes.grouped(members)
        self.constants[name := f"_{'_OR_'.join((*singles, *groups)).upper()}"] = members
        return name

    def dtype_set(self, members: tuple[str, ...]) -> str:
        """Return the dtypes as the backend has them, which may lack the 64-bit ones."""
        if all(dtypes.NARROWED.get(name, name) in members for name in members):
            return self.dtype_constant(members)
        return tuple_of([self._dtype_name(name, members) for name in members])

    def declared(self, name: str, may_be_none: bool) -> str:
        """Return the left side of an assignment. A type checker cannot follow the guards on None."""
        if may_be_none:
            self.uses.add("Any")
        return f"{name}: Any" if may_be_none else name

    def builtin(self, name: str) -> str:
        if name in self._shadowed:
            self.uses.add("_builtins")
            return f"_builtins.{name}"
        return name

    def _dtype_name(self, name: str, beside: tuple[str, ...] = ()) -> str:
        narrows = name in dtypes.NARROWED and dtypes.NARROWED[name] not in beside
        return f"_call.narrow({string(name)})" if narrows else string(name)

    def _method(self, name: str, *args: Expr) -> Text:
        return f"_call.{name}({', '.join(map(self.source, args))})", Binding.ATOM

    def _fact(self, fact: str, tensor: Expr) -> str:
        """Return code for a tensor's dtype, shape or values, which are read once for each named tensor or list of them."""
        base = tensor.args[0] if tensor.form == Form.INDEX else tensor
        if base.form != Form.NAME or base.value not in self._op.symbols:
            return self._method(fact, tensor)[0]
        name = f"_{base.value}_{fact}"
        if name not in self.facts:
            declared = self._op.symbols[base.value].type
            read = f"_call.{fact}({base.value})"
            if declared.kind == "list":
                items = f"{base.value} or ()" if declared.optional else base.value
                read = f"[_call.{fact}(_item) for _item in {items}]"
            elif declared.optional:
                read = f"None if {base.value} is None else {read}"
            self.facts[name] = f"{self.declared(name, declared.optional)} = {read}"
        return name if base is tensor else f"{name}[{self.source(tensor.args[1])}]"

    def _literal(self, expr: Expr) -> Text:
        text = literal(expr.value)
        return text, Binding.NEGATE if text.startswith("-") else Binding.ATOM

    def _dtype(self, expr: Expr) -> Text:
        return self._dtype_name(expr.value), Binding.ATOM

    def _list(self, expr: Expr) -> Text:
        if expr.args and all(arg.form == Form.DTYPE for arg in expr.args):
            return tuple_of(
                [self._dtype_name(a.value, tuple(b.value for b in expr.args)) for a in expr.args]
            ), Binding.ATOM
        return tuple_of([self.source(arg) for arg in expr.args]), Binding.ATOM

    def _infix(self, operator: str, binding: Binding, left: Expr, right: Expr) -> Text:
        tighter = Binding(binding + 1)
        first = self.source(left, tighter if binding == Binding.COMPARE else binding)
        return f"{first} {operator} {self.source(right, tighter)}", binding

    def _widened(self, expr: Expr) -> Expr:
        """Return a tensor operand widened, so that arithmetic on it does not wrap at its own width."""
        if expr.type.kind == "array" and expr.form not in (Form.BINARY, Form.NEGATE, Form.VECTOR):
            return expr._replace(form=Form.CALL, value="widen", args=(expr,))
        return expr

    def _binary(self, expr: Expr) -> Text:
        binding = Binding.ADD if expr.value in "+-" else Binding.MULTIPLY
        return self._infix(expr.value, binding, *map(self._widened, expr.args))

    def _negate(self, expr: Expr) -> Text:
        return f"-{self.source(self._widened(expr.args[0]), Binding.ATOM)}", Binding.NEGATE

    def _compare(self, expr: Expr) -> Text:
        left, right = expr.args
        if (
            expr.value in ("in", "not in")
            and right.args
            and all(a.form == Form.DTYPE for a in right.args)
        ):
            members = self.dtype_set(tuple(arg.value for arg in right.args))
            return f"{self.source(left, Binding.BIT_OR)} {expr.value} {members}", Binding.COMPARE
        if self.deferred(expr) and "list" in (left.type.kind, right.type.kind):
            same = self._method("same", left, right)
            return same if expr.value == "==" else (f"{same[0]} ^ True", Binding.BIT_XOR)
        return self._infix(expr.value, Binding.COMPARE, left, right)

    def _connective(
        self, expr: Expr, plain: Binding, bitwise: Binding, symbol: str, lazy: str
    ) -> Text:
        left, right = expr.args
        if (links := chain(expr)) and not self.deferred(expr):
            last = self.source(links[1].args[1], Binding.BIT_OR)
            return f"{self.source(left)} {links[1].value} {last}", Binding.COMPARE
        if not self.deferred(left):
            return f"{self.source(left, plain)} {expr.form} {self.source(right, plain)}", plain
        if left.stage == Stage.SHAPE:
            return f"_call.{lazy}({self.source(left)}, lambda: {self.source(right)})", Binding.ATOM
        return self._infix(symbol, bitwise, left, right)

    def _and(self, expr: Expr) -> Text:
        return self._connective(expr, Binding.AND, Binding.BIT_AND, "&", "both")

    def _or(self, expr: Expr) -> Text:
        return self._connective(expr, Binding.OR, Binding.BIT_OR, "|", "either")

    def _not(self, expr: Expr) -> Text:
        if self.deferred(expr):
            return f"{self.source(expr.args[0], Binding.BIT_XOR)} ^ True", Binding.BIT_XOR
        return self.negation(expr.args[0]), Binding.NOT

    def _if(self, expr: Expr) -> Text:
        test, then, otherwise = expr.args
        if self.deferred(test):
            arms = f"lambda: {self.source(then)}, lambda: {self.source(otherwise)}"
            return f"_call.choose({self.source(test)}, {arms})", Binding.ATOM
        first, condition = self.source(then, Binding.OR), self.source(test, Binding.OR)
        return f"{first} if {condition} else {self.source(otherwise)}", Binding.IF

    def _index(self, expr: Expr) -> Text:
        base, *keys = expr.args
        return (
            f"{self.source(base, Binding.ATOM)}[{', '.join(map(self.source, keys))}]",
            Binding.ATOM,
        )

    def _slice(self, expr: Expr) -> Text:
        parts = [
            "" if arg.type.kind == "None" else self.source(arg, Binding.OR) for arg in expr.args
        ]
        return ":".join(parts if parts[2] else parts[:2]), Binding.ATOM

    def _generator(self, expr: Expr) -> str:
        self._shadowed |= {expr.value}
        items, item, *tests = expr.args
        kept = "".join(f" if {self.source(test, Binding.OR)}" for test in tests)
        return f"{self.source(item)} for {expr.value} in {self.loop_source(items)}{kept}"

    def _each(self, expr: Expr) -> Text:
        return f"{self.builtin('tuple')}({self._generator(expr)})", Binding.ATOM

    def loop_source(self, expr: Expr) -> str:
        if expr.form == Form.CALL and expr.value == "range":
            return f"{self.builtin('range')}({', '.join(map(self.source, expr.args))})"
        return self.source(expr, Binding.OR)

    def _values(self, expr: Expr) -> Text:
        return self._fact("values", expr.args[0]), Binding.ATOM

    def _vector(self, expr: Expr) -> Text:
        return self._method("vector", *expr.args)

    def _known(self, expr: Expr) -> Text:
        (inner,) = expr.args
        if self.deferred(inner):
            return (
                f"_call.known({self.source(inner)}, {string(', '.join(inner.names()))})",
                Binding.ATOM,
            )
        return self.source(inner, Binding.ATOM), Binding.ATOM

    def _query(self, expr: Expr) -> Text:
        owner = "_state" if self._op.queries[expr.value].reads_state else "_queries"
        self.uses.add(owner)
        query, arguments = f"{owner}.{expr.value}", ", ".join(map(self.source, expr.args))
        if expr.stage == Stage.SHAPE:
            sizes = free_names(arg for arg in expr.args if arg.stage == Stage.SHAPE)
            return f"_call.query({query}, {string(', '.join(sizes))}, {arguments})", Binding.ATOM
        text = f"{query}({arguments})"
        return f"_call.tuples({text})" if expr.type.kind == "list" else text, Binding.ATOM

    def _call(self, expr: Expr) -> Text:
        name, first = expr.value, expr.args[0]
        if name in ("dtype", "shape"):
            text = self._fact(name, first)
        elif name in ("rank", "size"):
            text = f"{self.builtin('len') if name == 'rank' else '_call.prod'}({self._fact('shape', first)})"
        elif name == "position":
            text = f"_call.position({self._fact('values', first)}, {self.source(expr.args[1])})"
        elif name == "range":
            text = f"{self.builtin('tuple')}({self.loop_source(expr)})"
        elif name == "len" or (name in _BUILTINS and not self.deferred(expr)):
            lazily = first.form == Form.EACH and name != "len"
            arguments = self._generator(first) if lazily else ", ".join(map(self.source, expr.args))
            text = f"{self.builtin(_BUILTINS.get(name, name))}({arguments})"
        else:
            text = self._method(
                name, *(map(self._widened, expr.args) if name == "abs" else expr.args)
            )[0]
        return text, Binding.ATOM
