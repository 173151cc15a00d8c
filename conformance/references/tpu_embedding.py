"""The reference for the TPU embedding ops: an engine that deduplicates nothing and pads nothing."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from opspec.conformance.calls import Call
from opspec.conformance.references import _embedding_config as configs
from opspec.conformance.references._embedding_config import *  # noqa: F403  The queries.
from opspec.conformance.references._embedding_scenarios import scenario as scenario
from opspec.conformance.references._running_error import Tracked, total
from opspec.conformance.tensors import Array, cast

_INITIAL_SLOTS: dict[str, list[float]] = {"adagrad": [0.1], "adam": [0, 0], "ftrl": [0.1, 0]}


@dataclass(frozen=True)
class Bag:
    """The ids that are combined into one row of one tensor of activations."""

    output: int
    row: int
    table: int
    ids: list[int]
    weights: list[float]
    combiner: str

    def denominator(self) -> Tracked:
        if self.combiner == "sqrtn":
            return total(Tracked(weight) * weight for weight in self.weights) ** 0.5
        return total(self.weights) if self.combiner == "mean" else Tracked(1)


@dataclass(frozen=True)
class Batch:
    """Stands in for deduplication data."""

    bags: list[Bag]
    training: bool
    generation: int

    def __deepcopy__(self, _: Any) -> Batch:
        return self


def updated(table: Any, rate: float, g: Tracked, w: Tracked, *slots: Tracked) -> list[Tracked]:
    """One row and its slots after one step with the summed gradient `g`."""
    g = g.clip(*table.gradient_limits)
    if table.optimizer == "adagrad":
        slots = (slots[0] + g * g,)
        w = w - g * rate / slots[0] ** 0.5
    elif table.optimizer == "adam":
        m = slots[0] * table.beta1 + g * (1 - table.beta1)
        v = slots[1] * table.beta2 + g * g * (1 - table.beta2)
        inside = table.use_sum_inside_sqrt
        scale = (v + table.epsilon**2) ** 0.5 if inside else v**0.5 + table.epsilon
        w, slots = w - m * rate / scale, (m, v)
    elif table.optimizer == "ftrl":
        a, power = slots[0] + g * g, -table.lr_power
        growth = a**power - slots[0] ** power
        if table.multiply_linear_by_lr:  # The same, times the rate, which may then be 0.
            linear, l1 = slots[1] + (g * rate - growth * w), Tracked(table.l1) * rate
            quadratic = a**power + table.beta + Tracked(table.l2) * (2 * rate)
        else:
            linear, l1 = slots[1] + (g - growth / rate * w), Tracked(table.l1)
            quadratic = (a**power + table.beta) / rate + 2 * table.l2
        w = (linear.clip(l1 * -1, l1) - linear) / quadratic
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
        #: By table and id, the row of the parameters and of each slot.
        self.rows: list[list[list[Tracked]]] = []
        for table in self.tables:
            values = [0, *_INITIAL_SLOTS.get(table.optimizer, [])]
            fresh = [Tracked(np.full(table.dimension, value, np.float32)) for value in values]
            self.rows.append([fresh] * table.rows)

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
            ids = list(embedding_indices[i])
            splits = list(sample_splits[i]) or list(range(len(ids) + 1))
            weights = list(aggregation_weights[i]) or [1.0] * len(ids)
            length = max_sequence_lengths[i] if max_sequence_lengths else 0
            groups = []  # The ids, weights and combiner of each row that the input gives.
            for start, stop in itertools.pairwise(splits):
                if length:
                    groups += [(ids[start:stop][n : n + 1], [1.0], "sum") for n in range(length)]
                else:
                    combiner = combiners[table] if combiners else "sum"
                    groups.append((ids[start:stop], weights[start:stop], combiner))
            slots = (num_features[i] if num_features else 1) * (length or 1)
            for n, group in enumerate(groups):
                if config.feature_descriptor:
                    bags.append(Bag(i, n, table, *group))
                else:
                    sample, slot = divmod(n, slots)
                    row = sample * self.tables[table].num_features + first_slot[table] + slot
                    bags.append(Bag(table, row, table, *group))
            first_slot[table] += slots
        mode = config.mode if mode_override == "unspecified" else mode_override
        queue = self.queues[self.ordinal if device_ordinal == -1 else device_ordinal]
        queue.append(Batch(bags, mode in ("train", "training"), self.generation))

    dynamic_enqueue_tpu_embedding_ragged_tensor_batch = enqueue_tpu_embedding_ragged_tensor_batch

    def xla_recv_tpu_embedding_deduplication_data(self) -> Batch:
        return self.queues[self.ordinal].pop(0)

    def _activations(self, batch: Batch, part: str) -> list[Array]:
        outputs = [np.zeros(shape) for shape in configs.activation_shapes(self.config)]
        for bag in batch.bags:
            if bag.ids and bag.denominator().value != 0:
                rows, pairs = self.rows[bag.table], zip(bag.ids, bag.weights, strict=True)
                row = total(rows[id_][0] * weight for id_, weight in pairs) / bag.denominator()
                outputs[bag.output].reshape(-1, row.value.size)[bag.row] = getattr(row, part)
        return outputs

    def xla_recv_tpu_embedding_activations(self, deduplication_data: Batch) -> list[Array]:
        return self._activations(deduplication_data, "value")

    def xla_recv_tpu_embedding_activations_magnitude(
        self, deduplication_data: Batch
    ) -> list[Array]:
        return self._activations(deduplication_data, "magnitude")

    def recv_tpu_embedding_activations(self) -> list[Array]:
        self.received[self.ordinal] = self.queues[self.ordinal].pop(0)
        return self._activations(self.received[self.ordinal], "value")

    def recv_tpu_embedding_activations_magnitude(self) -> list[Array]:
        return self._activations(self.queues[self.ordinal][0], "magnitude")

    def xla_send_tpu_embedding_gradients(
        self,
        gradients: tuple[Array, ...],
        learning_rates: tuple[Array, ...],
        deduplication_data: Batch,
    ) -> None:
        terms: dict[tuple[int, int], list[Any]] = defaultdict(list)
        for bag in deduplication_data.bags:
            incoming = gradients[bag.output].reshape(-1, self.tables[bag.table].dimension)[bag.row]
            denominator = bag.denominator()
            for id_, weight in zip(bag.ids, bag.weights, strict=False):
                term = Tracked(incoming) * weight / denominator if denominator.value != 0 else 0
                terms[bag.table, id_].append(term)
        for (number, id_), found in terms.items():
            table, rows = self.tables[number], self.rows[number]
            rate = table.rate if table.tag is None else float(learning_rates[table.tag])
            rows[id_] = updated(table, rate, total(found), *rows[id_])

    def send_tpu_embedding_gradients(
        self, inputs: tuple[Array, ...], learning_rates: tuple[Array, ...]
    ) -> None:
        self.xla_send_tpu_embedding_gradients(
            inputs, learning_rates, self.received.pop(self.ordinal)
        )

    def _load(self, table: int, shard_id: int, *arrays: Array) -> None:
        for row, id_ in enumerate(configs.shard_ids(self.config, table, shard_id)):
            self.rows[table][id_] = [Tracked(array[row]) for array in arrays]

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

    def _shard(self, table: int, shard_id: int, part: str) -> Any:
        shape = configs.shard_shape(self.config, table, shard_id)
        arrays = tuple(np.zeros(shape) for _ in self.rows[table][0])
        for row, id_ in enumerate(configs.shard_ids(self.config, table, shard_id)):
            for array, values in zip(arrays, self.rows[table][id_], strict=True):
                array[row] = getattr(values, part)
        return arrays if len(arrays) > 1 else arrays[0]

    def _retrieve(self, table: int, shard_id: int) -> Any:
        return self._shard(table, shard_id, "value")

    def _retrieve_magnitude(self, table: int, shard_id: int) -> Any:
        return self._shard(table, shard_id, "magnitude")

    retrieve_tpu_embedding_stochastic_gradient_descent_parameters = _retrieve
    retrieve_tpu_embedding_adagrad_parameters = _retrieve
    retrieve_tpu_embedding_adam_parameters = _retrieve
    retrieve_tpu_embedding_ftrl_parameters = _retrieve
    retrieve_tpu_embedding_stochastic_gradient_descent_parameters_magnitude = _retrieve_magnitude
    retrieve_tpu_embedding_adagrad_parameters_magnitude = _retrieve_magnitude
    retrieve_tpu_embedding_adam_parameters_magnitude = _retrieve_magnitude
    retrieve_tpu_embedding_ftrl_parameters_magnitude = _retrieve_magnitude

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
