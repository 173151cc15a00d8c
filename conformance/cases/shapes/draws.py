"""A draw: one assignment of the shape solver's variables, which may or may not be a valid call.

A draw is a lazy mapping from the op's names to their values, which the interpreter can evaluate
expressions in. A free name is sampled when it is first read, from the recipe's targets or else at
random, and kept in `chosen`. Any other name, such as a `let` or an input, is computed from those.
Inputs are broadcast zeros, so a draw of any size takes no memory. A move makes a changed copy.

Beside the op's dimensions and attributes, `chosen` has the keys "dtype T" for a type variable or an
input, "given x" for an optional input, and "count x" for the length of a list. A recipe may ask for
the form of an attribute under "form a". `chosen` has attributes as a caller gives them, and the
mapping has them converted, as rules see them. A run that must broadcast to a list of sizes follows
those as they change: "spread r" says which of the last ones it has, and in which it has 1 instead.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import random
from collections.abc import Mapping

import numpy as np

from opspec._base import dtypes
from opspec.codegen.language.expressions import MAX_TENSORS, RUN, Expr
from opspec.codegen.model import Attr, Dimension, Formula, Input, Op
from opspec.conformance.case import ArgumentDict, Value, as_tuples
from opspec.conformance.cases.shapes import forms
from opspec.conformance.cases.shapes.recipes import (
    OMITTED,
    Recipe,
    Scale,
    broadcast_targets,
    dtype_choice,
    float32_choice,
    size_names,
)
from opspec.conformance.expected.attributes import converted
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator
from opspec.conformance.tensors import Array

_SIZES = {
    Scale.SMALL: (1, 2, 2, 3, 3, 4, 5),
    Scale.EMPTY: (0, 0, 1, 2, 3),
    Scale.UNIT: (1, 1, 1, 2),
    Scale.MEDIUM: (2, 3, 6, 9, 17, 40),
    Scale.BESIDE_LARGE: (2, 2, 3, 3, 4, 5),
    Scale.NO_UNIT_AXES: (3, 4, 5, 6, 7, 9),
}
# How many dimensions a run has, at the scales where that is not the usual range.
_RUN_LENGTHS = {
    Scale.UNIT: (0, 0, 1),
    Scale.BESIDE_LARGE: (0, 1, 1),
    Scale.NO_UNIT_AXES: (1, 2, 2, 3),
}
# A size of at least this is split among the tensors of a list, and not given to each.
_ALWAYS_SHARED = 2000


def even_parts(total: int, count: int) -> tuple[int, ...]:
    """Return `count` numbers that add up to `total`, with the larger ones first."""
    return tuple((total + count - 1 - number) // count for number in range(count))


@functools.lru_cache(maxsize=4096, typed=True)
def _zeros(dtype: str, *shape: int) -> Array:
    """Return a read-only array that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


class Draw(dict[str, Value]):
    """The names of one call. `chosen` has the free ones; the others are computed as they are read."""

    def __init__(
        self, op: Op, recipe: Recipe, rng: random.Random, evaluator: Evaluator, **chosen: object
    ) -> None:
        super().__init__()
        self.op, self.recipe, self.rng, self.evaluator = op, recipe, rng, evaluator
        self.chosen: dict[str, Value] = chosen or dict(recipe.choices)
        self._sizes: list[int] = []
        self._runs: list[tuple[int, ...]] = []
        self._reading: set[str] = set()

    def settled(self) -> Draw:
        """Draw every free name that is still open, so that no copy draws it differently."""
        for name in (*size_names(self.op), *(attr.name for attr in self.op.attrs)):
            if name not in self.chosen:
                with contextlib.suppress(*UNEVALUABLE):
                    self[name]
        return self

    def changed(self, changes: Mapping[str, object], without: str = "") -> Draw:
        """Return a copy with some free names changed, and the one called `without` drawn again."""
        chosen = self.chosen.copy()
        chosen.pop(without, None)
        chosen.update(changes)
        copy = Draw(self.op, self.recipe, self.rng, self.evaluator, **chosen)
        return copy.settled() if without else copy

    def value(self, expr: Expr) -> Value:
        return self.evaluator.evaluate(expr, self)

    def arguments(self) -> ArgumentDict:
        values = {name: self[name] for name in self.op.arguments}
        values |= {attr.name: self.as_given(attr) for attr in self.op.attrs}
        return {
            name: value
            for name, value in values.items()
            if self.is_given(name) and self.chosen.get(name) is not OMITTED
        }

    def as_given(self, attr: Attr) -> Value:
        """Return an attribute as the caller gives it. A list repeats or ends to fit its `count`."""
        value = self.chosen[attr.name]
        if value is OMITTED:
            return attr.default
        if attr.count and not attr.rank and isinstance(value, tuple):
            count = min(max(self.value(attr.count.expr), 0), MAX_TENSORS)
            return tuple(itertools.islice(itertools.cycle(value), count))
        return value

    def is_given(self, name: str | None) -> bool:
        return name is None or bool(self.chosen.get(f"given {name}", True))

    def owner(self, name: str) -> Input | None:
        """Return the list input for each of whose tensors the dimension has an entry, if there is one."""
        for tensor in self.op.inputs:
            if name in tensor.each:
                return tensor
        return None

    def dims(self, tensor: Input) -> tuple[Dimension, ...]:
        pattern = tensor.shape
        is_other = pattern.condition and not self.value(pattern.condition.expr)
        return pattern.otherwise if is_other else pattern.dims

    def __missing__(self, name: str) -> Value:
        if name in self._reading:
            raise KeyError(name)
        self._reading.add(name)
        try:
            self[name] = value = self._read(name)
        finally:
            self._reading.remove(name)
        return value

    def _read(self, name: str) -> object:
        op, argument = self.op, self.op.arguments.get(name)
        if isinstance(argument, Input):
            return self._input(argument)
        if name in op.lets:
            return self.value(op.lets[name].expr)
        if name in op.types:
            return self.chosen[f"dtype {name}"]
        symbol = op.symbols[name]
        if not self.is_given(symbol.guard):
            return None
        if owner := self.owner(name):
            count = self._count(owner)
            if name not in self.chosen or len(self.chosen[name]) != count:
                self.chosen[name] = self._each(name, count, symbol.type.item == RUN)
        elif name not in self.chosen and name in broadcast_targets(op):
            return self._spread(name, self.value(broadcast_targets(op)[name]))
        elif name not in self.chosen:
            draw = self._run if symbol.type.required() == RUN else self.size
            self.chosen[name] = self._attr(argument) if argument else draw(name)
        if not argument:
            return self.chosen[name]
        value = self.as_given(argument)
        return converted(value, argument, self.value) if forms.is_converted(argument) else value

    def _try(self, formula: Formula | None) -> Value:
        try:
            return self.value(formula.expr) if formula else None
        except UNEVALUABLE:
            return None

    def size(self, name: str = "") -> int:
        """Draw a size. Some equal an earlier one or differ by 1, to test the boundaries of rules."""
        recipe, rng = self.recipe, self.rng
        if name in recipe.sizes:
            return recipe.sizes[name][0]
        if self._sizes and not recipe.is_large and rng.random() < 0.2:
            size = max(
                rng.choice(self._sizes) + rng.choice((0, 0, -1, 1)), recipe.scale != Scale.EMPTY
            )
        else:
            size = rng.choice(_SIZES[recipe.scale])
        self._sizes.append(size)
        return size

    def _run(self, name: str) -> tuple[int, ...]:
        rng, recipe = self.rng, self.recipe
        is_alone = len(size_names(self.op)) == 1
        if name in recipe.sizes:
            run, extra = list(recipe.sizes[name]), self.size()
            if rng.random() < (0.7 if is_alone else 0.3):
                run.append(extra)
            rng.shuffle(run)
        elif self._runs and not recipe.is_large and rng.random() < 0.25:
            like = rng.choice(self._runs)
            run = [n if rng.random() < 0.7 else 1 for n in like[rng.randint(0, len(like)) // 2 :]]
        else:
            usual = (0, 1, 2, 2, 3, 3, 4) if is_alone else (0, 1, 1, 1, 2, 2, 3)
            run = [self.size() for _ in range(rng.choice(_RUN_LENGTHS.get(recipe.scale, usual)))]
        self._runs.append(tuple(run))
        return tuple(run)

    def _spread(self, name: str, target: tuple[int, ...]) -> tuple[int, ...]:
        """Return a run that broadcasts to `target`. Half of them have its rank."""
        if (key := f"spread {name}") not in self.chosen:
            rank = self.rng.choice([*range(len(target)), *[len(target)] * len(target)])
            self.chosen[key] = tuple(self.rng.random() < 0.75 for _ in range(rank))
        kept = self.chosen[key]
        return tuple(n if has else 1 for n, has in zip(target[::-1], kept, strict=False))[::-1]

    def _each(self, name: str, count: int, is_run: bool) -> tuple[int | tuple[int, ...], ...]:
        """Draw a dimension's value for each of the `count` tensors of a list."""
        if is_run:
            return tuple(self._run(name) for _ in range(count))
        size = self.size(name)
        if size < _ALWAYS_SHARED and self.rng.random() < 0.4:
            return tuple(self.size(name) for _ in range(count))
        shares = 1 if name in self.recipe.sizes else self.rng.randint(1, count or 1)
        return even_parts(size * shares, count)

    def _count(self, tensor: Input) -> int:
        tied = self._try(tensor.count)
        if (tied or 0) > MAX_TENSORS:
            raise ValueError("the list would be too long")
        return int(self.chosen[f"count {tensor.name}"] if tied is None else tied)

    def _input(self, tensor: Input) -> Array | tuple[Array, ...] | None:
        if not self.is_given(tensor.name):
            return None
        if not tensor.dtypes:
            raise LookupError("a nested input has no pattern to draw from")
        dtype, arrays = self.chosen[dtype_choice(tensor)], []
        if dtype in dtypes.HALF and self.chosen.get(float32_choice(tensor)):
            dtype = "float32"
        for number in range(self._count(tensor) if tensor.is_list else 1):
            shape: list[int] = []
            for dim in self.dims(tensor):
                size = self.value(dim.size.expr)
                size = size[number] if tensor.each and dim.name in tensor.each else size
                shape += size if dim.is_run else [size]
            arrays.append(_zeros(dtype, *shape))
        return tuple(arrays) if tensor.is_list else arrays[0]

    def _attr(self, attr: Attr) -> object:
        rng = self.rng
        if attr.name in self.recipe.sizes:
            return self.size(attr.name)
        if form := self.chosen.get(f"form {attr.name}"):
            return self._in_form(attr, form)
        if not attr.required and rng.random() < 0.3:
            return OMITTED
        is_free_text = attr.item_type in ("str", "object") and not attr.choices
        valid = [example.given for example in self.op.examples if example.gives is not None]
        shown = [given[attr.name] for given in valid if attr.name in given]
        if shown and (is_free_text or rng.random() < 0.15):
            return as_tuples(rng.choice(shown))
        if is_free_text:
            return "" if attr.required else OMITTED
        if spellings := forms.forms(attr):
            # A scalar's only forms are its extremes, which `item` draws among its other values.
            return self._in_form(attr, None if attr.dtype else rng.choice(spellings))
        if attr.is_list:
            lengths = [0, 1, 2, 3, *map(len, self._runs)]
            return tuple(self.item(attr) for _ in range(rng.choice(lengths)))
        return self.item(attr)

    def _in_form(self, attr: Attr, form: forms.AttrForm | None) -> object:
        rng, count = self.rng, self._try(attr.count)
        if isinstance(form, str) or form == forms.Spelling.NONE:
            return form if isinstance(form, str) else None
        if attr.rank:
            return forms.drawn_axes(attr, max(self._try(attr.rank) or 0, 0), count, form, rng)
        if attr.dtype:
            return forms.drawn_scalar(self._try(attr.dtype) or "bool", form, rng)
        if not attr.is_list:
            return self.item(attr)
        if count and form == forms.Spelling.EMPTY_LIST:
            form = forms.Spelling.LIST
        length = min(count, MAX_TENSORS) if count else rng.choice([1, 2, 3, *map(len, self._runs)])
        return forms.drawn_list(attr, max(length, 1), form, lambda: self.item(attr), rng)

    def item(self, attr: Attr) -> object:
        """Draw an attribute's value, or for a list one of its items."""
        if attr.dtype:
            return self._in_form(attr, None)
        if attr.item_type == "pair":
            return self._plain_item(attr), self._plain_item(attr)
        if attr.has_optional_items and self.rng.random() < 0.25:
            return None
        return self._plain_item(attr)

    def _plain_item(self, attr: Attr) -> object:
        if attr.item_type == "dtype" and not attr.choices:
            return self.rng.choice(
                [*[self[name] for name in self.op.types] * 30, *dtypes.GROUPS["any"]]
            )
        if attr.choices or attr.item_type in ("bool", "str"):
            return self.rng.choice(
                attr.choices or {"str": ("",)}.get(attr.item_type, (False, True))
            )
        low, high = self._try(attr.min), self._try(attr.max)
        pool: list[float]
        if attr.item_type == "float":
            pool = [1e-3, 0.5, 1.0, 1.0, 2.5, 20.0, 0.0, -1.5]
        elif attr.item_type == "size":
            pool = [self.size()] * 6
        elif attr.type == "list[int]" and attr.required and low is not None:  # Such as a shape.
            pool = [1, 2, *[self.size()] * 6]
        else:
            pool = [-3, -2, -1, -1, 0, 0, 1, 1, 2, 3, self.size()]
        pool += [bound for bound in (low, high) if bound is not None]
        inside = [v for v in pool if (low is None or v >= low) and (high is None or v <= high)]
        # A factor or a count of 0 would waste a large case. An optional count's 0 may mean "none".
        if (self.recipe.purpose or self.recipe.scale == Scale.NO_UNIT_AXES) and (
            attr.item_type == "float" or (attr.item_type == "size" and attr.required)
        ):
            inside = [v for v in inside if v and v != high] or inside
        value = self.rng.choice(inside or pool)
        return value if attr.item_type == "float" else int(value)
