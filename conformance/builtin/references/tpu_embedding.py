"""The reference for the TPU embedding ops: an engine that deduplicates nothing and pads nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from opspec.conformance.builtin.references._engine import embedding_config as configs
from opspec.conformance.builtin.references._engine.embedding_bags import Bags, bags_of, samples_of
from opspec.conformance.builtin.references._engine.embedding_config import *  # noqa: F403  The queries.
from opspec.conformance.builtin.references._engine.embedding_optimizers import SLOTS, updated
from opspec.conformance.builtin.references._engine.embedding_scenarios import scenario as scenario
from opspec.conformance.calls import Call
from opspec.conformance.tensors import Array, cast

Lists = tuple[Array, ...]


@dataclass(frozen=True)
class Batch:
    """Stands in for deduplication data."""

    bags: list[Bags]
    training: bool
    generation: int

    def __deepcopy__(self, _: object) -> Batch:
        return self


class State:
    def __init__(self) -> None:
        self.config: bytes | None = None
        self.generation = 0
        self.ordinal = 0
        self.next_limit = 10_000

    def configure_tpu_embedding(self, config: bytes) -> None:
        self.config, self.generation = config, self.generation + 1
        self.tables = configs.read(config).table_descriptor
        self.queues: dict[int, list[Batch]] = defaultdict(list)
        self.limit = self.next_limit
        self.received: dict[int, Batch] = {}
        #: By table, the parameters and each slot.
        self.arrays = [
            [
                np.full((table.rows, table.dimension), float(np.float32(value)))
                for value in (0, *SLOTS.get(table.optimizer, {}).values())
            ]
            for table in self.tables
        ]

    def is_tpu_embedding_initialized(self, config: bytes) -> bool:
        if self.config is None or not configs.is_given(config):
            return self.config is not None
        return not configs.config_difference(config, self.config)

    def _queue(self, bags: list[Bags], mode_override: str, device_ordinal: int) -> None:
        mode = configs.config_mode(self.config) if mode_override == "unspecified" else mode_override
        queue = self.queues[self.ordinal if device_ordinal == -1 else device_ordinal]
        queue.append(Batch(bags, mode in ("train", "training"), self.generation))

    def enqueue_tpu_embedding_sparse_tensor_batch(
        self,
        sample_indices: Lists,
        embedding_indices: Lists,
        aggregation_weights: Lists,
        mode_override: str,
        table_ids: tuple[int, ...],
        device_ordinal: int,
        combiners: tuple[str, ...],
        samples: tuple[int, ...],
        lengths: tuple[int, ...],
        slots: tuple[int, ...],
    ) -> None:
        has_features, bags = bool(configs.feature_tables(self.config)), []
        first_slot = [0] * len(self.tables)
        for i, table in enumerate(table_ids):
            rows = np.arange(samples[i] * (lengths[i] or 1))
            if not has_features:
                width = self.tables[table].num_features
                rows = rows // slots[i] * width + first_slot[table] + rows % slots[i]
            given = sample_indices[i], embedding_indices[i], aggregation_weights[i], lengths[i]
            output = i if has_features else table
            bags.append(bags_of(output, table, rows, combiners, *given))
            first_slot[table] += slots[i]
        self._queue(bags, mode_override, device_ordinal)

    def enqueue_tpu_embedding_ragged_tensor_batch(
        self,
        sample_splits: Lists,
        embedding_indices: Lists,
        aggregation_weights: Lists,
        mode_override: str,
        table_ids: tuple[int, ...],
        device_ordinal: int,
        combiners: tuple[str, ...],
        samples: tuple[int, ...],
        lengths: tuple[int, ...],
        slots: tuple[int, ...],
    ) -> None:
        self.enqueue_tpu_embedding_sparse_tensor_batch(
            tuple(map(samples_of, sample_splits)), embedding_indices, aggregation_weights,
            mode_override, table_ids, device_ordinal, combiners, samples, lengths, slots,
        )  # fmt: skip

    def enqueue_tpu_embedding_arbitrary_tensor_batch(
        self,
        sample_indices_or_row_splits: Lists,
        embedding_indices: Lists,
        aggregation_weights: Lists,
        mode_override: str,
        device_ordinal: int,
        combiners: tuple[str, ...],
    ) -> None:
        bags = []
        for i, (*shape, _) in enumerate(configs.activation_shapes(self.config)):
            places, ids = np.asarray(sample_indices_or_row_splits[i], int), embedding_indices[i]
            rows, weights, length = np.arange(np.prod(shape)), aggregation_weights[i], 0
            if len(places) and places.ndim == 1:
                each = len(rows) // (len(places) - 1)
                places, length = samples_of(places), each if each > 1 else 0
            elif len(places) and places.shape[1] > 2:
                kept = places[:, -2] < shape[-1]
                ids, weights = ids[kept], weights[kept] if len(weights) else weights
                places = rows.reshape(shape)[tuple(places[kept, :-1].T)]
            table = configs.output_tables(self.config)[i]
            bags.append(bags_of(i, table, rows, combiners, places, ids, weights, length))
        self._queue(bags, mode_override, device_ordinal)

    def enqueue_tpu_embedding_integer_batch(
        self, batch: Lists, mode_override: str, device_ordinal: int
    ) -> None:
        left, bags, none = list(batch), [], np.zeros(0)
        for i, table in enumerate(configs.output_tables(self.config)):
            rows = np.arange(np.prod(configs.activation_shapes(self.config)[i][:-1]))
            ids, left[table] = np.split(left[table], [len(rows)])
            bags.append(bags_of(i, table, rows, (), none, ids, none, 0))
        self._queue(bags, mode_override, device_ordinal)

    dynamic_enqueue_tpu_embedding_ragged_tensor_batch = enqueue_tpu_embedding_ragged_tensor_batch
    dynamic_enqueue_tpu_embedding_arbitrary_tensor_batch = (
        enqueue_tpu_embedding_arbitrary_tensor_batch
    )

    def xla_recv_tpu_embedding_deduplication_data(self) -> Batch:
        return self.queues[self.ordinal].pop(0)

    def xla_recv_tpu_embedding_activations(self, deduplication_data: Batch) -> list[Array]:
        outputs = [np.zeros(shape) for shape in configs.activation_shapes(self.config)]
        for bags in deduplication_data.bags:
            terms = self.arrays[bags.table][0][bags.ids] * bags.weights
            outputs[bags.output].reshape(-1, terms.shape[1])[bags.rows] = bags.divided(
                bags.totals(terms)
            )
        return outputs

    def recv_tpu_embedding_activations(self) -> list[Array]:
        self.received[self.ordinal] = self.queues[self.ordinal].pop(0)
        return self.xla_recv_tpu_embedding_activations(self.received[self.ordinal])

    def xla_send_tpu_embedding_gradients(
        self,
        gradients: tuple[Array, ...],
        learning_rates: tuple[Array, ...],
        deduplication_data: Batch,
    ) -> None:
        for number, (table, arrays) in enumerate(zip(self.tables, self.arrays, strict=True)):
            ids, terms = [], []
            for bags in (bags for bags in deduplication_data.bags if bags.table == number):
                incoming = gradients[bags.output].reshape(-1, table.dimension)[bags.rows]
                ids.append(bags.ids)
                terms.append(bags.divided(incoming)[bags.owners] * bags.weights)
            if not ids:
                continue
            touched, places = np.unique(np.concatenate(ids), return_inverse=True)
            if getattr(table, "use_non_lazy_adam", False):
                touched, places = np.arange(table.rows), np.concatenate(ids)
            summed = np.zeros((len(touched), table.dimension))
            np.add.at(summed, places, np.concatenate(terms))
            rate = table.rate if table.tag is None else learning_rates[table.tag]
            rows = updated(table, rate, summed, *(array[touched] for array in arrays))
            for array, new in zip(arrays, rows, strict=True):
                array[touched] = new

    def send_tpu_embedding_gradients(
        self, inputs: tuple[Array, ...], learning_rates: tuple[Array, ...]
    ) -> None:
        self.xla_send_tpu_embedding_gradients(
            inputs, learning_rates, self.received.pop(self.ordinal)
        )

    def _load(self, table: int, shard_id: int, *arrays: Array) -> None:
        ids = list(configs.shard_ids(self.config, table, shard_id))
        for whole, shard in zip(self.arrays[table], arrays, strict=True):
            whole[ids] = shard[: len(ids)]

    def load_tpu_embedding_stochastic_gradient_descent_parameters(
        self, table: int, shard_id: int, parameters: Array
    ) -> None:
        self._load(table, shard_id, parameters)

    def load_tpu_embedding_adagrad_parameters(
        self, table: int, shard_id: int, parameters: Array, accumulators: Array
    ) -> None:
        self._load(table, shard_id, parameters, accumulators)

    def load_tpu_embedding_adagrad_momentum_parameters(
        self, table: int, shard_id: int, parameters: Array, accumulators: Array, momenta: Array
    ) -> None:
        self._load(table, shard_id, parameters, accumulators, momenta)

    def load_tpu_embedding_adam_parameters(
        self, table: int, shard_id: int, parameters: Array, momenta: Array, velocities: Array
    ) -> None:
        self._load(table, shard_id, parameters, momenta, velocities)

    def load_tpu_embedding_ftrl_parameters(
        self, table: int, shard_id: int, parameters: Array, accumulators: Array, linears: Array
    ) -> None:
        self._load(table, shard_id, parameters, accumulators, linears)

    def _retrieve(self, table: int, shard_id: int) -> Array | tuple[Array, ...]:
        ids = list(configs.shard_ids(self.config, table, shard_id))
        padding = configs.shard_shape(self.config, table, shard_id)[0] - len(ids)
        shards = tuple(np.pad(array[ids], [(0, padding), (0, 0)]) for array in self.arrays[table])
        return shards if len(shards) > 1 else shards[0]

    retrieve_tpu_embedding_stochastic_gradient_descent_parameters = _retrieve
    retrieve_tpu_embedding_adagrad_parameters = _retrieve
    retrieve_tpu_embedding_adagrad_momentum_parameters = _retrieve
    retrieve_tpu_embedding_adam_parameters = _retrieve
    retrieve_tpu_embedding_ftrl_parameters = _retrieve

    def is_configured(self) -> bool:
        return self.config is not None

    def configured(self) -> bytes:
        if self.config is None:
            raise LookupError
        return self.config

    def current_core(self) -> int:
        return self.ordinal

    def queued_batches(self) -> int:
        return len(self.queues[self.ordinal])

    def queue_room(self, ordinal: int) -> int:
        return self.limit - len(self.queues[ordinal])

    def gradients_due(self) -> bool:
        return self.ordinal in self.received and self.received[self.ordinal].training

    def is_batch(self, data: object) -> bool:
        return isinstance(data, Batch)

    def is_stale(self, data: object) -> bool:
        return isinstance(data, Batch) and data.generation != self.generation

    def is_training(self, data: Batch) -> bool:
        return data.training

    @contextmanager
    def core(self, ordinal: int) -> Iterator[None]:
        self.ordinal, outer = ordinal, self.ordinal
        try:
            yield
        finally:
            self.ordinal = outer

    @contextmanager
    def embedding_cores(self, _: int) -> Iterator[None]:
        """Their number changes only the layout of the data."""
        yield

    @contextmanager
    def queue_limit(self, batches: int) -> Iterator[None]:
        self.next_limit, outer = batches, self.next_limit
        try:
            yield
        finally:
            self.next_limit = outer

    def observations(self) -> list[Call]:
        """A queue cannot be seen without taking from it, so scenarios end by emptying them."""
        if self.config is None:
            return [Call("is_tpu_embedding_initialized", {})]
        hosts = configs.host_count(self.config)
        return [
            Call(
                f"retrieve_tpu_embedding_{configs.optimizer_of(self.config, table)}_parameters",
                {"num_shards": hosts, "shard_id": shard, "table_id": table, "config": self.config},
            )
            for table in range(len(self.tables))
            for shard in range(hosts)
        ]


def split_dedup_data(input: Any, kinds: tuple[int, ...]) -> tuple[Array, Array]:
    def leaves(nested: Any) -> list[Array]:
        is_leaf = isinstance(nested, np.ndarray)
        return [nested] if is_leaf else [leaf for item in nested for leaf in leaves(item)]

    integers, floats = [], []  # type: ignore[var-annotated]
    for leaf, kind in zip(leaves(input), kinds, strict=True):
        (floats if kind else integers).extend(leaf)
    return np.array(integers, object), np.array(floats, np.float64)


def merge_dedup_data(
    integer_tensor: Array, float_tensor: Array, kinds: tuple[int, ...], lengths: tuple[int, ...]
) -> tuple[tuple[Array, ...], ...]:
    sources = [iter(integer_tensor), iter(float_tensor)]
    cores: list[tuple[Array, ...]] = []
    for n, (kind, length) in enumerate(zip(kinds, lengths, strict=True)):
        if n == 0 or kinds[n - 1 : n + 1] == (1, 0):
            cores.append(())
        values = np.array([next(sources[kind]) for _ in range(length)], object)
        cores[-1] += (cast(values, "float32" if kind else "uint32"),)
    return tuple(cores)
