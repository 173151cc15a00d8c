"""The reference of `paged_attention` works on the tokens that are seen, and on each of them once."""

import tracemalloc

import numpy as np

from opspec.conformance.accuracy.intervals.derivation import derive
from opspec.conformance.accuracy.intervals.namespaces import namespaces_of, rebound
from opspec.conformance.accuracy.precision import Precision
from opspec.conformance.builtin.references import transformer

PRECISION = Precision.of(["float32"], ["float32"], "float32")


def interval_of(function, *inputs):
    with rebound(namespaces_of(transformer.__name__)):
        return derive(lambda arrays: [function(*arrays)], inputs, PRECISION).spans[0]


def paged(query, keys, values, page_table, lengths):
    in_range = np.ones(len(lengths), bool), np.ones(page_table.shape, bool)
    return interval_of(
        lambda *x: transformer.paged_attention(*x, page_table, lengths, *[None] * 4, *in_range),
        query,
        keys,
        values,
    )


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_it_holds_no_unseen_token_and_no_copy_of_a_key_for_each_head():
    heads, dim, length, cache = 64, 64, 128, normal(1, 16, 1, 64)
    tracemalloc.start()
    try:
        paged(normal(1, heads, dim), cache, cache, np.zeros((1, 128), int), np.array([length]))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < heads * dim * length * 8


def test_its_bounds_are_those_of_attention_over_the_same_tokens():
    query, keys, values = normal(4, 4, 8), normal(3, 5, 2, 8), normal(3, 5, 2, 8)[::-1]
    page_table, lengths = np.array([[2, 0], [1, 1], [0, 2], [1, 0]]), np.array([7, 3, 7, 0])
    mask = np.arange(10) < lengths[:, None, None]
    wanted = interval_of(
        lambda *x: transformer.attention(*x, mask, False, *[None] * 8)[:, 0],
        query[:, None],
        *(pages[page_table].reshape(4, 10, 2, 8) for pages in (keys, values)),
    )
    found = paged(query, keys, values, page_table, lengths)
    np.testing.assert_allclose([found.low, found.high], [wanted.low, wanted.high], 0, 1e-13)
