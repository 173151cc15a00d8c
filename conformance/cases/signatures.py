"""Draws signatures: the dtypes, shapes and attributes of a call, with zeros in its tensors.

Sizes are drawn for the names in the shape patterns, shapes are built from those, and the interpreter
says whether the call is valid. Sizes lean towards each other, so that rules between them are met,
and met at their boundaries.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from opspec._base import dtypes
from opspec.codegen.language.expressions import INT, MAX_TENSORS, RUN
from opspec.codegen.model import Attr, Formula, Input, Op
from opspec.conformance.expected.interpreter import UNEVALUABLE, Evaluator, PastLimit, interpret

_T = TypeVar("_T")
_OMITTED = object()
_MAX_RANK = 6
_MAX_ELEMENTS = 12_000
_ATTEMPTS = 300
_SIZES = {
    "small": (1, 2, 2, 3, 3, 4, 5),
    "empty": (0, 0, 1, 2, 3),
    "unit": (1, 1, 1, 2),
    "medium": (2, 3, 6, 9, 17, 40),
}
# Past int8 and uint8, and past the counts at which bfloat16 and float16 stop adding ones.
_LARGE_SIZES = (300, 520, 1000, 2300)
_SCALES = ("small", "medium", "empty", "small", "unit")


@dataclass(frozen=True)
class Recipe:
    """What one signature should have. `large` and `empty` name the sizes to make large or 0."""

    scale: str
    choices: dict[str, Any] = field(default_factory=dict)
    large: tuple[str, ...] = ()
    empty: str | None = None


def dtype_slots(op: Op) -> dict[str, tuple[str, ...]]:
    """Return the dtypes that a call chooses independently, by type variable or input."""
    return {
        tensor.type_variable or tensor.name: tensor.dtypes for tensor in op.inputs if tensor.dtypes
    }


def _options(op: Op) -> dict[str, Sequence[Any]]:
    """Return each choice that a call makes from a short list, such as a dtype, with that list."""
    options: dict[str, Sequence[Any]] = {
        f"dtype {slot}": names for slot, names in dtype_slots(op).items()
    }
    for tensor in op.inputs:
        if tensor.optional:
            options[f"given {tensor.name}"] = (True, False, True) if tensor.dtypes else (False,)
        if tensor.is_list:
            options[f"count {tensor.name}"] = [
                max(n, tensor.min_count) for n in (0, 1, 2, 2, 3, 3, 4, 7)
            ]
    for attr in op.attrs:
        listed = attr.choices or {"bool": (False, True)}.get(attr.type, ())
        if listed and not attr.is_list:
            options[attr.name] = [*listed, *[_OMITTED] * (not attr.required)]
    return options


def recipes(op: Op, rng: random.Random) -> Iterator[list[Recipe]]:
    """Endless rounds of recipes. Each round has every dtype at every scale, and every size large and 0."""
    options = _options(op)
    decks: dict[tuple[str, str], list[Any]] = {}

    def deal(scale: str) -> dict[str, Any]:
        for name, values in options.items():
            if not decks.get((scale, name)):
                decks[scale, name] = rng.sample(values, len(values))
        return {name: decks[scale, name].pop() for name in options}

    sizes = [n for n, s in op.symbols.items() if s.role == "dimension"] + [
        a.name for a in op.attrs if a.type == "size"
    ]
    fragile = [
        {f"dtype {slot}": d}
        for slot, names in dtype_slots(op).items()
        for d in reversed(dtypes.FRAGILE)
        if d in names
    ]
    width = max([12, *map(len, options.values())])
    while True:
        batch = [Recipe(scale, deal(scale)) for _ in range(width) for scale in _SCALES]
        for size in sizes:
            for dtype in [*fragile[:6], {}, {}]:
                second = [rng.choice(sizes)] if rng.random() < 0.3 else []
                batch.append(Recipe("large", deal("large") | dtype, (size, *second)))
            # With the others not 0, there may be results to make out of nothing.
            batch += [Recipe("small", deal("small"), empty=size) for _ in range(3)]
        yield batch


class _Draw(dict[str, Any]):
    """The names of one call. Each is drawn when it is first read."""

    def __init__(self, op: Op, recipe: Recipe, rng: random.Random, evaluator: Evaluator) -> None:
        super().__init__()
        self._op, self._recipe, self._rng, self._evaluator = op, recipe, rng, evaluator
        self._sizes: list[int] = []
        self._runs: list[tuple[int, ...]] = []
        self._drawing: set[str] = set()
        self._omitted: set[str] = set()

    def arguments(self) -> dict[str, Any]:
        for run, rank in self._op.ranks.items():
            if (
                rank.expr.form == "name"
                and rank.expr.value not in self._op.lets
                and self._op.symbols[run].type.item == INT
            ):
                self.setdefault(rank.expr.value, len(self[run]))
        values = {
            name: self[name]
            for name in [t.name for t in self._op.inputs] + [a.name for a in self._op.attrs]
        }
        return {name: values[name] for name in self._op.arguments if name not in self._omitted}

    def __missing__(self, name: str) -> Any:
        if name in self._drawing:
            raise KeyError(name)
        self._drawing.add(name)
        try:
            self[name] = value = self._draw(name)
        finally:
            self._drawing.remove(name)
        return value

    def _draw(self, name: str) -> Any:
        op, argument = self._op, self._op.arguments.get(name)
        if isinstance(argument, Input):
            return self._input(argument)
        if isinstance(argument, Attr):
            value = self._attr(argument)
            if value is _OMITTED:
                self._omitted.add(name)
            return argument.default if value is _OMITTED else value
        if name in op.lets:
            return self._evaluator.evaluate(op.lets[name].expr, self)
        if name in op.types:
            return self._recipe.choices[f"dtype {name}"]
        owner = next((tensor for tensor in op.inputs if name in tensor.each), None)
        if owner:
            return self._each(name, self._count(owner), op.symbols[name].type.item == RUN)
        return self._run(name) if op.symbols[name].type.required() == RUN else self._size(name)

    def _try(self, formula: Formula | None) -> Any:
        try:
            return self._evaluator.evaluate(formula.expr, self) if formula else None
        except UNEVALUABLE:
            return None

    def _choice(self, items: Sequence[_T]) -> _T:
        return self._rng.choice(items)

    def _size(self, name: str = "") -> int:
        recipe, rng = self._recipe, self._rng
        if name == recipe.empty:
            return 0
        if name in recipe.large:
            size = self._choice(_LARGE_SIZES if len(recipe.large) == 1 else _LARGE_SIZES[:2])
        elif self._sizes and not recipe.large and rng.random() < 0.2:
            size = max(
                self._choice(self._sizes) + self._choice((0, 0, -1, 1)), recipe.scale != "empty"
            )
        else:
            size = self._choice(_SIZES.get(recipe.scale, (1, 2, 3, 4)))
        self._sizes.append(size)
        return size

    def _run(self, name: str) -> tuple[int, ...]:
        rng = self._rng
        if name in self._recipe.large or name == self._recipe.empty:
            run = [self._size(name), *[self._size()] * (rng.random() < 0.2)]
            rng.shuffle(run)
        elif self._runs and rng.random() < 0.25:
            like = self._choice(self._runs)
            run = [
                size if rng.random() < 0.7 else 1 for size in like[rng.randint(0, len(like)) // 2 :]
            ]
        else:
            lengths = (
                (0, 0, 1) if self._recipe.scale in ("unit", "large") else (0, 1, 1, 1, 2, 2, 3)
            )
            run = [self._size() for _ in range(self._choice(lengths))]
        self._runs.append(tuple(run))
        return tuple(run)

    def _each(self, name: str, count: int, is_run: bool) -> tuple[Any, ...]:
        if is_run:
            return tuple(self._run(name) for _ in range(count))
        if self._rng.random() < 0.4:
            return tuple(self._size(name) for _ in range(count))
        total = self._size(name) * (
            1 if name in self._recipe.large else self._rng.randint(1, count or 1)
        )
        return tuple(len(part) for part in np.array_split(range(total), count)) if count else ()

    def _count(self, tensor: Input) -> int:
        tied = self._try(tensor.count)
        if (tied or 0) > MAX_TENSORS:
            raise ValueError("the list would be too long")
        return int(self._recipe.choices[f"count {tensor.name}"] if tied is None else tied)

    def _input(self, tensor: Input) -> Any:
        if not self._recipe.choices.get(f"given {tensor.name}", True):
            self._omitted.add(tensor.name)
            return None
        if not tensor.dtypes:
            raise LookupError("a nested input has no pattern to draw from")
        pattern, evaluate = tensor.shape, self._evaluator.evaluate
        dims = (
            pattern.otherwise
            if pattern.condition and not evaluate(pattern.condition.expr, self)
            else pattern.dims
        )
        arrays = []
        for number in range(self._count(tensor) if tensor.is_list else 1):
            shape: list[int] = []
            for dim in dims:
                size = (
                    self[dim.name or ""][number]
                    if dim.name in tensor.each
                    else evaluate(dim.size.expr, self)
                )
                shape += size if dim.is_run else [size]
            dtype = self._recipe.choices[f"dtype {tensor.type_variable or tensor.name}"]
            arrays.append(np.broadcast_to(np.zeros((), dtype), shape))
        return tuple(arrays) if tensor.is_list else arrays[0]

    def _attr(self, attr: Attr) -> Any:
        rng = self._rng
        if attr.name in self._recipe.choices:
            return self._recipe.choices[attr.name]
        if not attr.required and attr.name not in self._recipe.large and rng.random() < 0.3:
            return _OMITTED
        shown = [
            e.given[attr.name]
            for e in self._op.examples
            if attr.name in e.given and e.gives is not None
        ]
        if shown and (
            rng.random() < 0.15 or (attr.item_type in ("str", "object") and not attr.choices)
        ):
            value = self._choice(shown)
            return tuple(value) if isinstance(value, list) else value
        if attr.item_type in ("str", "object") and not attr.choices:
            return "" if attr.required else _OMITTED
        if attr.is_list:
            lengths = [0, 1, 2, 3, *(a.ndim for a in self.values() if isinstance(a, np.ndarray))]
            return tuple(self._scalar(attr) for _ in range(self._choice(lengths)))
        return self._scalar(attr)

    def _scalar(self, attr: Attr) -> Any:
        if attr.choices or attr.item_type in ("bool", "dtype"):
            in_use = (
                [self[variable] for variable in self._op.types] if attr.item_type == "dtype" else []
            )
            return self._choice(
                attr.choices
                or ([*in_use * 30, *dtypes.ALL] if attr.item_type == "dtype" else (False, True))
            )
        low, high = self._try(attr.min), self._try(attr.max)
        pool: list[Any]
        if attr.item_type == "float":
            pool = [1e-3, 0.5, 1.0, 1.0, 2.5, 20.0, 0.0, -1.5]
        elif attr.item_type == "size":
            pool = [self._size(attr.name)] * 6
            if attr.name in self._recipe.large:
                return pool[0]
        else:
            pool = [-3, -2, -1, -1, 0, 0, 1, 1, 2, 3, self._size()]
        pool += [bound for bound in (low, high) if bound is not None]
        inside = [v for v in pool if (low is None or v >= low) and (high is None or v <= high)]
        value = self._choice(inside or pool)
        return value if attr.item_type == "float" else int(value)


def draw(op: Op, recipe: Recipe, rng: random.Random, evaluator: Evaluator) -> dict[str, Any] | None:
    """Return one call, valid or not, or None if the draws do not make one."""
    try:
        arguments = _Draw(op, recipe, rng, evaluator).arguments()
    except PastLimit:
        if not recipe.large:
            raise
        return None
    except UNEVALUABLE:
        return None
    tensors = [
        a
        for value in arguments.values()
        for a in (value if isinstance(value, tuple) else [value])
        if isinstance(a, np.ndarray)
    ]
    return arguments if all(_is_modest(tensor.shape) for tensor in tensors) else None


def _is_modest(shape: Sequence[int | None]) -> bool:
    return len(shape) <= _MAX_RANK and math.prod(size or 1 for size in shape) <= _MAX_ELEMENTS


def draw_valid(
    op: Op, recipe: Recipe, rng: random.Random, evaluator: Evaluator
) -> dict[str, Any] | None:
    """Return a call that meets every rule that needs no values. Raises what an unguarded expression raises."""
    options = _options(op)
    for attempt in range(_ATTEMPTS):
        if attempt > _ATTEMPTS // 3:  # Perhaps these choices do not go together.
            name = rng.choice(list(options) or [""])
            changed = recipe.choices | {name: rng.choice(options.get(name, [None]))}
            recipe = replace(recipe, choices=changed)
        arguments = draw(op, recipe, rng, evaluator)
        if arguments is None:
            continue
        try:
            verdict = interpret(op, arguments, evaluator, values=False)
        except PastLimit:
            if recipe.large:  # The rule may be within the limit at ordinary sizes.
                return None
            raise
        if not verdict.broken:
            shapes = [
                shape
                for output in op.outputs
                if output.shape
                for _, shape, _ in verdict.describe(output, op)
            ]
            if all(_is_modest(shape) for shape in shapes):
                return arguments
    return None
