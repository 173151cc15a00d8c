"""The ops that write in place, as a decoder and a training loop call them."""

import tracemalloc

import numpy as np
import pytest

import opspec.numpy as ops
from opspec import errors


def test_a_cache_is_written_without_a_copy():
    cache, token = np.zeros((2, 2048, 4, 16), np.float32), np.ones((2, 1, 4, 16), np.float32)
    ops.update_cache(cache, token, [0])
    tracemalloc.start()
    result = ops.update_cache(cache[:, ::2], token, [[3], [5]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cache.nbytes / 10 and np.shares_memory(result, cache)
    assert np.argwhere(cache[..., 0, 0]).tolist() == [[0, 0], [0, 6], [1, 0], [1, 10]]


def test_attention_reads_a_cache_as_it_lies():
    query, keys = np.random.default_rng(0).normal(size=(2, 1, 3, 2, 4))
    cache = np.zeros((1, 3, 2, 4))
    for position in range(3):
        ops.update_cache(cache, keys[:, position, None], [position])
    assert np.array_equal(ops.attention(query, cache, cache), ops.attention(query, keys, keys))


def test_a_bad_position_writes_nothing():
    cache = np.zeros((1, 2))
    with pytest.raises(errors.OutOfRangeError, match=r"positions\[1\] = -1"):
        ops.update_cache(cache, [[1, 2]], [0, -1])
    assert not cache.any()


def test_adam_has_pytorchs_defaults_and_takes_a_python_step():
    param, exp_avg, exp_avg_sq = np.ones(1), np.zeros(1), np.zeros(1)
    assert ops.adam_step(param, [1e-8], exp_avg, exp_avg_sq, 1).new_param is param
    expected = [1 - 1e-3 * 1e-2 - 1e-3 / 2, 1e-9, 1e-19]  # The gradient equals eps.
    np.testing.assert_allclose([*param, *exp_avg, *exp_avg_sq], expected, rtol=1e-12)
