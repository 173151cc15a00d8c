"""Recorders for the TPU embedding ops.

Nothing on a CPU speaks to `is_tpu_embedding_initialized`, `split_dedup_data` or `merge_dedup_data`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

import tensorflow as tf

from opspec.conformance.calls import Call
from opspec.conformance.recorders._embedding_calls import CLIPPED, DYNAMIC, ENQUEUE, OPTIMIZERS, Run
from opspec.conformance.recorders._embedding_on_cpu import replay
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
        yield _recording(kind + ", clipped, with a dynamic rate" * xla, run.retrieve())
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
load_tpu_embedding_adam_parameters = functools.partial(_shards, "adam", 2)
load_tpu_embedding_ftrl_parameters = functools.partial(_shards, "ftrl", 2)
retrieve_tpu_embedding_stochastic_gradient_descent_parameters = functools.partial(_shards, _SGD, 3)
retrieve_tpu_embedding_adagrad_parameters = functools.partial(_shards, "adagrad", 3)
retrieve_tpu_embedding_adam_parameters = functools.partial(_shards, "adam", 3)
retrieve_tpu_embedding_ftrl_parameters = functools.partial(_shards, "ftrl", 3)
