"""The reference's reading of an embedding config and a tuple mask, and the queries on them.

Of the settings that the engine refuses, it knows by name those that scenarios and vectors set.
"""

from __future__ import annotations

import functools
import math
import operator
from types import SimpleNamespace
from typing import Any

import numpy as np

from opspec.conformance.builtin.references._engine.wire import Message

#: A serialized `TPUEmbeddingConfiguration`, or None before the engine has one.
Serialized = bytes | str | None
OPTIMIZERS = {
    4: "stochastic_gradient_descent",
    3: "adagrad",
    6: "adam",
    5: "ftrl",
    26: "adagrad_momentum",
}
_SETTINGS = {
    6: {"beta1": 3, "beta2": 4, "epsilon": 5, "use_sum_inside_sqrt": 10, "use_non_lazy_adam": 8},
    26: {"momentum": 1, "use_nesterov": 2, "exponent": 3, "beta2": 4, "epsilon": 5},
    5: {"l1": 1, "l2": 2, "lr_power": 3, "beta": 7, "multiply_linear_by_lr": 6},
}


def _limits(message: Message) -> tuple[float, ...]:
    ends = {1: -math.inf, 2: math.inf}
    return tuple(message.message(n).one(1) if n in message else ends[n] for n in ends)


def _table(number: int, message: Message) -> SimpleNamespace:
    training = message.message(5)
    kind, rate = next((n for n in OPTIMIZERS if n in training), 0), training.message(13)
    lacking = {
        "momentum": 8 in training,
        "gradient_accumulation_status = DISABLED": training.one(17) == 2,
    }
    _refuse(lacking, f"table_descriptor[{number}].optimization_parameters.")
    return SimpleNamespace(
        name=message.one(1, b"").decode(),
        rows=message.one(2),
        dimension=message.one(3),
        num_features=message.one(4),
        optimizer=OPTIMIZERS.get(kind),
        rate=rate.one(1, None),
        tag=rate.message(2).one(1) if 2 in rate else None,
        decay=training.one(16),
        decays_by_rate=training.one(22),
        weight_limits=_limits(training.message(2)),
        gradient_limits=_limits(training.message(7)),
        **{name: training.message(kind).one(n) for name, n in _SETTINGS.get(kind, {}).items()},
    )


def _refuse(settings: dict[str, object], path: str = "") -> None:
    for name, is_set in settings.items():
        if is_set:
            raise ValueError(f"the engine does not implement {path}{name}")


@functools.lru_cache(maxsize=256)
def read(config: Serialized) -> SimpleNamespace:
    try:
        message = Message(config)
        tables, features = message.messages(1), message.messages(10)
    except ValueError:
        raise ValueError("it is not a serialized TPUEmbeddingConfiguration") from None
    _refuse(
        {
            "mode = BACKWARD_PASS_ONLY": message.one(2) == 3,
            "pipeline_execution_with_tensor_core": message.one(7) and message.one(2) != 1,
            "spmd_sharding.enabled": message.message(11).one(1),
            **{f"<field {number}>": number > 11 for number in message},
        }
    )
    found = SimpleNamespace(
        table_descriptor=[_table(*numbered) for numbered in enumerate(tables)],
        feature_descriptor=[(f.one(2), f.integers(3), f.one(1, b"")) for f in features],
        batch_size_per_tensor_core=message.one(3),
        mode=("unspecified", "inference", "training")[message.one(2)],
        num_hosts=message.one(4) or 1,
        num_tensor_cores=message.one(5) or 1,
        sharding_strategy=("div", "mod")[message.one(6)],
    )
    if problems := [text for text, found in _problems(found).items() if found]:
        raise ValueError(problems[0])
    if found.feature_descriptor:  # Other sizes can only repeat what the features say.
        found.batch_size_per_tensor_core = 0
        for table in found.table_descriptor:
            table.num_features = 0
    return found


def _problems(config: SimpleNamespace) -> dict[str, object]:
    tables, features = config.table_descriptor, config.feature_descriptor
    sizes = [config.batch_size_per_tensor_core, *(table.num_features for table in tables)]
    names = [table.name for table in tables if table.name]
    tags = sorted({table.tag for table in tables} - {None})
    ftrl = [table for table in tables if table.optimizer == "ftrl"]
    return {
        "a lower clipping limit must not be above the upper one": (
            any(
                lower > upper
                for t in tables
                for lower, upper in (t.weight_limits, t.gradient_limits)
            )
        ),
        "learning_rate must be finite": not all(math.isfinite(t.rate or 0) for t in tables),
        "FTRL needs l1, l2 and beta of at least 0, and lr_power of at most 0": (
            any(t.l1 < 0 or t.l2 < 0 or t.beta < 0 or t.lr_power > 0 for t in ftrl)
        ),
        "FTRL needs multiply_linear_by_lr for a learning rate of 0": (
            any(t.rate == 0 and not t.multiply_linear_by_lr for t in ftrl)
        ),
        "Adagrad with momentum needs an exponent and an epsilon above 0": any(
            t.exponent <= 0 or t.epsilon <= 0 for t in tables if t.optimizer == "adagrad_momentum"
        ),
        "a feature needs an input_shape with every size at least 1": (
            any(not shape or min(shape) < 1 for _, shape, _ in features)
        ),
        **{
            f"table {t.name!r} needs a vocabulary_size in [1, {2**31 - 1}] and a dimension of at least 1": True
            for t in tables
            if not (0 < t.rows < 2**31 and t.dimension > 0)
        },
        "it has no tables": not tables,
        "num_hosts and num_tensor_cores must be at least 1": (
            min(config.num_hosts, config.num_tensor_cores) < 1
        ),
        "two tables have the same name": len(set(names)) != len(names),
        "without feature_descriptor, batch_size_per_tensor_core and each num_features must be at least 1": (
            not features and min(sizes) < 1
        ),
        "a feature's table_id is not that of a table": (
            any(feature[0] not in range(len(tables)) for feature in features)
        ),
        "the tags of dynamic learning rates must count from 0 without a gap": (
            tags != list(range(len(tags)))
        ),
        f"a table gives more than {2**31 - 1} rows of activations": (
            any(math.prod(shape) >= 2**31 for _, shape, _ in features)
        ),
        "batch_size_per_tensor_core and num_features disagree with feature_descriptor": (
            features
            and any(sizes)
            and any(
                sum(math.prod(f[1]) for f in features if f[0] == n) != sizes[0] * table.num_features
                for n, table in enumerate(tables)
            )
        ),
    }


def shard_ids(config: Serialized, table: int, shard_id: int) -> list[int]:
    ids, hosts = np.arange(vocabulary_sizes(config)[table]), host_count(config)
    if read(config).sharding_strategy == "mod":
        return [int(id_) for id_ in ids if id_ % hosts == shard_id]
    return [int(id_) for id_ in np.array_split(ids, hosts)[shard_id]]


def is_given(config: Serialized) -> bool:
    return config not in ("", b"")


def config_problem(config: Serialized) -> str:
    try:
        read(config)
    except ValueError as error:
        return str(error)
    return ""


def config_difference(first: Serialized, second: Serialized) -> str:
    ours, theirs = vars(read(first)), vars(read(second))
    return next((name for name in ours if ours[name] != theirs[name]), "")


def config_mode(config: Serialized) -> str:
    return read(config).mode


def host_count(config: Serialized) -> int:
    return read(config).num_hosts


def core_count(config: Serialized) -> int:
    return read(config).num_tensor_cores


def batch_size(config: Serialized) -> int:
    return read(config).batch_size_per_tensor_core


def vocabulary_sizes(config: Serialized) -> tuple[int, ...]:
    return tuple(table.rows for table in read(config).table_descriptor)


def table_slots(config: Serialized) -> tuple[int, ...]:
    return tuple(table.num_features for table in read(config).table_descriptor)


def feature_tables(config: Serialized) -> tuple[int, ...]:
    return tuple(feature[0] for feature in read(config).feature_descriptor)


def activation_shapes(config: Serialized) -> tuple[tuple[int, ...], ...]:
    tables, features = read(config).table_descriptor, read(config).feature_descriptor
    if features:
        return tuple((*shape, tables[table].dimension) for table, shape, _ in features)
    return tuple((batch_size(config) * table.num_features, table.dimension) for table in tables)


def output_tables(config: Serialized) -> tuple[int, ...]:
    return feature_tables(config) or tuple(range(len(vocabulary_sizes(config))))


def table_rows(config: Serialized) -> tuple[int, ...]:
    outputs = list(zip(output_tables(config), activation_shapes(config), strict=True))
    return tuple(
        sum(math.prod(shape[:-1]) for table, shape in outputs if table == number)
        for number in range(len(vocabulary_sizes(config)))
    )


def tag_count(config: Serialized) -> int:
    return len({table.tag for table in read(config).table_descriptor} - {None})


def untrainable_tables(config: Serialized) -> tuple[int, ...]:
    tables = enumerate(read(config).table_descriptor)
    return tuple(n for n, t in tables if not t.optimizer or (t.rate is None and t.tag is None))


def find_table(config: Serialized, table_id: int, table_name: str) -> int:
    tables = enumerate(read(config).table_descriptor)
    return next(
        (n for n, t in tables if (t.name == table_name if table_name else n == table_id)), -1
    )


def optimizer_of(config: Serialized, table: int) -> str:
    return read(config).table_descriptor[table].optimizer or "stochastic_gradient_descent"


def shard_shape(config: Serialized, table: int, shard_id: int) -> tuple[int, int]:
    return len(shard_ids(config, table, shard_id)), read(config).table_descriptor[table].dimension


def _mask_rows(tuple_mask: Any) -> list[tuple[int, int]]:
    if isinstance(tuple_mask, bytes):
        proto = Message(tuple_mask)
        shape = [dimension.one(1) for dimension in proto.message(2).messages(2)]
        values = np.frombuffer(proto.one(4, b""), "<i4").tolist() or proto.integers(7) or [0]
        tuple_mask = [values[min(n, len(values) - 1)] for n in range(math.prod(shape))]
        tuple_mask = np.reshape(tuple_mask, shape)
    if np.shape(tuple_mask)[1:] not in ((), (2,)):
        raise ValueError
    return [(operator.index(kind), operator.index(length)) for kind, length in tuple_mask]


def is_mask(tuple_mask: object) -> bool:
    try:
        return all(kind in (0, 1) and length >= 0 for kind, length in _mask_rows(tuple_mask))
    except (TypeError, ValueError):
        return False


def mask_column(tuple_mask: object, column: int) -> tuple[int, ...]:
    return tuple(row[column] for row in _mask_rows(tuple_mask))
