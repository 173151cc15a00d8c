"""The configs of the TPU embedding scenarios, as dicts by field number.

They come from a small pool, since each new one is compiled anew.
"""

from __future__ import annotations

import math
import random

from opspec.conformance.builtin.references._engine.embedding_optimizers import SLOTS
from opspec.conformance.builtin.references._engine.wire import Fields, write

_CONSTANT, _DYNAMIC = {13: {1: 0.3}}, {13: {2: {1: 0}}}
_CLIPPED = {2: {1: {1: -1.0}, 2: {1: 1.25}}, 7: {2: {1: 0.75}}}
_OPTIMIZERS: list[Fields] = [
    {4: {}, **_CONSTANT},
    {3: {}, **_DYNAMIC, 17: 1},
    {6: {3: 0.9, 4: 0.99, 5: 0.01}, **_CONSTANT},
    {5: {1: 0.4, 2: 0.2, 3: -0.5, 7: 0.3}, **_DYNAMIC},
    {26: {1: 0.5, 3: 2.0, 4: 1.0, 5: 0.01}, **_CONSTANT},
    {4: {}, **_DYNAMIC, **_CLIPPED, 16: 0.25, 22: 1},
    {3: {}, **_CONSTANT, **_CLIPPED, 16: 0.125},
    {6: {3: 0.5, 4: 0.75, 5: 0.3, 8: 1, 10: 1}, **_DYNAMIC, **_CLIPPED},
    {5: {1: 0.6, 2: 0.1, 3: -0.7, 7: 0.2, 6: 1, 8: 1}, **_CONSTANT},
    {26: {1: 0.75, 2: 1, 3: 3.0, 4: 0.75, 5: 0.25}, **_DYNAMIC},
]
# The fields of the two tables, and those of the config.
_LAYOUTS: list[tuple[Fields, Fields, Fields]] = [
    ({2: 5, 3: 2}, {2: 4, 3: 3}, {10: [{3: 3}, {2: 1, 3: [2, 2]}, {3: [2, 3]}], 2: 2, 5: 2}),
    ({2: 5, 3: 2, 4: 4}, {2: 4, 3: 3, 4: 2}, {3: 2, 2: 2, 5: 2}),
    ({2: 5, 3: 2, 4: 3}, {2: 4, 3: 3, 4: 1}, {3: 3, 2: 1, 5: 2, 7: 1}),
    # One row of activations, and a table that nothing reads and that leaves shards empty.
    ({2: 5, 3: 2}, {2: 1, 3: 1}, {10: [{3: 1}], 5: 2}),
]
# The number of hosts, and `div` or `mod`.
_SHARDINGS = [{4: 1}, {4: 2}, {4: 2, 6: 1}, {4: 3}, {4: 3, 6: 1}]


def drawn_config(rng: random.Random, op: str) -> Fields:
    """Varies only what matters to the op. A load or retrieve op's optimizer is the first table's alone."""
    choices, (first, second, rest) = [1], rng.choice(_LAYOUTS)
    if op.endswith("_gradients"):
        choices = list(range(len(_OPTIMIZERS)))
        first, second, rest = rng.choices(_LAYOUTS, [4, 4, 4, 1])[0]
    elif op.endswith("_parameters"):
        choices = [n for n, kind in enumerate(SLOTS) if op.endswith(f"g_{kind}_parameters")]
        rest = rest | rng.choice(_SHARDINGS)
    choice = rng.choice(choices)
    optimizers = [_OPTIMIZERS[choice], _OPTIMIZERS[choice - 1]]
    if all(2 in optimizer[13] for optimizer in optimizers):
        optimizers[0] = optimizers[0] | {13: {2: {1: 1}}}
    tables = [{1: b"a", **first, 5: optimizers[0]}, {1: b"b", **second, 5: optimizers[1]}]
    return {1: tables, **rest}


def _with_table(config: Fields, fields: Fields) -> Fields:
    return config | {1: [config[1][0], config[1][1] | fields]}


def bad_configs(config: Fields) -> list[bytes]:
    optimizers = [
        {8: {1: 0.9}},
        {26: {5: 0.1}},
        {26: {3: 2.0}},
        {3: {}, 17: 2},
        {4: {}, 13: {2: {1: 5}}},
        {4: {}, 13: {1: math.inf}},
        {4: {}, 7: {1: {1: 1.0}, 2: {1: 0.5}}},
        {5: {2: -1.0}},
        {5: {}, 13: {1: 0.0}},
    ]
    table_changes: list[Fields] = [{1: b"a"}, {2: 0}, {2: 2**31}, {3: -1}]
    table_changes += [{5: optimizer} for optimizer in optimizers]
    changes: list[Fields] = [{2: 3}, {2: 2, 7: 1}, {11: {1: 1}}, {40: 1}, {1: []}]
    changes += [{4: -1}, {3: 0, 10: [{3: []}]}, {3: 0, 10: [{3: [2**16, 2**15]}, {2: 1, 3: 1}]}]
    changes += [{3: 2, 10: {3: 2}}, {3: 0, 10: []}, {10: {2: 2, 3: 2}}, {10: {3: [2, 0]}}]
    changed = [_with_table(config, each) for each in table_changes] + [config | c for c in changes]
    return [*map(write, changed), write(config)[:-1], b"\xff"]


def other_configs(config: Fields) -> list[bytes]:
    """Return valid configs that differ from this one. Most lie just inside a limit."""
    tables = [table | {4: 0} for table in config[1]]
    others = [
        config | {5: 3},
        config | {5: []},
        # As TensorFlow rewrites a config before it runs it.
        config | {1: [table | {4: 2} for table in tables], 3: 3, 10: [{3: 6}, {2: 1, 3: [3, 2]}]},
        config | {1: tables, 3: 0, 10: [{3: 2**31 - 1}]},
        _with_table(config, {2: 9}),
        _with_table(config, {2: 2**31 - 1}),
        _with_table(config, {5: config[1][1][5] | {7: {1: {1: 0.5}, 2: {1: 0.5}}}}),
    ]
    return list(map(write, others))
