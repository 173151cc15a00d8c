"""Records any other function of NumPy or SciPy, as a step that calls it again.

Its floating results are those of a backward stable algorithm. Its integers and bools are decisions.
It has a gradient only if `opaque_gradients` has a rule for it.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opspec.conformance.accuracy.precision import Unsupported
from opspec.conformance.accuracy.sampling.in_numpy.array import Recorded, computed, widened
from opspec.conformance.accuracy.sampling.in_numpy.blocks import Block, Share, current, is_floating
from opspec.conformance.accuracy.sampling.in_numpy.elementwise import nan_for_infinity
from opspec.conformance.accuracy.sampling.in_numpy.opaque_gradients import GRADIENTS
from opspec.conformance.accuracy.sampling.tape import Diverged, Jump, Move, Opaque
from opspec.conformance.tensors import Array

_BY_ELIMINATION = tuple(f".linalg.{name}" for name in ("solve", "inv", "det", "slogdet"))


@dataclass(frozen=True)
class _Operand:
    """Stands among a call's arguments for the step's operand at some place."""

    place: int


def _mapped(function: Callable[[object], object], nest: Any) -> Any:
    if isinstance(nest, Mapping):
        return {name: _mapped(function, item) for name, item in nest.items()}
    if not isinstance(nest, list | tuple):
        return function(nest)
    items = [_mapped(function, item) for item in nest]
    return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)


def _is_tensor(leaf: object) -> bool:
    is_array = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufc"
    return is_array or isinstance(leaf, int | float | complex)


def _tensors_in(nest: object) -> list[Array]:
    leaves: list[object] = []
    _mapped(leaves.append, nest)
    return [widened(np.asarray(leaf)) for leaf in leaves if _is_tensor(leaf)]


@dataclass(frozen=True)
class _Call:
    title: str
    function: Callable[..., object]
    #: The positional and the keyword arguments.
    arguments: tuple[tuple[object, ...], Mapping[str, object]]

    def filled(self, operands: Sequence[object]) -> Any:
        return _mapped(
            lambda x: operands[x.place] if isinstance(x, _Operand) else x, self.arguments
        )

    def on(self, values: Sequence[Array]) -> object:
        """The function gets copies, since some of SciPy's may overwrite their arguments."""
        args, options = self.filled([np.array(value) for value in values])
        return self.function(*args, **options)

    def again(
        self, forms: Sequence[tuple[tuple[int, ...], DTypeLike]], *values: Array
    ) -> list[Array]:
        """Return results of the recorded shapes and dtypes, with NaN for what may be anything."""
        is_linear_algebra = ".linalg." in self.title
        if ".fft." in self.title:
            values = tuple(map(nan_for_infinity, values))
        try:
            if is_linear_algebra and not all(np.isfinite(value).all() for value in values):
                raise np.linalg.LinAlgError
            results = _tensors_in(self.on(values))
        except np.linalg.LinAlgError:  # Noise may make a matrix singular.
            return [np.full(shape, math.nan).astype(dtype) for shape, dtype in forms]
        if [result.shape for result in results] != [shape for shape, _ in forms]:
            raise Diverged
        pairs = zip(results, forms, strict=True)
        return [result.astype(dtype, copy=False) for result, (_, dtype) in pairs]


def _chosen(compute: Callable[..., list[Array]], places: list[int], *values: Array) -> list[Array]:
    results = compute(*values)
    return [results[place] for place in places]


def _decisions(
    compute: Callable[..., list[Array]], operands: Sequence[Block], title: str
) -> list[Block]:
    """The operands of a `Jump` must broadcast together, so it takes all floats as one vector."""
    forms = [(x.value.shape, is_floating(x.value), x.value.dtype.kind == "c") for x in operands]
    floats = [Recorded(x) for x in operands if is_floating(x.value)]
    whole = [x for x in operands if not is_floating(x.value)]
    if not floats:
        return current().add(Move(), compute, whole, title=title)

    def unpacked(packed: Array, *others: Array) -> list[Array]:
        values, rest = [], iter(others)
        for shape, is_packed, is_complex in forms:
            if is_packed:
                part, packed = np.split(packed, [math.prod(shape)])
                values.append((part if is_complex else part.real).reshape(shape))
            else:
                values.append(next(rest))
        return compute(*values)

    packed = computed(Move(), lambda *values: np.concatenate(values, axis=None), floats)
    return current().add(Jump(), unpacked, [packed.block, *whole], title=title)


def _shares(
    call: _Call,
    line: str,
    operands: list[Block],
    results: list[Block],
    *cotangents: Recorded | None,
) -> Iterator[Share]:
    args, options = call.filled(list(map(Recorded, operands)))
    given = [cotangents, list(map(Recorded, results)), *args]
    if not (rule := GRADIENTS.get(call.title)):
        raise Unsupported(f"the gradient of {call.title}{line}")
    try:
        inspect.signature(rule).bind(*given, **options)
    except TypeError:
        raise Unsupported(f"the gradient of {call.title} with these arguments{line}") from None
    for operand, cotangent in rule(*given, **options):
        if isinstance(operand, Recorded):
            yield Share(operand.block, cotangent)


def opaque(
    title: str,
    function: Callable[..., object],
    args: Sequence[object],
    options: Mapping[str, object],
) -> Any:
    blocks = current()
    operands: list[Block] = []

    def noted(leaf: object) -> object:
        if not isinstance(leaf, Recorded):
            return leaf
        if not (block := leaf.block).varies:
            return block.value.copy()[()]
        operands.append(block)
        return _Operand(len(operands) - 1)

    call = _Call(title, function, _mapped(noted, (tuple(args), options)))
    returned = call.on([x.value for x in operands])
    if not (tensors := _tensors_in(returned)):
        raise Unsupported(f"{title}, which returns no array")
    if not operands and not isinstance(returned, np.ndarray | list | tuple):
        return returned
    compute = functools.partial(call.again, [(x.shape, x.dtype) for x in tensors])
    line, results = blocks.locate(), dict[int, Block]()
    if places := [n for n, x in enumerate(tensors) if is_floating(x)]:
        of_floats = functools.partial(_chosen, compute, places)
        has_matrix = any(isinstance(x, _Operand) for x in call.arguments[0][:1])
        kind = Opaque(".fft." in title, has_matrix and title.endswith(_BY_ELIMINATION))
        floats = blocks.add(kind, of_floats, operands, title=title + line)
        backward = functools.partial(_shares, call, line, operands, floats)
        blocks.differentiable(floats, operands, backward)
        results |= dict(zip(places, floats, strict=True))
    if places := [n for n, x in enumerate(tensors) if not is_floating(x)]:
        whole = _decisions(functools.partial(_chosen, compute, places), operands, title + line)
        results |= dict(zip(places, whole, strict=True))
    in_order = (Recorded(results[n]) for n in range(len(tensors)))
    return _mapped(lambda leaf: next(in_order) if _is_tensor(leaf) else leaf, returned)
