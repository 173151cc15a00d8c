"""What the suite's cases do not show of attention: long calls in tiles, their work, and decoding."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from jax.extend.core import jaxprs_in_params
from tensorflow.python.framework import op_callbacks

import opspec.jax
import opspec.numpy
import opspec.tensorflow
from opspec.runtimes.numpy._algorithms import attention as on_numpy

RNG = np.random.default_rng(0)
OPS = {"numpy": opspec.numpy, "jax": opspec.jax, "tensorflow": opspec.tensorflow}


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


OFFSETS, LENGTHS = np.array([-30, 300], np.int32), np.array([800, 550], np.int32)
SOURCES = {
    "query": normal(2, 300, 4, 3),
    "key": normal(2, 800, 2, 3),
    "value": normal(2, 800, 2, 2),
    "bias": normal(4, 1, 800),
    "sinks": np.array([0, 1, -np.inf, 2], np.float32),
}
#: The first has tiles of one block, and the second of two.
WINDOWS = [{"window": 9, "causal": True}, {"window": 150, "causal": False}]


def spelled_out(query, key, value, bias, sinks, window, causal):
    key, value = key.repeat(2, 2), value.repeat(2, 2)
    scores = 2 * jnp.tanh(jnp.einsum("bqhd,bkhd->bhqk", query, key) / 3**0.5 / 2) + bias
    j = np.arange(800)
    behind = OFFSETS[:, None, None] + np.arange(300)[:, None] - j
    seen = (abs(behind) <= window) & ((behind >= 0) | (not causal)) & (j < LENGTHS[:, None, None])
    weights = jnp.where(seen[:, None], jnp.exp(scores), 0)
    total = weights.sum(-1, keepdims=True) + jnp.exp(sinks)[:, None, None]
    return jnp.einsum("bhqk,bkhd->bqhd", weights / jnp.where(total == 0, 1, total), value)


def with_vjp(function, sources):
    output, backward = jax.vjp(lambda given: function(**given), sources)
    return output, backward(output)[0]


def with_tape(function, sources):
    sources = {name: tf.convert_to_tensor(x) for name, x in sources.items()}
    with tf.GradientTape() as tape:
        tape.watch(sources)
        output = function(**sources)
    return output, tape.gradient(output, sources, output)


@pytest.mark.parametrize("backend", OPS)
@pytest.mark.parametrize("options", WINDOWS, ids=str)
def test_tiles_give_every_argument_its_meaning_and_keep_out_what_is_past_a_length(backend, options):
    wanted = jax.jit(functools.partial(with_vjp, functools.partial(spelled_out, **options)))(
        SOURCES
    )
    stale = {name: SOURCES[name].copy() for name in ("key", "value")}
    for each in stale.values():
        each[1, LENGTHS[1] :] = np.nan
    attend = functools.partial(
        OPS[backend].attention, offset=OFFSETS, lengths=LENGTHS, softcap=2, **options
    )
    if backend == "numpy":
        found, wanted = attend(**SOURCES | stale), wanted[0]
    elif backend == "jax":
        found = jax.jit(functools.partial(with_vjp, attend))(SOURCES | stale)
    else:
        found = with_tape(attend, SOURCES | stale)
    for pair in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4)


def _elements(jaxpr):
    """Count what a program makes, with a loop's body once for each turn."""
    return sum(
        sum(each.aval.size for each in equation.outvars)
        + equation.params.get("length", 1) * sum(map(_elements, jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )


def work(backend, sources, monkeypatch, **options):
    attend, sizes = functools.partial(OPS[backend].attention, **options), []
    if backend == "jax":
        return _elements(jax.make_jaxpr(functools.partial(with_vjp, attend))(sources).jaxpr)
    if backend == "numpy":
        block = on_numpy.attend
        with monkeypatch.context() as patch:
            patch.setattr(
                on_numpy,
                "attend",
                lambda q, k, *x: sizes.append(q.size * k.size) or block(q, k, *x),
            )
            attend(**sources)
        return sum(sizes)

    def count(_type, _inputs, _attrs, outputs, *_, **__):
        sizes.extend(math.prod(each.shape) for each in outputs)

    op_callbacks.add_op_callback(count)
    try:
        with_tape(attend, sources)
    finally:
        op_callbacks.remove_op_callback(count)
    return sum(sizes)


@pytest.mark.parametrize("backend", OPS)
@pytest.mark.parametrize("offset", [None, 50, np.array([-20, 50], np.int32)], ids=str)
def test_the_work_in_a_window_is_linear_in_the_length(backend, offset, monkeypatch):
    def of(length):
        sources = dict.fromkeys(("query", "key", "value"), normal(2, length, 1, 32))
        sources |= {} if offset is None else {"bias": normal(length)}
        return work(backend, sources, monkeypatch, window=32, offset=offset)

    assert 3.5 < of(4096) / of(1024) < 4.3


def test_no_argument_makes_a_gradient_on_jax_hold_all_the_scores():
    def bytes_held(tokens, window):
        x = normal(1, tokens, 1, 8)
        sources = {
            "query": x,
            "key": x,
            "value": x,
            "bias": normal(1, 1, tokens),
            "sinks": normal(1),
        }
        options = {"offset": np.array([5]), "lengths": np.array([tokens - 9]), "softcap": 9}
        attend = functools.partial(opspec.jax.attention, causal=True, window=window, **options)
        compiled = jax.jit(functools.partial(with_vjp, attend)).lower(sources).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    for window in (None, 10_000):
        assert bytes_held(2**15, window) < 4 * 2**30 / 8


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_decoding_over_a_cache_is_traced_once_and_gives_what_one_pass_gives(backend):
    x, traces = normal(1, 6, 2, 4), []

    def step(query, offset):
        traces.append(offset)
        return OPS[backend].attention(query, x, x, causal=True, window=2, offset=offset)

    compiled = jax.jit(step) if backend == "jax" else tf.function(step, autograph=False)
    number = int if backend == "jax" else tf.constant
    steps = [compiled(x[:, n : n + 1], number(n)) for n in range(6)]
    wanted = opspec.numpy.attention(x, x, x, causal=True, window=2)
    np.testing.assert_allclose(np.concatenate(steps, 1), wanted, atol=1e-6)
    assert len(traces) == 1


def test_an_offset_may_be_a_symbolic_size():
    def attend(query, cache):
        offset = cache.shape[1] - query.shape[1]
        return opspec.jax.attention(query, cache, cache, causal=True, window=5, offset=offset)

    x = normal(1, 200, 1, 2)
    shapes = jax.export.symbolic_args_specs([x, x], ["1, n, 1, 2", "1, m, 1, 2"])
    found = jax.export.export(jax.jit(attend))(*shapes).call(x[:, 70:], x)
    wanted = opspec.numpy.attention(x, x, x, causal=True, window=5)[:, 70:]
    np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("backend", OPS)
def test_numbers_of_any_size_keep_their_meaning(backend):
    query, keys = np.ones((1, 2, 1, 1), np.float32), np.float32([0, 9]).reshape(1, 2, 1, 1)

    def attend(key=keys * 0, **options):
        return np.ravel(OPS[backend].attention(query, key, query.cumsum(1), **options)).tolist()

    assert attend(offset=2**80, window=2**80) == [1.5, 2]
    assert attend(offset=-(2**80), causal=True) == [0, 0]
    assert attend(offset=np.int32(-(2**31)), window=2**31) == [1, 1.5]
    assert attend(keys, softcap=1e-300) == [1.5, 1.5]
    np.testing.assert_allclose(attend(keys, softcap=1e300), attend(keys), rtol=1e-6)
