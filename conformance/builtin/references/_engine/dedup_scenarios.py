"""Calls of `split_dedup_data` and `merge_dedup_data`."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from opspec.conformance.builtin.references._engine.wire import write
from opspec.conformance.calls import Call
from opspec.conformance.tensors import Array, cast

# The kind and length of each leaf of each core.
_STRUCTURES: list[list[list[tuple[int, int]]]] = [
    [[(0, 3), (0, 1), (1, 2)], [(0, 2), (0, 0), (1, 3)]],
    [[(0, 2), (1, 1), (1, 2)], [(0, 1), (1, 0)], [(0, 1)]],
    [[(1, 2)], [(0, 3), (1, 1)]],
    [[(0, 2), (0, 2)]],
    [[(1, 3), (1, 1), (1, 1)]],
    [[(0, 0)]],
    [],
]
_NOT_MASKS = [
    ((0, 1), (2, 1)),
    ((0, 1), (1, -1)),
    ((0, 1, 1),),
    ((0.0, 1.0),),
    np.zeros((0, 3), np.int32),
    write({1: 3, 2: {2: [{1: 2}, {1: 1}]}}),
]
_FLOATS = [0.0, -0.0, 0.1, -2.5, 1 / 3, 70000.0, np.inf, np.nan]


def _values(rng: random.Random, count: int, dtype: str, top: int) -> Array:
    choices = _FLOATS if "float" in dtype else [0, 1, 7, 300, 2**24 + 1, top]
    return cast(np.array([rng.choice(choices) for _ in range(count)], object), dtype)


def _mask(rng: random.Random, rows: list[tuple[int, int]]) -> Any:
    array = np.array(rows, np.int32).reshape(-1, 2)
    proto = {1: 3, 2: {2: [{1: len(rows)}, {1: 2}]}}
    listed = array.ravel().tolist()
    while len(listed) > 1 and listed[-1] == listed[-2]:  # TensorFlow leaves out repeats at the end.
        listed.pop()
    listed = listed if any(listed) else []  # It lists nothing for zeros.
    serialized = [write(proto | {4: array.tobytes()}), write(proto | {7: listed})]
    return rng.choice([array, tuple(rows), *serialized])


def dedup_scenario(rng: random.Random, op: str, config: bytes) -> list[Call]:
    calls = []
    for _ in range(3):
        cores = rng.choice(_STRUCTURES)
        rows = [row for core in cores for row in core]
        integer = rng.choice(["int32", "int64", "uint32", "uint64"])
        floating = rng.choice(["float16", "bfloat16", "float32"])
        top = rng.choice([2**31 - 1, 2**32 - 1])
        arguments = {
            "integer_type": integer,
            "float_type": floating,
            "tuple_mask": _mask(rng, rows),
        }
        arguments |= rng.choice([{}, {"config": config}])
        if op == "merge_dedup_data":
            for name, dtype, kind in (
                ("integer_tensor", integer, 0),
                ("float_tensor", floating, 1),
            ):
                count = sum(length for each, length in rows if each == kind)
                arguments[name] = _values(rng, count, dtype, top)
        else:
            arguments["input"] = tuple(
                tuple(_values(rng, n, "float32" if kind else "uint32", top) for kind, n in core)
                for core in cores
            )
        calls.append(Call(op, arguments))
    if op == "split_dedup_data":
        edge = {"input": (np.array([2**31 - 1, 2**31], np.uint32),), "tuple_mask": ((0, 2),)}
        calls.append(Call(op, arguments | edge | {"integer_type": "int32"}))
    wrong = [[*rows, (0, 0)], [(1 - k, n) for k, n in rows], [(k, n + 1) for k, n in rows]]
    masks = [_mask(rng, rng.choice(wrong)), *rng.sample(_NOT_MASKS, 2)]
    return [*calls, *(Call(op, arguments | {"tuple_mask": mask}) for mask in masks)]
