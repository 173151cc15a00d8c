"""Target sizes and dtypes for generated cases. The solver then adjusts them to satisfy the op's rules.

Recipes decide what is covered, and need not be valid. The ordinary ones give every dtype and flag
small, empty and long dimensions. Those for tiles put sizes at and around the block sizes of typical
kernels, where masks and remainder loops go wrong. Those for models are in `models`.

A *choice* is a variable with a short list of values, such as a dtype, a flag, or whether an
optional input is given. A *run* is a name for any number of dimensions, such as `batch...`.
"""

from __future__ import annotations

import functools
import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from opspec._base import dtypes
from opspec.codegen.language.expressions import Expr, Form
from opspec.codegen.model import Formula, Input, Op
from opspec.conformance.kinds import ORDINARY_ELEMENTS, Purpose

#: The value of an attribute that a call leaves out.
OMITTED = object()
# The least of the sizes that put the last thirty-second of a dimension past 2**16.
_HUGE = 68_000
_INDEX_COUNT = 24

# Past int8 and uint8, and past the counts at which bfloat16 and float16 stop adding ones.
_LONG = (300, 520, 1000, 2300)
# Every dimension gets one size of each of these: at, over and under the edges of tiles of 16 to 256.
_EDGES = (
    (64, 128),
    (256, 512, 768, 1024),
    (33, 65, 129),
    (257, 513, 769, 1025),
    (127, 255, 511),
    (80, 96, 160, 208, 272),
)
_WHOLE_TILES, _PART_TILES = (256, 256, 384), (257, 273, 319, 321)
# An attention window: more than one tile, and less than the lengths that it goes with.
_WINDOW = 100
_MOST_PAIRS, _MOST_TRIPLES, _MOST_SQUARES = 16, 6, 4
_COMMON_DTYPES = ("float32", "int32", "int64")


#: By name, one value from each list that `options` gives.
Choices = dict[str, object]


class Scale(StrEnum):
    """The range from which a size is drawn when the recipe has no target for it."""

    SMALL = auto()
    MEDIUM = auto()
    #: Often 0.
    EMPTY = auto()
    #: Mostly 1.
    UNIT = auto()
    #: Small, to leave room for a large target size.
    BESIDE_LARGE = auto()
    #: At least 3, since an axis of size 1 may hide a fault.
    NO_UNIT_AXES = auto()


_ORDINARY_SCALES = (Scale.SMALL, Scale.MEDIUM, Scale.EMPTY, Scale.SMALL, Scale.UNIT)


@dataclass(frozen=True)
class Recipe:
    """The targets for one signature. What it leaves open is drawn at random."""

    scale: Scale
    #: The call's pick from each list in `options`.
    choices: Choices = field(default_factory=dict)
    #: For a dimension its size, and for a run the sizes of some of its dimensions.
    sizes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    #: The most elements that a tensor should have.
    elements: int = ORDINARY_ELEMENTS
    #: As in `Case`.
    purpose: Purpose | None = None
    #: The conditions that give a real model's sizes.
    conditions: tuple[Formula, ...] = ()
    #: The name of the size that should pass 2**16, if any.
    huge: str = ""
    #: A higher limit on elements, to try if `huge` does not fit in `elements`.
    more_elements: int = 0
    #: The names in `choices` that the solver may never change. Any free name may be among them.
    held: tuple[str, ...] = ()

    @property
    def is_large(self) -> bool:
        return bool(self.purpose) or any(map(any, self.sizes.values()))


def dtype_choice(tensor: Input) -> str:
    """Return the name of the choice that decides an input's dtype."""
    return f"dtype {tensor.type_variable or tensor.name}"


def float32_choice(tensor: Input) -> str:
    """Return the name of the choice that makes an input float32 beside half precision."""
    return f"float32 {tensor.name}"


def has_many_optional_inputs(op: Op) -> bool:
    """Say whether each is given in only some calls, so that others have none, as most real ones do."""
    return sum(tensor.optional for tensor in op.inputs) > 2


def without_optional_inputs(op: Op) -> Choices:
    """Return the choices that leave them all out, if they are many."""
    absent = [t for t in op.inputs if t.optional and has_many_optional_inputs(op)]
    return {f"given {tensor.name}": False for tensor in absent}


@functools.lru_cache(maxsize=64)
def broadcast_targets(op: Op) -> dict[str, Expr]:
    """Return the list of sizes that a run must broadcast to, by a rule `broadcast(run, sizes) == sizes`."""
    found = {}
    for node in (node for rule in op.rules for node in rule.require.expr.walk()):
        if (node.form, node.value) == (Form.COMPARE, "==") and node.args[0].value == "broadcast":
            (run, *others), target = node.args[0].args, node.args[1]
            if others == [target] and target.form == Form.LIST and run.value in size_names(op):
                found[run.value] = target
    return found


def options(op: Op) -> dict[str, Sequence[object]]:
    """Return each choice that a call makes from a short list, such as a dtype, with that list."""
    found: dict[str, Sequence[object]] = {dtype_choice(t): t.dtypes for t in op.inputs if t.dtypes}
    for tensor in op.inputs:
        if tensor.optional:
            shares = (True, False, not has_many_optional_inputs(op))
            found[f"given {tensor.name}"] = shares if tensor.dtypes else (False,)
        if tensor.may_be_float32:
            found[float32_choice(tensor)] = (False, True)
        if tensor.is_list:
            counts = (0, 1, 2, 2, 3, 3, 4, 7)
            found[f"count {tensor.name}"] = [max(n, tensor.min_count) for n in counts]
    for attr in op.attrs:
        listed = attr.choices or {"bool": (False, True)}.get(attr.type, ())
        if listed and not attr.is_list:
            found[attr.name] = [*listed] if attr.required else [*listed, OMITTED]
    return found


def size_names(op: Op) -> list[str]:
    """Return the dimensions, runs and attributes through which a call has its sizes."""
    dimensions = [name for name, symbol in op.symbols.items() if symbol.role == "dimension"]
    attrs = [attr.name for attr in op.attrs if attr.type == "size"]
    return [name for name in dimensions + attrs if name not in op.data_dependent]


class Recipes:
    """Makes an op's recipes. Choices are sampled without replacement, so a few cover them all."""

    def __init__(self, op: Op, rng: random.Random) -> None:
        self._op, self._rng, self._options = op, rng, options(op)
        self._names = [name for name in size_names(op) if name not in broadcast_targets(op)]
        self._decks: dict[tuple[str, str], list[object]] = {}
        dims = [dim for tensor in op.inputs for branch in tensor.shape.branches for dim in branch]
        self._runs = {dim.name for dim in dims if dim.is_run} - set(op.lets)

    def deal(self, deck: str) -> Choices:
        """Return the next value of each choice. Each `deck` is shuffled on its own, and refilled."""
        for name, values in self._options.items():
            if not self._decks.get((deck, name)):
                self._decks[deck, name] = self._rng.sample(values, len(values))
        return {name: self._decks[deck, name].pop() for name in self._options}

    def ordinary(self) -> Iterator[Recipe]:
        """Yield every dtype at every scale, and every size as long and as 0."""
        rng = self._rng
        for _ in range(max([12, *map(len, self._options.values())])):
            yield from (Recipe(scale, self.deal(scale)) for scale in _ORDINARY_SCALES)
        fragile = [
            {name: dtype}
            for name, listed in self._options.items()
            for dtype in reversed(dtypes.FRAGILE)
            if name.startswith("dtype ") and dtype in listed
        ]
        single = {f"count {t.name}": max(t.min_count, 1) for t in self._op.inputs if t.is_list}
        for name in self._names:
            for dtype in [*fragile[:6], {}, {}]:
                yield Recipe(
                    Scale.BESIDE_LARGE, self.deal("long") | dtype, {name: (rng.choice(_LONG),)}
                )
            # With only this size 0, an output may have elements though an input has none.
            for counts in (single, single, {}):
                yield Recipe(Scale.SMALL, self.deal(Scale.SMALL) | counts, {name: (0,)})

    def common_dtypes(self) -> Choices:
        """Return the commonest dtypes, which every mode can take."""
        return {
            name: dtype
            for name, listed in self._options.items()
            for dtype in reversed(_COMMON_DTYPES)
            if name.startswith("dtype ") and dtype in listed
        }

    def typical(self) -> Iterator[Recipe]:
        """Yield two small recipes with the commonest dtypes."""
        for scale in (Scale.NO_UNIT_AXES, Scale.SMALL):
            yield Recipe(scale, self.deal("typical") | self.common_dtypes())

    def _tiled(self, slots: Sequence[str], sizes: Sequence[int], elements: int) -> Recipe:
        """Return a recipe with these target sizes. Very large ones use only the common dtypes."""
        pinned: dict[str, tuple[int, ...]] = {}
        for name, size in zip(slots, sizes, strict=False):
            pinned[name] = (*pinned.get(name, ()), size)
        choices, favours_given = self.deal(Purpose.TILES), not has_many_optional_inputs(self._op)
        for name, listed in self._options.items():
            common = [d for d in _COMMON_DTYPES if name.startswith("dtype ") and d in listed]
            if common and (max(sizes) > _LONG[-1] or self._rng.random() < 0.6):
                is_index = common[0] != "float32" and choices[name] in common
                choices[name] = choices[name] if is_index else common[0]
            elif name.startswith("given ") and favours_given and self._rng.random() < 0.5:
                choices[name] = listed[0]
        return Recipe(Scale.BESIDE_LARGE, choices, pinned, elements, Purpose.TILES)

    def _slots(self, names: Sequence[str]) -> list[str]:
        """Return each name once for every dimension of it that may be large at one time."""
        depth = 3 if len(self._names) == 1 else 2
        return [name for name in names for _ in range(depth if name in self._runs else 1)]

    def _are_apart(self, *names: str) -> bool:
        """Say whether inputs have each of these dimensions, and no tensor has them all."""
        patterns = [t.shape for t in self._op.inputs], [o.pattern for o in self._op.outputs]
        inputs, outputs = ([{d.name for d in p.dims} for p in each if p] for each in patterns)
        is_shared = any(shape.issuperset(names) for shape in inputs + outputs)
        return set().union(*inputs).issuperset(names) and not is_shared

    def _together(self, count: int, most: int) -> list[tuple[str, ...]]:
        """Return at most `most` combinations of `count` dimensions to make large together."""
        found = list(dict.fromkeys(itertools.combinations(self._slots(self._names), count)))
        self._rng.shuffle(found)
        shapes = [{dim.name for dim in tensor.shape.dims} for tensor in self._op.inputs]

        def rank(slots: tuple[str, ...]) -> tuple[int, ...]:
            """Put first the dimensions that span tensors, as a product's do, and last the batches."""
            in_one = any(shape.issuperset(slots) for shape in shapes) and count > 2
            return -len(set(slots)), in_one, len(self._runs.intersection(slots))

        return sorted(found, key=rank)[:most]

    def _squares(self) -> Iterator[Recipe]:
        """Yield equal sizes for one axis of two inputs, such as two lengths, with each set of flags.

        A flag such as `causal`, or an optional size such as a window, decides which tiles are
        skipped.
        """
        flags: dict[str, Sequence[object]] = {
            attr.name: (False, True) if attr.type == "bool" else (OMITTED, _WINDOW)
            for attr in self._op.attrs
            if attr.type == "bool"
            or (attr.type == "int" and attr.nullable and attr.min and not attr.max)
        }
        pairs = [
            (str(a.name), str(b.name))
            for first, second in itertools.combinations(self._op.inputs, 2)
            if len(first.shape.dims) == len(second.shape.dims)
            for a, b in zip(first.shape.dims, second.shape.dims, strict=True)
            if a.name != b.name and {a.name, b.name} <= set(self._names) - self._runs
        ]
        if flags and pairs:
            for values in itertools.islice(itertools.product(*flags.values()), _MOST_SQUARES):
                recipe = self._tiled(pairs[0], [_PART_TILES[0]] * 2, 200_000)
                choices = recipe.choices | dict(zip(flags, values, strict=True))
                # Of many optional inputs, some would always hide the tiles on the diagonal.
                yield replace(recipe, choices=choices | without_optional_inputs(self._op))

    def tiles(self, millions: int) -> Iterator[Recipe]:
        """Yield sizes at the edges of tiles: alone, past 2**16, in pairs, in triples and in millions."""
        rng, choice = self._rng, self._rng.choice
        for name in self._names:
            yield from (self._tiled([name], [choice(edges)], 30_000) for edges in _EDGES)
        for pair in self._together(2, _MOST_PAIRS):
            for sizes in (_WHOLE_TILES, _PART_TILES):
                yield self._tiled(pair, [choice(sizes), choice(sizes)], 200_000)
        triples = self._together(3, _MOST_TRIPLES)
        for number, triple in enumerate(triples):
            for pool in (_WHOLE_TILES + _PART_TILES,) if number else (_PART_TILES, _WHOLE_TILES):
                yield self._tiled(triple, rng.choices(pool, k=3), 300_000)
        for name in self._names:
            # What indexes or searches a huge dimension needs enough elements to reach its end.
            indices = [other for other in self._names if self._are_apart(name, other)][:1]
            recipe = self._tiled(
                [name, *indices], [_HUGE + rng.randrange(4000), _INDEX_COUNT], 220_000
            )
            yield replace(recipe, huge=name, more_elements=72_000 * 128 if millions > 2 else 0)
        by_input = [
            self._slots([dim.name for dim in tensor.shape.dims if dim.name in self._names])
            for tensor in self._op.inputs
        ]
        if slots := max(by_input, key=len, default=[])[-2:]:
            rows, columns = 4096 * millions + choice((0, 1, 16)), choice((256, 257))
            shape = (rows, columns) if len(slots) > 1 else (rows * columns,)
            yield self._tiled(slots, shape, 1_200_000 * millions)
        yield from self._squares()
