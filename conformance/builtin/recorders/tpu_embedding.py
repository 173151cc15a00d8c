"""Recorders for the TPU embedding ops.

Nothing on a CPU speaks to `is_tpu_embedding_initialized`, `split_dedup_data` or `merge_dedup_data`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from opspec.conformance.builtin.recorders._engine.embedding_calls import (
    CLIPPED,
    DYNAMIC,
    ENQUEUE,
    OPTIMIZERS,
    Run,
)
from opspec.conformance.builtin.recorders._engine.embedding_on_cpu import replay
from opspec.conformance.calls import Call
from opspec.conformance.recording import Bench, SequenceRecording, Source

_SOURCE = Source(
    op="serving_embedding_lookup and the CPU update ops",
    version=lambda: f"tensorflow {tf.__version__}",
    call=replay,
)
_COMBINERS = ("sum", "mean", "sqrtn")
_STYLES = {"features": True, "tables": False}

Recordings = Iterator[SequenceRecording]


def _recording(name: str, calls: list[Call]) -> SequenceRecording:
    return SequenceRecording(name, _SOURCE, calls)


def configure_tpu_embedding(bench: Bench) -> Recordings:
    run = Run()
    run.add("configure_tpu_embedding", config=run.config[:-1])
    yield _recording("truncated bytes change nothing", run.retrieve())
    run = Run()
    run.enqueue()
    run.start()
    run.enqueue("mean")
    run.step()
    yield _recording("a second call starts afresh", run.retrieve())


def _enqueued(op: str, bench: Bench) -> Recordings:
    inputs: dict[str, tuple[list[int], list[int], list[float]]] = {
        "negative weights": ([0, 2, 2, 3], [1, 3, 0], [3, -1, -2]),
        "zero denominators": ([0, 2, 3, 3], [1, 3, 4], [1, -1, 0]),
        "no splits and no weights": ([], [4, 0, 4], []),
        "empty rows, the last among them": ([0, 0, 3, 3], [2, 2, 1], []),
    }
    for name, first in inputs.items():
        run = Run(features=op == ENQUEUE)
        for combiner in _COMBINERS:
            run.enqueue(combiner, first, op)
            run.step(train=False)
        yield _recording(name, run.calls)
    run = Run(features=op == ENQUEUE)
    for splits in ([0, 2, 1, 3], [1, 1, 2, 3], [0, 1, 2, 2]):
        run.enqueue("sum", (splits, [0, 1, 2], []), op)
    for bad in (-1, 5):
        run.enqueue("sum", ([], [0, bad, 2], []), op)
    run.enqueue("max", op=op)
    run.enqueue(op=op)
    run.step(train=False)
    yield _recording("bad splits, ids and combiner queue nothing", run.calls)


enqueue_tpu_embedding_ragged_tensor_batch = functools.partial(_enqueued, ENQUEUE)
dynamic_enqueue_tpu_embedding_ragged_tensor_batch = functools.partial(
    _enqueued, f"dynamic_{ENQUEUE}"
)


def _in_turn(op: str, run: Run, batches: list[dict[str, Any]]) -> list[Call]:
    """Enqueue and look up each batch. A list in it holds the contents of a list of tensors."""
    for batch in batches:
        tensors: dict[str, Any] = {
            name: tuple(
                np.array(each, "float32" if "weights" in name else "int32") for each in value
            )
            for name, value in batch.items()
            if isinstance(value, list)
        }
        run.add(op, **batch | tensors, mode_override="inference", device_ordinal=0)
        run.step(train=False)
    return run.calls


def enqueue_tpu_embedding_integer_batch(bench: Bench) -> Recordings:
    batch = {"batch": [[4, 0, 0, 1, 3, 2, 4, 4, 1]]}
    calls = _in_turn("enqueue_tpu_embedding_integer_batch", Run(features=False), [batch])
    yield _recording("an id for each slot", calls)


_PAIRS = [[0, 0], [0, 1], [0, 2], [2, 1]]
_WEIGHTED = {
    "embedding_indices": [[1, 3, 1, 4], [2, 0, 4, 3]],
    "aggregation_weights": [[1, 2, 0.5, 3], []],
}


def enqueue_tpu_embedding_sparse_tensor_batch(bench: Bench) -> Recordings:
    batch = {"sample_indices": [_PAIRS] * 2, "table_ids": (0, 0), "max_sequence_lengths": (0, 2)}
    batches = [_WEIGHTED | batch | {"combiners": (combiner,)} for combiner in _COMBINERS]
    for style, features in _STYLES.items():
        calls = _in_turn(
            "enqueue_tpu_embedding_sparse_tensor_batch", Run(features=features), batches
        )
        yield _recording(f"every combiner and a sequence with a gap, by {style}", calls)


def _of_any_form(op: str, bench: Bench) -> Recordings:
    name, triples = "sample_indices_or_row_splits", [[0, 1, 0], [0, 1, 1], [1, 0, 0], [2, 1, 0]]
    forms: dict[str, dict[str, Any]] = {
        "sparse": {name: [_PAIRS, triples]},
        "ragged": {name: [[0, 3, 3, 4], [0, 2, 2, 2, 3, 3, 4]]},
        "a ragged sequence": {name: [[0, 0, 1, 4], [0, 3, 3, 4]]},
        "dense": {
            name: [[], []],
            "embedding_indices": [[4, 0, 4], [1, 2, 3, 3, 0, 4]],
            "aggregation_weights": [[], []],
        },
    }
    for form, batch in forms.items():
        batches = [_WEIGHTED | batch | {"combiners": (combiner,)} for combiner in _COMBINERS]
        yield _recording(form, _in_turn(op, Run(), batches))


_ANY_FORM = "enqueue_tpu_embedding_arbitrary_tensor_batch"
enqueue_tpu_embedding_arbitrary_tensor_batch = functools.partial(_of_any_form, _ANY_FORM)
dynamic_enqueue_tpu_embedding_arbitrary_tensor_batch = functools.partial(
    _of_any_form, f"dynamic_{_ANY_FORM}"
)


def xla_recv_tpu_embedding_deduplication_data(bench: Bench) -> Recordings:
    run = Run()
    for core in (1, 0, 1):
        run.enqueue(core=core)
    for core in (0, 1, 1):
        run.step(xla=True, train=False, core=core)
    yield _recording("each core's batches in order", run.calls)
    run = Run("adagrad")
    run.enqueue(first=([0, 3, 4, 6], [4] * 6, []))
    run.step(xla=True)
    yield _recording("a repeated id is updated once", run.retrieve())


def _received(xla: bool, bench: Bench) -> Recordings:
    for style, features in _STYLES.items():
        run = Run(features=features)
        for combiner in _COMBINERS:
            run.enqueue(combiner)
            run.step(xla, train=False)
        valid = run.calls.pop()
        too_many = {"num_tables" if xla else "num_outputs": 3}
        calls = [*run.calls, Call(valid.op, {**valid.arguments, **too_many}), valid]
        yield _recording(f"every combiner, by {style}", calls)


recv_tpu_embedding_activations = functools.partial(_received, False)
xla_recv_tpu_embedding_activations = functools.partial(_received, True)


def _sent(xla: bool, bench: Bench) -> Recordings:
    for kind in OPTIMIZERS:
        run = Run(kind, CLIPPED | DYNAMIC if xla else {}, features=xla)
        for combiner in _COMBINERS:
            run.enqueue(combiner)
            run.step(xla)
        title = f"{kind}, clipped, with a dynamic rate" if xla else kind
        yield _recording(title, run.retrieve())
    decay = {"weight_decay_factor": 0.125, "multiply_weight_decay_factor_by_learning_rate": xla}
    variants = {
        "adam": {"use_non_lazy_adam": True},
        "adagrad_momentum": {"use_nesterov": True, "beta2": 0.75},
    }
    for kind, settings in variants.items():
        run = Run(kind, decay | {kind: OPTIMIZERS[kind] | settings})  # type: ignore[operator]
        for _ in range(2):
            run.enqueue()
            run.step(xla)
        yield _recording(f"{kind} with {', '.join(settings)} and weight decay", run.retrieve())  # type: ignore[arg-type]
    ftrl = OPTIMIZERS["ftrl"] | {"lr_power": -0.7, "multiply_linear_by_lr": xla}
    run = Run("ftrl", {"ftrl": ftrl})
    run.enqueue("mean", ([0, 2, 2, 3], [4, 3, 0], [1, -1, 2]))
    run.step(xla)
    yield _recording("ftrl with another power, and a zero denominator", run.retrieve())


send_tpu_embedding_gradients = functools.partial(_sent, False)
xla_send_tpu_embedding_gradients = functools.partial(_sent, True)


def _shards(kind: str, hosts: int, bench: Bench) -> Recordings:
    for strategy in ("DIV_DEFAULT", "MOD"):
        run = Run(kind, hosts=hosts, strategy=strategy)
        run.enqueue()
        run.step()
        yield _recording(f"{hosts} hosts, {strategy}", run.retrieve())


_SGD = "stochastic_gradient_descent"
load_tpu_embedding_stochastic_gradient_descent_parameters = functools.partial(_shards, _SGD, 2)
load_tpu_embedding_adagrad_parameters = functools.partial(_shards, "adagrad", 2)
load_tpu_embedding_adagrad_momentum_parameters = functools.partial(_shards, "adagrad_momentum", 2)
load_tpu_embedding_adam_parameters = functools.partial(_shards, "adam", 2)
load_tpu_embedding_ftrl_parameters = functools.partial(_shards, "ftrl", 2)
retrieve_tpu_embedding_stochastic_gradient_descent_parameters = functools.partial(_shards, _SGD, 3)
retrieve_tpu_embedding_adagrad_parameters = functools.partial(_shards, "adagrad", 3)
retrieve_tpu_embedding_adagrad_momentum_parameters = functools.partial(
    _shards, "adagrad_momentum", 3
)
retrieve_tpu_embedding_adam_parameters = functools.partial(_shards, "adam", 3)
retrieve_tpu_embedding_ftrl_parameters = functools.partial(_shards, "ftrl", 3)
