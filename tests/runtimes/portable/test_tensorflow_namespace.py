"""TensorFlow's Array API namespace gives what NumPy's does, eagerly and with open dimensions."""

import numpy as np
import pytest
import tensorflow as tf

from opspec.runtimes.common.portable import Signature
from opspec.runtimes.numpy import _array_api as on_numpy
from opspec.runtimes.tensorflow import _array_api as on_tensorflow
from opspec.runtimes.tensorflow._array_api.array import on_tensors

X = np.array([[0.5, -1.5, 2.5], [0.25, 0.25, -3.0]])
IDS = np.array([[2, 0, -1], [1, 1, 0]], np.int32)
UNARY = """abs acos acosh asin asinh atan atanh ceil conj cos cosh exp expm1 floor isfinite isinf isnan
log log1p log2 log10 negative positive real reciprocal round sign signbit sin sinh sqrt square tan tanh
trunc all any argmax argmin argsort count_nonzero diff flip max mean min prod sort std sum var tril triu
matrix_transpose ones_like zeros_like"""
BINARY = """add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal
logaddexp logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal pow remainder
subtract vecdot"""
SQUARE = "x @ x.mT"
COMPILED = [
    *(f"xp.{name}(x)" for name in UNARY.split()),
    *(f"xp.{name}(x, xp.flip(x))" for name in BINARY.split()),
    *(f"ids {operator} 2" for operator in ["&", "|", "^", "<<", ">>", "//", "%", "**", "/", "<"]),
    "0.1 * x + ids - 1 / x",
    "~(x > 0) | (ids == 1)",
    "x / x.shape[-1] * x.shape[0] ** -0.5 + x.size + x.ndim",
    "xp.where(x > 0, x, 0) + xp.asarray(0.1, dtype=x.dtype)",
    "xp.asarray([x.shape[0], 3])",
    "xp.astype(x, xp.int8)",
    "xp.astype(ids, xp.uint16) * 40000",
    "xp.clip(x, -1, 1)",
    "xp.arange(x.shape[1], device=x.device) + xp.arange(5, 0, -2)",
    "xp.arange(x.shape[1], 1)",
    "xp.arange(0, 1, 0.3, dtype=x.dtype)",
    "xp.linspace(0, 1, x.shape[1], endpoint=False, dtype=x.dtype)",
    "xp.eye(*x.shape, k=1) + xp.ones(x.shape[1]) + xp.full((), 2)",
    "xp.stack(xp.meshgrid(x[0], x[:, 0]))",
    "x[..., None][1, ::-1]",
    "x[:, : x.shape[1] - 1]",
    "x[ids[1]]",
    "x[:, ids]",
    "x[ids[1], ids[0]]",
    "x[..., None, ids]",
    "x[0, None, ids]",
    "xp.take(x, ids[0], axis=-1)",
    "xp.take_along_axis(x, ids[:1], axis=1)",
    "xp.concat([x, ids], axis=None)",
    "xp.reshape(x, (x.shape[1], -1))",
    "xp.squeeze(xp.expand_dims(x, axis=(0, -1)), axis=0)",
    "xp.moveaxis(x[None], (0, 1), (2, 0))",
    "xp.broadcast_arrays(x[:, :1], x[0])[0]",
    "xp.roll(x, 1) + xp.roll(x, -1, axis=1)",
    "xp.tile(x, (2, 1, 2))",
    "xp.repeat(x, 2, axis=0)",
    "xp.sum(ids, axis=()) + xp.max(x, axis=-1, keepdims=True)",
    "xp.var(x, axis=1, correction=1)",
    "xp.cumulative_sum(x, axis=1, include_initial=True)",
    "xp.cumulative_prod(ids, axis=0)",
    "xp.argsort(x, descending=True)",
    "xp.argmin(xp.sqrt(x), axis=1, keepdims=True)",
    "xp.searchsorted(xp.sort(x[0]), x, side='right')",
    "xp.isin(ids, ids[1])",
    "x @ x[0] + x[1] @ x.T",
    "xp.tensordot(x, x, axes=([0], [0]))",
    "x * xp.finfo(x.dtype).eps * xp.iinfo(xp.int8).max * xp.isdtype(xp.bfloat16, 'real floating')",
]
OTHERS = [
    "x[x > 0]",
    "xp.stack(xp.nonzero(ids))",
    *(f"xp.unique_all(x)[{n}]" for n in range(4)),
    *(f"xp.linalg.{n}({SQUARE})" for n in ["cholesky", "det", "inv", "eigvalsh", "trace"]),
    *(f"xp.linalg.{name}(x)" for name in ["pinv", "svdvals", "diagonal", "vector_norm"]),
    *(f"xp.linalg.{name}(x[0], x[1])" for name in ["outer", "cross"]),
    f"xp.linalg.solve({SQUARE}, x[:, 0])",
    f"xp.linalg.slogdet({SQUARE}).logabsdet + xp.linalg.eigh({SQUARE}).eigenvalues",
    "abs(xp.linalg.svd(x, full_matrices=False).Vh) + abs(xp.linalg.qr(x).R)",
    *(f"xp.fft.{name}(x, n=4, axis=0, norm='ortho')" for name in ["fft", "ifft", "rfft"]),
    "xp.fft.irfft(xp.fft.rfft(x, n=4), norm='forward')",
    "xp.fft.fftshift(x) + xp.fft.ifftshift(x, axes=1)",
]


def kernel_of(expressions):
    def kernel(x, ids):
        return [eval(each, {"xp": on_tensorflow, "x": x, "ids": ids}) for each in expressions]

    return on_tensors(kernel, Signature((0, 1), ()))


def traced(function, **options):
    specs = [tf.TensorSpec([None, None], each.dtype) for each in (X, IDS)]
    return tf.function(function, input_signature=specs, autograph=False, **options)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_it_agrees_with_numpy(mode):
    expressions = COMPILED if mode == "xla" else COMPILED + OTHERS
    kernel = kernel_of(expressions)
    run = kernel if mode == "eager" else traced(kernel, jit_compile=mode == "xla")
    for expression, found in zip(expressions, run(tf.constant(X), tf.constant(IDS)), strict=True):
        with np.errstate(all="ignore"):
            expected = np.asarray(eval(expression, {"xp": on_numpy, "x": X, "ids": IDS}))
        found = found.numpy()
        assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind), expression
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12, err_msg=expression)
    assert not hasattr(tf.constant(X), "astype")  # TensorFlow's NumPy behaviour is still off.


def test_gradients_pass_through_it():
    kernel, x = kernel_of(["xp.sort(x)[:, -1] ** 2 / x.shape[0]"]), tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        (y,) = traced(kernel)(x, IDS)
    assert tf.convert_to_tensor(tape.gradient(y, x)).numpy().tolist() == [[0, 0, 2.5], [0, 0.25, 0]]


def test_an_open_size_says_why_it_is_no_python_number():
    with pytest.raises(TypeError, match="in a TensorFlow graph this size or value is not known"):
        traced(kernel_of(["range(x.shape[0])"]))(X, IDS)
