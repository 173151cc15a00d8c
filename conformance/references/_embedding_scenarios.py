"""Sequences of calls for the TPU embedding ops.

Configs come from a small pool, since each new one is compiled anew. Messages are dicts by field number.
"""

from __future__ import annotations

import math
import random
from typing import Any

import numpy as np

from opspec.conformance.calls import Call, Earlier
from opspec.conformance.references import _embedding_config as configs
from opspec.conformance.references._dedup_scenarios import dedup_scenario
from opspec.conformance.references._wire import write
from opspec.conformance.tensors import Array

_CONFIGURE = "configure_tpu_embedding"
_INITIALIZED = "is_tpu_embedding_initialized"
_ENQUEUE = "enqueue_tpu_embedding_ragged_tensor_batch"
_RECV_DATA = "xla_recv_tpu_embedding_deduplication_data"
_XLA_RECV, _XLA_SEND = "xla_recv_tpu_embedding_activations", "xla_send_tpu_embedding_gradients"
_RECV, _SEND = "recv_tpu_embedding_activations", "send_tpu_embedding_gradients"
_SLOTS = {
    "stochastic_gradient_descent": [],
    "adagrad": ["accumulators"],
    "adam": ["momenta", "velocities"],
    "ftrl": ["accumulators", "linears"],
}

_CONSTANT, _DYNAMIC = {13: {1: 0.3}}, {13: {2: {1: 0}}}
_CLIPPED = {2: {1: {1: -1.0}, 2: {1: 1.25}}, 7: {2: {1: 0.75}}}
_OPTIMIZERS: list[dict[int, Any]] = [
    {4: {}, **_CONSTANT},
    {3: {}, **_DYNAMIC, 17: 1},
    {6: {3: 0.9, 4: 0.99, 5: 0.01}, **_CONSTANT},
    {5: {1: 0.4, 2: 0.2, 3: -0.5, 7: 0.3}, **_DYNAMIC},
    {4: {}, **_DYNAMIC, **_CLIPPED},
    {3: {}, **_CONSTANT, **_CLIPPED},
    {6: {3: 0.5, 4: 0.75, 5: 0.3, 10: 1}, **_DYNAMIC, **_CLIPPED},
    {5: {1: 0.6, 2: 0.1, 3: -0.7, 7: 0.2, 6: 1}, **_CONSTANT},
]
# The fields of the two tables, and those of the config.
_LAYOUTS: list[tuple[dict[int, Any], dict[int, Any], dict[int, Any]]] = [
    ({2: 5, 3: 2}, {2: 4, 3: 3}, {10: [{3: 3}, {2: 1, 3: [2, 2]}, {3: [2, 3]}], 2: 2, 5: 2}),
    ({2: 5, 3: 2, 4: 4}, {2: 4, 3: 3, 4: 2}, {3: 2, 2: 2, 5: 2}),
    ({2: 5, 3: 2, 4: 3}, {2: 4, 3: 3, 4: 1}, {3: 3, 2: 1, 5: 2}),
    # One row of activations, and a table that nothing reads and that leaves shards empty.
    ({2: 5, 3: 2}, {2: 1, 3: 1}, {10: [{3: 1}], 5: 2}),
]
# The number of hosts, and `div` or `mod`.
_SHARDINGS = [{4: 1}, {4: 2}, {4: 2, 6: 1}, {4: 3}, {4: 3, 6: 1}]


def _config(rng: random.Random, op: str) -> dict[int, Any]:
    """Varies only what matters to the op. A load or retrieve op's optimizer is the first table's alone."""
    choices, (first, second, rest) = [1], rng.choice(_LAYOUTS)
    if op in (_SEND, _XLA_SEND):
        choices = list(range(len(_OPTIMIZERS)))
        first, second, rest = rng.choices(_LAYOUTS, [4, 4, 4, 1])[0]
    elif op.endswith("_parameters"):
        choices = [n for n, kind in enumerate(_SLOTS) if f"_{kind}_" in op]
        rest = rest | rng.choice(_SHARDINGS)
    choice = rng.choice(choices)
    optimizers = [_OPTIMIZERS[choice], _OPTIMIZERS[choice - 1]]
    if all(2 in optimizer[13] for optimizer in optimizers):
        optimizers[0] = optimizers[0] | {13: {2: {1: 1}}}
    tables = [{1: b"a", **first, 5: optimizers[0]}, {1: b"b", **second, 5: optimizers[1]}]
    return {1: tables, **rest}


def _with_table(config: dict[int, Any], fields: dict[int, Any]) -> dict[int, Any]:
    return config | {1: [config[1][0], config[1][1] | fields]}


def _bad_configs(config: dict[int, Any]) -> list[bytes]:
    optimizers = [
        {8: {1: 0.9}},
        {4: {}, 16: 0.1},
        {3: {}, 17: 2},
        {6: {8: 1}},
        {5: {8: 1}},
        {4: {}, 13: {2: {1: 5}}},
        {4: {}, 13: {1: math.inf}},
        {4: {}, 7: {1: {1: 1.0}, 2: {1: 0.5}}},
        {5: {2: -1.0}},
        {5: {}, 13: {1: 0.0}},
    ]
    table_changes: list[dict[int, Any]] = [{1: b"a"}, {2: 0}, {2: 2**31}, {3: -1}]
    table_changes += [{5: optimizer} for optimizer in optimizers]
    changes: list[dict[int, Any]] = [{2: 3}, {7: 1}, {11: {1: 1}}, {40: 1}, {1: []}]
    changes += [{4: -1}, {3: 0, 10: [{3: []}]}, {3: 0, 10: [{3: [2**16, 2**15]}, {2: 1, 3: 1}]}]
    changes += [{3: 2, 10: {3: 2}}, {3: 0, 10: []}, {10: {2: 2, 3: 2}}, {10: {3: [2, 0]}}]
    changed = [_with_table(config, each) for each in table_changes] + [config | c for c in changes]
    return [*map(write, changed), write(config)[:-1], b"\xff"]


def _other_configs(config: dict[int, Any]) -> list[bytes]:
    """Return valid configs that differ from this one. Most lie just inside a limit."""
    tables = [table | {4: 0} for table in config[1]]
    others = [
        config | {5: 3},
        config | {5: []},
        config | {1: tables, 3: 0, 10: [{3: 2**31 - 1}]},
        _with_table(config, {2: 9}),
        _with_table(config, {2: 2**31 - 1}),
        _with_table(config, {5: config[1][1][5] | {7: {1: {1: 0.5}, 2: {1: 0.5}}}}),
    ]
    return list(map(write, others))


def _malformed_batches() -> list[Any]:
    """Return deduplication data for two tables, each with one flaw in its layout."""

    def core(training: int = 1, ids: int = 2) -> tuple[Array, ...]:
        integers = (np.zeros(size, np.uint32) for size in (training, ids, 2, 2, 2, 2, 2))
        return (*integers, *np.zeros((2, 2), np.float32))

    return [(), (core()[:2],), (core(training=2),), (core(ids=0),), (core(), core(ids=3))]


class _Script:
    def __init__(self, rng: random.Random, op: str) -> None:
        self.rng, self.op = rng, op
        self.fields = _config(rng, op)
        self.config = write(self.fields)
        self.calls: list[Call] = []

    def add(self, op: str, core: int = 0, **arguments: Any) -> Earlier:
        is_named = core or len(self.calls) % 7 == 0  # Core 0 is the default too.
        self.calls.append(Call(op, arguments, ("core", core) if is_named else ()))
        return Earlier(len(self.calls) - 1)

    def floats(self, shape: tuple[int, ...], low: float = -2) -> Array:
        values = [self.rng.uniform(low, 2) for _ in range(math.prod(shape))]
        return np.array(values, np.float32).reshape(shape)

    def configure(self) -> None:
        context = self.rng.choice([(), (), (), ("embedding_cores", 3), ("embedding_cores", 1)])
        self.calls.append(Call(_CONFIGURE, {"config": self.config}, context))

    def shard(self, table: int, shard_id: int) -> dict[str, Any]:
        choice: Any = self.rng.choice([{"table_id": table}, {"table_name": "ab"[table]}])
        config = self.rng.choice([{}, {"config": self.config}])
        return (
            {"num_shards": configs.host_count(self.config), "shard_id": shard_id} | choice | config
        )

    def contents(self, table: int, shard_id: int) -> dict[str, Any]:
        shape = configs.shard_shape(self.config, table, shard_id)
        return {
            name: self.floats(shape, 0.1 if name in ("accumulators", "velocities") else -2)
            for name in ["parameters", *_SLOTS[configs.optimizer_of(self.config, table)]]
        }

    def transfer(self, verb: str) -> None:
        """Loads or retrieves every shard. A row that is not finite must spoil no other."""
        for table in range(2):
            op = f"{verb}_tpu_embedding_{configs.optimizer_of(self.config, table)}_parameters"
            for shard_id in range(configs.host_count(self.config)):
                contents = self.contents(table, shard_id) if verb == "load" else {}
                if contents and self.rng.random() < 0.15:
                    contents["parameters"][:1, 0] = self.rng.choice([np.inf, np.nan])
                self.add(op, **contents, **self.shard(table, shard_id))

    def _inputs(self) -> list[tuple[int, int, int, int]]:
        """Each input's table, samples, sequence length and number of features."""
        rng, config, inputs = self.rng, configs.read(self.config), []
        for table, shape, _ in config.feature_descriptor:
            length, repeats = rng.choice([(0, 1), (0, 1), (shape[-1], 1), (0, shape[-1])])
            inputs.append((table, math.prod(shape) // (length or 1), length, repeats))
        for table, left in enumerate(configs.table_slots(self.config)):
            while left:
                length = rng.choice([0, rng.randint(1, left)])
                repeats = rng.randint(1, left // (length or 1))
                left -= repeats * (length or 1)
                samples = config.batch_size_per_tensor_core * repeats
                inputs.insert(rng.randint(0, len(inputs)), (table, samples, length, repeats))
        return inputs

    def _weights(self, count: int) -> list[float]:
        rng = self.rng
        cancelling = [rng.choice([1.0, -1.0, -1.0, 0.0, 2.0]) for _ in range(count)]
        return rng.choice([[], cancelling, self.floats((count,), 0.1).tolist()])

    def batch(self, mode: str = "train") -> dict[str, Any]:
        rng, inputs = self.rng, self._inputs()
        splits: list[Any] = []
        ids = []
        # Now and then no ids at all, or more than the least padding holds and than a kernel sums at once.
        counts = rng.choice([[0, 0, 1, 2, 2, 3, 5]] * 14 + [[0], [0, 1, 600]])
        for table, samples, _, _ in inputs:
            one_each = rng.random() < 0.2
            ends = np.cumsum([0, *(1 if one_each else rng.choice(counts) for _ in range(samples))])
            rows = configs.vocabulary_sizes(self.config)[table]
            splits.append([] if one_each else ends)
            ids.append(rng.choices(rng.choices(range(rows), k=4), k=ends[-1]))
        tables, _, lengths, repeats = zip(*inputs, strict=True)
        integers = [rng.choice([np.int32, np.int64]) for _ in range(2)]
        floating = rng.choice([np.float32, np.float64])
        arguments = {
            "sample_splits": tuple(np.array(each, integers[0]) for each in splits),
            "embedding_indices": tuple(np.array(each, integers[1]) for each in ids),
            "aggregation_weights": tuple(np.array(self._weights(len(e)), floating) for e in ids),
            "mode_override": mode,
            "table_ids": tables,
        }
        optional = {
            "combiners": (rng.random() < 0.8, tuple(rng.choices(["sum", "mean", "sqrtn"], k=2))),
            "max_sequence_lengths": (any(lengths), lengths),
            "num_features": (max(repeats) > 1, repeats),
        }
        return arguments | {name: value for name, (given, value) in optional.items() if given}

    def enqueue(self, core: int = 0, training: bool = True) -> None:
        modes = ["train", "training"] if training else ["inference"]
        if configs.config_mode(self.config) in modes:
            modes.append("unspecified")
        op = self.op if self.op.endswith(_ENQUEUE) else self.rng.choice(["", "dynamic_"]) + _ENQUEUE
        current, ordinal = self.rng.choice([(core, -1), (1 - core, core)])
        chosen = {} if op == _ENQUEUE and ordinal == -1 else {"device_ordinal": ordinal}
        self.add(op, current, **self.batch(self.rng.choice(modes)), **chosen)

    def arguments(self, op: str, data: Any = ()) -> dict[str, Any]:
        """Arguments for any op, which are valid if the state allows the call."""
        if op.endswith(_ENQUEUE):
            return self.batch() | {"device_ordinal": 0}
        if op.endswith("_parameters"):
            return self.shard(0, 0) | (self.contents(0, 0) if op.startswith("load") else {})
        shapes = configs.activation_shapes(self.config)
        gradients = tuple(map(self.floats, shapes))
        if self.rng.random() < 0.1:
            gradients[0].flat[0] = np.nan
        rates = tuple(self.floats((), 0.1) for _ in range(configs.tag_count(self.config)))
        if self.rng.random() < 0.2:  # A schedule may start or end at 0.
            rates = tuple(map(np.zeros_like, rates))
        by_op: dict[str, dict[str, Any]] = {
            _RECV: {"num_outputs": len(shapes)},
            _SEND: {"inputs": gradients, "learning_rates": rates},
            _XLA_RECV: {"deduplication_data": data, "num_tables": len(shapes)},
            _XLA_SEND: {
                "gradients": gradients,
                "learning_rates": rates,
                "deduplication_data": data,
            },
        }
        return by_op.get(op, {}) | {"config": self.config}

    def call(self, op: str, core: int = 0, data: Any = (), **changes: Any) -> Earlier:
        return self.add(op, core, **self.arguments(op, data) | changes)

    def step(self, core: int = 0, training: bool = True) -> None:
        """Takes one batch off a queue, by whichever pair of ops the op under test belongs to."""
        xla = self.op.startswith("xla") or (
            self.op not in (_RECV, _SEND) and self.rng.random() < 0.3
        )
        data = self.call(_RECV_DATA, core) if xla else ()
        self.call(_XLA_RECV if xla else _RECV, core, data)
        if self.op in (_SEND, _XLA_SEND) or (training and self.rng.random() < 0.5):
            self.call(_XLA_SEND if xla else _SEND, core, data)

    def _lone_table(self) -> None:
        """Look up a batch in a config of one table and one input, whose lists all have one entry."""
        config = write({1: [{2: 5, 3: 2, 4: 2}], 3: 1})
        self.add(_CONFIGURE, config=config)
        self.add(
            self.op,
            sample_splits=(np.array([0, 2, 3], np.int32),),
            embedding_indices=(np.array([4, 1, 2], np.int32),),
            aggregation_weights=(self.floats((3,), 0.1),),
            mode_override="inference",
            table_ids=(0,),
            device_ordinal=0,
            combiners=("mean",),
            num_features=(2,),
        )
        self.add(_RECV, num_outputs=1, config=config)

    def refusals_before(self) -> Any:
        """Breaks the rules that need another config or none. Gives data that will be stale."""
        self.call(_INITIALIZED if self.op == _CONFIGURE else self.op)
        if self.op.endswith(_ENQUEUE):
            self._lone_table()
            self.add(_CONFIGURE, config=write(self.fields | {2: 0}))
            self.call(self.op, mode_override="unspecified")
        if self.op not in (_SEND, _XLA_SEND, _XLA_RECV):
            return ()
        frozen = write(self.fields | {1: [table | {5: {}} for table in self.fields[1]]})
        self.add(_CONFIGURE, config=frozen)
        self.enqueue()
        data = self.call(_RECV_DATA, config=frozen)
        if self.op != _XLA_RECV:
            self.call(self.op, data=data, config=frozen)
        return data

    def refusals(self, stale: Any) -> None:
        """Breaks the rules that no small change to a valid call would. The queues are empty."""
        op, rng = self.op, self.rng
        if op.endswith(_ENQUEUE):
            self._bad_batches()
            return
        for config in rng.sample(_bad_configs(self.fields), 12 if op == _CONFIGURE else 1):
            self.call(op, config=config)
        if op != _CONFIGURE:
            self.call(op, config=rng.choice(_other_configs(self.fields)))
        if op in (_XLA_RECV, _XLA_SEND):
            for data in (stale, *rng.sample(_malformed_batches(), 3)):
                self.call(op, data=data)
        elif op.endswith("_parameters"):
            for table_id, name in ((2, ""), (-1, "c"), (1, ""), (0, "a")):
                self.call(op, table_id=table_id, table_name=name)
        elif op != _CONFIGURE:
            self.call(op, rng.randrange(3))

    def _bad_batches(self) -> None:
        batch = self.arguments(self.op)
        tables, inputs = batch["table_ids"], len(batch["table_ids"])
        samples = len(batch["sample_splits"][0]) - 1 or 1
        samples = samples if samples > 0 else len(batch["embedding_indices"][0])

        def first(splits: list[int], ids: list[int]) -> dict[str, Any]:
            names = {"sample_splits": splits, "embedding_indices": ids, "aggregation_weights": []}
            return {n: (np.array(v, batch[n][0].dtype), *batch[n][1:]) for n, v in names.items()}

        rows = configs.vocabulary_sizes(self.config)[tables[0]]
        changes: list[dict[str, Any]] = [
            {"device_ordinal": 2},
            {"table_ids": (2, *tables[1:])},
            {"table_ids": (1 - tables[0], *tables[1:])},
            {"max_sequence_lengths": (7,) * inputs},
            {"max_sequence_lengths": (0,) * (inputs + 1)},
            {"num_features": (1,) * (inputs + 1)},
            first([1] * (samples + 1), [0]),
            first([0, 2] + [1] * (samples - 1), [0]),
            first([0] * (samples + 1), [0]),
            first([], [0] * (samples - 1) + [self.rng.choice([-1, rows, 2**31 - 1])]),
        ]
        others = {"int32": "int64", "int64": "int32", "float32": "float64", "float64": "float32"}
        for name in ["sample_splits", "embedding_indices", "aggregation_weights"] * (inputs > 1):
            *same, last = batch[name]
            changes.append({name: (*same, last.astype(others[last.dtype.name]))})
        for change in changes:
            self.add(self.op, **batch | change)


def scenario(rng: random.Random, op: str) -> list[Call]:
    if op.endswith("_dedup_data"):
        return dedup_scenario(rng, op, write(_config(rng, op)))
    script, refuses = _Script(rng, op), rng.random() < 0.45
    stale = script.refusals_before() if refuses else ()
    script.configure()
    if rng.random() < 0.85 or op in (_SEND, _XLA_SEND) or op.startswith("load"):
        script.transfer("load")
    if refuses:
        script.refusals(stale)
    count = (
        1 if op.endswith("_parameters") or op in (_CONFIGURE, _INITIALIZED) else rng.randint(2, 3)
    )
    batches = [(rng.randrange(2), n == 0 or rng.random() < 0.6) for n in range(count)]
    for batch in batches:
        script.enqueue(*batch)
    # Cores are served out of turn; each core's own batches keep their order.
    for batch in sorted(batches, key=lambda batch: batch[0]):
        script.step(*batch)
    if op == _INITIALIZED:
        script.add(op)
        script.call(op)
    script.transfer("retrieve") if op.startswith("retrieve") else script.call(_RECV_DATA)
    if op == _CONFIGURE or (op.startswith("xla") and rng.random() < 0.3):
        script.enqueue()
        script.configure()
        script.enqueue()
        script.step()
    return script.calls
