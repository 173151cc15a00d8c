"""Small training runs for the TPU embedding ops, with configs serialized by TensorFlow's classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorflow.core.protobuf.tpu.tpu_embedding_configuration_pb2 import TPUEmbeddingConfiguration

from opspec.conformance.builtin.recorders._engine.embedding_on_cpu import SLOTS
from opspec.conformance.calls import Call, Earlier
from opspec.conformance.tensors import Array

ENQUEUE = "enqueue_tpu_embedding_ragged_tensor_batch"
CLIPPED = {
    "clipping_limits": {"lower": {"value": -1}, "upper": {"value": 1.25}},
    "gradient_clipping_limits": {"lower": {"value": -0.5}},
}
DYNAMIC = {"learning_rate": {"dynamic": {"tag": 0}}}
OPTIMIZERS: dict[str, dict[str, Any]] = {
    "stochastic_gradient_descent": {},
    "adagrad": {},
    "adam": {"beta1": 0.9, "beta2": 0.99, "epsilon": 0.01},
    "ftrl": {"l1": 0.3, "l2": 0.2, "lr_power": -0.5, "beta": 0.1},
    "adagrad_momentum": {"momentum": 0.5, "exponent": 2, "beta2": 1, "epsilon": 0.01},
}
_ROWS, _DIMENSION = 5, 2


class Run:
    """One table, read by a weighted input of 3 samples and by a sequence input of length 2."""

    def __init__(
        self,
        kind: str = "stochastic_gradient_descent",
        settings: dict[str, Any] | None = None,
        *,
        features: bool = True,
        hosts: int = 1,
        strategy: str = "DIV_DEFAULT",
    ) -> None:
        training = {kind: OPTIMIZERS[kind], "learning_rate": {"constant": 0.25}} | (settings or {})
        table = {"name": "a", "vocabulary_size": _ROWS, "dimension": _DIMENSION}
        message = TPUEmbeddingConfiguration(
            table_descriptor=[table | {"optimization_parameters": training}],
            mode="TRAINING",
            num_hosts=hosts,
            num_tensor_cores=2,
            sharding_strategy=strategy,
        )
        if features:
            message.feature_descriptor.add(input_shape=[3])
            message.feature_descriptor.add(input_shape=[3, 2])
        else:
            message.batch_size_per_tensor_core, message.table_descriptor[0].num_features = 3, 3
        self.kind, self.hosts, self.config = kind, hosts, message.SerializeToString()
        self.shapes = [(3, _DIMENSION), (3, 2, _DIMENSION)] if features else [(9, _DIMENSION)]
        self.tags = int("dynamic" in training["learning_rate"])
        self.calls: list[Call] = []
        self._rng = np.random.RandomState(0)
        self.start()

    def add(self, op: str, core: int = 0, **arguments: object) -> Earlier:
        self.calls.append(Call(op, arguments, ("core", core) if core else ()))
        return Earlier(len(self.calls) - 1)

    def _floats(self, shape: tuple[int, ...], low: int = -20) -> Array:
        return np.asarray(self._rng.randint(low, 21, shape) / 10, np.float32)

    def start(self) -> None:
        self.add("configure_tpu_embedding", config=self.config)
        for shard in range(self.hosts):
            shape = (len(range(shard, _ROWS, self.hosts)), _DIMENSION)
            contents = {
                name: self._floats(shape, 1 if name in ("accumulators", "velocities") else -20)
                for name in ("parameters", *SLOTS[self.kind])
            }
            where = {"num_shards": self.hosts, "shard_id": shard, "table_name": "a"}
            self.add(f"load_tpu_embedding_{self.kind}_parameters", **contents, **where)  # type: ignore[arg-type]

    def retrieve(self) -> list[Call]:
        op = f"retrieve_tpu_embedding_{self.kind}_parameters"
        for shard in range(self.hosts):
            self.add(op, num_shards=self.hosts, shard_id=shard, table_id=0)
        return self.calls

    def enqueue(
        self,
        combiner: str = "sum",
        first: tuple[list[int], list[int], list[float]] | None = None,
        op: str = ENQUEUE,
        core: int = 0,
    ) -> None:
        """`first` is the splits, ids and weights of the first input. By default row 4 is never read."""
        ids = self._rng.randint(0, _ROWS - 1, 9).tolist()
        splits, first_ids, weights = first or ([0, 3, 3, 5], ids[:5], self._floats((5,), 1))
        self.add(
            op,
            sample_splits=(np.array(splits, np.int32), np.array([0, 3, 4, 4], np.int32)),
            embedding_indices=(np.array(first_ids, np.int32), np.array(ids[5:], np.int32)),
            aggregation_weights=(np.array(weights, np.float32), np.zeros(0, np.float32)),
            mode_override="unspecified",
            device_ordinal=core,
            table_ids=(0, 0),
            combiners=(combiner,),
            max_sequence_lengths=(0, 2),
        )

    def step(self, xla: bool = False, train: bool = True, core: int = 0) -> None:
        config, count = self.config, len(self.shapes)
        gradients = tuple(map(self._floats, self.shapes))
        rates = tuple(self._floats((), 1) for _ in range(self.tags))
        if not xla:
            self.add("recv_tpu_embedding_activations", core, num_outputs=count, config=config)
            if train:
                op = "send_tpu_embedding_gradients"
                self.add(op, core, inputs=gradients, learning_rates=rates, config=config)
            return
        data = self.add("xla_recv_tpu_embedding_deduplication_data", core, config=config)
        shared: dict[str, Any] = {"deduplication_data": data, "config": config}
        self.add("xla_recv_tpu_embedding_activations", num_tables=count, **shared)
        if train:
            op = "xla_send_tpu_embedding_gradients"
            self.add(op, gradients=gradients, learning_rates=rates, **shared)
