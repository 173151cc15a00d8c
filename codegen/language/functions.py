"""Typing of the rule language's operators and functions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import add, mul, sub

from opspec.codegen.language.expressions import (
    BOOL,
    DTYPE,
    FLOAT,
    INT,
    MAX_ITEMS,
    NESTED,
    OBJECT,
    RUN,
    Expr,
    Form,
    Query,
    Stage,
    Type,
)

_NUMBERS = ("bool", "int", "float")
_SEVERAL = tuple(range(2, 9))
_EXACT = {"+": add, "-": sub, "*": mul}


class Mistyped(Exception):
    """Operands do not fit. The parser adds the position."""


def node(form: Form, type_: Type, value: object, *args: Expr) -> Expr:
    stage = Stage.STATIC
    for arg in args:
        if arg.stage > stage:
            stage = arg.stage
    return Expr(form, type_, stage, value, args)


def elements(expr: Expr) -> Expr:
    """Return an operand's elements if it is a tensor, and anything else as it is."""
    if expr.type.kind != "tensor":
        return expr
    return Expr(
        Form.VALUES, Type("array", expr.type.item, expr.type.optional), Stage.VALUES, None, (expr,)
    )


def known(expr: Expr) -> Expr:
    """Mark an expression as needed while tracing, since it decides a rank or a loop."""
    if expr.stage == Stage.VALUES:
        raise Mistyped("this cannot depend on the values in a tensor")
    return Expr(Form.KNOWN, expr.type, Stage.STATIC, None, (expr,)) if expr.stage else expr


def asked(query: Query, arguments: list[Expr]) -> Expr:
    """Type a call of a query. It gets open sizes if its result can be left open as well."""
    fixed = list(map(known, arguments))
    item = query.returns
    while item.item:
        item = item.item
    can_wait = item.kind in _NUMBERS or query.returns.kind == "str"
    # A query is run once for each of its paths, which the state must not see.
    takes_open = can_wait and not query.reads_state
    return node(Form.QUERY, query.returns, query.name, *(arguments if takes_open else fixed))


def present(expr: Expr) -> Expr:
    if expr.type.optional:
        name = repr(expr.names()[0]) if expr.names() else "this"
        raise Mistyped(f"{name} may be None; test it with 'is None' or 'is not None' first")
    if expr.type.words:
        name, word = repr(expr.names()[0]) if expr.names() else "this", expr.type.words[0]
        raise Mistyped(f"{name} may be {word!r}; test it with == or != first")
    return expr


def element_type(expr: Expr) -> Type:
    return expr.type.item if expr.type.kind == "array" and expr.type.item else expr.type


def _has_array(operands: Iterable[Expr]) -> bool:
    return "array" in [operand.type.kind for operand in operands]


def shaped_like(element: Type, *operands: Expr) -> Type:
    return Type("array", element) if _has_array(operands) else element


def expect(expr: Expr, *kinds: str) -> Expr:
    if present(expr).type.kind not in kinds:
        raise Mistyped(f"expected {' or '.join(kinds)}, found {expr.type}")
    return expr


def condition(expr: Expr) -> Expr:
    expr = present(elements(expr))
    if element_type(expr) != BOOL:
        raise Mistyped(f"expected a condition, found {expr.type}; compare it with something")
    return expr


def numbers(*operands: Expr) -> tuple[Expr, ...]:
    """Checks numeric operands. Beside a tensor, a list of numbers lies along its last axis."""
    checked = [present(elements(operand)) for operand in operands]
    if _has_array(checked):
        checked = [
            node(Form.VECTOR, Type("array", INT), None, o) if o.type == RUN else o for o in checked
        ]
    for operand in checked:
        if element_type(operand).kind not in _NUMBERS:
            raise Mistyped(f"expected a number, found {operand.type}")
    return tuple(checked)


def arithmetic_type(*operands: Expr) -> Type:
    return shaped_like(FLOAT if any(element_type(o) == FLOAT for o in operands) else INT, *operands)


def join(a: Type, b: Type) -> Type:
    """Return the type that holds both, as for the two arms of a conditional."""
    if a == b:
        return a
    if "None" in (a.kind, b.kind):
        return (b if a.kind == "None" else a).or_none()
    optional = a.optional or b.optional
    if a.kind == b.kind:
        item = join(a.item, b.item) if a.item and b.item else a.item or b.item
        return Type(a.kind, item, optional, tuple(dict.fromkeys(a.words + b.words)))
    if {a.kind, b.kind} == {"int", "float"}:
        return FLOAT.or_none(optional)
    raise Mistyped(f"{a} and {b} do not go together")


def fits_type(found: Type, expected: Type) -> bool:
    try:
        return expected == OBJECT or join(found, expected) == expected
    except Mistyped:
        return False


def binary(operator: str, left: Expr, right: Expr) -> Expr:
    if operator == "+" and left.type.kind == right.type.kind == "list":
        return node(Form.BINARY, join(present(left).type, present(right).type), "+", left, right)
    left, right = numbers(left, right)
    result = shaped_like(FLOAT, left, right) if operator == "/" else arithmetic_type(left, right)
    return node(Form.BINARY, result, operator, left, right)


def words_in(expr: Expr) -> list[str]:
    """Return the texts of a literal, or of a list of literals. Anything else has none."""
    items = expr.args if expr.form == Form.LIST else (expr,)
    is_text = all(item.form == Form.LITERAL and item.type.kind == "str" for item in items)
    return [item.value for item in items] if is_text else []


def compare(operator: str, left: Expr, right: Expr) -> Expr:
    if operator in ("is", "is not"):
        if right.type.kind != "None":
            raise Mistyped(f"'{operator}' compares only with None; use == or !=")
        return Expr(Form.COMPARE, BOOL, Stage.STATIC, operator, (left, right))
    if left.type.words and (words := words_in(right)):
        if unknown := [word for word in words if word not in left.type.words]:
            raise Mistyped(f"this is {left.type}, and so never {unknown[0]!r}")
        if operator not in (("in", "not in") if right.form == Form.LIST else ("==", "!=")):
            raise Mistyped("compare with a word by == or !=, and with a list of words by 'in'")
        return Expr(Form.COMPARE, BOOL, Stage.STATIC, operator, (left, right))
    if right.type.words and left.type.kind == "str" and operator in ("==", "!="):
        return compare(operator, right, left)
    if operator in ("in", "not in"):
        join(left.type, expect(right, "list").type.item or left.type)
        return node(Form.COMPARE, BOOL, operator, known(left), known(right))
    left, right = elements(left), elements(right)
    numeric = _has_array((left, right)) or all(
        side.type.kind in _NUMBERS and not side.type.optional for side in (left, right)
    )
    if numeric or operator not in ("==", "!="):
        left, right = numbers(left, right)
    else:
        join(left.type, right.type)
    return node(Form.COMPARE, shaped_like(BOOL, left, right), operator, left, right)


def _fact(name: str, result: Type, stage: Stage) -> Callable[[Expr], Expr]:
    return lambda tensor: Expr(Form.CALL, result, stage, name, (expect(tensor, "tensor"),))


def _len(items: Expr) -> Expr:
    return Expr(Form.CALL, INT, Stage.STATIC, "len", (expect(items, "list"),))


def constant(expr: Expr) -> int | None:
    """Return the value of a sum or product of whole numbers, and None for anything else."""
    if expr.form == Form.LITERAL and expr.type == INT:
        return int(expr.value)
    operands = [constant(arg) for arg in expr.args] if expr.form == Form.BINARY else [None]
    return None if None in operands or expr.value not in _EXACT else _EXACT[expr.value](*operands)


def _range(first: Expr, second: Expr | None = None) -> Expr:
    bounds = [first] if second is None else [first, second]
    start, stop = ([0, *map(constant, bounds)])[-2:]
    if start is not None and stop is not None and stop - start > MAX_ITEMS:
        raise Mistyped(f"a list in a rule has at most {MAX_ITEMS:,} items")
    return node(Form.CALL, RUN, "range", *(known(expect(bound, "int")) for bound in bounds))


def _reduction(name: str, kinds: tuple[str, ...], *over: str) -> Callable[[Expr], Expr]:
    def build(items: Expr) -> Expr:
        items = expect(elements(items), *over)
        item = items.type.item or Type(kinds[0])
        if item.kind not in kinds or item.optional:
            raise Mistyped(f"{name}() takes {' or '.join(kinds)} items, found {item}")
        result = INT if item == BOOL and kinds != ("bool",) else item
        return node(
            Form.CALL, Type("array", result) if items.type.kind == "array" else result, name, items
        )

    return build


def _extreme(name: str) -> Callable[..., Expr]:
    def build(first: Expr, second: Expr | None = None) -> Expr:
        if second is None:
            return _reduction(name, ("int", "float"), "list")(first)
        operands = numbers(first, second)
        return node(Form.CALL, arithmetic_type(*operands), f"{name}imum", *operands)

    return build


def _abs(number: Expr) -> Expr:
    (number,) = numbers(number)
    return node(Form.CALL, arithmetic_type(number), "abs", number)


def _isfinite(number: Expr) -> Expr:
    (number,) = numbers(number)
    return node(Form.CALL, shaped_like(BOOL, number), "isfinite", number)


def _broadcast(first: Expr, *others: Expr) -> Expr:
    for run in (first, *others):
        join(present(run).type, RUN)
    for run in others:
        first = node(Form.CALL, RUN, "broadcast", first, run)
    return first


def _broadcastable(*runs: Expr) -> Expr:
    """Type the test of each run against what those before it broadcast to."""
    test = node(Form.CALL, BOOL, "broadcastable", _broadcast(*runs[:-1]), _broadcast(runs[-1]))
    return node(Form.AND, BOOL, None, _broadcastable(*runs[:-1]), test) if len(runs) > 2 else test


def _position(tensor: Expr, axis: Expr) -> Expr:
    arguments = (expect(tensor, "tensor"), known(expect(axis, "int")))
    return Expr(Form.CALL, Type("array", INT), Stage.VALUES, "position", arguments)


def _fits(tensor: Expr, dtype: Expr) -> Expr:
    (values,) = numbers(tensor)
    if values.type.kind != "array":
        return node(Form.CALL, BOOL, "holds_number", known(values), expect(dtype, "dtype"))
    if dtype.form == Form.DTYPE and "int" not in dtype.value:
        raise Mistyped(f"fits() takes an integer dtype, not {dtype.value}")
    return node(Form.CALL, Type("array", BOOL), "fits", values, expect(dtype, "dtype"))


def _sorted(items: Expr) -> Expr:
    items = expect(elements(items), "list", "array")
    item = items.type.item or INT
    if item.kind not in ("int", "float") or item.optional:
        raise Mistyped(f"sorted() takes int or float items, found {item}")
    return node(
        Form.CALL, items.type, "sorted", known(items) if items.type.kind == "list" else items
    )


def _result_type(*operands: Expr) -> Expr:
    """Type the promotion of dtypes or tensors, or of one list of either, as that of a list of dtypes."""

    def dtype_of(operand: Expr) -> Expr:
        is_dtype = expect(operand, "dtype", "tensor").type == DTYPE
        return operand if is_dtype else FUNCTIONS["dtype"][0](operand)

    listed, items = Type("list", DTYPE), operands[0]
    if len(operands) > 1 or present(items).type.kind != "list":
        items = node(Form.LIST, listed, None, *map(dtype_of, operands))
    elif items.type != listed:
        # No name in a spec begins with an underscore.
        item = Expr(Form.NAME, items.type.item or DTYPE, items.stage, "_operand")
        items = node(Form.EACH, listed, item.value, items, dtype_of(item))
    return node(Form.CALL, DTYPE, "result_type", items)


def _leaves(nested: Expr) -> Expr:
    return node(
        Form.CALL, Type("list", Type("tensor", FLOAT)), "leaves", expect(nested, NESTED.kind)
    )


# Each function of the language, with the numbers of arguments that it takes.
FUNCTIONS: dict[str, tuple[Callable[..., Expr], tuple[int, ...]]] = {
    "dtype": (_fact("dtype", DTYPE, Stage.STATIC), (1,)),
    "rank": (_fact("rank", INT, Stage.STATIC), (1,)),
    "shape": (_fact("shape", RUN, Stage.SHAPE), (1,)),
    "size": (_fact("size", INT, Stage.SHAPE), (1,)),
    "len": (_len, (1,)),
    "range": (_range, (1, 2)),
    "sum": (_reduction("sum", ("int", "float", "bool"), "list", "array"), (1,)),
    "prod": (_reduction("prod", ("int", "float"), "list"), (1,)),
    "all": (_reduction("all", ("bool",), "list", "array"), (1,)),
    "any": (_reduction("any", ("bool",), "list", "array"), (1,)),
    "min": (_extreme("min"), (1, 2)),
    "max": (_extreme("max"), (1, 2)),
    "abs": (_abs, (1,)),
    "isfinite": (_isfinite, (1,)),
    "broadcast": (_broadcast, _SEVERAL),
    "broadcastable": (_broadcastable, _SEVERAL),
    "position": (_position, (2,)),
    "fits": (_fits, (2,)),
    "leaves": (_leaves, (1,)),
    "sorted": (_sorted, (1,)),
    "result_type": (_result_type, (1, *_SEVERAL)),
}
