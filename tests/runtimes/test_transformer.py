"""What the suite's cases do not show of the transformer ops: memory, and blocks under each transformation."""

import functools
import tracemalloc

import jax
import numpy as np
import pytest
import tensorflow as tf

import opspec.jax
import opspec.numpy
import opspec.tensorflow

RNG = np.random.default_rng(0)
OPS = {"numpy": opspec.numpy, "jax": opspec.jax, "tensorflow": opspec.tensorflow}


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


MASK, LABELS = RNG.random((1, 131, 7)) < 0.6, RNG.integers(-1, 600, 70)
#: Each has more rows than a block, and not a multiple of them.
IN_BLOCKS = {
    "attention": (
        lambda ops, *x: ops.attention(*x, MASK, causal=True),
        [normal(1, 131, 2, 2), normal(1, 7, 1, 2), normal(1, 7, 1, 2)],
    ),
    "linear_cross_entropy": (
        lambda ops, *x: ops.linear_cross_entropy(*x, LABELS, -1),
        [normal(70, 3), normal(600, 3)],
    ),
}


def assert_close(found, wanted):
    for pair in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-3)


@functools.cache
def derivatives(op):
    """Return a tangent, a gradient and a second derivative, from JAX's kernel in a single block."""
    function, inputs = IN_BLOCKS[op]
    with pytest.MonkeyPatch.context() as patch, jax.disable_jit():
        for module in ("transformer", "_algorithms.attention"):
            patch.setattr(f"opspec.runtimes.jax.{module}.in_blocks", lambda f, _, *x: f(*x))
        return _on_jax(functools.partial(function, opspec.jax), inputs)


def _on_jax(function, inputs):
    def gradient(inputs):
        return jax.grad(lambda given: (function(*given) ** 2).sum())(inputs)

    second = jax.grad(lambda given: (gradient(given)[0] ** 2).sum())(inputs)
    return jax.jvp(function, inputs, inputs)[1], gradient(inputs), second


def _on_tensorflow(function, inputs):
    with tf.autodiff.ForwardAccumulator(inputs, inputs) as forward:
        output = function(*inputs)
    with tf.GradientTape() as outer:
        outer.watch(inputs)
        with tf.GradientTape() as inner:
            inner.watch(inputs)
            loss = tf.reduce_sum(function(*inputs) ** 2)
        gradient = inner.gradient(loss, inputs)
        size = tf.reduce_sum(gradient[0] ** 2)
    return forward.jvp(output), gradient, outer.gradient(size, inputs)


@pytest.mark.parametrize("op", IN_BLOCKS)
@pytest.mark.slow
def test_blocks_keep_every_derivative_on_jax(op):
    function, inputs = IN_BLOCKS[op]
    run = functools.partial(_on_jax, functools.partial(function, opspec.jax))
    assert_close(jax.jit(run)(inputs), derivatives(op))


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize("op", IN_BLOCKS)
@pytest.mark.slow
def test_blocks_keep_every_derivative_on_tensorflow(op, in_graph):
    function, inputs = IN_BLOCKS[op]
    run = functools.partial(_on_tensorflow, functools.partial(function, opspec.tensorflow))
    run = tf.function(run, autograph=False) if in_graph else run
    assert_close(run(list(map(tf.constant, inputs))), derivatives(op))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["saved", "loop", "vectorized"])
@pytest.mark.parametrize("op", IN_BLOCKS)
def test_blocks_keep_their_gradient_in_a_copy_of_the_graph(op, way, tmp_path):
    function, inputs = IN_BLOCKS[op][0], list(map(tf.constant, IN_BLOCKS[op][1]))
    module = tf.Module()
    module.loss = loss = tf.function(lambda *x: tf.reduce_sum(function(opspec.tensorflow, *x) ** 2))
    if way == "saved":
        loss.get_concrete_function(*inputs)
        tf.saved_model.save(module, tmp_path)
        module = tf.saved_model.load(tmp_path)
    elif way == "loop":
        twice = (
            (lambda n, _: n < 2),
            lambda n, total: (n + 1, total + loss.python_function(*inputs) / 2),
        )
        module.loss = tf.function(lambda *_: tf.while_loop(*twice, (0, 0.0))[1])
    else:
        module.loss = lambda first, *rest: tf.vectorized_map(lambda x: loss(x, *rest), first[None])[
            0
        ]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        total = module.loss(*inputs)
    assert_close(tape.gradient(total, inputs), derivatives(op)[1])


def test_blocks_are_exported_for_any_length():
    arguments = jax.export.symbolic_args_specs([normal(1, 2, 1, 2)] * 3, ["1, n, 1, 2"] * 3)
    attend = jax.jit(functools.partial(opspec.jax.attention, causal=True))
    x = normal(1, 300, 1, 2)
    found = jax.export.export(attend)(*arguments).call(x, x, x)
    assert_close(found, opspec.numpy.attention(x, x, x, causal=True))


def _large_calls(tokens):
    """Return each op's call, its floating inputs, and the bytes of all its scores or logits."""
    x, labels = normal(1, tokens, 1, 8), np.zeros(tokens, int)
    return [
        (lambda ops, *x: ops.attention(*x, causal=True), [x, x, x], 4 * tokens**2),
        (lambda ops, *x: ops.linear_cross_entropy(*x, labels), [x[0, :, 0]] * 2, 4 * tokens**2),
    ]


def test_numpy_never_holds_all_the_scores():
    for function, inputs, whole in _large_calls(4096):
        function(opspec.numpy, *inputs)
        tracemalloc.start()
        function(opspec.numpy, *inputs)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < whole / 4


def test_nor_does_a_gradient_on_jax():
    for function, inputs, whole in _large_calls(8192):
        gradient = jax.jit(jax.grad(lambda x, f=function: f(opspec.jax, *x).sum()))
        assert gradient.lower(inputs).compile().memory_analysis().temp_size_in_bytes < whole / 8


@pytest.mark.parametrize("backend", OPS)
def test_an_ignored_label_is_compared_as_a_number_and_not_in_its_dtype(backend):
    loss = OPS[backend].cross_entropy(np.zeros((2, 200), np.float32), np.array([156, 3], np.uint8))
    assert_close(loss, np.log([200.0, 200.0]))


def _gradients(backend, function, *inputs):
    if backend == "jax":
        return jax.grad(lambda x: function(opspec.jax, *x).sum())(inputs)
    inputs = list(map(tf.Variable, inputs))
    with tf.GradientTape() as tape:
        output = function(opspec.tensorflow, *inputs)
    return tape.gradient(output, inputs)


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_a_nan_stays_out_of_the_gradients_that_it_has_no_part_in(backend):
    rows = np.array([[1, 2], [np.nan, np.inf]], np.float32)
    (by_logits,) = _gradients(backend, lambda ops, x: ops.cross_entropy(x, [0, -100]), rows)
    assert np.asarray(by_logits)[1].tolist() == [0, 0]
    found = _gradients(
        backend, lambda ops, *x: ops.linear_cross_entropy(*x, [0, -100]), rows, normal(3, 2)
    )
    assert all(np.isfinite(each).all() for each in found)
    matrices = np.stack([rows[:1].T, rows[1:].T])
    found = _gradients(backend, lambda ops, *x: ops.ragged_dot(*x, [1, 1]), rows, matrices)
    assert [np.asarray(each)[0].ravel().tolist() for each in found] == [[1, 2], [1, 2]]


def test_narrow_labels_are_compared_with_a_symbolic_number_of_classes():
    logits, labels = normal(2, 256), np.array([0, 255], np.uint8)
    shapes = jax.export.symbolic_args_specs([logits, labels], ["n, classes", "n"])
    exported = jax.export.export(jax.jit(opspec.jax.cross_entropy))(*shapes)
    assert_close(exported.call(logits, labels), opspec.numpy.cross_entropy(logits, labels))
