"""What a mapping to ONNX is written with: `op.Gather(params, indices, axis=0)`, and a few casts.

A mapping gets a `Value` for each tensor and returns the values of its outputs. It is written for
`BASE_OPSET`, or for the first opset that has its node.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes  # noqa: F401  Importing it teaches NumPy their names.
import numpy as np
from onnx import helper

from opspec.conformance.tensors import Array

#: From here on, every reduction takes its axes as an input.
BASE_OPSET = 18


@dataclass(frozen=True, eq=False)
class Node:
    type: str
    #: None for an optional input that is left out.
    inputs: tuple[Value | None, ...]
    attributes: dict[str, object]
    outputs: int
    opset: int


@dataclass(frozen=True, eq=False)
class Value:
    """An input of the model, a constant, or an output of a node. Only the first two have a dtype and a shape."""

    array: Array | None = None
    #: An input's place among the call's tensors.
    position: int | None = None
    node: Node | None = None
    number: int = 0

    @property
    def _known(self) -> Array:
        if self.array is None:
            raise TypeError("only an input or a constant has a dtype and a shape in a mapping")
        return self.array

    @property
    def dtype(self) -> str:
        return self._known.dtype.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self._known.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def constant(values: object, dtype: str = "int64") -> Value:
    return Value(np.array(values).astype(dtype))


def _as_value(given: object) -> Value | None:
    if given is None or isinstance(given, Value):
        return given
    if np.size(given) and np.asarray(given).dtype.kind not in "iu":  # type: ignore[arg-type]
        raise TypeError(f"only integers become inputs of a node; write constant({given!r}, dtype)")
    return constant(given)


class _Operators:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Return the maker of a node.

        An integer or a list of them becomes an int64 constant, and an attribute that is None is left
        out. With `outputs`, the result is a list of that many. `opset` is the first that will do.
        """
        if not name[0].isupper():
            raise AttributeError(name)

        def make(
            *inputs: object, outputs: int | None = None, opset: int = BASE_OPSET, **attrs: object
        ) -> Value | list[Value]:
            given = {
                k: int(v) if isinstance(v, bool) else v for k, v in attrs.items() if v is not None
            }
            node = Node(name, tuple(map(_as_value, inputs)), given, outputs or 1, opset)
            results = [Value(node=node, number=number) for number in range(node.outputs)]
            return results[0] if outputs is None else results

        return make


op = _Operators()


def element_type(dtype: str) -> int:
    """Return ONNX's number for a dtype, for an attribute such as `stash_type`."""
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def fits_attribute(number: float | None, dtype: str) -> bool:
    """Say whether an attribute, which is a float32, holds a number well enough for a call in `dtype`."""
    if number is None:
        return True
    with np.errstate(over="ignore"):
        held = float(np.float32(number))
    return held == number or (dtype != "float64" and math.isclose(held, number, rel_tol=2**-24))


def cast(value: Value, dtype: str) -> Value:
    """Return the value in a dtype. An input that has it already needs no node."""
    if value.array is not None and value.dtype == dtype:
        return value
    return op.Cast(value, to=element_type(dtype))


def reshape(value: Value, shape: tuple[int, ...] | list[int]) -> Value:
    """Reshape as NumPy does. By default, ONNX takes a 0 to mean the input's own size."""
    return op.Reshape(value, list(shape), allowzero=1 if 0 in shape else None)
