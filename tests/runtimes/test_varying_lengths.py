"""Eager JAX calls with ever new lengths compile and keep a bounded number of programs."""

import contextlib
import gc

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opspec.jax as ops
import opspec.numpy
from opspec.runtimes.jax._algorithms import compiling as _compiling

TABLE = np.arange(40, dtype=np.float32).reshape(20, 2)


@contextlib.contextmanager
def compilations():
    events = []

    def note(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


def ragged(ops, ids):
    splits = np.int32([*range(0, len(ids), 9), len(ids)])
    return [ops.embedding_lookup_ragged(TABLE, ids, splits, np.float32(ids), "sum")]


@pytest.mark.parametrize(
    "call", [ragged, lambda ops, ids: ops.unique(ids)], ids=["ragged", "unique"]
)
@pytest.mark.parametrize("place", [np.asarray, jax.device_put], ids=["host", "device"])
def test_lengths_up_to_128_share_four_programs(call, place):
    rng = np.random.default_rng(0)
    with compilations() as events:
        for length in range(129):
            ids = rng.integers(20, size=length, dtype=np.int32)
            for found, wanted in zip(call(ops, place(ids)), call(opspec.numpy, ids), strict=True):
                np.testing.assert_array_equal(np.asarray(found), wanted, strict=True)
    assert len(events) <= 4


@settings(derandomize=True)
@given(st.integers(0, 2**40))
def test_padding_is_bounded_and_pads_no_further(length):
    padded = _compiling.padded_length(length)
    assert length <= padded <= max(16, min(2 * length, 4096), length * 1.125)
    assert _compiling.padded_length(padded) == padded


@pytest.mark.slow
def test_every_kernels_programs_are_dropped_in_time(monkeypatch):
    def live():
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    monkeypatch.setattr(_compiling, "MOST_PROGRAMS", 4)
    counts = []
    for length in range(201, 217):
        ops.gather(TABLE, np.zeros(length, np.int32))
        counts.append(live())
    assert max(counts[4:]) - min(counts[4:]) <= 4
