"""Recipes for calls like a model's: those in the spec's `sizes`, and the layers of common networks.

A kernel often has a path of its own for a 3x3 filter with stride 2. Independent draws of two filter
sizes and two strides almost never meet it. So where an op slides a window, as its output's shape
shows, it gets the windows, strides and padding that networks use, in combination.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opspec.codegen.language.expressions import RUN, Expr, Form, free_names
from opspec.codegen.model import Attr, Formula, Input, Op
from opspec.conformance.cases.shapes.forms import is_converted
from opspec.conformance.cases.shapes.recipes import (
    OMITTED,
    Choices,
    Recipe,
    Scale,
    size_names,
    without_optional_inputs,
)
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator
from opspec.conformance.kinds import Purpose


class _Layer(NamedTuple):
    window: int
    stride: int
    #: None for a word such as "same".
    padding: int | None
    dilation: int = 1
    channels: int = 8
    is_depthwise: bool = False
    axes: int = 2


_LAYERS = (
    *(_Layer(3, stride, padding) for stride in (2, 1) for padding in (1, 0, None)),
    _Layer(7, 2, 3, channels=3),
    _Layer(1, 1, 0),
    _Layer(1, 2, 0),
    _Layer(2, 2, 0),
    _Layer(4, 2, 1),
    _Layer(4, 4, 0, channels=3),
    _Layer(5, 1, 2),
    _Layer(5, 2, 2),
    _Layer(3, 1, 2, dilation=2),
    _Layer(3, 1, 1, is_depthwise=True),
    _Layer(3, 2, 1, is_depthwise=True),
    _Layer(7, 1, 3, is_depthwise=True),
    *(_Layer(3, stride, 1, axes=axes) for stride in (2, 1) for axes in (1, 3)),
)
# By the number of spatial axes. A stride of 2 leaves a remainder in some, and none in others.
_IMAGES = {1: ((32,), (33,)), 2: ((16, 16), (15, 18)), 3: ((6, 8, 8), (5, 7, 8))}
_ROLE_WORDS = {
    "other": ("output_pad", "out_pad"),
    "stride": ("strid",),
    "padding": ("pad",),
    "dilation": ("dilat", "rate"),
    "groups": ("group",),
    "window": ("window", "kernel", "ksize", "pool"),
}


def defaults(op: Op) -> Choices:
    """Return the choices that leave out every attribute that may be left out, and inputs if they are many."""
    omitted: Choices = {attr.name: OMITTED for attr in op.attrs if not attr.required}
    return omitted | without_optional_inputs(op)


def model_recipe(op: Op, sizes: Iterable[Formula], choices: Choices, purpose: Purpose) -> Recipe:
    """Return the recipe for an entry of `sizes`, which starts the search at the entry's values."""
    conditions, given, held = [], Choices(), []
    free = {*size_names(op), *(attr.name for attr in op.attrs)}
    free -= {name for tensor in op.inputs for name in tensor.each}
    for equation in sizes:
        name, value = equation.expr.args[0].value, equation.expr.args[1]
        with contextlib.suppress(*UNEVALUABLE):  # The value may read other names.
            given |= {name: Evaluator().evaluate(value, {})} if name in free else {}
        if guard := op.symbols[name].guard:  # A size of an optional input asks for that input.
            given[f"given {guard}"] = True
        attr = op.arguments.get(name)
        # An entry has what a caller gives, which a condition on the converted value would not equal.
        if name in given and isinstance(attr, Attr) and is_converted(attr):
            held.append(name)
        else:
            conditions.append(equation)
    return Recipe(
        Scale.BESIDE_LARGE,
        choices | given,
        purpose=purpose,
        conditions=tuple(conditions),
        held=tuple(held),
    )


def expanded(op: Op, exprs: Iterable[Expr]) -> list[Expr]:
    """Return the expressions, with those of the `let` names that they read."""
    found, seen = list(exprs), set()
    for expr in found:
        for name in expr.names():
            if name in op.lets and name not in seen:
                seen.add(name)
                found.append(op.lets[name].expr)
    return found


def _dimensions(op: Op, tensors: Iterable[Input]) -> list[str]:
    dims = [dim for tensor in tensors for branch in tensor.shape.branches for dim in branch]
    sizes = size_names(op)
    return list(dict.fromkeys(n for dim in dims for n in dim.size.expr.names() if n in sizes))


@dataclass(frozen=True)
class Windows:
    """The parts that an op's names play in sliding a window."""

    op: Op
    image: list[str]
    filter: list[str]
    #: By attribute, a key of `_ROLE_WORDS`.
    roles: dict[str, str]
    #: The dimensions that an output has as they are.
    kept: set[str | None]

    @classmethod
    def of(cls, op: Op) -> Windows | None:
        """Find them by an attribute's name, or else by how the outputs' shapes use it."""
        dims = [d for o in op.outputs if o.pattern for branch in o.pattern.branches for d in branch]
        kept = {dim.name for dim in dims if dim.name not in op.lets}
        computed = expanded(op, (d.size.expr for d in dims if not d.name or d.name in op.lets))
        read = set(free_names(computed))
        nodes = [node for expr in computed for node in expr.walk()]
        quotients = [n for n in nodes if n.form == Form.BINARY and n.value == "//"]
        divisors = {
            name
            for expr in expanded(op, (quotient.args[1] for quotient in quotients))
            for name in expr.names()
        }
        own = _dimensions(op, op.inputs[:1])
        others = [name for name in _dimensions(op, op.inputs[1:]) if name not in own]
        # Where the stride defaults to the window, both are divisors.
        if any(attr.nullable and attr.name in divisors for attr in op.attrs):
            divisors -= {attr.name for attr in op.attrs if attr.required}
        roles = {}
        numbers = [attr for attr in op.attrs if attr.item_type in ("int", "pair") and not attr.rank]
        for attr in numbers:
            named = (r for r, words in _ROLE_WORDS.items() if any(w in attr.name for w in words))
            roles[attr.name] = next(named, "") or _role(attr, read, divisors)
        groups = {name for name, role in roles.items() if role == "groups"}
        by_rule = [set(free_names([rule.require.expr])) for rule in op.rules]
        grouped = {name for names in by_rule if names & groups for name in names}
        # With "same" padding alone, no shape reads the filter's sizes.
        filters = [n for n in others if n in read] or [n for n in others if n not in kept | grouped]
        if filters:
            roles |= {n: "other" for n, role in roles.items() if role == "window"}
        image = [name for name in own if name in read]
        if image and "stride" in roles.values() and (filters or "window" in roles.values()):
            return cls(op, image, filters, roles, kept)
        return None

    def _is_run(self, name: str) -> bool:
        return self.op.symbols[name].type.required() == RUN

    def _attributes(self, layer: _Layer, axes: int) -> Choices | None:
        """Return the layer's attributes, or None if the op has no such layer."""
        values = {
            "window": layer.window,
            "stride": layer.stride,
            "padding": layer.padding,
            "dilation": layer.dilation,
            "groups": layer.channels if layer.is_depthwise else 1,
        }
        found: Choices = {}
        for attr in self.op.attrs:
            words = {str(word).lower(): word for word in (*attr.words, *attr.choices)}
            word = "same" if layer.padding is None else "valid" if attr.type == "str" else ""
            if "same" in words and word in words:
                found[attr.name] = words[word]
            elif (value := values.get(self.roles.get(attr.name, ""))) is not None:
                item = (value, value) if attr.item_type == "pair" else value
                listed = (item,) * axes if attr.is_list else item
                found[attr.name] = value if attr.accepts_single and attr.count else listed
        needs = {"groups": layer.is_depthwise, "dilation": layer.dilation > 1}
        if any(is_needed and role not in self.roles.values() for role, is_needed in needs.items()):
            return None
        has_word = any(isinstance(value, str) for value in found.values())
        return found if has_word or layer.padding is not None else None

    def recipes(self, choices: Choices, variant: int) -> Iterator[Recipe]:
        """Yield a recipe for each layer that the op can be. Variants 0 and 1 differ in their images."""
        has_run = any(map(self._is_run, self.image))
        for layer in _LAYERS:
            axes = layer.axes if has_run else min(len(self.image), 3)
            attrs = self._attributes(layer, axes)
            if attrs is None or not (has_run or layer.axes == 2):
                continue
            image = _IMAGES[axes][variant]
            held = attrs | {
                name: (layer.window,) * axes if self._is_run(name) else layer.window
                for name in self.filter
            }
            sizes = self._channels(layer) | {
                name: image if self._is_run(name) else image[number % axes]
                for number, name in enumerate(self.image)
            }
            yield Recipe(
                Scale.NO_UNIT_AXES,
                choices | sizes | held,
                purpose=Purpose.LIKE_A_MODEL,
                held=tuple(held),
            )

    def _channels(self, layer: _Layer) -> Choices:
        """Return where the other sizes start: a batch of 2, and the layer's channels."""
        own, found = _dimensions(self.op, self.op.inputs[:1]), Choices()
        plain = {dim.name for dim in self.op.inputs[0].shape.dims}
        for name in _dimensions(self.op, self.op.inputs):
            if self._is_run(name):
                continue
            if name in plain or name in self.kept:
                found[name] = 2 if name == own[0] else layer.channels if name in own else 8
            else:  # The channels of one group.
                found[name] = 1 if layer.is_depthwise else layer.channels
        return found


def _role(attr: Attr, read: set[str], divisors: set[str]) -> str:
    """Tell the part that an attribute plays from the names that the outputs read, and divide by."""
    least = attr.min.expr.value if attr.min and attr.min.expr.form == Form.LITERAL else None
    if attr.name not in read:
        return "groups" if attr.default == 1 and not attr.is_list else "other"
    if least == 0 or attr.item_type == "pair":
        return "padding"
    if attr.name in divisors:
        return "stride"
    return "window" if attr.required else "dilation"
