"""Sequences of calls for the TPU embedding ops."""

from __future__ import annotations

import math
import random
from typing import Any

import numpy as np

from opspec.conformance.builtin.references._engine import embedding_config as configs
from opspec.conformance.builtin.references._engine.dedup_scenarios import dedup_scenario
from opspec.conformance.builtin.references._engine.embedding_batches import Batches
from opspec.conformance.builtin.references._engine.embedding_config_pool import (
    bad_configs,
    drawn_config,
    other_configs,
)
from opspec.conformance.builtin.references._engine.embedding_optimizers import SLOTS
from opspec.conformance.builtin.references._engine.wire import write
from opspec.conformance.calls import Call, Earlier
from opspec.conformance.tensors import Array

_CONFIGURE = "configure_tpu_embedding"
_INITIALIZED = "is_tpu_embedding_initialized"
_ENQUEUES = [f"enqueue_tpu_embedding_{form}_tensor_batch" for form in ("ragged", "arbitrary")]
_RECV_DATA = "xla_recv_tpu_embedding_deduplication_data"
_XLA_RECV, _XLA_SEND = "xla_recv_tpu_embedding_activations", "xla_send_tpu_embedding_gradients"
_RECV, _SEND = "recv_tpu_embedding_activations", "send_tpu_embedding_gradients"


def _malformed_batches() -> list[object]:
    """Return deduplication data for two tables, each with one flaw in its layout."""

    def core(training: int = 1, ids: int = 2) -> tuple[Array, ...]:
        integers = (np.zeros(size, np.uint32) for size in (training, ids, 2, 2, 2, 2, 2))
        return (*integers, *np.zeros((2, 2), np.float32))

    return [(), (core()[:2],), (core(training=2),), (core(ids=0),), (core(), core(ids=3))]


class _Script:
    def __init__(self, rng: random.Random, op: str) -> None:
        self.rng, self.op = rng, op
        self.fields = drawn_config(rng, op)
        self.config = write(self.fields)
        self.batches = Batches(rng, self.config)
        self.calls: list[Call] = []

    def add(self, op: str, core: int = 0, **arguments: object) -> Earlier:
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
            for name in ["parameters", *SLOTS[configs.optimizer_of(self.config, table)]]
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

    def enqueue(self, core: int = 0, training: bool = True) -> None:
        modes = ["train", "training"] if training else ["inference"]
        if configs.config_mode(self.config) in modes:
            modes.append("unspecified")
        op = self.op if "enqueue" in self.op else self.rng.choice(_ENQUEUES)
        current, ordinal = self.rng.choice([(core, -1), (1 - core, core)])
        chosen = {} if op.startswith("enqueue") and ordinal == -1 else {"device_ordinal": ordinal}
        self.add(op, current, **self.batches.drawn(op, self.rng.choice(modes)), **chosen)

    def arguments(self, op: str, data: object = ()) -> dict[str, Any]:
        """Arguments for any op, which are valid if the state allows the call."""
        if "enqueue" in op:
            return self.batches.drawn(op, "train") | {"device_ordinal": 0}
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

    def call(self, op: str, core: int = 0, data: object = (), **changes: object) -> Earlier:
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
        """Look up a batch in a config of one table and one input, and overfill its short queue."""
        config = write({1: [{2: 5, 3: 2, 4: 2}], 3: 1})
        self.calls.append(Call(_CONFIGURE, {"config": config}, ("queue_limit", 2)))
        for _ in range(3):
            batch = Batches(self.rng, config).drawn(self.op, "inference")
            self.add(self.op, **batch, device_ordinal=0)
        self.add(_RECV, num_outputs=1, config=config)

    def refusals_before(self) -> Any:
        """Breaks the rules that need another config or none. Gives data that will be stale."""
        self.call(_INITIALIZED if self.op == _CONFIGURE else self.op)
        if "enqueue" in self.op:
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

    def refusals(self, stale: object) -> None:
        """Breaks the rules that no small change to a valid call would. The queues are empty."""
        op, rng = self.op, self.rng
        if "enqueue" in op:
            for batch in self.batches.refused(op):
                self.add(op, **batch)
            return
        for config in rng.sample(bad_configs(self.fields), 12 if op == _CONFIGURE else 1):
            self.call(op, config=config)
        if op != _CONFIGURE:
            self.call(op, config=rng.choice(other_configs(self.fields)))
        if op in (_XLA_RECV, _XLA_SEND):
            for data in (stale, *rng.sample(_malformed_batches(), 3)):
                self.call(op, data=data)
        elif op.endswith("_parameters"):
            for table_id, name in ((2, ""), (-1, "c"), (1, ""), (0, "a")):
                self.call(op, table_id=table_id, table_name=name)
        elif op != _CONFIGURE:
            self.call(op, rng.randrange(3))


def scenario(rng: random.Random, op: str) -> list[Call]:
    if op.endswith("_dedup_data"):
        return dedup_scenario(rng, op, write(drawn_config(rng, op)))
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
