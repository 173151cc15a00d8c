"""The reference for the TPU embedding ops: an engine that deduplicates nothing and pads nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from opspec.conformance.bounds.array import exact_value
from opspec.conformance.calls import Call
from opspec.conformance.references import _embedding_config as configs
from opspec.conformance.references._embedding_config import *  # noqa: F403  The queries.
from opspec.conformance.references._embedding_scenarios import scenario as scenario
from opspec.conformance.tensors import Array, cast

_INITIAL_SLOTS: dict[str, list[float]] = {"adagrad": [0.1], "adam": [0, 0], "ftrl": [0.1, 0]}


@dataclass(frozen=True)
class Bags:
    """One input's ids. A bag is those that are combined into one row of a tensor of activations."""

    output: int
    table: int
    #: Each bag's row of the output.
    rows: Array
    #: For each id: its bag, the id itself, and its weight in a column.
    owners: Array
    ids: Array
    weights: Array
    combiner: str

    def totals(self, terms: Array) -> Array:
        sums = np.zeros((len(self.rows), terms.shape[1]))
        np.add.at(sums, self.owners, terms)
        return sums

    def divided(self, values: Array) -> Array:
        """Divide a row for each bag by the bag's denominator, or give zeros where that is 0."""
        if self.combiner == "sum":
            return values
        is_mean = self.combiner == "mean"
        total = self.totals(self.weights if is_mean else self.weights**2)
        return np.where(exact_value(total) == 0, 0, values / (total if is_mean else np.sqrt(total)))


@dataclass(frozen=True)
class Batch:
    """Stands in for deduplication data."""

    bags: list[Bags]
    training: bool
    generation: int

    def __deepcopy__(self, _: Any) -> Batch:
        return self


def updated(table: Any, rate: Any, g: Array, w: Array, *slots: Array) -> list[Array]:
    """Rows and their slots after one step with the summed gradients `g`."""
    g = g.clip(*table.gradient_limits)
    if table.optimizer == "adagrad":
        slots = (slots[0] + g * g,)
        w = w - g * rate / np.sqrt(slots[0])
    elif table.optimizer == "adam":
        m = slots[0] * table.beta1 + g * (1 - table.beta1)
        v = slots[1] * table.beta2 + g * g * (1 - table.beta2)
        inside = table.use_sum_inside_sqrt
        scale = np.sqrt(v + table.epsilon**2) if inside else np.sqrt(v) + table.epsilon
        w, slots = w - m * rate / scale, (m, v)
    elif table.optimizer == "ftrl":
        a, power = slots[0] + g * g, -table.lr_power
        growth = a**power - slots[0] ** power
        if table.multiply_linear_by_lr:  # The same, times the rate, which may then be 0.
            linear, l1 = slots[1] + (g * rate - growth * w), table.l1 * rate
            quadratic = a**power + table.beta + table.l2 * (2 * rate)
        else:
            linear, l1 = slots[1] + (g - growth / rate * w), table.l1
            quadratic = (a**power + table.beta) / rate + 2 * table.l2
        w = (linear.clip(-l1, l1) - linear) / quadratic
        slots = (a, linear)
    else:
        w = w - g * rate
    return [w.clip(*table.weight_limits), *slots]


class State:
    def __init__(self) -> None:
        self.config: bytes | None = None
        self.generation = 0
        self.ordinal = 0

    def configure_tpu_embedding(self, config: bytes) -> None:
        self.config, self.generation = config, self.generation + 1
        self.tables = configs.read(config).table_descriptor
        self.queues: dict[int, list[Batch]] = defaultdict(list)
        self.received: dict[int, Batch] = {}
        #: By table, the parameters and each slot.
        self.arrays = [
            [
                np.full((table.rows, table.dimension), float(np.float32(value)))
                for value in (0, *_INITIAL_SLOTS.get(table.optimizer, []))
            ]
            for table in self.tables
        ]

    def is_tpu_embedding_initialized(self, config: bytes) -> bool:
        if self.config is None or not configs.is_given(config):
            return self.config is not None
        return not configs.config_difference(config, self.config)

    def enqueue_tpu_embedding_ragged_tensor_batch(
        self,
        sample_splits: tuple[Array, ...],
        embedding_indices: tuple[Array, ...],
        aggregation_weights: tuple[Array, ...],
        mode_override: str,
        table_ids: tuple[int, ...],
        device_ordinal: int,
        combiners: tuple[str, ...],
        max_sequence_lengths: tuple[int, ...],
        num_features: tuple[int, ...],
    ) -> None:
        config, bags = configs.read(self.config), []
        first_slot = [0] * len(self.tables)
        for i, table in enumerate(table_ids):
            ids = np.asarray(embedding_indices[i], int)
            splits = np.asarray(
                sample_splits[i] if len(sample_splits[i]) else range(len(ids) + 1), int
            )
            length = max_sequence_lengths[i] if max_sequence_lengths else 0
            owners = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
            weights, combiner = aggregation_weights[i], combiners[table] if combiners else "sum"
            if length:  # Each of a sample's first ids is a bag of its own.
                steps = np.arange(len(ids)) - splits[owners]
                owners, ids = (each[steps < length] for each in (owners * length + steps, ids))
                combiner = "sum"
            if length or not len(weights):
                weights = np.ones(len(ids))
            rows = np.arange((len(splits) - 1) * (length or 1))
            slots = (num_features[i] if num_features else 1) * (length or 1)
            if not config.feature_descriptor:
                width = self.tables[table].num_features
                rows = rows // slots * width + first_slot[table] + rows % slots
            output = i if config.feature_descriptor else table
            bags.append(Bags(output, table, rows, owners, ids, weights[:, None], combiner))
            first_slot[table] += slots
        mode = config.mode if mode_override == "unspecified" else mode_override
        queue = self.queues[self.ordinal if device_ordinal == -1 else device_ordinal]
        queue.append(Batch(bags, mode in ("train", "training"), self.generation))

    dynamic_enqueue_tpu_embedding_ragged_tensor_batch = enqueue_tpu_embedding_ragged_tensor_batch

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

    def load_tpu_embedding_adam_parameters(
        self, table: int, shard_id: int, parameters: Array, momenta: Array, velocities: Array
    ) -> None:
        self._load(table, shard_id, parameters, momenta, velocities)

    def load_tpu_embedding_ftrl_parameters(
        self, table: int, shard_id: int, parameters: Array, accumulators: Array, linears: Array
    ) -> None:
        self._load(table, shard_id, parameters, accumulators, linears)

    def _retrieve(self, table: int, shard_id: int) -> Any:
        ids = list(configs.shard_ids(self.config, table, shard_id))
        padding = configs.shard_shape(self.config, table, shard_id)[0] - len(ids)
        shards = tuple(np.pad(array[ids], [(0, padding), (0, 0)]) for array in self.arrays[table])
        return shards if len(shards) > 1 else shards[0]

    retrieve_tpu_embedding_stochastic_gradient_descent_parameters = _retrieve
    retrieve_tpu_embedding_adagrad_parameters = _retrieve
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

    def gradients_due(self) -> bool:
        return self.ordinal in self.received and self.received[self.ordinal].training

    def is_batch(self, data: Any) -> bool:
        return isinstance(data, Batch)

    def is_stale(self, data: Any) -> bool:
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
