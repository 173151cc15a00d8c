"""Searches for what independent draws may miss: a choice, a form, a large int, a way to broadcast."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator

from opspec.codegen.language.expressions import Form, free_names
from opspec.codegen.model import Attr, Op
from opspec.conformance.case import Arguments
from opspec.conformance.cases.shapes.forms import AttrForm, forms, forms_of
from opspec.conformance.cases.shapes.models import expanded
from opspec.conformance.cases.shapes.recipes import Choices, size_names
from opspec.conformance.expected.interpreter import CallAnalysis

# Past what float16 counts exactly, and past what it and 16-bit integers hold.
_LARGE_INTS = ((2100, 2600), (66_000, 70_000))
# For an int that a shape depends on. A reference may square it, in the padding of an image.
_LARGE_SIZES = ((130, 160), (33, 48))
# One operand's shape and the others'.
_BROADCASTS = (
    ((), (3, 4)),
    ((4,), (2, 3, 4)),
    ((3, 1), (1, 4)),
    ((3, 1), (2, 3, 4)),
    ((2, 1, 4), (2, 3, 4)),
    ((1, 1, 1), (4,)),
    ((3, 1, 3), (3, 1)),
)


def wanted_values(attr: Attr) -> list[object]:
    """Return the choices and words of an attribute. Each must be in a valid call."""
    return [*(attr.choices or ((False, True) if attr.item_type == "bool" else ())), *attr.words]


def wanted(op: Op) -> Iterator[tuple[Attr, object]]:
    """Yield each attribute with each of its choices and forms."""
    for attr in op.attrs:
        yield from ((attr, each) for each in dict.fromkeys([*wanted_values(attr), *forms(attr)]))


def shown_by(op: Op, arguments: Arguments, analysis: CallAnalysis) -> set[tuple[str, object]]:
    """Return the choices and forms that a valid call has, by attribute."""
    found: set[tuple[str, object]] = set()
    for attr in op.attrs:
        value = arguments.get(attr.name, attr.default)
        dtype = analysis.value(attr.dtype.expr) if attr.dtype else None
        shown: list[AttrForm] = forms_of(attr, value, dtype)
        if wanted_values(attr):
            shown += value if isinstance(value, tuple) else [value]
        found |= {(attr.name, each) for each in shown}
    return found


def large_ints(op: Op, rng: random.Random) -> Iterator[tuple[str, object]]:
    """Yield large values for each int that has no greatest one. A list by axis gets one such item."""
    shapes = [output.shape for output in op.outputs if output.shape]
    shapes += [d.size.expr for t in op.inputs for branch in t.shape.branches for d in branch]
    in_shapes = set(free_names(expanded(op, shapes)))
    for attr in op.attrs:
        if attr.item_type not in ("int", "pair") or attr.max or attr.choices:
            continue
        for each in _LARGE_SIZES if attr.name in in_shapes else _LARGE_INTS:
            items: tuple[object, ...] = (rng.randrange(*each), 1, 1)
            if attr.item_type == "pair":
                items = tuple((item, 1) for item in items)
            if attr.count or not attr.is_list:
                yield attr.name, items if attr.is_list else items[0]


def broadcasts(op: Op) -> Iterator[Choices]:
    """Yield sizes for the runs that broadcast, with each run in turn as the one that differs."""
    sizes = set(size_names(op)) - {name for tensor in op.inputs for name in tensor.each}
    sizes |= {attr.name for attr in op.attrs if attr.type == "list[int]"}
    whole = {t.name: t.shape.dims[0].name for t in op.inputs if len(t.shape.dims) == 1}
    runs: dict[str, None] = {}
    for node in (node for expr in op.expressions for node in expr.walk()):
        if node.form == Form.CALL and node.value in ("broadcast", "broadcastable"):
            for arg in node.args:
                is_shape = (arg.form, arg.value) == (Form.CALL, "shape")
                name = whole.get(arg.args[0].value) if is_shape else arg.value
                runs |= {name: None} if isinstance(name, str) and name in sizes else {}
    for odd, (own, others) in itertools.product(runs if len(runs) > 1 else (), _BROADCASTS):
        yield {name: own if name == odd else others for name in runs}
