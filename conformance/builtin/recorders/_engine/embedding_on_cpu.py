"""Replays calls of the TPU embedding ops with the TensorFlow ops that do run on a CPU.

Activations and table gradients come from `serving_embedding_lookup`, updates from the
`Resource...Apply` ops and Keras' weight decay, shards from `tf.nn.embedding_lookup`, and the activations' shapes from the shape
inference of `RecvTPUEmbeddingActivations`. Only the queues, and the order of a table's slots, are ours.
"""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.tpu.tpu_embedding_configuration_pb2 import TPUEmbeddingConfiguration

from opspec.conformance.builtin.recorders._tensorflow import to_numpy
from opspec.conformance.calls import Call, Earlier

#: The arguments of an enqueue op, by name.
EnqueueArguments = dict[str, Any]
_serving = tf.tpu.experimental.embedding
SLOTS = {
    "stochastic_gradient_descent": (),
    "adagrad": ("accumulators",),
    "adam": ("momenta", "velocities"),
    "ftrl": ("accumulators", "linears"),
    "adagrad_momentum": ("accumulators", "momenta"),
}


def _inferred_shapes(count: int, config: bytes) -> list[list[int]]:
    with tf.Graph().as_default():
        outputs = tf.raw_ops.RecvTPUEmbeddingActivations(num_outputs=count, config=config)
    return [output.shape.as_list() for output in outputs]


def _clipped(values: tf.Tensor, limits: Any) -> tf.Tensor:
    lower = limits.lower.value if limits.HasField("lower") else -math.inf
    return tf.clip_by_value(
        values, lower, limits.upper.value if limits.HasField("upper") else math.inf
    )


def _decay(training: Any, rate: float, rows: tf.Tensor) -> tf.Tensor:
    """Return the rows after a step of Keras' SGD without a gradient, which only decays them."""
    by_rate = training.multiply_weight_decay_factor_by_learning_rate
    optimizer = tf.keras.optimizers.SGD(
        rate if by_rate else 1.0, weight_decay=training.weight_decay_factor
    )
    optimizer.apply([tf.zeros_like(rows)], [variable := tf.keras.Variable(rows)])
    return variable.value


def _adam(adam: Any, rate: float, rows: Sequence[tf.Variable], gradient: tf.Tensor) -> None:
    assert not adam.use_sum_inside_sqrt, "no CPU op has this variant"
    tf.raw_ops.ResourceApplyAdam(
        var=rows[0].handle, m=rows[1].handle, v=rows[2].handle, beta1_power=0.0, beta2_power=0.0,
        lr=rate, beta1=adam.beta1, beta2=adam.beta2, epsilon=adam.epsilon, grad=gradient,
    )  # fmt: skip


def _adagrad_momentum(
    settings: Any, rate: float, rows: Sequence[tf.Variable], gradient: tf.Tensor
) -> None:
    """No CPU op has both halves. Adagrad or RMSProp scales the gradient, and Momentum takes the step."""
    assert settings.exponent == 2, "no CPU op has another exponent"
    weights, accumulators, momenta = (variable.handle for variable in rows)
    scaled, unused = (tf.Variable(tf.zeros_like(gradient)) for _ in range(2))
    if settings.beta2 == 1:
        rows[1].assign_add(shift := tf.fill(gradient.shape, settings.epsilon))
        tf.raw_ops.ResourceApplyAdagrad(
            var=scaled.handle, accum=accumulators, lr=-1.0, grad=gradient
        )
        rows[1].assign_sub(shift)
    else:
        tf.raw_ops.ResourceApplyRMSProp(
            var=scaled.handle, ms=accumulators, mom=unused.handle, lr=-1.0, rho=settings.beta2,
            momentum=0.0, epsilon=settings.epsilon, grad=gradient,
        )  # fmt: skip
    tf.raw_ops.ResourceApplyMomentum(
        var=weights, accum=momenta, lr=rate, grad=scaled, momentum=settings.momentum,
        use_nesterov=settings.use_nesterov,
    )  # fmt: skip


def _apply(
    training: Any,
    variables: Sequence[tf.Variable],
    rate: float,
    ids: tf.Tensor,
    gradient: tf.Tensor,
) -> None:
    """`ids` are distinct."""
    kind, handles = training.WhichOneof("parameters"), [variable.handle for variable in variables]
    if training.adam.use_non_lazy_adam:
        gradient = tf.scatter_nd(ids[:, None], gradient, variables[0].shape)
        ids = tf.range(len(gradient))
    gradient = _clipped(gradient, training.gradient_clipping_limits)
    if training.weight_decay_factor:
        decayed = _decay(training, rate, tf.gather(variables[0], ids))
        variables[0].scatter_update(tf.IndexedSlices(tf.convert_to_tensor(decayed), ids))
    sparse = {"var": handles[0], "lr": rate, "grad": gradient, "indices": ids}
    if kind == "adagrad":
        tf.raw_ops.ResourceSparseApplyAdagrad(accum=handles[1], **sparse)
    elif kind == "ftrl":
        ftrl = training.ftrl
        tf.raw_ops.ResourceSparseApplyFtrl(
            accum=handles[1], linear=handles[2], l1=ftrl.l1, l2=ftrl.l2 + ftrl.beta / (2 * rate),
            lr_power=ftrl.lr_power, multiply_linear_by_lr=ftrl.multiply_linear_by_lr, **sparse,
        )  # fmt: skip
    elif kind in ("adam", "adagrad_momentum"):
        rows = [tf.Variable(tf.gather(variable, ids)) for variable in variables]
        (_adam if kind == "adam" else _adagrad_momentum)(
            getattr(training, kind), rate, rows, gradient
        )
        for variable, new in zip(variables, rows, strict=True):
            variable.scatter_update(tf.IndexedSlices(new, ids))
    else:
        tf.raw_ops.ResourceScatterSub(resource=handles[0], indices=ids, updates=rate * gradient)
    weights = _clipped(tf.gather(variables[0], ids), training.clipping_limits)
    variables[0].scatter_update(tf.IndexedSlices(weights, ids))


class _Engine:
    def __init__(self, config: bytes) -> None:
        self.serialized, self.config = config, TPUEmbeddingConfiguration.FromString(config)
        self.tables = self.config.table_descriptor
        self.shapes = _inferred_shapes(len(self.config.feature_descriptor or self.tables), config)
        self.queues: defaultdict[int, deque[EnqueueArguments]] = defaultdict(deque)
        self.received: dict[int, EnqueueArguments] = {}
        self.variables = [
            [
                tf.Variable(tf.zeros([table.vocabulary_size, table.dimension]))
                for _ in range(
                    1 + len(SLOTS[table.optimization_parameters.WhichOneof("parameters")])
                )
            ]
            for table in self.tables
        ]

    def shard(self, arguments: Mapping[str, Any]) -> tuple[list[tf.Variable], tf.Tensor]:
        """Return the table's variables, and the ids that `embedding_lookup` reads from the shard."""
        names = [table.name for table in self.tables]
        number = arguments.get("table_id", -1)
        number = names.index(arguments["table_name"]) if number < 0 else number
        ids, hosts = tf.range(self.tables[number].vocabulary_size), self.config.num_hosts
        owners = [tf.fill([len(ids[host::hosts])], host) for host in range(hosts)]
        strategy = ("div", "mod")[self.config.sharding_strategy]
        owner = tf.compat.v1.nn.embedding_lookup(owners, ids, partition_strategy=strategy)
        return self.variables[number], ids[owner == arguments["shard_id"]]

    def _lookup(
        self, batch: EnqueueArguments, number: int, ids: Any, weights: Any, **feature: object
    ) -> tf.Tensor:
        table = _serving.TableConfig(
            self.tables[number].vocabulary_size,
            self.tables[number].dimension,
            combiner=batch["combiners"][number] if "combiners" in batch else "sum",
            name=self.tables[number].name,
        )
        weights = ids.with_values(np.float32(weights)) if len(weights) else None
        tables = {table: self.variables[number][0]}
        config = _serving.FeatureConfig(table, **feature)
        return _serving.serving_embedding_lookup(ids, weights, tables, config)

    def _input(self, batch: EnqueueArguments, i: int, cut: bool) -> tf.Tensor:
        number, ids = batch["table_ids"][i], batch["embedding_indices"][i]
        length = (batch.get("max_sequence_lengths") or defaultdict(int))[i]
        if "sample_indices" in batch:
            shape = [self.config.batch_size_per_tensor_core or self.shapes[i][0], len(ids)]
            ids = tf.SparseTensor(batch["sample_indices"][i], ids, shape)
        else:
            splits = batch["sample_splits"][i]
            ids = tf.RaggedTensor.from_row_splits(
                ids, splits if splits.size else np.arange(len(ids) + 1)
            )
            ids = ids[:, :length] if cut and length else ids
        weights = batch["aggregation_weights"][i]
        return self._lookup(batch, number, ids, weights, max_sequence_length=length)

    def _of_any_form(self, batch: EnqueueArguments, i: int) -> tf.Tensor:
        places, ids = batch["sample_indices_or_row_splits"][i], batch["embedding_indices"][i]
        shape, feature = self.shapes[i][:-1], {}
        if places.ndim == 2:
            ids = tf.SparseTensor(places, ids, [*shape, len(ids)])
        elif places.size:
            ids, feature = tf.RaggedTensor.from_row_splits(ids, places), {"output_shape": shape}
        number, ids = (
            self.config.feature_descriptor[i].table_id,
            ids if places.size else tf.constant(ids),
        )
        return self._lookup(batch, number, ids, batch["aggregation_weights"][i], **feature)

    def activations(self, batch: EnqueueArguments, cut: bool = False) -> list[tf.Tensor]:
        """With `cut`, the ids past a sequence's length stay out of the gradient's indices."""
        if "batch" in batch:
            found = [
                self._lookup({}, n, tf.constant(ids), []) for n, ids in enumerate(batch["batch"])
            ]
        elif "table_ids" not in batch:
            found = [self._of_any_form(batch, i) for i in range(len(self.shapes))]
        else:
            found = [self._input(batch, i, cut) for i in range(len(batch["table_ids"]))]
        if "table_ids" in batch and not self.config.feature_descriptor:
            by_table = defaultdict(list)
            for number, rows in zip(batch["table_ids"], found, strict=True):
                shape = [self.config.batch_size_per_tensor_core, -1, rows.shape[-1]]
                by_table[number].append(tf.reshape(rows, shape))
            found = [tf.concat(by_table[number], 1) for number in range(len(self.tables))]
        return [tf.reshape(*pair) for pair in zip(found, self.shapes, strict=True)]

    def train(
        self, batch: EnqueueArguments, gradients: Sequence[tf.Tensor], rates: Sequence[float]
    ) -> None:
        with tf.GradientTape() as tape:
            activations = self.activations(batch, cut=True)
        sources = [variables[0] for variables in self.variables]
        by_table = tape.gradient(activations, sources, [tf.constant(g) for g in gradients])
        for table, variables, slices in zip(self.tables, self.variables, by_table, strict=True):
            training, rate = (
                table.optimization_parameters,
                table.optimization_parameters.learning_rate,
            )
            ids, places = tf.unique(slices.indices)
            summed = tf.math.unsorted_segment_sum(slices.values, places, len(ids))
            value = float(rates[rate.dynamic.tag]) if rate.HasField("dynamic") else rate.constant
            _apply(training, variables, value, ids, summed)

    def run(self, op: str, arguments: dict[str, Any], core: int) -> Any:
        if "enqueue" in op:
            self.activations(arguments)  # It refuses bad splits and ids.
            ordinal = arguments.get("device_ordinal", -1)
            self.queues[core if ordinal == -1 else ordinal].append(arguments)
        elif op.endswith("deduplication_data"):
            return self.queues[core].popleft()
        elif op.endswith("activations"):
            _inferred_shapes(
                arguments.get("num_outputs") or arguments["num_tables"], self.serialized
            )
            if not op.startswith("xla"):
                self.received[core] = self.queues[core].popleft()
            return self.activations(arguments.get("deduplication_data") or self.received[core])
        elif op.endswith("gradients"):
            batch = arguments.get("deduplication_data") or self.received.pop(core)
            gradients = arguments.get("gradients") or arguments["inputs"]
            self.train(batch, gradients, arguments["learning_rates"])
        elif op.startswith("load"):
            variables, ids = self.shard(arguments)
            names = ("parameters", *SLOTS[op.split("_", 3)[3].removesuffix("_parameters")])
            for variable, name in zip(variables, names, strict=True):
                variable.scatter_update(tf.IndexedSlices(tf.constant(arguments[name]), ids))
        else:
            variables, ids = self.shard(arguments)
            rows = [tf.gather(variable, ids) for variable in variables]
            return rows if len(rows) > 1 else rows[0]
        return None


def replay(calls: Sequence[Call]) -> dict[int, object]:
    """By position, what TensorFlow gives for the calls with tensors as results, or its refusal."""
    results: dict[int, Any] = {}
    for position, call in enumerate(calls):
        arguments = {
            name: results[value.position] if isinstance(value, Earlier) else value
            for name, value in call.arguments.items()
        }
        try:
            if call.op == "configure_tpu_embedding":
                engine = _Engine(arguments["config"])
            else:
                results[position] = engine.run(call.op, arguments, (*call.context, 0, 0)[1])
        except (ValueError, tf.errors.InvalidArgumentError, DecodeError) as error:
            results[position] = error
    return {
        position: result if isinstance(result, Exception) else to_numpy(result)
        for position, result in results.items()
        if not isinstance(result, dict | None)
    }
